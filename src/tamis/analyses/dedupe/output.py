"""The kept rows, and each removed row beside its match."""

from collections.abc import Collection, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from tamis.analyses.dedupe.indexing import (
    find_range,
    find_unlisted_offsets,
    group_positions,
    select_matches,
)
from tamis.analyses.dedupe.inputs import BlockReader
from tamis.analyses.dedupe.spill import SpillFile
from tamis.compute import Ints
from tamis.duplicates import Matches
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_arrow
from tamis.io.output_rows import build_output_rows, find_lossy_columns
from tamis.io.sinks import Writer

Pairs = tuple[Matches, RecordBatch, RecordBatch]
"""Some pairs, with their removed rows and their matches."""

MATCH_PREFIX = "match_"


def write_kept_rows(reader: BlockReader, removed: Ints, writer: Writer, is_typed: bool) -> None:
    """Write the rows whose index is not in `removed`."""
    losses = _find_losses(reader, is_typed)
    for start, rows in reader.read_blocks():
        offsets = find_unlisted_offsets(removed, start, len(rows))
        if len(offsets) or not start:  # The first block gives the header, even without rows.
            writer.write(_convert_rows(rows.take(offsets), losses))


def write_pairs(
    readers: list[BlockReader], matches: Matches, writer: Writer, is_typed: bool
) -> None:
    """Write the indices and the similarity of each pair, and then both of its rows."""
    losses = {reader: _find_losses(reader, is_typed) for reader in readers}
    for pairs, rows, match_rows in join_pairs(readers, matches):
        sides = (
            _convert_rows(rows, losses[readers[-1]]),
            _convert_rows(match_rows, losses[readers[0]]),
        )
        writer.write(build_pair_rows(pairs, *sides))


def join_pairs(readers: list[BlockReader], matches: Matches) -> Iterator[Pairs]:
    """Yield the pairs in order, by block of the source. Without any, yield one empty block.

    Each match is spilled under the block that needs it, so that only one block is in memory.
    """
    reference, source = readers[0], readers[-1]
    if not len(matches.indices):
        yield matches, source.sample.slice(0, 0), reference.sample.slice(0, 0)
        return
    order = np.argsort(matches.match_indices, kind="stable")
    ordered, boundaries = matches.match_indices[order], np.array(source.boundaries)
    with SpillFile() as spill:
        for start, rows in _read_blocks_until(reference, ordered[-1]):
            positions = order[find_range(ordered, start, len(rows))]
            numbers = np.searchsorted(boundaries, matches.indices[positions], "right") - 1
            for number, members in group_positions(numbers):
                offsets = matches.match_indices[positions[members]] - start
                spill.append(source.boundaries[number], (positions[members], rows.take(offsets)))
        for start, rows in _read_blocks_until(source, matches.indices[-1]):
            if parts := list(spill.read_values(start)):
                part_positions, batches = zip(*parts, strict=True)
                pairs = select_matches(matches, find_range(matches.indices, start, len(rows)))
                match_rows = RecordBatch.concat(batches)
                match_rows = match_rows.take(np.argsort(np.concatenate(part_positions)))
                yield pairs, rows.take(pairs.indices - start), match_rows


def build_pair_rows(
    pairs: Matches, *sides: RecordBatch, is_interleaved: bool = False
) -> RecordBatch:
    """Return the columns of `pairs`, and those of the removed rows and the matches, if given.

    With `is_interleaved`, both sides have the same columns, and each is shown beside its match.
    """
    names = ["tamis_row", "tamis_match", "tamis_similarity"]
    leading = [*map(to_arrow, pairs)]
    entries = [
        (side, index)
        for side in range(len(sides))
        for index in range(sides[side].typed.num_columns)
    ]
    entries.sort(key=lambda entry: entry[1] * is_interleaved)
    used_names, side_names = set(names), [side.typed.column_names for side in sides]
    for side, index in entries:
        name = MATCH_PREFIX * side + side_names[side][index]
        while name in used_names:
            name += "_1"
        used_names.add(name)
        names.append(name)
    cells = [sides[side].cells.column(index) for side, index in entries]
    typed = [sides[side].typed.column(index) for side, index in entries]
    return RecordBatch(pa.table([*leading, *cells], names), pa.table([*leading, *typed], names))


def _read_blocks_until(reader: BlockReader, last_index: int) -> Iterator[tuple[int, RecordBatch]]:
    with closing(reader.read_blocks()) as blocks:
        for start, rows in blocks:
            yield start, rows
            if start + len(rows) > last_index:
                return


def _find_losses(reader: BlockReader, is_typed: bool) -> set[Any] | None:
    """Return what any block loses by a conversion, or None for a format that takes the cells."""
    if not is_typed:
        return None
    return set().union(*(find_lossy_columns(rows) for _, rows in reader.read_blocks()))


def _convert_rows(rows: RecordBatch, losses: Collection[Any] | None) -> RecordBatch:
    if losses is None:
        return build_output_rows(RecordBatch.from_table(rows.cells), {}, ())
    return build_output_rows(rows, {}, losses)
