"""The rows of each key, and keys over fewer columns."""

from collections.abc import Sequence

import numpy as np

from tamis.compute import Floats, Ints
from tamis.features.series import names
from tamis.features.series.key_index import KeyIndex
from tamis.features.series.names import matches_name


def project_keys(index: KeyIndex, columns: Sequence[str]) -> tuple[KeyIndex, Ints]:
    """Return the index over some of the key `columns`, and the id in it of each id of `index`."""
    positions = [index.key_columns.index(name) for name in columns]
    keys = map(index.get_key, range(len(index)))
    projected = KeyIndex(columns)
    ids = projected.encode_keys([tuple(key[position] for position in positions) for key in keys])
    return projected, ids.astype(np.int32)


def count_unordered_rows(times: Floats, key_ids: Ints | None) -> int:
    """Count the rows whose time does not advance within their key, in the better direction."""
    if key_ids is None:
        steps = np.diff(times)
    else:
        order = np.argsort(key_ids, kind="stable")
        steps = np.diff(times[order])[np.diff(key_ids[order]) == 0]
    return len(steps) - int(max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)))


def settle_provisional_keys(
    index: KeyIndex, key_ids: Ints, times: Floats | None, provisional: Sequence[str]
) -> tuple[KeyIndex, Ints]:
    """Drop the `provisional` key columns that all rows show to distinguish no sensors.

    A column stays if it adds keys, and is named like a sensor or restarts the time for them.
    """
    for name in sorted(provisional, key=lambda name: matches_name(names.SENSOR, name)):
        projected, mapping = project_keys(index, [n for n in index.key_columns if n != name])
        if added_count := len(index) - len(projected):
            if times is None or matches_name(names.SENSOR, name):
                continue
            merged, apart = (
                count_unordered_rows(times, each) for each in (mapping[key_ids], key_ids)
            )
            if 2 * (merged - apart) >= added_count:
                continue
        index, key_ids = projected, mapping[key_ids]
    return index, key_ids
