"""One sketch for each value of some columns."""

import copy
from collections.abc import Iterable
from typing import Self

import numpy as np

from tamis.engine.adaptive_encoder import AdaptiveEncoder
from tamis.engine.aggregators.base import Aggregator, Block
from tamis.engine.aggregators.sketch import (
    MAX_RETAINED_BYTES,
    RowRetainingSketch,
    get_max_row_count,
)
from tamis.errors import InputError
from tamis.features.encoder import FittedEncoder
from tamis.features.keys import GroupKey, compute_group_keys
from tamis.features.text.embedder import TextEmbedder
from tamis.formatting import get_natural_sort_key
from tamis.io.batch import RecordBatch
from tamis.serialization import State, StateReader, create_state

MAX_CLASS_COUNT = 2_000
_MAX_TOTAL_BYTES = 8 * MAX_RETAINED_BYTES  # for the blocks of all classes together


class PerClassSketches(Aggregator):
    """A copy of the empty `template` for each value of `columns`, with that class's given rows."""

    type_name = "per_class_sketches"
    uses_encoded_rows = True

    def __init__(self, template: RowRetainingSketch, columns: tuple[str, ...]) -> None:
        self.template, self.columns = template, columns
        self._sketches: dict[GroupKey, RowRetainingSketch] = {}

    def update(self, block: Block, features: AdaptiveEncoder) -> None:
        keys, labels = compute_group_keys(block.rows, self.columns, "per")
        self._add_classes(keys, features.get_encoder())
        max_bytes = min(MAX_RETAINED_BYTES, _MAX_TOTAL_BYTES / len(self._sketches))
        max_row_count = get_max_row_count(block, max_bytes)
        subsets = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum())
        for key, subset in zip(keys, subsets, strict=False):
            self._sketches[key].update_subset(block, subset, max_row_count)

    def merge(self, other: Self, row_offset: int, features: AdaptiveEncoder) -> None:
        self._add_classes(other._sketches, features.get_encoder())
        for key, sketch in other._sketches.items():
            self._sketches[key].merge(sketch, row_offset, features)

    def finalize(self, features: AdaptiveEncoder) -> list[RowRetainingSketch]:
        """Return each class's sketch, in the natural order of the keys."""
        keys = sorted(self._sketches, key=lambda key: get_natural_sort_key(str(key)))
        return [self._sketches[key].finalize(features) for key in keys]

    def embed_held_rows(self, embedder: TextEmbedder) -> None:
        self.template.embed_held_rows(embedder)

    def reseed(self, seed: int) -> None:
        self.template.reseed(seed)

    def reencode(self, encoder: FittedEncoder) -> None:
        for sketch in self._sketches.values():
            sketch.reencode(encoder)

    def compact(self) -> None:
        for sketch in self._sketches.values():
            sketch.compact()

    def to_state(self) -> State:
        return create_state(
            self.type_name,
            1,
            template=self.template.to_state(),
            columns=list(self.columns),
            classes=[
                {"key": list(key), "sketch": sketch.to_state()}
                for key, sketch in self._sketches.items()
            ],
        )

    @classmethod
    def from_state(cls, reader: StateReader, features: AdaptiveEncoder, row_count: int) -> Self:
        reader.check_type(cls.type_name)
        template = RowRetainingSketch.from_state(reader.get_child("template"), features, 0)
        restored = cls(template, tuple(reader.get_list("columns", str)))
        for entry in reader.get_children("classes"):
            key = tuple(entry.get_list("key", str | None))
            sketch = RowRetainingSketch.from_state(entry.get_child("sketch"), features, row_count)
            entry.require(key not in restored._sketches, "key", "occurs twice")
            is_same_type = type(sketch.sketch) is type(template.sketch)
            entry.require(is_same_type, "sketch", "is of another type than the template")
            restored._sketches[key] = sketch
        return restored

    def _add_classes(self, keys: Iterable[GroupKey], encoder: FittedEncoder) -> None:
        new_keys = [key for key in keys if key not in self._sketches]
        if len(self._sketches) + len(new_keys) > MAX_CLASS_COUNT:
            raise InputError(
                f"{', '.join(self.columns)} has more than {MAX_CLASS_COUNT:,} values, the limit "
                "for per; choose a column of classes"
            )
        for key in new_keys:
            self._sketches[key] = self._create_sketch(key)
            self._sketches[key].reencode(encoder)

    def _create_sketch(self, key: GroupKey) -> RowRetainingSketch:
        given = self.template.given
        if given is not None:
            rows = RecordBatch.from_table(given)
            keys, labels = compute_group_keys(rows, self.columns, "per")
            is_member = labels == (keys.index(key) if key in keys else -1)
            given = rows.take(np.flatnonzero(is_member)).typed
        return RowRetainingSketch(self.template.family, copy.deepcopy(self.template.sketch), given)
