"""Watching a live source: alerts at once, and a state that others can read meanwhile."""

import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from tamis.analyses.base import ConfiguredAnalysis, create_state_file, get_read_options
from tamis.analyses.cluster.analysis import ClusterAnalysis
from tamis.analyses.cluster.config import ClusterConfig
from tamis.analyses.summarize.analysis import SummaryAnalysis
from tamis.analyses.summarize.config import SummaryConfig
from tamis.analyses.watch.config import WatchConfig
from tamis.analyses.watch.records import batch_items
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.aggregators.base import Aggregator
from tamis.engine.aggregators.monitor import WARM_UP_ROWS, Alert, StreamMonitor
from tamis.engine.aggregators.stream_mode import SensorOptions
from tamis.engine.analysis import RunContext
from tamis.engine.executor import Executor
from tamis.engine.state import NO_ROWS, PipelineState
from tamis.errors import FileError, prefix_errors_with_source
from tamis.features.config import parse_names
from tamis.io.batch import RecordBatch
from tamis.io.buffers import to_string_array
from tamis.io.output_rows import build_output_rows
from tamis.io.sources import open_source
from tamis.io.sources.iterators import IteratorSource

_WARMING_UP = DiagnosticType("warming_up", "Warming up: alerts begin after {count} rows.")
_WATCH_ENDED = DiagnosticType(
    "watch_ended", "Watched {count:noun=row}: {alert_count:noun=alert}{remark}."
)


class WatchAnalysis(ConfiguredAnalysis[WatchConfig, StreamMonitor, Diagnostic]):
    """One pass that never has to end. Its result is the closing message."""

    command = "watch"
    optional_settings = ("per", "time")
    #: Whether the alert at which the stream is closed is undelivered, as after a write error.
    requeues_last_alert = True

    def create_state(self, context: RunContext) -> PipelineState:
        config = self.config
        features = replace(self.get_feature_config(), exclude_dates=True)
        options = SensorOptions(config.time, parse_names(config.per))
        monitor = StreamMonitor(
            config.half_life, config.false_alarm_rate, features, self.seed, options
        )
        aggregators: dict[str, Aggregator] = {}
        if context.is_persistent:  # Only through a state can the summary and clusters be read.
            for analysis in (
                SummaryAnalysis(self.derive_config(SummaryConfig)),
                ClusterAnalysis(self.derive_config(ClusterConfig)),
            ):
                aggregators |= analysis.create_state(context).aggregators
        return self.create_pipeline(
            {"half_life": monitor.half_life, "per": list(options.per) or None, "time": config.time},
            aggregators | {"alerts": monitor},
            has_statistics=context.is_persistent,
        )

    def fit_model(self, state: PipelineState, context: RunContext) -> StreamMonitor:
        return context.get_aggregator(state, "alerts").finalize(state.features)

    def build_result(self, model: StreamMonitor, scanned: Any, context: RunContext) -> Diagnostic:
        remark = "; it was still warming up" if model.is_warming_up else ""
        return _WATCH_ENDED(count=model.row_count, alert_count=model.alert_count, remark=remark)

    def stream(self, stop: threading.Event) -> Generator[RecordBatch | Diagnostic, None, None]:
        """Yield each alert's row, and diagnostics, until the source ends or `stop` is set.

        Closing the generator saves the state, with the alerts that it has not yielded yet.
        """
        config, options = self.config, get_read_options(self.config)
        self.state_file = create_state_file(config.state)
        source = open_source(config.source, options, live=True, exclude=self.get_output_paths())
        stop_reading, is_iterator = threading.Event(), isinstance(source, IteratorSource)
        if is_iterator:
            source = open_source(batch_items(iter(config.source), stop_reading), options, live=True)
        executor = Executor(source, self.state_file)
        context = executor.create_context(self)
        with closing(executor.stream(self, stop, config.follow)) as steps:
            state = next(steps)[0]
            monitor = self.fit_model(state, context)
            monitor.false_alarm_rate = config.false_alarm_rate
            monitor.reports_resolutions = config.resolved
            monitor.alerts = [a for a in monitor.alerts if config.resolved or not a.is_resolved]
            try:
                if monitor.is_warming_up:
                    yield _WARMING_UP(count=WARM_UP_ROWS)
                for _, diagnostics in chain([(state, [])], steps):
                    yield from self._take_alerts(monitor)
                    with prefix_errors_with_source(source.name):
                        monitor.refit_if_due()
                    diagnostics, monitor.diagnostics = diagnostics + monitor.diagnostics, []
                    yield from diagnostics
            except GeneratorExit:
                stop_reading.set()
                _finish_steps(steps, state, stop, is_iterator and self.state_file is not None)
                raise
            finally:
                stop_reading.set()
        if not monitor.row_count and not stop.is_set():
            raise FileError(source.name, NO_ROWS)
        with prefix_errors_with_source(source.name):
            monitor.check_columns()
        yield self.build_result(monitor, None, context)

    def _take_alerts(self, monitor: StreamMonitor) -> Iterator[RecordBatch]:
        while monitor.alerts:
            alert = monitor.alerts.pop(0)
            try:
                yield _build_alert_row(alert)
            except GeneratorExit:
                if self.requeues_last_alert:
                    monitor.alerts.insert(0, alert)
                raise


def _finish_steps(
    steps: Iterator[Any], state: PipelineState, stop: threading.Event, should_drain: bool
) -> None:
    """End `steps` between batches. With `should_drain`, first count the rows that were read."""
    row_count = state.row_count
    while should_drain and next(steps, None) and state.row_count > row_count:
        row_count = state.row_count
    stop.set()
    for _ in steps:
        pass


def _build_alert_row(alert: Alert) -> RecordBatch:
    assert alert.row is not None
    leading = {
        "tamis_row": np.array([alert.row_index]),
        "tamis_score": np.array([round(alert.score, 2)]),
        "tamis_odd": np.array([not alert.is_resolved]),
        "tamis_reason": to_string_array([alert.reason]),
        "tamis_event": to_string_array(["resolved" if alert.is_resolved else "alert"]),
        "tamis_incident": np.array([alert.incident_id]),
        "tamis_kind": to_string_array([alert.kind]),
        "tamis_key": to_string_array([alert.key]),
        "tamis_channel": to_string_array([alert.channel]),
        "tamis_expected_low": np.array([alert.expected_low]),
        "tamis_expected_high": np.array([alert.expected_high]),
    }
    return build_output_rows(alert.row, leading)
