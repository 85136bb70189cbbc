"""Whether the first rows of a stream are readings of sensors, or unordered events."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.compute import Floats, Ints
from tamis.errors import InputError
from tamis.features.config import FeatureConfig, find_columns
from tamis.features.series.names import EVENT, IDENTIFIER, SENSOR, matches_name
from tamis.features.series_columns import KeyIndex, SeriesLayout, infer_series_layout
from tamis.io.arrays import expand_arrays, is_array_schema
from tamis.io.embedding_columns import find_text_columns
from tamis.io.schema import get_vector_width
from tamis.io.values import get_quantities, is_label, is_number
from tamis.serialization import State, StateReader, create_state

# Intervals are regular if this share is within a quarter of their lower quartile. Poisson arrivals
# have 0.11, and at most 0.34 if their times are rounded. The least regular NAB series has 0.5.
_MIN_REGULAR_SHARE, _INTERVAL_TOLERANCE = 0.4, 0.25
_MIN_PAIR_COUNT = 50  # With fewer consecutive rows of one key, neither test has power.
# Four standard errors of the lag-1 rank correlation of 200 independent rows.
_MIN_AUTOCORRELATION = 0.28
_MAX_ARRAY_CHANNELS = 64  # Wider arrays are signals or embeddings, whose rows are scored whole.
_MIN_ROWS_PER_KEY = 4  # A column with fewer rows for each value may yet turn out to be a key.


class SensorOptions(NamedTuple):
    """The columns that the user named as the time, and as the keys."""

    time: str | None = None
    per: tuple[str, ...] = ()

    @property
    def is_explicit(self) -> bool:
        """Whether the user has declared the stream to be one of sensors."""
        return self.time is not None or bool(self.per)

    def to_state(self) -> State:
        """Return the state."""
        return create_state("sensor_options", 1, time=self.time, per=list(self.per))

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Validate and restore the state."""
        reader.check_type("sensor_options")
        return cls(reader.get_value("time", str | None), tuple(reader.get_list("per", str)))


class ModeChoice(NamedTuple):
    """`layout` is None for events. Unless `is_final`, more rows may reveal a key column."""

    layout: SeriesLayout | None
    is_final: bool


def choose_mode(rows: pa.Table, config: FeatureConfig, options: SensorOptions) -> ModeChoice:
    """Return the mode for a stream that starts with `rows`."""
    widths = [get_vector_width(dtype) or 0 for dtype in rows.schema.types]
    selected = get_selected_columns(rows, config)
    if is_array_schema(rows.schema):
        has_vectors = widths[0] > _MAX_ARRAY_CHANNELS
    else:
        has_vectors = any(
            w and n in selected for n, w in zip(rows.column_names, widths, strict=True)
        )
    if (has_vectors or find_text_columns(rows.column_names)) and not options.is_explicit:
        return ModeChoice(None, True)
    try:
        layout = _infer_layout(rows, config, options)
    except InputError:
        if options.is_explicit:
            raise
        return ModeChoice(None, True)
    # The row of a lone column is its value, which the sensor views score with more power.
    is_lone = rows.num_columns == len(layout.channels) == 1
    has_sensors = options.is_explicit or is_lone or _resembles_sensors(rows, layout)
    return ModeChoice(layout if has_sensors else None, not _may_have_key(rows, layout))


def has_several_keys(layout: SeriesLayout) -> bool:
    """Return whether a key column was named, or had several values in the first rows."""
    return len(layout.key_columns) > len(layout.provisional_keys)


def get_selected_columns(rows: pa.Table, config: FeatureConfig) -> list[str]:
    """Return the columns that `config.columns` and `config.ignore` leave to be compared."""
    names = rows.column_names
    ignored = find_columns(config.ignore, names, "ignore")
    selected = find_columns(config.columns, names, "columns")
    selected = selected or [name for name in names if not name.startswith("tamis_")]
    return [name for name in dict.fromkeys(selected) if name not in ignored]


