"""Rules about whole rows: duplicates, and lines that the reader had to repair."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from tamis.analyses.report.findings import Rule
from tamis.compute import Floats
from tamis.diagnostics import Diagnostic
from tamis.engine.aggregators.base import Block
from tamis.engine.aggregators.duplicates import DuplicateCounter, Duplicates
from tamis.engine.state import PipelineState
from tamis.features.row_hashing import Hashes, hash_rows
from tamis.formatting import format_list
from tamis.io import diagnostic_types
from tamis.io.batch import RecordBatch
from tamis.io.embedding_columns import drop_embeddings

_MALFORMED_TYPES = (
    diagnostic_types.TOO_FEW_CELLS,
    diagnostic_types.TOO_MANY_CELLS,
    diagnostic_types.INVALID_LINE,
    diagnostic_types.HEADER_REPEATED,
    diagnostic_types.ROWS_IN_QUOTED_CELL,
)
# Repeats count as chance if independent columns would give this share of them. Real columns are
# dependent, which makes coincidences more frequent than that model predicts.
_MIN_CHANCE_SHARE = 0.01


def create_malformed_rules(diagnostics: Sequence[Diagnostic]) -> Iterator[Rule]:
    """Yield a rule for each of the reader's `diagnostics` about a line's structure."""
    for diagnostic in diagnostics:
        if diagnostic.type in _MALFORMED_TYPES:
            yield Rule("malformed_rows", None, str(diagnostic), count=diagnostic.count)


def create_duplicate_rules(state: PipelineState) -> Iterator[Rule]:
    """Yield the rules for duplicate rows, and for further ones apart from the identifiers."""
    sample = state.features.statistics.get_sample()
    typed, counter = drop_embeddings(sample.rows.typed), state.aggregators.get("duplicates")
    is_partial = counter is None and len(typed) < state.n_rows
    if counter is None:  # The state is older than this aggregator.
        counter = DuplicateCounter()
        counter.update(Block(sample.rows, sample.indices), state.features)
    duplicates: Duplicates = counter.finalize(state.features)
    rows, contents, identifiers = duplicates
    suffix = f" Only {len(typed):,} sampled rows were compared." * is_partial
    if rows.count:
        names = typed.column_names
        is_chance = _is_chance(rows.count, typed, names, state.n_rows)
        description = "Each repeats an earlier row in every column."
        description += " With so few distinct values, that can be chance." * is_chance
        find_rows = partial(_rank_repeated_rows, names, rows.repeated, rows.repeated[:0])
        count, is_exact = min(rows.count, state.n_rows - 1), rows.is_exact and not is_partial
        severity = "low" if is_chance else None
        yield Rule(
            "duplicate_rows", None, description + suffix, find_rows, count, is_exact, severity
        )
    names = [name for name in typed.column_names if name not in identifiers]
    count = min(contents.count, state.n_rows - 1) - rows.count
    if identifiers and count > 0 and not _is_chance(count, typed, names, state.n_rows):
        description = f"Each repeats an earlier row in all but {format_list(identifiers)}.{suffix}"
        find_rows = partial(_rank_repeated_rows, names, contents.repeated, rows.repeated)
        is_exact = contents.is_exact and rows.is_exact and not is_partial
        yield Rule("duplicate_content", None, description, find_rows, count, is_exact)


def _is_chance(count: int, sample: pa.Table, names: list[str], row_count: int) -> bool:
    """Return whether `count` repeats are plausible if the columns `names` are independent."""
    expected, sample_size = float(math.comb(row_count, 2)), len(sample)
    for name in names:
        counts = np.unique(hash_rows(sample, [name]), return_counts=True)[1]
        # Pairs that are equal because they are duplicates are no evidence of chance.
        duplicate_pair_count = count * (sample_size / row_count) ** 2
        pair_count = max(0, float(counts @ (counts - 1)) / 2 - duplicate_pair_count)
        expected *= pair_count / max(1, math.comb(sample_size, 2))
        if expected < _MIN_CHANCE_SHARE * count:
            return False
    return True


def _rank_repeated_rows(
    names: list[str], repeated: Hashes, excluded: Hashes, rows: RecordBatch
) -> Floats:
    """Rank rows whose hash over `names` is `repeated`, last if their full hash is `excluded`."""
    hashes = hash_rows(rows.typed, names)
    offsets = np.flatnonzero(hashes <= repeated.max(initial=0))
    offsets = offsets[np.isin(hashes[offsets], repeated)]
    keys = np.full(len(rows), -np.inf)
    keys[offsets] = -np.searchsorted(repeated, hashes[offsets])
    if len(excluded) and len(offsets):
        is_excluded = np.isin(hash_rows(rows.take(offsets).typed), excluded)
        keys[offsets[is_excluded]] -= len(repeated)
    return keys
