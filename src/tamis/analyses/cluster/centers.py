"""Cluster centers as people read them: true modes, and numbers at each column's own precision."""

import numpy as np
import pyarrow as pa

from tamis.analyses.cluster.methods import Clustering
from tamis.compute import Ints
from tamis.features.columns.base import ClusterMembers
from tamis.features.columns.labels import find_label_modes
from tamis.features.encoder import FittedEncoder
from tamis.io.arrays import expand_arrays
from tamis.io.buffers import to_arrow, to_float_array, to_string_array
from tamis.io.values import get_quantities, is_label, is_number

_MAX_DECIMALS = 6  # What C's %f writes. A column with more is taken as unrounded.
_PROBE_ROWS = 16  # These rule out most decimal counts before all rows are read.
_SECONDS_PER_DAY = 86_400


def decode_centers(
    clustering: Clustering, encoder: FittedEncoder, sample: pa.Table, labels: Ints, is_whole: bool
) -> pa.Table:
    """Return the centers in the source's units, with the mode of each label column.

    A cluster's modes come from the uniform `sample`, which has `labels`, unless the weighted
    members have the larger effective sample size (Kish 1965) and the sample is not the whole table.
    """
    k = len(clustering.weights)
    weighted = clustering.members.typed, clustering.member_weights, clustering.member_labels
    centers = expand_arrays(encoder.decode_centers(clustering.centers, *weighted))
    names = [f.name for f in sample.schema if is_label(f.type) and encoder.roles[f.name] != "text"]
    if not (names := [name for name in names if centers.schema.get_field_index(name) >= 0]):
        return centers
    members = ClusterMembers.create(weighted[0].select(names), *weighted[1:], k)
    sampled = ClusterMembers.create(sample.select(names), np.ones(len(sample)), labels, k)
    squares, sizes = np.bincount(members.labels, members.weights**2, k), sampled.sum_weights()
    uses_sample = (sizes > 0) & (is_whole | (sizes * squares >= members.sum_weights() ** 2))
    columns = dict(zip(centers.column_names, centers.columns, strict=True))
    for name in names:
        modes = zip(uses_sample, find_label_modes(name, sampled), columns[name], strict=True)
        if pa.types.is_string(columns[name].type):
            columns[name] = to_string_array([a if use else b.as_py() for use, a, b in modes])
    return pa.table(columns)


def round_centers(centers: pa.Table, sample: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Return `centers` at the precision of the same columns of `sample`: as data, and for display.

    The displayed table has decimal and date types, which keep trailing zeros and drop midnight.
    """
    rounded, displayed = centers.columns, centers.columns
    for index, name in enumerate(centers.column_names):
        if sample.schema.get_field_index(name) < 0:
            continue
        center, column = rounded[index], sample[name]
        if center.null_count:
            continue
        if pa.types.is_timestamp(center.type):
            if not (get_quantities(sample, [name]) % _SECONDS_PER_DAY > 0).any():
                days = (get_quantities(centers, [name])[0] / _SECONDS_PER_DAY).round()
                displayed[index] = to_arrow(days.astype(np.int32)).cast(pa.date32())
                rounded[index] = displayed[index].cast(center.type)
        elif pa.types.is_floating(center.type) and is_number(column.type):
            values, decimals = to_float_array(center), count_decimals(column)
            if decimals is None or not (np.abs(values) < 2**53).all():
                continue
            values = values.round(decimals) + 0.0
            rounded[index] = displayed[index] = to_arrow(values if decimals else values.astype(int))
            if decimals:
                displayed[index] = rounded[index].cast(pa.decimal128(38, decimals))
    return pa.table(rounded, centers.column_names), pa.table(displayed, centers.column_names)


def count_decimals(column: pa.ChunkedArray) -> int | None:
    """Return the fewest decimals that write every finite value, or None if they are unrounded."""
    if pa.types.is_integer(column.type):
        return 0
    probed = _find_decimals(column[:_PROBE_ROWS], 0)
    return None if probed is None else _find_decimals(column, probed)


def _find_decimals(column: pa.ChunkedArray, min_decimals: int) -> int | None:
    epsilon = float(np.finfo(np.float32 if column.type == pa.float32() else np.float64).eps)
    values = to_float_array(column)
    values = values[np.isfinite(values)]
    tolerances = np.abs(values) * epsilon  # The error of a cast from a decimal type.
    # A value is always within half a step of a rounded one, so a larger tolerance accepts all.
    limit = 0.5 / float(tolerances.max(initial=epsilon))
    for decimals in range(min_decimals, _MAX_DECIMALS + 1):
        if decimals and 10**decimals > limit:
            break
        if (np.abs(values.round(decimals) - values) <= tolerances).all():
            return decimals
    return None
