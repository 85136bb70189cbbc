"""The search: equal rows by fingerprint, and then similar ones among the distinct rows.

The rows of the reference, if there is one, are numbered before those of the source.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tamis.analyses.dedupe.dense import find_dense_matches, find_grouped_matches
from tamis.analyses.dedupe.exact import RepeatFinder
from tamis.analyses.dedupe.fingerprints import compute_fingerprints, get_texts
from tamis.analyses.dedupe.indexing import (
    concatenate_matches,
    find_positions,
    find_unlisted_offsets,
    select_matches,
)
from tamis.analyses.dedupe.inputs import BlockReader
from tamis.analyses.dedupe.plan import Plan
from tamis.analyses.dedupe.spill import SpillFile
from tamis.analyses.dedupe.vectors import Vectorizer
from tamis.compute import Floats, Ints, map_ordered
from tamis.duplicates import Matches
from tamis.features.row_hashing import Hashes
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_float_array
from tamis.io.sparse import is_sparse_vector, to_csr_matrix


def remove_identifiers(plan: Plan, readers: list[BlockReader]) -> tuple[Plan, list[str]]:
    """Return `plan` without its identifiers, and their names.

    In each source, no two distinct rows share an identifier. A foreign key repeats, and is content.
    """
    identifiers = plan.candidates
    for reader in readers:
        identifiers = identifiers and _find_unique_columns(plan, reader, identifiers)
    equal_columns = [name for name in plan.equal_columns if name not in identifiers]
    return replace(plan, equal_columns=equal_columns, candidates=[]), identifiers


def _find_unique_columns(plan: Plan, reader: BlockReader, names: list[str]) -> list[str]:
    def count_repeats(column_sets: list[list[str]]) -> list[int]:
        with ExitStack() as stack:
            finders = [RepeatFinder(stack.enter_context(SpillFile())) for _ in column_sets]
            for _, rows in reader.read_blocks():
                for finder, columns in zip(finders, column_sets, strict=True):
                    finder.update(compute_fingerprints(rows, columns))
            return [len(finder.finish()[0]) for finder in finders]

    counts = count_repeats([[name] for name in names])
    row_repeats = (
        count_repeats([plan.similar_columns + plan.equal_columns])[0] if any(counts) else 0
    )
    return [name for name, count in zip(names, counts, strict=True) if count == row_repeats]


def find_matching_rows(
    plan: Plan,
    readers: list[BlockReader],
    vectorize: Vectorizer | None,
    threshold: float,
    seed: int,
) -> Matches:
    """Return the rows to remove from the last of `readers`. The first may be a reference."""
    repeats, first_indices = _find_repeats(plan, readers)
    reference_count = readers[0].boundaries[-1] if len(readers) > 1 else 0
    near = concatenate_matches([])
    if vectorize is not None:
        blocks = _read_distinct_rows(readers, repeats)
        near = _find_near_matches(
            plan, blocks, readers, vectorize, reference_count, threshold, seed
        )
    # A copy of a removed row has that row's match. A copy of any other row matches it.
    positions, is_chained = find_positions(near.indices, first_indices)
    copies = Matches(repeats, first_indices, np.ones(len(repeats)))
    copies.match_indices[is_chained] = near.match_indices[positions]
    copies.similarities[is_chained] = near.similarities[positions]
    if reference_count:
        is_leak = (repeats >= reference_count) & (copies.match_indices < reference_count)
        copies = select_matches(copies, is_leak)
    matches = concatenate_matches([near, copies])
    return Matches(matches.indices - reference_count, *matches[1:])


def _find_repeats(plan: Plan, readers: list[BlockReader]) -> tuple[Ints, Ints]:
    shared = set.intersection(*(set(reader.sample.typed.column_names) for reader in readers))
    compared = plan.similar_columns + plan.equal_columns
    text_names = _find_string_columns(readers) | {*plan.similar_columns * (plan.method == "text")}

    def fingerprint_block(block: tuple[int, RecordBatch]) -> Hashes:
        rows = _read_as_texts(block[1], text_names)
        fingerprints = compute_fingerprints(rows, compared)
        if plan.method in ("text", "vectors"):  # A row without either must be equal as a whole.
            is_missing = [to_float_array(pc.is_null(rows.typed[n])) for n in plan.similar_columns]
            if len(offsets := np.flatnonzero(np.all(is_missing, axis=0))):
                fingerprints[offsets] = compute_fingerprints(rows.take(offsets), shared)
        return fingerprints

    with SpillFile() as spill:
        finder = RepeatFinder(spill)
        for reader in readers:
            for fingerprints in map_ordered(fingerprint_block, reader.read_blocks()):
                finder.update(fingerprints)
        return finder.finish()


def _find_string_columns(readers: list[BlockReader]) -> set[str]:
    """Return the columns that hold strings in any source, and are so compared in every source."""
    fields = (field for reader in readers for field in reader.sample.typed.schema)
    return {field.name for field in fields if pa.types.is_string(field.type)}


def _read_as_texts(rows: RecordBatch, names: set[str]) -> RecordBatch:
    """Return `rows` with the cells of the columns `names` in place of their parsed values."""
    all_names = rows.typed.column_names
    columns = [get_texts(rows, name) if name in names else rows.typed[name] for name in all_names]
    return RecordBatch(rows.cells, pa.table(columns, all_names))


def _read_distinct_rows(
    readers: list[BlockReader], repeats: Ints
) -> Iterator[tuple[Ints, RecordBatch]]:
    offset = 0
    for reader in readers:
        for start, rows in reader.read_blocks():
            if len(offsets := find_unlisted_offsets(repeats, offset + start, len(rows))):
                yield (
                    offset + start + offsets,
                    rows.take(offsets) if len(offsets) < len(rows) else rows,
                )
        offset += reader.boundaries[-1]


def _find_near_matches(
    plan: Plan,
    blocks: Iterator[tuple[Ints, RecordBatch]],
    readers: list[BlockReader],
    vectorize: Vectorizer,
    reference_count: int,
    threshold: float,
    seed: int,
) -> Matches:
    name, *others = plan.similar_columns + plan.equal_columns
    if not others and all(is_sparse_vector(reader.sample.typed[name].type) for reader in readers):
        from tamis.analyses.dedupe.sparse import find_sparse_matches

        matrices = ((indices, to_csr_matrix(rows.typed[name])) for indices, rows in blocks)
        return find_sparse_matches(matrices, reference_count, threshold)

    def vectorize_blocks() -> Iterator[tuple[Ints, Floats, Hashes]]:
        for indices, rows in blocks:
            X, labels = vectorize(rows), compute_fingerprints(rows, plan.equal_columns)
            if (has_direction := X.any(axis=1)).all():
                yield indices, X, labels
            elif has_direction.any():
                yield indices[has_direction], X[has_direction], labels[has_direction]

    if plan.equal_columns:
        return find_grouped_matches(vectorize_blocks(), reference_count, threshold, seed)
    vectors = ((indices, X) for indices, X, _ in vectorize_blocks())
    return find_dense_matches(vectors, reference_count, threshold, seed)
