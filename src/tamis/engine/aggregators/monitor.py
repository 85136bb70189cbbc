"""Watching a live stream: the choice of detectors, and their alerts in the order of the rows.

The mode is chosen after `WARM_UP_ROWS` rows. A stream with more keys than that has not shown them
by then, so while a column may still be a key, the choice is repeated whenever the row count has
doubled. All of this is counted in rows, so the alerts do not depend on how the rows arrive.
"""

import copy
import heapq
from typing import Self

import numpy as np
import pyarrow as pa

from tamis.anomaly.alarms import check_rate
from tamis.anomaly.detector import compute_threshold
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.adaptive_encoder import AdaptiveEncoder
from tamis.engine.aggregators.alerts import Alert, IncidentRegistry
from tamis.engine.aggregators.base import Aggregator, Block
from tamis.engine.aggregators.row_monitor import WARM_UP_ROWS, RowMonitor
from tamis.engine.aggregators.sensor_monitor import SensorMonitor
from tamis.engine.aggregators.stream_mode import (
    SensorOptions,
    choose_mode,
    get_selected_columns,
    has_several_keys,
)
from tamis.errors import InputError
from tamis.features.config import FeatureConfig
from tamis.features.encoder import fit_encoder
from tamis.features.series_columns import SeriesLayout
from tamis.features.text.embedder import TextEmbedder
from tamis.formatting import format_list
from tamis.io.batch import RecordBatch
from tamis.io.blocks import MAX_BLOCK_BYTES, BlockBuffer, compute_row_bytes
from tamis.io.values import is_label
from tamis.serialization import State, StateReader, create_state
from tamis.validation import check_count

__all__ = ["WARM_UP_ROWS", "Alert", "StreamMonitor"]

_MAX_CHOICE_ROWS = WARM_UP_ROWS << 11  # Four rows for each of 100,000 keys.

_WATCHING_EVENTS = DiagnosticType(
    "warm_up_ended", "Now watching events: each row is scored as a whole."
)
_WATCHING_SENSORS = DiagnosticType("warm_up_ended", "Now watching sensors: {description}.")


