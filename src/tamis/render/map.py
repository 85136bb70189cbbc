"""A two-dimensional map of a sample of rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tamis.clustering.layout import compute_layout
from tamis.compute import Floats, Ints, find_nearest
from tamis.engine.adaptive_encoder import AdaptiveEncoder
from tamis.formatting import escape_unprintable, truncate_text
from tamis.render.figures import COLORS, FOREGROUND_COLOR, NEUTRAL_COLOR, OUTLIER_COLOR, Figure

_SAMPLE_ROWS = 2000
_MAX_NUMBERED_CLUSTERS = 24
# Embeddings and images have far more dimensions than this, and most tables fewer.
_MIN_LAYOUT_RANK, _MIN_VARIANCE_SHARE = 32, 0.6


class Layer(NamedTuple):
    """Markers of one style. `name` becomes the id of their group in SVG."""

    name: str
    points: Floats
    style: dict[str, Any]


class Projection:
    """The plane through the two principal axes of a sample, without its farthest 1%.

    If that plane hides most of many dimensions, as with embeddings, the sample gets a layout that
    keeps neighbors together instead. `variance_share` is then None.
    """

    def __init__(self, features: AdaptiveEncoder, row_count: int = _SAMPLE_ROWS) -> None:
        self.sample = features.statistics.get_sample(row_count)
        self._encoder = features.get_encoder()
        values = self._encoder.encode(self.sample.rows.typed)[0].astype(float)
        self._origin = np.median(values, axis=0)
        norms = np.linalg.norm(values - self._origin, axis=1)
        inliers = values[norms <= np.quantile(norms, 0.99, method="higher")]
        _, singular, axes = np.linalg.svd(inliers - inliers.mean(axis=0), full_matrices=False)
        self._axes = np.pad(axes[:2], [(0, max(0, 2 - len(axes))), (0, 0)])
        self._extent = np.abs((inliers - self._origin) @ self._axes.T).max(axis=0) + 1e-300
        variances = np.square(singular)
        share = float(variances[:2].sum() / (variances.sum() or 1))
        self.variance_share: float | None = share
        self._layout: tuple[Floats, Floats] | None = None
        if share < _MIN_VARIANCE_SHARE and np.count_nonzero(variances) >= _MIN_LAYOUT_RANK:
            distinct = np.unique(values, axis=0)  # Copies would be each other's only neighbors.
            points = compute_layout(distinct, (distinct - self._origin) @ self._axes.T)
            self.variance_share, self._layout = None, (distinct, points)

    def project(self, rows: pa.Table) -> Floats:
        """Return the rows' coordinates. Those beyond the sample are compressed into the margin."""
        values = self._encoder.encode(self._encoder.align_columns(rows))[0]
        if self._layout is not None:  # A row lies at the sampled row that is nearest to it.
            distinct, points = self._layout
            return points[find_nearest(values.astype(float), distinct)[0]]
        points = (values - self._origin) @ self._axes.T / self._extent
        return points.clip(-1, 1) + 0.25 * np.tanh(points - points.clip(-1, 1))


def create_dot_layer(name: str, points: Floats, label: int = -1) -> Layer:
    """Return markers for sampled rows, in their cluster's color."""
    color = NEUTRAL_COLOR if label < 0 else COLORS[label % len(COLORS)]
    size = 4 if len(points) > 150 else 5.5
    return Layer(name, points, {"marker": "o", "ms": size, "mew": 0, "color": color, "alpha": 0.6})


def create_ring_layer(name: str, points: Floats) -> Layer:
    """Return markers for representative rows."""
    style = {"marker": "o", "ms": 10, "mew": 1.6, "mec": FOREGROUND_COLOR, "mfc": "none"}
    return Layer(name, points, style)


def create_cross_layer(name: str, points: Floats) -> Layer:
    """Return markers for outliers."""
    style = {"marker": "X", "ms": 9, "mew": 0.6, "mec": "white", "mfc": OUTLIER_COLOR}
    return Layer(name, points, style)


def create_cluster_layers(points: Floats, labels: Ints) -> list[Layer]:
    """Return a layer for each cluster."""
    return [
        create_dot_layer(f"cluster{label}", points[labels == label], label)
        for label in np.unique(labels).tolist()
    ]


def draw_map(
    layers: Sequence[Layer], numbered: Floats | None = None, title: str | None = None
) -> Figure:
    """Draw the layers, and a cluster's number above each of the `numbered` points."""
    figure = Figure(figsize=(7.2, 4.8))
    axes = figure.add_axes((0, 0, 1, 1 if title is None else 0.92))
    axes.set_axis_off()
    for layer in layers:
        axes.plot(*layer.points.T, linestyle="", gid=layer.name, **layer.style)
    font: Any = {"color": "white", "weight": "bold", "size": 11, "ha": "center", "va": "center"}
    for label, (x, y) in enumerate([] if numbered is None else numbered[:_MAX_NUMBERED_CLUSTERS]):
        box = {"boxstyle": "round,pad=0.25", "fc": COLORS[label % len(COLORS)], "ec": "white"}
        axes.annotate(str(label), (x, y), (0, 15), textcoords="offset points", bbox=box, **font)
    if title is not None:
        figure.suptitle(truncate_text(escape_unprintable(title), 70), parse_math=False)
    return figure


def draw_marked_map(
    features: AdaptiveEncoder,
    rows: pa.Table,
    create_layer: Callable[[str, Floats], Layer],
    title: str,
) -> Figure:
    """Draw a sample of the source, with `rows` marked."""
    projection = Projection(features)
    sample = create_dot_layer("sample", projection.project(projection.sample.rows.typed))
    return draw_map([sample, create_layer("marked", projection.project(rows))], title=title)


def draw_cluster_map(
    features: AdaptiveEncoder,
    typical_rows: pa.Table,
    compute_labels: Callable[[pa.Table], Ints],
    title: str,
) -> Figure:
    """Draw a sample of the source by cluster, with each cluster's number at its typical row."""
    projection = Projection(features)
    sample = projection.sample.rows.typed
    layers = create_cluster_layers(projection.project(sample), compute_labels(sample))
    return draw_map(layers, projection.project(typical_rows), title)
