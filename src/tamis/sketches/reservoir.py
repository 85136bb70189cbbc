"""Reservoir sampling (Vitter 1985): k rows, each row of the stream as likely as any other.

Every row draws a random key, and the k smallest keys stay. That is the distribution of the
textbook's replacement rule, in a form that works on whole blocks and merges.

After any merge, each row is still as likely as any other. For each *set* of k rows to be so too,
the parts need different seeds: with one seed, parts of one length keep the same indices.
"""

from typing import Any, Self

import numpy as np

from tamis.compute import Floats
from tamis.serialization import State, StateReader, create_state
from tamis.sketches.base import Sketch
from tamis.sketches.rows import Rows
from tamis.validation import check_count


class Reservoir(Sketch):
    """A uniform sample without replacement. `rows` is in random order.

    It retains `k * (d * itemsize + 24)` bytes for `d` columns, and one block.
    """

    def __init__(self, k: int, seed: int = 0) -> None:
        super().__init__(seed)
        self.k = check_count("k", k)
        self.rows = Rows.empty()
        self.keys: Floats = np.empty(0)

    def result(self) -> Rows:
        """The sample in stream order, each row weighted by the number that it stands for."""
        rows = self.copy_flushed().rows
        share = np.full(len(rows), self.n_rows / max(1, len(rows)))
        return rows.take(np.argsort(rows.positions)).with_weights(share)

    def absorb_block(self, X: Floats) -> None:
        """Sample a block at once, without buffering. For a sketch that embeds a reservoir."""
        self.n_columns = X.shape[1]
        self._absorb(Rows.of(X, self.blocks.start))
        self.blocks.start += len(X)

    def shrink(self, k: int) -> None:
        """Lower the sample size to at most `k`. The sample remains uniform."""
        if k < self.k:
            self.k, self.rows, self.keys = k, self.rows.take(slice(k)), self.keys[:k]

    def to_state(self) -> State:
        """Return the sample and its keys."""
        fields = {"k": self.k, "rows": self.rows.to_state(), "keys": self.keys}
        return create_state("reservoir_sketch", 1, **self._get_base_fields(), **fields)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Load and validate a reservoir."""
        reader.check_type("reservoir_sketch")
        sketch = cls(reader.get_int("k", minimum=1))
        sketch._load_base_fields(reader)
        sketch.rows, row_count = (
            sketch._load_rows(reader, "rows"),
            min(sketch.k, sketch.blocks.start),
        )
        reader.require(len(sketch.rows) == row_count, "rows", f"does not have {row_count} rows")
        sketch.keys = reader.get_array("keys", "f", [row_count], 0, 1)
        reader.require((np.diff(sketch.keys) >= 0).all(), "keys", "is not sorted")
        return sketch

    def _absorb(self, block: Rows) -> None:
        keys = self.rng(block.positions[0]).random(len(block))
        entering = np.flatnonzero(keys < (self.keys[-1] if len(self.keys) == self.k else 1.0))
        if len(entering) > self.k:
            entering = entering[np.argpartition(keys[entering], self.k)[: self.k]]
        if len(entering):
            self._keep_smallest(block.take(entering), keys[entering])

    def _merge(self, other: Self, offset: int) -> None:
        # Sketches with one seed drew the same keys, so the two samples are correlated.
        # Both sides draw new keys.
        rng = self.rng(offset, other.n_rows)
        self.rows, self.keys = _redraw_keys(self.rows, offset, rng)
        self._keep_smallest(*_redraw_keys(other.rows.shift_positions(offset), other.n_rows, rng))

    def _keep_smallest(self, rows: Rows, keys: Floats) -> None:
        keys = np.concatenate([self.keys, keys])
        order = np.argsort(keys, kind="stable")[: self.k]
        self.rows, self.keys = self.rows.merge_in_order(rows, order), keys[order]

    def _get_merge_settings(self) -> dict[str, Any]:
        return {"k": self.k}


def load_sample(reader: StateReader, owner: Sketch, min_size: int) -> Reservoir:
    """Load the field `sample`: a reservoir over exactly the rows that `owner` has absorbed."""
    sample = Reservoir.from_state(reader.get_child("sample"))
    is_current = sample.blocks.start == sample.n_rows == owner.blocks.start
    reader.require(is_current, "sample", f"has not absorbed exactly {owner.blocks.start} rows")
    reader.require(sample.k >= min_size, "sample", f"has a size below {min_size}")
    has_width = not sample.n_rows or sample.n_columns == owner.n_columns
    reader.require(has_width, "sample", f"does not have {owner.n_columns} columns")
    return sample


def merge_samples(sample: Reservoir, other: Reservoir) -> None:
    """Merge `other` into `sample`, after shrinking both to the smaller size."""
    sample.shrink(other.k)
    other.shrink(sample.k)
    sample.merge(other)


def _redraw_keys(rows: Rows, n: int, rng: np.random.Generator) -> tuple[Rows, Floats]:
    """`rows` shuffled, and as many of the smallest of `n` uniform keys.

    Those are running sums of exponentials over the total of `n + 1` of them.
    """
    gaps = rng.exponential(size=len(rows))
    keys = np.cumsum(gaps) / (gaps.sum() + rng.gamma(n + 1 - len(rows)))
    return rows.take(rng.permutation(len(rows))), keys