def _infer_layout(rows: pa.Table, config: FeatureConfig, options: SensorOptions) -> SeriesLayout:
    """An ignored column is neither a channel nor an inferred time or key."""
    names, per = rows.column_names, options.per or None
    declared = find_columns(options.per, names, "per") if not is_array_schema(rows.schema) else []
    declared += [name for name in names if name.lower() == (options.time or "").lower()]
    ignored = {*find_columns(config.ignore, names, "ignore")} - {*declared}
    channels = None
    if config.columns and not is_array_schema(rows.schema):
        selected = get_selected_columns(rows, config)
        channels = [n for n in selected if is_number(rows[n].type) and n not in declared]
        if not channels:
            raise InputError("columns names no column of numbers, which sensors need")
    return infer_series_layout(rows.drop_columns(list(ignored)), options.time, channels, per)


def _resembles_sensors(rows: pa.Table, layout: SeriesLayout) -> bool:
    keys = KeyIndex(layout.key_columns).encode(rows)
    order = np.argsort(keys, kind="stable")
    is_pair = np.diff(keys[order]) == 0
    if np.count_nonzero(is_pair) < _MIN_PAIR_COUNT:
        return any(matches_name(SENSOR, name) for name in layout.key_columns)
    # A number that rises evenly, and that no keys share, is as likely to be a row id as a time.
    times = layout.get_times(rows)
    if times is not None and not layout.is_dated:
        times = times if has_several_keys(layout) and not (np.diff(times) > 0).all() else None
    if times is not None and _is_regular(np.diff(times[order])[is_pair]):
        return True
    columns = layout.get_values(rows)[order].T
    correlations = np.array([_compute_autocorrelation(v, keys[order], is_pair) for v in columns])
    return 2 * np.sum(correlations > _MIN_AUTOCORRELATION) > np.sum(~np.isnan(correlations))


def _is_regular(intervals: Floats) -> bool:
    if len(intervals := intervals[~np.isnan(intervals)]) < _MIN_PAIR_COUNT:
        return False
    if (interval := np.quantile(intervals, 0.25)) <= 0:
        return False
    is_near = np.abs(intervals - interval) <= _INTERVAL_TOLERANCE * interval
    # Rounded random arrivals that often differ by one unit also often coincide.
    return bool(np.mean(is_near) - np.mean(intervals <= 0) >= _MIN_REGULAR_SHARE)


def _compute_autocorrelation(values: Floats, keys: Ints, is_pair: np.ndarray) -> float:
    """Return the lag-1 rank correlation within keys, or NaN for a constant or a row number."""
    is_present = ~np.isnan(values)
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_pair = is_pair & is_present[1:] & is_present[:-1]
    with np.errstate(over="ignore"):
        steps = np.diff(values)[is_pair]
    if len(steps) < _MIN_PAIR_COUNT or steps.min() == steps.max():
        return np.nan
    ranks = (np.cumsum(counts) - counts / 2)[codes] * is_present
    means = np.bincount(keys, ranks) / np.bincount(keys, is_present).clip(1)
    deviations = (ranks - means[keys]) * is_present
    return float((deviations[1:] * deviations[:-1])[is_pair].sum() / (deviations @ deviations))


def _may_have_key(rows: pa.Table, layout: SeriesLayout) -> bool:
    """Return whether `rows` have a time, and a column whose values have hardly recurred yet."""
    rows = expand_arrays(rows)
    counts = {
        field.name: pc.count_distinct(rows[field.name]).as_py()
        for field in rows.schema
        if is_label(field.type) or is_number(field.type) or pa.types.is_timestamp(field.type)
    }
    has_constant = any(n == 1 and not is_label(rows[name].type) for name, n in counts.items())
    return bool(layout.time_columns or has_constant) and any(
        count * _MIN_ROWS_PER_KEY > len(rows)
        and name not in layout.time_columns
        and not matches_name(EVENT, name)
        and (is_label(rows[name].type) or _is_integer_id(rows, name))
        for name, count in counts.items()
    )


def _is_integer_id(rows: pa.Table, name: str) -> bool:
    is_named = matches_name(IDENTIFIER, name) or matches_name(SENSOR, name)
    return is_named and not (get_quantities(rows, [name]) % 1 > 0).any()
