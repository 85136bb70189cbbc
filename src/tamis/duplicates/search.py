"""Finding the rows that repeat an earlier kept row, or a row of a reference.

Rows are read in segments of a fixed size in bytes. A segment is compared with the kept rows before
it, then resolved by divide and conquer: its first half, its second half against the rows kept from
the first, then its second half. Removed rows are never candidates and no list of pairs is built,
so a large group of near-equal rows costs linear time.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tamis.compute import Floats, Ints, map_chunks, serial_blas
from tamis.duplicates.cells import Cells, fit_cells
from tamis.duplicates.projection import ROUNDING_MARGIN, fit_rotation, project_rows
from tamis.duplicates.scanning import (
    BestMatches,
    Candidates,
    build_candidates,
    resolve_block,
    scan_cells,
)
from tamis.duplicates.store import VectorStore
from tamis.errors import InputError

#: Up to this many pairs (46,000 rows with each other), comparing all is as fast as fitting cells.
MAX_EXACT_PAIRS = 1 << 30
SEGMENT_BYTES = 128 << 20  # At most five arrays of about this size exist at a time.
_MAX_SEGMENT_ROWS = 1 << 18  # Narrow rows take less space than their probes do.
_MAX_CELLS = 2048  # The probes of a row take 256 bytes.
_CELLS_PER_ROOT_ROW = 2.0  # From 1.2 to 2.5, the time for 200,000 texts varies by under 10%.
_SAMPLE_ROWS_PER_CELL = 16  # Twice the minimum of `fit_cells`, as the sample loses its duplicates.
_ROTATION_SAMPLE_ROWS = 4096
_BLOCK_ROWS = 256  # The recursion ends in one matrix product of this many rows with themselves.
_QUERY_CHUNK_ROWS = 4096
_DISTANCE_TOLERANCE = 1e-6  # A few float32 roundings of a unit vector.


class Matches(NamedTuple):
    """The matched rows in ascending order, the row that each matches, and their similarity."""

    indices: Ints
    match_indices: Ints
    similarities: Floats


def find_duplicates(store: VectorStore, threshold: float, seed: int | None = 0) -> Matches:
    """Find the rows whose cosine similarity with an earlier kept row is at least `threshold`.

    The match of each is the most similar such row, and the first of equally similar ones.
    """
    threshold = _check_threshold(threshold)
    with serial_blas():
        search = _plan_search(store, len(store) ** 2 // 2, threshold, seed)
        best, labels = search.create_best(len(store)), np.zeros(len(store), np.int16)
        kept = np.empty(0, np.int64)
        for rows in _split_rows(len(store), store):
            segment = search.load_segment(store, rows, best)
            labels[rows] = segment.labels
            search.match_stored(segment, store, kept, labels)
            search.resolve(segment)
            kept = np.concatenate([kept, segment.source_indices[segment.find_kept()]])
            del segment
    return _collect_matches(best, threshold)


def find_matches(
    store: VectorStore, reference_store: VectorStore, threshold: float, seed: int | None = 0
) -> Matches:
    """Find the rows whose cosine similarity with any reference row is at least `threshold`.

    The match of each is the most similar reference row. A row that matches many hundreds of
    reference rows gets the most similar of those that were compared first.
    """
    threshold = _check_threshold(threshold)
    if store.width != reference_store.width:
        raise InputError(
            f"the vectors have {store.width} dimensions, "
            f"but those of the reference have {reference_store.width}"
        )
    with serial_blas():
        # Assigning a reference row to a cell costs as much as comparing it with thousands of rows.
        pair_count = len(store) * len(reference_store) if len(store) > 2 * _MAX_CELLS else 0
        search = _plan_search(reference_store, pair_count, threshold, seed)
        best, labels = search.create_best(len(store)), np.zeros(len(reference_store), np.int16)
        is_valid = np.zeros(len(reference_store), bool)
        for rows in _split_rows(len(reference_store), reference_store):
            values = reference_store.read(rows.start, rows.stop)
            is_valid[rows] = values.any(axis=1)
            labels[rows] = search.cells.assign(values) if search.cells else 0
            del values
        for rows in _split_rows(len(store), store):
            segment = search.load_segment(store, rows, best)
            search.match_stored(segment, reference_store, np.flatnonzero(is_valid), labels)
            del segment
    return _collect_matches(best, threshold)


class _Segment(NamedTuple):
    """Consecutive rows in memory, with a view of their best matches."""

    rows: Floats
    projected: Floats
    source_indices: Ints
    is_valid: Any
    labels: Ints
    probes: Ints
    best: BestMatches

    def select(self, rows: slice) -> "_Segment":
        arrays: list[Any] = [array[rows] for array in self[:-1]]
        return _Segment._make([*arrays, self.best.select(rows)])

    def find_kept(self) -> Ints:
        return np.flatnonzero(self.is_valid & (self.best.indices < 0))


@dataclass(frozen=True)
class _Search:
    """A threshold and what was fitted for it. Without `cells`, all pairs are compared."""

    threshold: float
    rotation: Floats | None
    cells: Cells | None = None

    def create_best(self, row_count: int) -> BestMatches:
        max_square = ((2 - 2 * self.threshold) ** 0.5 + _DISTANCE_TOLERANCE) ** 2
        return BestMatches(
            np.full(row_count, -1), np.full(row_count, max_square), np.zeros(row_count, np.int32)
        )

    def load_segment(self, store: VectorStore, rows: slice, best: BestMatches) -> _Segment:
        return self.create_segment(store.read(rows.start, rows.stop), rows.start, best.select(rows))

    def create_segment(self, rows: Floats, start: int, best: BestMatches) -> _Segment:
        is_valid = rows.any(axis=1)
        labels: Ints = np.zeros(len(rows), np.int16)
        probes: Ints = np.ones((len(rows), 1), np.uint8)
        if self.cells:
            labels, probes = self.cells.find_probes(rows)
        probes[~is_valid] = 0
        projected, indices = project_rows(rows, self.rotation), np.arange(start, start + len(rows))
        return _Segment(rows, projected, indices, is_valid, labels, probes, best)

    def match_stored(
        self, segment: _Segment, store: VectorStore, indices: Ints, labels: Ints
    ) -> None:
        """Compare `segment` with the rows at `indices` of `store` and of its `labels`."""
        for part in _split_rows(len(indices), store):
            rows, selected = store.take(indices[part]), np.arange(part.stop - part.start)
            projected, cells = project_rows(rows, self.rotation), labels[indices[part]]
            self._match(segment, rows, projected, indices[part], selected, cells)
            del rows, projected

    def resolve(self, segment: _Segment) -> None:
        """Compare each row of `segment` with the kept rows before it in `segment`."""
        rows = segment.rows
        if len(rows) <= _BLOCK_ROWS:
            gram, scratch = rows @ rows.T, np.empty(len(rows), np.int64)
            resolve_block(
                rows, gram, segment.source_indices, segment.is_valid, segment.best, scratch
            )
            return
        middle = len(rows) // 2
        first, second = segment.select(slice(middle)), segment.select(slice(middle, None))
        self.resolve(first)
        if len(kept := first.find_kept()):
            cells = first.labels[kept]
            self._match(second, first.rows, first.projected, first.source_indices, kept, cells)
        self.resolve(second)

    def _match(
        self,
        segment: _Segment,
        rows: Floats,
        projected: Floats,
        source_indices: Ints,
        selected: Ints,
        cells: Ints,
    ) -> None:
        # With few rows to a cell, tiles would hold mostly padding.
        has_cells = self.cells is not None and len(selected) > 2 * len(self.cells.centers)
        cells = cells if has_cells else np.zeros_like(cells)
        candidates = build_candidates(rows, projected, source_indices, selected, cells)
        chunk_size = _QUERY_CHUNK_ROWS if has_cells else _QUERY_CHUNK_ROWS // 8
        map_chunks(
            lambda chunk: self._scan(segment.select(chunk), candidates, has_cells),
            len(segment.rows),
            chunk_size,
        )

    def _scan(self, queries: _Segment, candidates: Candidates, has_cells: bool) -> None:
        probes = np.ascontiguousarray(
            queries.probes.T if has_cells else queries.is_valid[None], np.uint8
        )
        cutoff = np.float32(self.threshold - ROUNDING_MARGIN)
        scan_cells(queries.rows, queries.projected, probes, candidates, cutoff, queries.best)


def _plan_search(
    store: VectorStore, pair_count: int, threshold: float, seed: int | None
) -> _Search:
    """Fit a rotation to a sample of `store`, and cells if there are too many pairs to compare."""
    rng = np.random.default_rng(seed)
    search = _Search(threshold, fit_rotation(_draw_sample(store, _ROTATION_SAMPLE_ROWS, rng)))
    if pair_count <= MAX_EXACT_PAIRS:
        return search
    # The square root balances the comparisons with centers against those within cells.
    cell_count = min(_MAX_CELLS, int(_CELLS_PER_ROOT_ROW * len(store) ** 0.5))
    sample_size = _ROTATION_SAMPLE_ROWS + _SAMPLE_ROWS_PER_CELL * cell_count
    sample = _draw_sample(store, sample_size, rng)
    # Without its duplicates, so that a large group neither takes the cells nor skews the recall.
    segment = search.create_segment(sample, 0, search.create_best(len(sample)))
    search.resolve(segment)
    cells = fit_cells(sample[segment.find_kept()], cell_count, threshold, rng)
    return _Search(threshold, search.rotation, cells)


def _draw_sample(store: VectorStore, row_count: int, rng: np.random.Generator) -> Floats:
    row_count = min(row_count, len(store), _get_segment_rows(store))
    return store.take(np.sort(rng.choice(len(store), row_count, replace=False)))


def _get_segment_rows(store: VectorStore) -> int:
    return max(1, min(_MAX_SEGMENT_ROWS, SEGMENT_BYTES // store.row_bytes))


def _split_rows(row_count: int, store: VectorStore) -> list[slice]:
    step = _get_segment_rows(store)
    return [slice(start, min(start + step, row_count)) for start in range(0, row_count, step)]


def _check_threshold(threshold: Any) -> float:
    if (
        isinstance(threshold, bool)
        or not isinstance(threshold, Real)
        or not 0 < float(threshold) <= 1
    ):
        raise InputError(f"threshold must be a number above 0 and at most 1, not {threshold!r}")
    return float(threshold)


def _collect_matches(best: BestMatches, threshold: float) -> Matches:
    indices = np.flatnonzero(best.indices >= 0)
    similarities = np.maximum(1 - best.squares[indices] / 2, threshold)  # Undo the tolerance.
    return Matches(indices, best.indices[indices], similarities)