class StreamMonitor(Aggregator):
    """Scores each row against those before it. The consumer empties `alerts` and `diagnostics`.

    Alerts that have not been taken are part of the state.
    """

    type_name = "stream_monitor"
    is_buffered = False

    def __init__(
        self,
        half_life: int,
        false_alarm_rate: float,
        config: FeatureConfig,
        seed: int,
        options: SensorOptions = SensorOptions(),  # noqa: B008 (it is immutable)
    ) -> None:
        self.half_life = check_count("the half-life", half_life, minimum=WARM_UP_ROWS // 2)
        self.false_alarm_rate, self.seed = check_rate(false_alarm_rate), seed
        self.row_count = self.alert_count = 0
        self.reports_resolutions = False
        self.alerts: list[Alert] = []
        self.diagnostics: list[Diagnostic] = []
        self._config, self._options = config, options
        self._first_rows = BlockBuffer()
        self._choice_row_count: int | None = WARM_UP_ROWS  # None once the mode is final.
        self._sensors: SensorMonitor | None = None
        self._rows: RowMonitor | None = None  # Beside `_sensors`, it checks `_label_names` alone.
        self._label_names: list[str] = []
        self._incidents = IncidentRegistry()

    @property
    def is_warming_up(self) -> bool:
        """Whether no row can raise an alert yet."""
        return self._sensors is None and (self._rows is None or self._rows.is_warming_up)

    def update(self, block: Block, features: AdaptiveEncoder) -> None:
        self._skip_to_row(int(block.indices[0]))
        rows = block.rows
        while len(rows):
            self.refit_if_due()
            part = rows
            if self._choice_row_count is not None:
                part = rows.slice(0, self._choice_row_count - self._first_rows.row_count)
                self._first_rows.add(part)
            for alert in self._detect_incidents(part, self.row_count):
                self._add_alert(alert, part)
            self.row_count, rows = self.row_count + len(part), rows.slice(len(part))
        self._collect_diagnostics()

    def get_first_rows(self) -> list[RecordBatch]:
        """Return the rows from which the mode will be chosen."""
        return self._first_rows.batches

    def embed_held_rows(self, embedder: TextEmbedder) -> None:
        batches, self._first_rows = self._first_rows.batches, BlockBuffer()
        for rows in batches:
            self._first_rows.add(embedder.embed_rows(rows))

    def refit_if_due(self) -> None:
        """Choose the mode or learn an epoch. Calling this while idle keeps `update` prompt."""
        if self._first_rows.row_count == self._choice_row_count:
            self._choose_mode()
        if self._rows:
            self._rows.refit_if_due()
        self._collect_diagnostics()

    def check_columns(self) -> None:
        """Raise `InputError` if the rows of an unfinished warm-up lack a column that was named."""
        if self.is_warming_up and self._first_rows.row_count and self._options.is_explicit:
            choose_mode(
                RecordBatch.concat(self._first_rows.batches).typed, self._config, self._options
            )

    def merge(self, other: Self, row_offset: int, features: AdaptiveEncoder) -> None:
        """Continue as `other`, because what is normal is defined by the latest rows."""
        vars(self).update(vars(copy.deepcopy(other)))
        self._skip_to_row(self.row_count + row_offset)

    def finalize(self, features: AdaptiveEncoder) -> Self:
        return self

    def to_state(self) -> State:
        return create_state(
            self.type_name,
            2,
            half_life=self.half_life,
            false_alarm_rate=self.false_alarm_rate,
            seed=self.seed,
            row_count=self.row_count,
            alert_count=self.alert_count,
            config=self._config.to_state(),
            options=self._options.to_state(),
            first_rows=self._first_rows.to_state(),
            choice_row_count=self._choice_row_count,
            sensors=self._sensors and self._sensors.to_state(),
            rows=self._rows and self._rows.to_state(),
            label_names=self._label_names,
            incidents=self._incidents.to_state(),
            alerts=[alert.to_state() for alert in self.alerts],
        )

    @classmethod
    def from_state(cls, reader: StateReader, features: AdaptiveEncoder, row_count: int) -> Self:
        version = reader.check_type(cls.type_name, 2)
        half_life, rate = reader.get_int("half_life"), reader.get_float("false_alarm_rate")
        restored = cls(half_life, rate, FeatureConfig(), reader.get_int("seed", maximum=np.inf))
        restored.row_count = reader.get_int("row_count", 0, row_count)
        restored.alert_count = reader.get_int("alert_count")
        arguments = half_life, restored.seed, restored.row_count
        if version == 1:
            restored._rows = RowMonitor.from_version_1(reader, *arguments)
            restored._config = restored._rows.baseline.statistics.config
            restored._choice_row_count = None
            if not reader.is_null("incident"):
                restored._incidents.open_incident([_get_row_part_id(1)])
            return restored
        restored._config = FeatureConfig.from_state(reader.get_child("config"))
        restored._options = SensorOptions.from_state(reader.get_child("options"))
        restored._first_rows = BlockBuffer.from_state(reader.get_child("first_rows"))
        restored._choice_row_count = None
        if not reader.is_null("choice_row_count"):
            minimum = max(WARM_UP_ROWS, restored._first_rows.row_count)
            restored._choice_row_count = reader.get_int(
                "choice_row_count", minimum, _MAX_CHOICE_ROWS
            )
        if not reader.is_null("sensors"):
            restored._sensors = SensorMonitor.from_state(reader.get_child("sensors"))
        if not reader.is_null("rows"):
            restored._rows = RowMonitor.from_state(reader.get_child("rows"), *arguments)
        restored._label_names = reader.get_list("label_names", str)
        restored._incidents = IncidentRegistry.from_state(reader.get_child("incidents"))
        restored.alerts = [*map(Alert.from_state, reader.get_children("alerts"))]
        return restored

    def _skip_to_row(self, row_index: int) -> None:
        """Count the rows of merged states, which this monitor has not seen."""
        self.row_count = row_index
        if self._rows:
            self._rows.skip_to_row(row_index)

    def _choose_mode(self) -> None:
        rows = RecordBatch.concat(self._first_rows.batches)
        layout, is_final = choose_mode(rows.typed, self._config, self._options)
        current = self._sensors.layout if self._sensors else None
        if self.is_warming_up or (layout and layout != current and has_several_keys(layout)):
            self._start_detectors(rows, layout)
        is_full = 2 * compute_row_bytes(rows.typed).sum() > MAX_BLOCK_BYTES
        if is_final or is_full or 2 * len(rows) > _MAX_CHOICE_ROWS:
            self._first_rows, self._choice_row_count = BlockBuffer(), None
        else:
            self._choice_row_count = 2 * len(rows)

    def _start_detectors(self, rows: RecordBatch, layout: SeriesLayout | None) -> None:
        """Create the detectors of a mode, and let them learn the past `rows` without alerts."""
        self._incidents.discard_open_parts()
        if layout is None:
            self._rows = RowMonitor(self.half_life, self._config, self.seed)
        else:
            self._sensors = SensorMonitor(layout, self.half_life, self.false_alarm_rate)
            self._label_names = [
                name
                for name in get_selected_columns(rows.typed, self._config)
                if is_label(rows.typed[name].type)
                and name not in layout.time_columns
                and (name not in layout.key_columns or name in layout.provisional_keys)
            ]
            self._rows = None
            if self._label_names:
                self._rows = RowMonitor(self.half_life, FeatureConfig(), self.seed, True)
        first_row = max(0, self.row_count - len(rows))
        if self._rows:
            self._rows.skip_to_row(first_row)
        self._detect_incidents(rows, first_row)
        if self._rows:
            self._rows.refit_if_due()
            self._rows.diagnostics.clear()
        if layout:
            description = _describe_layout(layout, self._label_names)
            self.diagnostics.append(_WATCHING_SENSORS(description=description))
        elif self._rows:
            encoder = fit_encoder(self._rows.baseline.statistics)
            self.diagnostics += [*encoder.get_diagnostics(scaled=False)[:2], _WATCHING_EVENTS()]

    def _detect_incidents(self, rows: RecordBatch, first_row: int) -> list[Alert]:
        alerts, sensor_alerts = [], []
        if self._sensors:
            sensor_alerts = self._sensors.update(rows.typed, first_row, self.false_alarm_rate)
        if self._rows:
            if self._sensors:
                rows = RecordBatch.from_table(_select_columns(rows.typed, self._label_names))
            for alert in self._rows.update(rows, compute_threshold(self.false_alarm_rate)):
                if not (self._sensors and self._sensors.starts_sensor(alert)):
                    alerts.append(alert._replace(part_ids=(_get_row_part_id(alert.part_ids[0]),)))
        # Unlike a sort, this keeps a deferred alert at the position at which it was raised.
        return [*heapq.merge(sensor_alerts, alerts, key=lambda alert: alert.row_index)]

    def _add_alert(self, alert: Alert, rows: RecordBatch) -> None:
        if alert.is_resolved:
            incident_id = self._incidents.close_part(alert.part_ids[0])
        else:
            incident_id = self._incidents.open_incident(alert.part_ids)
            self.alert_count += 1
        if incident_id is not None and (self.reports_resolutions or not alert.is_resolved):
            row = alert.row or rows.take([max(0, alert.row_index - self.row_count)])
            self.alerts.append(alert._replace(incident_id=incident_id, row=row))

    def _collect_diagnostics(self) -> None:
        if self._rows:
            self.diagnostics += [] if self._sensors else self._rows.diagnostics
            self._rows.diagnostics.clear()


def _get_row_part_id(incident_id: int) -> int:
    """Those of a `RowMonitor` are negative, and those of a `SensorMonitor` positive."""
    return -incident_id


def _select_columns(typed: pa.Table, names: list[str]) -> pa.Table:
    if missing := [name for name in names if name not in typed.column_names]:
        raise InputError(f"these rows lack columns that were learnt from: {format_list(missing)}")
    return typed.select(names)


def _describe_layout(layout: SeriesLayout, label_names: list[str]) -> str:
    keys = f" for each {format_list(layout.key_columns)}" if layout.key_columns else ""
    order = " and ".join(layout.time_columns) or "row"
    labels = f"; checking the labels of {format_list(label_names)}" if label_names else ""
    return f"{format_list(layout.channels)}{keys}, by {order}{labels}"
