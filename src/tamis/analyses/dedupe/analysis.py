"""The passes of `dedupe`. They need every row, so they run on no sketch and no executor."""

from contextlib import ExitStack
from dataclasses import replace
from numbers import Real
from typing import Any, cast

import numpy as np

from tamis.analyses.base import get_read_options
from tamis.analyses.dedupe import vectors
from tamis.analyses.dedupe.config import DEFAULT_THRESHOLD, DedupeConfig
from tamis.analyses.dedupe.indexing import select_matches
from tamis.analyses.dedupe.inputs import BlockReader, wrap_texts
from tamis.analyses.dedupe.output import build_pair_rows, join_pairs, write_kept_rows, write_pairs
from tamis.analyses.dedupe.plan import Plan, create_plan
from tamis.analyses.dedupe.result import DedupeResult
from tamis.analyses.dedupe.search import find_matching_rows, remove_identifiers
from tamis.analyses.function import create_function
from tamis.analyses.statistics import is_database_path, select_read_options
from tamis.diagnostics import Diagnostic, DiagnosticType, deduplicate_diagnostics
from tamis.duplicates import Matches
from tamis.errors import InputError, prefix_errors_with_source
from tamis.formatting import format_list
from tamis.io.arrays import is_array_schema
from tamis.io.batch import RecordBatch
from tamis.io.sinks import FileSink, Writer
from tamis.validation import check_count

_EXAMPLE_COUNT = 10
_EXAMPLE_POOL_SIZE = 1000  # Examples come from the first pairs, so that their pass ends early.
_METHOD_PHRASES = {"text": "as text", "vectors": "as vectors", "encoded": "as encoded rows"}
_COMPARED = DiagnosticType("compared_columns", "Compared {summary}.")
_EXCLUDED = DiagnosticType("excluded_columns", "Not compared: {summary}.")
_KEPT_WRITTEN = DiagnosticType("rows_written", "Wrote {count:noun=kept row} to {path}.")
_PAIRS_WRITTEN = DiagnosticType("pairs_written", "Wrote {count:noun=pair} to {path}.")


class DedupeAnalysis:
    """Finds and writes the duplicates. With `verbatim`, the pairs' formulas are not escaped."""

    command = "dedupe"

    def __init__(self, config: DedupeConfig, verbatim: bool = False) -> None:
        _check_options(config)
        self.config, self._seed = config, check_count("the seed", config.random_state, 0)
        # The kept rows replace the source, so none of their cells may change.
        self._sink = None if config.output is None else FileSink(config.output, verbatim=True)
        self._pair_sink = None if config.pairs is None else FileSink(config.pairs, verbatim)
        self._sinks = [sink for sink in (self._sink, self._pair_sink) if sink]
        self._readers: list[BlockReader] = []

    def run(self) -> DedupeResult:
        """Run on the configured sources, each of which may be a list of texts."""
        return self.run_sources(wrap_texts(self.config.source), wrap_texts(self.config.reference))

    def run_sources(self, source_data: Any, reference_data: Any) -> DedupeResult:
        """Run on a source, and a reference or None."""
        config, source = self.config, self._open_reader(source_data)
        reference = None if reference_data is None else self._open_reader(reference_data)
        if reference:
            reference.align_columns(source.sample.typed.schema)
        self._readers = readers = [reference, source] if reference else [source]
        plan, identifiers = remove_identifiers(create_plan(config, source, reference), readers)
        plan, vectorize = self._create_vectorizer(plan)
        threshold = float(config.threshold or DEFAULT_THRESHOLD)
        matches = find_matching_rows(plan, readers, vectorize, threshold, self._seed)
        compared = plan.similar_columns + plan.equal_columns
        examples = _build_examples(readers, matches, plan.similar_columns or compared)
        diagnostics = [
            *_describe_plan(plan, source.sample, identifiers, threshold),
            *(each for reader in readers for each in reader.diagnostics),
            *self._write_files(matches),
        ]
        return DedupeResult(
            build_pair_rows(matches),
            source.name,
            source.boundaries[-1],
            [name for name in source.sample.typed.column_names if name in compared],
            deduplicate_diagnostics(diagnostics),
            indices=matches.indices,
            match_indices=matches.match_indices,
            similarities=matches.similarities,
            threshold=threshold if vectorize else None,
            reference=_get_reference_name(reference) if reference else None,
            example_batch=examples,
        )

    def get_source_reader(self) -> BlockReader:
        """Return the source of the finished run."""
        return self._readers[-1]

    def _open_reader(self, data: Any) -> BlockReader:
        config, paths = self.config, [sink.path for sink in self._sinks]
        has_database = is_database_path(config.source) or is_database_path(config.reference)
        options = select_read_options(config, data) if has_database else get_read_options(config)
        reader = BlockReader(data, options, paths, config.progress)
        for index, sink in enumerate(self._sinks):
            sink.refuse_inputs([*reader.files, *paths[:index]])
        return reader

    def _create_vectorizer(self, plan: Plan) -> tuple[Plan, vectors.Vectorizer | None]:
        names, reader = plan.similar_columns, self._readers[0]
        if plan.method == "exact":
            return plan, None
        if plan.method == "text":
            return plan, vectors.create_text_vectorizer(names, self.config.model)
        if plan.method == "vectors":
            return plan, vectors.create_column_vectorizer(names, reader.sample)
        with prefix_errors_with_source(reader.name):
            encoder = vectors.fit_table_encoder(
                reader, names, bool(self.config.columns), self._seed
            )
        # A column that is constant in the reference can still differ in the source.
        constants = [n for n in names if encoder.roles[n] == "constant" and len(self._readers) > 1]
        plan = replace(plan, similar_columns=encoder.compared_columns, equal_columns=constants)
        if not plan.similar_columns:
            return Plan("exact", [], names), None
        return plan, vectors.create_encoder_vectorizer(encoder)

    def _write_files(self, matches: Matches) -> list[Diagnostic]:
        """Write the kept rows and the pairs. An error in either leaves both files unchanged."""
        source, count, diagnostics = self._readers[-1], len(matches.indices), []
        with ExitStack() as stack:
            writer: Writer
            if sink := self._sink:
                writer = stack.enter_context(sink.open())
                write_kept_rows(source, matches.indices, writer, sink.is_typed)
                diagnostics += [_KEPT_WRITTEN(count=source.boundaries[-1] - count, path=sink.name)]
            if sink := self._pair_sink:
                writer = stack.enter_context(sink.open())
                write_pairs(self._readers, matches, writer, sink.is_typed)
                diagnostics += [*writer.diagnostics, _PAIRS_WRITTEN(count=count, path=sink.name)]
        return diagnostics


