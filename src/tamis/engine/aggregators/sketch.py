"""A sketch of encoded rows together with the source rows behind it."""

import copy
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tamis.clustering.algorithms import load_kmedian_sketch
from tamis.compute import Ints
from tamis.engine.adaptive_encoder import AdaptiveEncoder
from tamis.engine.aggregators.base import Aggregator, Block
from tamis.errors import prefix_errors_with_source
from tamis.features.encoder import FittedEncoder
from tamis.features.retention import IndexedRows, RetainedRows
from tamis.features.text.embedder import TextEmbedder
from tamis.io.blocks import estimate_row_bytes
from tamis.io.values import is_label
from tamis.selection.default import load_summary_sketch
from tamis.serialization import State, StateReader, create_state

#: Source rows of this size fill one block of the sketch, or one of its up to five samples.
#: Ordinary rows of up to 1 kB never reach it, because a block has 65,536 rows.
MAX_RETAINED_BYTES = 64 << 20
# Past this size, a row's text limits all five samples, and is held both as written and as a value.
# Each further byte counts this often.
_ORDINARY_TEXT_BYTES, _LONG_TEXT_WEIGHT = 1024, 4
_CELL_BYTES = 8  # Counted for each column, for its cell as written.

_LOADERS = {"summary": load_summary_sketch, "kmedian": load_kmedian_sketch}


class RowRetainingSketch(Aggregator):
    """`family` is "summary" or "kmedian". `given` holds typed rows that are chosen already."""

    type_name = "row_retaining_sketch"
    uses_encoded_rows = True

    def __init__(self, family: str, sketch: Any, given: pa.Table | None = None) -> None:
        self.family, self.sketch, self.given = family, sketch, given
        self._retained = RetainedRows()

    def update(self, block: Block, features: AdaptiveEncoder) -> None:
        max_row_count = get_max_row_count(block, MAX_RETAINED_BYTES)
        self.update_subset(block, np.arange(len(block.rows)), max_row_count)

    def update_subset(self, block: Block, subset: Ints, max_row_count: int) -> None:
        """Add the rows of `block` at the ascending indices `subset`."""
        assert block.encoded is not None
        (values, is_usable), rows = block.encoded, block.rows
        subset = subset[is_usable[subset]]
        if not len(subset):
            return
        if len(subset) < len(rows):
            values, rows = values[subset], rows.take(subset)
        positions = self.sketch.n_rows + np.arange(len(subset))
        self.sketch.limit_rows(max_row_count)
        self.sketch.update(values)
        self._retained.add(
            IndexedRows(rows, block.indices[subset], positions),
            self.sketch.get_positions,
            self.sketch.pending_row_count < len(values),
        )

    def get_rows(self, positions: Ints) -> IndexedRows:
        """Return the source rows at these positions of the sketch."""
        return self._retained.get_rows(positions)

    def merge(self, other: Self, row_offset: int, features: AdaptiveEncoder) -> None:
        self._retained.extend(other._retained, row_offset, self.sketch.n_rows)
        self._retained.prune(self.sketch.merge(other.sketch).get_positions())

    def finalize(self, features: AdaptiveEncoder) -> Self:
        """Return a copy whose sketch has absorbed all rows."""
        flushed = copy.copy(self)
        flushed.sketch = self.sketch.copy_flushed()
        return flushed

    def embed_held_rows(self, embedder: TextEmbedder) -> None:
        if self.given is not None:
            with prefix_errors_with_source("the given rows"):
                self.given = embedder.embed_table(self.given)

    def reseed(self, seed: int) -> None:
        self.sketch.reseed(seed)

    def reencode(self, encoder: FittedEncoder) -> None:
        if self.given is not None and len(self.given):
            with prefix_errors_with_source("the given rows"):
                values, is_usable = encoder.encode(encoder.align_columns(self.given))
            self.sketch.given = values[is_usable] if is_usable.any() else None
        if self.sketch.n_rows:
            held = self.sketch.get_positions()
            self._retained.prune(held)
            values = encoder.encode(self.get_rows(held).rows.typed)[0]
            self.sketch.recode(lambda positions: values[np.searchsorted(held, positions)])

    def compact(self) -> None:
        self.sketch = self.sketch.copy_flushed()
        self._retained.prune(self.sketch.get_positions())

    def to_state(self) -> State:
        retained = copy.deepcopy(self._retained)
        retained.prune(self.sketch.get_positions())
        return create_state(
            self.type_name,
            1,
            family=self.family,
            sketch=self.sketch.to_state(),
            given=self.given,
            retained=retained.to_state(),
        )

    @classmethod
    def from_state(cls, reader: StateReader, features: AdaptiveEncoder, row_count: int) -> Self:
        reader.check_type(cls.type_name)
        family = reader.get_string("family", _LOADERS)
        sketch = _LOADERS[family](reader.get_child("sketch"))
        restored = cls(family, sketch, reader.get_value("given", (pa.Table, type(None))))
        restored._retained = RetainedRows.from_state(reader.get_child("retained"))
        reader.require(sketch.n_rows <= row_count, "sketch", "has more rows than the pipeline")
        if sketch.n_rows:
            restored._validate_rows(reader, features, row_count)
        return restored

    def _validate_rows(
        self, reader: StateReader, features: AdaptiveEncoder, row_count: int
    ) -> None:
        positions = self.sketch.get_positions()
        has_rows = self._retained.has_positions(positions)
        reader.require(has_rows, "retained", "lacks rows of the sketch")
        held = self.get_rows(positions)
        is_consistent = held.rows.typed.column_names == list(features.statistics.columns)
        reader.require(is_consistent, "retained", "has other columns than the statistics")
        reader.require((held.indices < row_count).all(), "retained", "has an index past the end")
        if features.encoder is not None:
            width = features.encoder.encode(held.rows.typed.slice(0, 1))[0].shape[1]
            reader.require(self.sketch.n_columns == width, "sketch", f"is not {width} wide")


def get_max_row_count(block: Block, max_bytes: float) -> int:
    """Return how many rows like those of `block` fit in `max_bytes`."""
    typed = block.rows.typed
    texts = typed.select([*(i for i, dtype in enumerate(typed.schema.types) if is_label(dtype))])
    long_text_bytes = max(0, estimate_row_bytes(texts) - _ORDINARY_TEXT_BYTES)
    row_bytes = estimate_row_bytes(typed) + (_LONG_TEXT_WEIGHT - 1) * long_text_bytes
    return max(1, int(max_bytes / max(1.0, row_bytes + _CELL_BYTES * typed.num_columns)))
