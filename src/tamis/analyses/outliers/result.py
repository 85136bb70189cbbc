"""What `outliers` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tamis.analyses.result import Result
from tamis.compute import Floats, Ints
from tamis.formatting import format_count
from tamis.io.batch import RecordBatch

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class OutlierResult(Result):
    """The rows, or groups, with the highest outlier scores, the highest first.

    Attributes
    ----------
    indices : ndarray of int
        The positions in the source of the rows shown.
    scores : ndarray of float
        Their scores.
    level : float
        The threshold: a row that scores above it is an outlier.
    n_odd : int
        The number of outliers in the source.
    unit : str
        What was scored: "row" or "group".
    scored_count : int
        How many of those were scored.
    """

    indices: Ints
    scores: Floats
    level: float
    n_odd: int
    unit: str
    scored_count: int
    all_groups: RecordBatch | None = None

    def format_headline(self) -> str:
        scope = f"among {self.scored_count:,} in {self.source}"
        if self.n_odd:
            return f"{format_count(self.n_odd, f'odd {self.unit}')} {scope}"
        return f"No odd {self.unit}s {scope}; these come closest"

    def format_findings(self) -> list[str]:
        return [f"A {self.unit} is odd if it scores above {self.level:.1f}."]

    def plot(self) -> "Figure":
        """Draw a map with the outliers marked or, for groups, a bar for each score."""
        from tamis.render.figures import draw_score_bars
        from tamis.render.map import create_cross_layer, draw_marked_map

        if self.unit == "group":
            return draw_score_bars(self.rows, self.scores, self.level)
        features, title = self.study.features, self.format_headline()
        return draw_marked_map(features, self.get_encodable_rows(), create_cross_layer, title)
