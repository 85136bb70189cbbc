"""The weight, the scale and the dither of each variable in the cluster space."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from tamis.compute import Floats, Ints
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.features.association import (
    MIN_EXPLAINED_SHARE,
    Association,
    AssociationTest,
    compute_quantile_bins,
    pool_levels,
)
from tamis.features.cluster_variables import VariableReader
from tamis.features.redundancy import find_copies, is_binned_copy
from tamis.formatting import format_list

UNRELATED_COLUMNS = DiagnosticType(
    "unrelated_columns",
    "Not used to form groups, as they are unrelated to the other columns: {names:list}.",
)
DERIVED_COLUMNS = DiagnosticType(
    "derived_columns", "Not used to form groups, as they restate another column: {names:list}."
)
COPIED_COLUMNS = DiagnosticType("copied_columns", "Counted as one measurement: {summary}.")
DISCRETE_COLUMNS = DiagnosticType(
    "discrete_columns", "Used to form groups only together with other columns: {names:list}."
)

_MAX_CODE_COUNT = 11  # The longest customary rating scale runs from 0 to 10.
# With at most this many values over five standard deviations, a step is a quarter of one or more.
_MAX_DITHERED_COUNT = 20
_MIN_ROWS_PER_VALUE = 4  # With fewer, a column has few values because the table has few rows.
_MAX_PREDICTOR_COUNT = 128  # Keeps the time linear in the number of columns.
_MIN_DATE_SHARE = 0.25  # A large effect (Cohen), since most measurements drift a little over time.
_MAX_REPORTED_GROUPS = 4  # About two lines of a terminal.
_PATTERN_STEP = 2.0  # The distance between the two values of a balanced, standardized flag.


class Feature(NamedTuple):
    """The feature `(x - center) * scale` of a `variable`, whose values are `step` apart.

    x is the value of the variable, or the item of `positions` that this value indexes.
    """

    variable: int
    center: float = 0.0
    scale: float = 1.0
    step: float = 0.0
    positions: Floats | None = None

    @property
    def dither_width(self) -> float:
        """The width of the uniform dither, in the units of the feature."""
        return self.step * self.scale

    def transform(self, variables: Floats) -> Floats:
        """Return the feature without dither, with NaN for missing values."""
        values = variables[self.variable]
        if self.positions is not None:
            values = _look_up(self.positions, values, np.nan)
        return (values - self.center) * self.scale


def fit_features(
    reader: VariableReader,
    variables: Floats,
    components: list[Floats],
    requested: Collection[str],
    rng: np.random.Generator,
) -> tuple[list[Feature], list[Diagnostic]]:
    """Return the features of the sampled `variables`, and the decisions to report.

    `components` summarize the vector columns, which can explain a label but get no feature here.
    """
    names = reader.get_source_names()
    dummies = {index for group in reader.dummy_groups for index in group}
    measured: dict[int, Feature] = {}
    levels: dict[int, Ints] = {}
    level_maps: dict[int, Ints] = {}
    steps: dict[int, float] = {}
    for index, values in enumerate(variables[: reader.pattern_start]):
        present = values[~np.isnan(values)]
        distinct = np.unique(present)
        if index in dummies or len(distinct) < 2:
            continue
        if index >= reader.numeric_count:
            code_count = _count_codes(reader, index)
            level_maps[index] = pool_levels(present.astype(np.int64), code_count)
            levels[index] = _look_up(level_maps[index], values, -1)
        elif len(distinct) > min(_MAX_DITHERED_COUNT, len(present) / _MIN_ROWS_PER_VALUE):
            measured[index] = Feature(index)
        elif len(distinct) > _MAX_CODE_COUNT:
            measured[index] = Feature(index, step=float(np.median(np.diff(distinct))))
        else:
            steps[index] = float(np.median(np.diff(distinct)))
            level_map = pool_levels(np.searchsorted(distinct, present), len(distinct))
            levels[index] = np.append(level_map, -1)[np.searchsorted(distinct, values)]

    unrelated_dates = _find_unrelated_dates(reader, variables, list(measured), requested)
    measured = {index: each for index, each in measured.items() if index not in unrelated_dates}
    copy_names, indices = [], list(measured)
    for group in find_copies(variables[indices]):
        copies = [indices[offset] for offset in group]
        measured |= {index: measured[index]._replace(scale=len(copies) ** -0.5) for index in copies}
        copy_names.append([names[index][0] for index in copies])
    diagnostics = describe_groups(COPIED_COLUMNS, copy_names)

    required = {index for index in levels if names[index][0] in requested}
    associations, derived = _measure_associations(
        variables, levels, indices, components, required, reader.numeric_count, rng
    )
    weights = {
        index: 1.0 if index in required else association.explained_share
        for index, association in associations.items()
        if index in required or association.explained_share >= MIN_EXPLAINED_SHARE
    }
    if not (weights or measured or components):
        weights = dict.fromkeys(associations, 1.0)
    discrete = []
    for index, weight in weights.items():
        feature = Feature(index, step=steps.get(index, 1.0))
        if index in level_maps:
            positions = _rank_levels(level_maps[index], associations[index].level_scores)
            feature = feature._replace(positions=positions)
        discrete.append(_scale_to_variance(feature, variables, weight))
    if (
        len(associations) == 1
        and not (measured or components)
        and discrete[0].variable not in steps
    ):
        discrete = [discrete[0]._replace(step=0.0)]  # The groups of a lone label are its levels.

    for diagnostic_type, reported in (
        (UNRELATED_COLUMNS, [*unrelated_dates, *(i for i in associations if i not in weights)]),
        (DERIVED_COLUMNS, derived),
        (DISCRETE_COLUMNS, [feature.variable for feature in discrete if feature.step]),
    ):
        if reported:
            diagnostics.append(diagnostic_type(names=[n for i in reported for n in names[i]]))
    patterns = [Feature(i, scale=_PATTERN_STEP) for i in range(reader.pattern_start, len(names))]
    return [*measured.values(), *discrete, *patterns], diagnostics


def describe_groups(diagnostic_type: DiagnosticType, groups: list[list[str]]) -> list[Diagnostic]:
    """Return one diagnostic for all `groups` of column names, or none if there are no groups."""
    parts = [format_list(names) for names in groups[:_MAX_REPORTED_GROUPS]]
    if len(groups) > len(parts):
        parts.append(f"and {len(groups) - len(parts):,} more")
    return [diagnostic_type(summary="; ".join(parts), groups=groups)] if groups else []


def _find_unrelated_dates(
    reader: VariableReader, variables: Floats, measured: list[int], requested: Collection[str]
) -> list[int]:
    """Return the dates that no measurement follows. Their gaps show only when rows were taken."""
    is_date = reader.numeric.is_date if reader.numeric else ()
    others = [index for index in measured if not is_date[index]][:_MAX_PREDICTOR_COUNT]
    dates = [i for i in measured if is_date[i] and reader.column_names[i] not in requested]
    if not (dates and others):
        return []
    rows = np.nan_to_num(variables[dates + others]).astype(np.float64)
    shares = np.asarray(np.corrcoef(rows))[: len(dates), len(dates) :] ** 2
    return [i for i, row in zip(dates, shares, strict=True) if not (row >= _MIN_DATE_SHARE).any()]


def _measure_associations(
    variables: Floats,
    levels: dict[int, Ints],
    measured: list[int],
    components: list[Floats],
    required: set[int],
    numeric_count: int,
    rng: np.random.Generator,
) -> tuple[dict[int, Association], list[int]]:
    """Return the association of each discrete variable, and those that restate another instead."""
    if not levels:
        return {}, []
    predictors = [*measured, *levels]
    if len(predictors) > _MAX_PREDICTOR_COUNT:
        predictors = sorted(rng.choice(predictors, _MAX_PREDICTOR_COUNT, replace=False).tolist())
    test = AssociationTest(
        [levels[i] if i in levels else compute_quantile_bins(variables[i]) for i in predictors]
        + [compute_quantile_bins(component) for component in components],
        [index in levels for index in predictors] + [False] * len(components),
    )
    offsets = {index: offset for offset, index in enumerate(predictors)}

    def measure(index: int, excluded: list[int]) -> Association:
        excluded_offsets = [offsets[i] for i in (index, *excluded) if i in offsets]
        return test.measure_association(levels[index], excluded_offsets)

    associations: dict[int, Association] = {}
    derived: list[int] = []
    for index in levels:
        association = measure(index, [])
        is_derived = any(predictors[offset] in associations for offset in association.equivalents)
        if association.strongest is not None and association.strongest < len(predictors):
            source = predictors[association.strongest]
            if source < numeric_count and source not in levels:
                is_derived = is_derived or is_binned_copy(variables[index], variables[source])
        if is_derived and index not in required:
            derived.append(index)
        else:
            associations[index] = association
    if derived:
        associations = {index: measure(index, derived) for index in associations}
    return associations, derived


def _count_codes(reader: VariableReader, index: int) -> int:
    offset = index - reader.numeric_count
    if offset < len(reader.vocabularies):
        return len(reader.vocabularies[offset].labels)
    return len(reader.dummy_groups[offset - len(reader.vocabularies)]) + 1


def _look_up(table: np.ndarray, codes: Floats, default: float) -> np.ndarray:
    """Return the items of `table` at `codes`, and `default` where the code is NaN."""
    return np.append(table, default)[np.fmin(codes, len(table)).astype(np.intp)]


def _rank_levels(level_map: Ints, level_scores: Floats) -> Floats:
    """Return the rank of each code's level. Equal steps leave no gap that dither does not fill."""
    if level_map.max() < 1:
        return np.arange(len(level_map), dtype=float)
    ranks = np.argsort(np.argsort(level_scores, kind="stable"))
    return np.append(ranks, np.nan)[level_map]


def _scale_to_variance(feature: Feature, variables: Floats, variance: float) -> Feature:
    """Center `feature`, and scale it so that it has `variance` with its dither."""
    values = feature.transform(variables).astype(np.float64)
    current = np.nanvar(values) + feature.step**2 / 12
    return feature._replace(
        center=float(np.nanmean(values)), scale=float(variance / current) ** 0.5
    )
