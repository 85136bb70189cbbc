"""The first pass as a value: record batches go through one encoder to named aggregators.

Files, pipes, restarts and Dask are all ways of updating and merging a `PipelineState`.
"""

import copy
import os
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tamis.compute import get_thread_count, map_chunks
from tamis.engine.adaptive_encoder import AdaptiveEncoder
from tamis.engine.aggregators.base import Aggregator, Block, EncodedRows
from tamis.engine.aggregators.duplicates import DuplicateCounter
from tamis.engine.aggregators.monitor import WARM_UP_ROWS, StreamMonitor
from tamis.engine.aggregators.outlier_candidates import OutlierCandidates
from tamis.engine.aggregators.per_class import PerClassSketches
from tamis.engine.aggregators.series_recorder import SeriesRecorder
from tamis.engine.aggregators.sketch import RowRetainingSketch
from tamis.engine.aggregators.time_split import TimeSplit
from tamis.engine.offsets import OffsetStore
from tamis.engine.settings import (
    Settings,
    check_settings,
    deserialize_settings,
    serialize_settings,
)
from tamis.errors import InputError
from tamis.features.statistics import BlockSummary, TableStatistics, summarize_block
from tamis.features.text.embedder import TextEmbedder
from tamis.io.batch import RecordBatch
from tamis.io.blocks import BlockBuffer
from tamis.io.embedding_columns import get_embedding_name
from tamis.io.inference.hints import TypeHints
from tamis.io.permissions import ReadRestrictions
from tamis.io.schema import conform_batch
from tamis.persistence import StateFile
from tamis.serialization import State, StateReader, create_state

NO_ROWS = "there are no rows; check that this is the right source"

# Full blocks wait until there is one for each thread, or this many bytes for each. That is about
# the size of an ordinary block, whose text is held beside its values.
_QUEUED_BYTES_PER_THREAD = 16 << 20
# Text columns are inferred from this many rows, in which a category of 2,000 labels is repetitive.
_TEXT_PROBE_ROWS = 4096
_EMBEDDED_ROWS = 8192  # Embedded in one call: 8 MB with the default model.
_AGGREGATORS: dict[str, type[Aggregator]] = {
    aggregator.type_name: aggregator
    for aggregator in (
        RowRetainingSketch,
        PerClassSketches,
        OutlierCandidates,
        StreamMonitor,
        SeriesRecorder,
        TimeSplit,
        DuplicateCounter,
    )
}


