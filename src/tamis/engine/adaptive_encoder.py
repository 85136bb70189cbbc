"""The statistics of a stream, and an encoder that is refitted as they change."""

from typing import Self

from tamis.compute import Ints
from tamis.features.encoder import FittedEncoder, fit_encoder
from tamis.features.statistics import BlockSummary, TableStatistics
from tamis.io.batch import RecordBatch
from tamis.serialization import State, StateReader, create_state

_REFIT_GROWTH = 1.25  # The encoder is refitted whenever the row count has grown by this factor,
_DRIFT_TOLERANCE = 0.15  # and replaced if that moves rows by this many standard deviations.
# Encoders are compared on this many rows; on fewer if they are wide, down to a tenth.
_PROBE_ROWS, _PROBE_VALUES = 512, 1 << 20


class AdaptiveEncoder:
    """`encoder` defines the space of all encoded rows that the aggregators hold."""

    def __init__(self, statistics: TableStatistics) -> None:
        self.statistics = statistics
        self.encoder: FittedEncoder | None = None
        self._next_refit_row = 0

    def get_encoder(self) -> FittedEncoder:
        """Return the encoder, which exists once a block has been added."""
        assert self.encoder is not None
        return self.encoder

    def update(self, rows: RecordBatch, indices: Ints, summary: BlockSummary) -> bool:
        """Add a block to the statistics. Return whether a refit is due."""
        signature = self.statistics.get_signature()
        self.statistics.update(rows, indices, summary)
        return (
            self.encoder is None
            or self.statistics.row_count >= self._next_refit_row
            or self.statistics.get_signature() != signature
        )

    def refit_encoder(self, force: bool = False) -> bool:
        """Fit an encoder, and adopt it if forced or if it matters. Return whether it was."""
        self._next_refit_row = int(_REFIT_GROWTH * self.statistics.row_count)
        latest = fit_encoder(self.statistics)
        if not force and self.encoder is not None:
            row_count = max(_PROBE_ROWS // 10, _PROBE_VALUES // (1 + len(latest.feature_names)))
            probe = self.statistics.get_sample(min(_PROBE_ROWS, row_count)).rows.typed
            if latest.is_close(self.encoder, probe, _DRIFT_TOLERANCE):
                return False
        self.encoder = latest
        return True

    def to_state(self) -> State:
        """Return the state. A null encoder is refitted before the next block is encoded."""
        return create_state(
            "adaptive_encoder",
            1,
            statistics=self.statistics.to_state(),
            encoder=None if self.encoder is None else self.encoder.to_state(),
            next_refit_row=self._next_refit_row,
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Validate and restore the state."""
        reader.check_type("adaptive_encoder")
        restored = cls(TableStatistics.from_state(reader.get_child("statistics")))
        restored._next_refit_row = reader.get_int("next_refit_row")
        if not reader.is_null("encoder"):
            restored.encoder = FittedEncoder.from_state(reader.get_child("encoder"))
            has_same_columns = list(restored.encoder.roles) == list(restored.statistics.columns)
            reader.require(has_same_columns, "encoder", "has other columns than the statistics")
        return restored