def _check_options(config: DedupeConfig) -> None:
    threshold: Any = config.threshold
    if threshold is not None and not (isinstance(threshold, Real) and 0 < float(threshold) <= 1):
        raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}")
    if threshold is not None and config.exact:
        raise InputError("exact takes no threshold; give only one of them")
    if all(isinstance(data, str) and data == "-" for data in (config.source, config.reference)):
        raise InputError("standard input can be only one of the source and the reference")


def _get_reference_name(reader: BlockReader) -> str:
    return "the reference" if reader.name == "the data" else reader.name


def _build_examples(readers: list[BlockReader], matches: Matches, names: list[str]) -> RecordBatch:
    """Return pairs that span the range of similarities, with the columns `names` of both rows."""
    order = np.argsort(matches.similarities[:_EXAMPLE_POOL_SIZE], kind="stable")
    ranks = np.linspace(0, len(order) - 1, min(len(order), _EXAMPLE_COUNT)).astype(np.int64)
    pairs = select_matches(matches, np.sort(order[ranks]))
    _, *sides = zip(*join_pairs(readers, pairs), strict=True)
    selected = [RecordBatch.concat(side).map_tables(lambda t: t.select(names)) for side in sides]
    rounded = Matches(*pairs[:2], pairs.similarities.round(3))
    shown = selected[:1] if len(names) > 2 and (pairs.similarities == 1).all() else selected
    batch = build_pair_rows(rounded, *shown, is_interleaved=True)
    labels = ["tamis_row", "match", "similarity", *batch.typed.column_names[3:]]
    if len(set(labels)) < len(labels):
        return batch
    return batch.map_tables(lambda table: table.rename_columns(labels))


def _describe_plan(
    plan: Plan, sample: RecordBatch, identifiers: list[str], threshold: float
) -> list[Diagnostic]:
    def format_names(names: list[str]) -> str:
        return "the rows" if is_array_schema(sample.typed.schema) else format_list(names)

    parts = []
    if plan.similar_columns:
        method = f"{_METHOD_PHRASES[plan.method]}, at a cosine similarity of {threshold:g} or more"
        parts.append(f"{format_names(plan.similar_columns)} {method}")
    if plan.equal_columns:
        parts.append(f"{format_names(plan.equal_columns)} for equality")
    known = {*plan.similar_columns, *plan.equal_columns, *identifiers}
    excluded = [f"{format_list(identifiers)} (identifiers)"] * bool(identifiers)
    if others := [name for name in sample.typed.column_names if name not in known]:
        excluded.append(format_list(others))
    diagnostics = [_COMPARED(summary="; ".join(parts))]
    diagnostics += [_EXCLUDED(summary="; ".join(excluded))] if excluded else []
    return diagnostics + plan.diagnostics


dedupe = create_function(DedupeConfig, cast(Any, DedupeAnalysis), DedupeResult)
