"""What the first pass feeds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tamis.compute import Floats, Ints
from tamis.engine.adaptive_encoder import AdaptiveEncoder
from tamis.features.encoder import FittedEncoder
from tamis.features.text.embedder import TextEmbedder
from tamis.io.batch import RecordBatch
from tamis.serialization import State, StateReader

EncodedRows = tuple[Floats, NDArray[np.bool_]]
"""Rows as numbers, and for each row whether it had a value to compare."""


@dataclass(frozen=True)
class Block:
    """Consecutive `rows` with their `indices` among all rows of the pipeline.

    `encoded` is set if an aggregator of the pipeline `uses_encoded_rows`.
    """

    rows: RecordBatch
    indices: Ints
    encoded: EncodedRows | None = None


class Aggregator(ABC):
    """A mergeable, storable digest of the rows of a pipeline.

    A buffered aggregator gets blocks whose boundaries do not depend on batching. An unbuffered one
    gets each batch on arrival. `features` holds the statistics and the encoder of all rows so far.
    """

    type_name: ClassVar[str]
    is_buffered: ClassVar[bool] = True
    uses_encoded_rows: ClassVar[bool] = False
    #: Whether older states lack it. A merge with such a state drops it.
    is_optional: ClassVar[bool] = False

    @abstractmethod
    def update(self, block: Block, features: AdaptiveEncoder) -> None:
        """Add a block."""

    @abstractmethod
    def merge(self, other: Self, row_offset: int, features: AdaptiveEncoder) -> None:
        """Add `other`, which has the same encoder and whose indices rise by `row_offset`."""

    @abstractmethod
    def finalize(self, features: AdaptiveEncoder) -> Any:
        """Return what an analysis builds its result from. This changes nothing."""

    @abstractmethod
    def to_state(self) -> State:
        """Return the data from which `from_state` continues exactly."""

    @classmethod
    @abstractmethod
    def from_state(cls, reader: StateReader, features: AdaptiveEncoder, row_count: int) -> Self:
        """Validate and restore an aggregator that has been given `row_count` rows."""

    def inspect(self, rows: RecordBatch) -> None:  # noqa: B027
        """Make the choices that depend on the source's first block, so that all splits agree."""

    def embed_held_rows(self, embedder: TextEmbedder) -> None:  # noqa: B027
        """Add the embedding columns to the rows that it held before those were selected."""

    def reseed(self, seed: int) -> None:  # noqa: B027
        """Draw from another random stream. No row has been added yet."""

    def reencode(self, encoder: FittedEncoder) -> None:  # noqa: B027
        """Follow a change of encoder."""

    def compact(self) -> None:  # noqa: B027
        """Absorb buffered rows and drop what a merge does not need."""
