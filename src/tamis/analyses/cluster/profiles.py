"""The summary, for each cluster, of the columns named in `describe`."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.compute import Floats, Ints
from tamis.errors import InputError
from tamis.features.columns.base import ClusterMembers
from tamis.features.columns.labels import find_label_modes
from tamis.formatting import format_numbers, format_percent, truncate_text
from tamis.io.buffers import to_float_array, to_nullable_array, to_string_array
from tamis.io.values import format_quantities, get_quantities, is_quantity


class ColumnProfile(NamedTuple):
    """One column by cluster: the result `columns` by name, and the `texts` that are displayed."""

    columns: dict[str, pa.Array]
    texts: list[str]


def profile_column(name: str, sample: pa.Table, labels: Ints, k: int) -> ColumnProfile:
    """Summarize the values that are not missing, in each of `k` clusters and in all rows."""
    dtype = sample[name].type
    if pa.types.is_string(dtype):
        return _profile_labels(name, sample, labels, k)
    is_boolean, is_date = pa.types.is_boolean(dtype), pa.types.is_timestamp(dtype)
    if not (is_boolean or is_quantity(dtype) or pa.types.is_null(dtype)):
        raise InputError(
            f"column {name!r}, named in describe, has the type {dtype}; "
            "only numbers, dates, booleans and labels can be summarized"
        )
    values = to_float_array(sample[name]) if is_boolean else get_quantities(sample, [name])[0]
    means = _average_by_cluster(values, labels, k)
    overall = _average_by_cluster(values, np.zeros_like(labels), 1).repeat(k)

    def format_means(*pair: float) -> list[str]:
        if is_boolean:
            return [f"true {format_percent(pair[0])}", format_percent(pair[1])]
        return format_quantities(True, *pair) if is_date else [format_numbers(x)[0] for x in pair]

    texts = [
        "" if np.isnan(mean) else "{} (overall {})".format(*format_means(mean, reference))
        for mean, reference in zip(means.tolist(), overall.tolist(), strict=True)
    ]
    arrays = [to_nullable_array(means), to_nullable_array(overall)]
    if is_date:
        seconds = pa.timestamp("s", dtype.tz)
        arrays = [pc.round(array).cast(pa.int64()).cast(seconds) for array in arrays]
    return ColumnProfile(
        {f"tamis_mean_{name}": arrays[0], f"tamis_overall_{name}": arrays[1]}, texts
    )


def _profile_labels(name: str, sample: pa.Table, labels: Ints, k: int) -> ColumnProfile:
    encoded = pc.dictionary_encode(sample[name].combine_chunks())
    codes = to_float_array(encoded.indices)
    is_present = ~np.isnan(codes)
    members = ClusterMembers.create(sample.select([name]), is_present * 1.0, labels, k)
    modes = find_label_modes(name, members)
    mode_array = to_string_array(modes)
    mode_codes = to_float_array(pc.index_in(mode_array, value_set=encoded.dictionary))
    is_mode = np.where(is_present, codes == np.append(mode_codes, np.nan)[labels], np.nan)
    shares = _average_by_cluster(is_mode, labels, k)
    counts = np.bincount(codes[is_present].astype(int))
    overall = np.append(counts / max(1, counts.sum()), np.nan)
    overall = overall[np.fmin(mode_codes, len(counts)).astype(int)]
    texts = [
        ""
        if mode is None
        else f"{truncate_text(mode)} {format_percent(share)} (overall {format_percent(reference)})"
        for mode, share, reference in zip(modes, shares, overall, strict=True)
    ]
    columns = {
        f"tamis_mode_{name}": mode_array,
        f"tamis_frequency_{name}": to_nullable_array(shares),
        f"tamis_overall_{name}": to_nullable_array(overall),
    }
    return ColumnProfile(columns, texts)


def _average_by_cluster(values: Floats, labels: Ints, k: int) -> Floats:
    """Return the mean of each cluster's values that are not NaN, or NaN if it has none."""
    is_counted = (labels >= 0) & ~np.isnan(values)
    labels = labels[is_counted]
    counts = np.bincount(labels, minlength=k)
    scale = 2.0 ** len(labels).bit_length()  # Divides exactly, and keeps the sums finite.
    sums = np.bincount(labels, values[is_counted] / scale, k)
    return sums / np.where(counts > 0, counts, np.nan) * scale