class PipelineState:
    """What a command has learned from its rows. `tamis.load` returns one for a command's state.

    Parameters
    ----------
    settings : dict
        The options that must agree for states to be merged or continued.
    aggregators : dict of str to Aggregator
        What the rows are fed to.
    statistics : TableStatistics
        Empty statistics, which hold the choice of columns.
    seed : int
        The seed of whatever is computed from the state.
    has_statistics : bool
        False if no aggregator or result needs `statistics`, which then stay empty.
    embedder : TextEmbedder, optional
        What embeds text columns. Without it, none is embedded.

    Attributes
    ----------
    n_rows : int
        The number of rows that it has been given.
    """

    def __init__(
        self,
        settings: Settings,
        aggregators: dict[str, Aggregator],
        statistics: TableStatistics,
        seed: int,
        has_statistics: bool = True,
        embedder: TextEmbedder | None = None,
    ) -> None:
        self.embedder = embedder
        self.settings, self.aggregators, self.seed = settings, aggregators, seed
        self.features = AdaptiveEncoder(statistics)
        self.offsets = OffsetStore()
        self.schema: pa.Schema | None = None
        self.type_hints: TypeHints | None = None
        self.row_count = 0  # without the unterminated rows, which the offsets hold
        self.read_restrictions: ReadRestrictions = frozenset()  # Those of the files it came from.
        self._has_statistics = has_statistics
        self._buffer = BlockBuffer()
        self._queued_blocks: list[RecordBatch] = []
        self._is_text_final = False  # Whether the text columns have been selected.

    @property
    def n_rows(self) -> int:
        """The number of rows that it stands for."""
        return self.row_count + len(self.offsets.get_unterminated())

    def inspect(self, first_block: RecordBatch) -> None:
        """Adopt the columns of a source, without counting any rows."""
        self.schema = self.schema or first_block.typed.schema
        if self.embedder and self._is_selecting_text:
            self._set_text_columns(first_block.slice(0, _TEXT_PROBE_ROWS).typed, False)
        self._is_text_final = True
        for aggregator in self.aggregators.values():
            aggregator.inspect(first_block)

    def reseed(self, split_index: int) -> None:
        """Give an empty state the random stream of one split. Split 0 keeps the seed's own."""
        if split_index:
            self.features.statistics.set_random_stream(split_index)
            seed = int(np.random.default_rng([split_index, self.seed]).integers(1 << 62))
            for aggregator in self.aggregators.values():
                aggregator.reseed(seed)

    def update(self, rows: RecordBatch) -> None:
        """Add a batch. How the rows are cut into batches makes no difference."""
        self.schema = self.schema or rows.typed.schema
        rows = conform_batch(rows, self.schema)
        if self.embedder and self._is_selecting_text:
            if self.embedder.requested:
                self._set_text_columns(rows.typed, False)
            else:
                probe_count = WARM_UP_ROWS if self._get_monitor() else _TEXT_PROBE_ROWS
                self._add_rows(head := rows.slice(0, max(0, probe_count - self.row_count)))
                rows = rows.slice(len(head))
                if self.row_count < probe_count and not self._queued_blocks:
                    return
                self.select_text_columns(is_complete=False)
            self._is_text_final = True
        if self.embedder and self.embedder.columns:
            for start in range(0, len(rows), _EMBEDDED_ROWS):
                self._add_rows(self.embedder.embed_rows(rows.slice(start, _EMBEDDED_ROWS)))
        else:
            self._add_rows(rows)

    def select_text_columns(self, is_complete: bool) -> None:
        """Infer the text columns from the rows so far, unless that is done, and embed those."""
        if not (self.embedder and self._is_selecting_text):
            return
        monitor, pending = self._get_monitor(), [*self._queued_blocks, *self._buffer.batches]
        probe = monitor.get_first_rows() if monitor else self._queued_blocks[:1] or pending
        if probe:
            self._set_text_columns(RecordBatch.concat(probe).typed, is_complete)
        if self.embedder.columns:
            self._queued_blocks, self._buffer = [], BlockBuffer()
            if monitor and pending:
                pending = monitor.get_first_rows()
            for rows in pending:
                self._queued_blocks += self._buffer.push(self.embedder.embed_rows(rows))

    def set_embedder(self, embedder: TextEmbedder) -> None:
        """Use `embedder`, whose columns are selected, also for the rows that aggregators hold."""
        self.embedder = embedder
        for aggregator in self.aggregators.values():
            aggregator.embed_held_rows(embedder)

    def embed_table(self, typed: pa.Table) -> pa.Table:
        """Return other rows with the embedding columns that the encoder reads."""
        return self.embedder.embed_table(typed) if self.embedder else typed

    def adopt_text_options(self, initial: "PipelineState") -> None:
        """Take the text columns and the model of a later run's `initial` state, or refuse them."""
        if initial.embedder:
            self.embedder = self.embedder or TextEmbedder()
            names = self.schema.names if self.schema and self.row_count else []
            self.embedder.adopt_options(initial.embedder, names)

    @property
    def _is_selecting_text(self) -> bool:
        """Whether text columns may yet be selected, since all rows so far are still held."""
        if self._is_text_final or not self.embedder or self.embedder.columns:
            return False
        if monitor := self._get_monitor():
            held_count = sum(map(len, monitor.get_first_rows()))
            return monitor.is_warming_up and held_count == self.row_count
        return not self.features.statistics.row_count and self.row_count <= _TEXT_PROBE_ROWS

    def _set_text_columns(self, typed: pa.Table, is_complete: bool) -> None:
        assert self.embedder is not None
        config = self.features.statistics.config
        config = replace(config, exclude_dates=True) if self._get_monitor() else config
        self.embedder.select_columns(typed, config, is_complete)
        if self.embedder.columns:
            self.embedder.load_model()
            self.set_embedder(self.embedder)

    def _get_monitor(self) -> StreamMonitor | None:
        return next((a for a in self.aggregators.values() if isinstance(a, StreamMonitor)), None)

    def _add_rows(self, rows: RecordBatch) -> None:
        if not len(rows):
            return
        indices, should_hold = self.row_count + np.arange(len(rows)), self._is_selecting_text
        for aggregator in self.aggregators.values():
            if not aggregator.is_buffered:
                aggregator.update(Block(rows, indices), self.features)
        self.row_count += len(rows)
        if self._has_statistics or self._get_buffered_aggregators():
            self._queued_blocks += self._buffer.push(rows)
            if should_hold:
                return
            thread_count = get_thread_count()
            queued_bytes = sum(block.nbytes for block in self._queued_blocks)
            if queued_bytes > _QUEUED_BYTES_PER_THREAD * thread_count:
                # Arrow's allocator would keep what parsing and absorbing large blocks has freed.
                pa.default_memory_pool().release_unused()
                self._absorb_queued_blocks()
                pa.default_memory_pool().release_unused()
            elif len(self._queued_blocks) >= thread_count:
                self._absorb_queued_blocks()

    def finish(self) -> None:
        """Absorb all rows, and adopt the encoder that suits them. Results are read after this."""
        for offset in self.offsets.get_unterminated():
            row = offset.unterminated_row
            assert row is not None
            self.offsets.record(offset.advance(row, self.row_count))
            self.update(row)
        if not self.row_count:
            raise InputError(NO_ROWS)
        self._flush()
        if self._has_statistics:
            self._refit_encoder(force=True)
            self.features.get_encoder().validate()

    def shrink(self) -> None:
        """Absorb all rows and drop what a merge does not need, as a Dask worker does."""
        self._flush()
        if self.features.statistics.row_count:
            self.features.statistics.get_sample()
        for aggregator in self.aggregators.values():
            aggregator.compact()

    def merge(self, other: "PipelineState") -> Self:
        """Add the rows of another state, as if they came later.

        Parameters
        ----------
        other : PipelineState
            A state of the same command, columns and options. It is not changed.

        Returns
        -------
        PipelineState
            This state.
        """
        self._check_mergeable(other)
        if self.row_count and other.row_count:
            other = copy.deepcopy(other) if other._is_selecting_text else other
            for state in self, other:
                state.select_text_columns(is_complete=True)
            first, second = self.embedder or TextEmbedder(), other.embedder or TextEmbedder()
            first.check_mergeable(second, "cannot merge states that differ in")
        self.read_restrictions |= other.read_restrictions
        self.offsets.merge(other.offsets, self.row_count)
        self.type_hints = other.type_hints or self.type_hints
        if not other.row_count:
            return self
        other = copy.deepcopy(other)
        other._flush()
        if not self.row_count and other.embedder and other.embedder.columns:
            self.set_embedder(other.embedder)
        self._flush()
        self.schema = self.schema or other.schema
        if self._has_statistics:
            self.features.statistics.merge(other.features.statistics, self.row_count)
            self._refit_encoder()
            for aggregator in other.aggregators.values():
                aggregator.reencode(self.features.get_encoder())
        self.aggregators = {n: a for n, a in self.aggregators.items() if n in other.aggregators}
        for name, aggregator in self.aggregators.items():
            aggregator.merge(other.aggregators[name], self.row_count, self.features)
        self.row_count += other.row_count
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to a file, which is replaced atomically.

        Parameters
        ----------
        path : str or path-like
            The file, which `tamis.load` reads.
        """
        file = StateFile(path)
        file.read_restrictions |= self.read_restrictions
        file.write(self.to_state())

    def to_state(self) -> State:
        """Return the data from which `from_state` continues exactly."""
        self._absorb_queued_blocks()
        embedder = self.embedder if self.embedder and self.embedder.columns else None
        return create_state(
            "pipeline",
            2 if embedder else 1,
            settings=serialize_settings(self.settings),
            seed=self.seed,
            row_count=self.row_count,
            schema=None if self.schema is None else pa.Table.from_batches([], self.schema),
            has_statistics=self._has_statistics,
            features=self.features.to_state(),
            buffer=self._buffer.to_state(),
            aggregators=[
                {"name": name, "state": aggregator.to_state()}
                for name, aggregator in self.aggregators.items()
            ],
            offsets=self.offsets.to_state(),
            type_hints=None if self.type_hints is None else self.type_hints.to_state(),
            **({"embedder": embedder.to_state()} if embedder else {}),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Validate and restore a state."""
        version = reader.check_type("pipeline", 2)
        settings = deserialize_settings(reader.get_children("settings"))
        reader.require(isinstance(settings.get("command"), str), "settings", "name no command")
        features = AdaptiveEncoder.from_state(reader.get_child("features"))
        seed = reader.get_int("seed", maximum=np.inf)
        restored = cls(settings, {}, features.statistics, seed, reader.get_bool("has_statistics"))
        restored.features = features
        if version > 1:
            restored.embedder = TextEmbedder.from_state(reader.get_child("embedder"))
        restored._buffer = BlockBuffer.from_state(reader.get_child("buffer"))
        restored.row_count = reader.get_int("row_count", minimum=restored._buffer.row_count)
        restored.offsets = OffsetStore.from_state(reader.get_child("offsets"))
        if not reader.is_null("type_hints"):
            restored.type_hints = TypeHints.from_state(reader.get_child("type_hints"))
        if restored.row_count or not reader.is_null("schema"):
            restored.schema = reader.get_value("schema", pa.Table).schema
        absorbed_count = restored.row_count - restored._buffer.row_count
        for entry in reader.get_children("aggregators"):
            child = entry.get_child("state")
            aggregator = child.select_type(_AGGREGATORS)
            row_count = absorbed_count if aggregator.is_buffered else restored.row_count
            name = entry.get_string("name")
            restored.aggregators[name] = aggregator.from_state(child, features, row_count)
        restored._validate(reader, absorbed_count)
        return restored

    def _validate(self, reader: StateReader, absorbed_count: int) -> None:
        statistics, names = self.features.statistics, self.schema.names if self.schema else []
        text_columns = self.embedder.columns if self.embedder else []
        reader.require({*text_columns} <= {*names}, "embedder", "has an unknown column")
        names = [*names, *map(get_embedding_name, text_columns)]
        expected_count = absorbed_count if self._has_statistics else 0
        reader.require(statistics.row_count == expected_count, "features", "counted other rows")
        has_columns = not statistics.row_count or list(statistics.columns) == names
        reader.require(has_columns, "features", "has other columns than the schema")
        if self._buffer.row_count:
            has_columns = copy.deepcopy(self._buffer).pop().typed.column_names == names
            reader.require(has_columns, "buffer", "has other columns than the schema")
        for aggregator in self._get_buffered_aggregators():
            is_fed = self._has_statistics or isinstance(aggregator, SeriesRecorder | TimeSplit)
            reader.require(is_fed, "has_statistics", "is false, but an aggregator needs them")

    def _check_mergeable(self, other: Any) -> None:
        if not isinstance(other, PipelineState):
            raise InputError(f"cannot merge a {type(other).__name__} into a command's state")
        problem = "cannot merge states that differ in"
        check_settings(self.settings, other.settings, problem)
        check_settings(self._describe_layout(), other._describe_layout(), problem)
        if self.schema is not None and other.schema is not None:
            if unshared := sorted(set(self.schema.names) ^ set(other.schema.names)):
                raise InputError(
                    f"cannot merge states of other columns: only one has {unshared[0]!r}"
                )
            empty_rows = RecordBatch.from_table(pa.Table.from_batches([], other.schema))
            conform_batch(empty_rows, self.schema)

    def _describe_layout(self) -> Settings:
        types = {n: a.type_name for n, a in self.aggregators.items() if not a.is_optional}
        return {"aggregators": types, "statistics": self._has_statistics}

    def _get_buffered_aggregators(self) -> list[Aggregator]:
        return [aggregator for aggregator in self.aggregators.values() if aggregator.is_buffered]

    def _flush(self) -> None:
        self.select_text_columns(is_complete=True)
        if self._buffer.row_count:
            self._queued_blocks.append(self._buffer.pop())
        self._absorb_queued_blocks()

    def _absorb_queued_blocks(self) -> None:
        """Summarize and encode the blocks on the pool, then feed them in order.

        The encoder rarely changes in between. If it does, the remaining blocks are encoded again.
        """
        blocks, self._queued_blocks = self._queued_blocks, []
        aggregators, encoder = self._get_buffered_aggregators(), self.features.encoder
        should_encode = any(aggregator.uses_encoded_rows for aggregator in aggregators)

        def prepare_block(chunk: slice) -> tuple[BlockSummary | None, EncodedRows | None]:
            typed = blocks[chunk.start].typed
            summary = summarize_block(typed) if self._has_statistics else None
            return summary, encoder.encode(typed) if should_encode and encoder else None

        start = self.row_count - self._buffer.row_count - sum(map(len, blocks))
        prepared = map_chunks(prepare_block, len(blocks), 1)
        for rows, (summary, encoded) in zip(blocks, prepared, strict=True):
            indices, start = start + np.arange(len(rows)), start + len(rows)
            if summary is not None and self.features.update(rows, indices, summary) and aggregators:
                self._refit_encoder()
            if should_encode and self.features.encoder is not encoder:
                encoded = self.features.get_encoder().encode(rows.typed)
            for aggregator in aggregators:
                aggregator.update(Block(rows, indices, encoded), self.features)

    def _refit_encoder(self, force: bool = False) -> None:
        if self.features.refit_encoder(force):
            for aggregator in self.aggregators.values():
                aggregator.reencode(self.features.get_encoder())
