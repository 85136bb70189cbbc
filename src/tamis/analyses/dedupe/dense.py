"""Near duplicates among dense unit vectors, within groups of rows that have equal labels."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain

import numpy as np

from tamis.analyses.dedupe.exact import sort_fingerprints
from tamis.analyses.dedupe.indexing import concatenate_matches, group_positions
from tamis.analyses.dedupe.spill import SpillFile
from tamis.compute import Floats, Ints
from tamis.duplicates import Matches, VectorStore, find_duplicates, find_matches
from tamis.features.row_hashing import Hashes

VectorBlock = tuple[Ints, Floats]
"""Ascending row indices, and their unit vectors."""


def find_dense_matches(
    blocks: Iterable[VectorBlock], reference_count: int, threshold: float, seed: int
) -> Matches:
    """Return the rows to remove. Indices below a nonzero `reference_count` are the reference's."""
    with ExitStack() as stack:
        stores: dict[bool, VectorStore] = {}  # By whether the rows are the reference's.
        index_parts: dict[bool, list[Ints]] = {False: [], True: []}
        for indices, X in blocks:
            is_reference = bool(indices[0] < reference_count)
            if is_reference not in stores:
                stores[is_reference] = stack.enter_context(VectorStore(X.shape[1]))
            stores[is_reference].append(X)
            index_parts[is_reference].append(indices)
        if len(stores) < (2 if reference_count else 1):
            return concatenate_matches([])
        indices = match_indices = np.concatenate(index_parts[False])
        if reference_count:
            found = find_matches(stores[False], stores[True], threshold, seed)
            match_indices = np.concatenate(index_parts[True])
        else:
            found = find_duplicates(stores[False], threshold, seed)
    return Matches(indices[found.indices], match_indices[found.match_indices], found.similarities)


def find_grouped_matches(
    blocks: Iterable[tuple[Ints, Floats, Hashes]], reference_count: int, threshold: float, seed: int
) -> Matches:
    """Do `find_dense_matches` within each set of rows that have the same fingerprint."""
    with SpillFile() as spill:
        for indices, X, fingerprints in blocks:
            order, is_first = sort_fingerprints(fingerprints)
            for _, positions in group_positions(np.cumsum(is_first)):
                offsets = order[positions]
                key = int.from_bytes(fingerprints[offsets[0]].tobytes(), "little")
                spill.append(key, (indices[offsets], X[offsets]))
        groups = (_skip_single_row(spill.read_values(key)) for key in spill.get_keys())
        found = (find_dense_matches(group, reference_count, threshold, seed) for group in groups)
        return concatenate_matches([matches for matches in found if len(matches.indices)])


def _skip_single_row(blocks: Iterator[VectorBlock]) -> Iterable[VectorBlock]:
    first, second = next(blocks), next(blocks, None)
    if second is None:
        return [first] if len(first[0]) > 1 else []
    return chain([first, second], blocks)
