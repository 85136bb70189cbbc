"""Scoring each row of a stream as a whole, and joining its outliers into incidents.

The scorer is fitted on a sample that favors the latest rows, again after each epoch. Of an
incident only the first few rows are learned, so that a burst does not become normal. An incident
that does not end is a lasting change: the latest rows then become the baseline. The previous
baseline is kept for a while, so that a return to it raises no alert. The alert for a row that it
accepts is deferred: it is raised at the next normal row, which shows that this was no return.

A refit runs on another thread, and takes effect at a fixed later row. All of this is counted in
rows, so the alerts do not depend on how the rows arrive.
"""

from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tamis.compute import Floats, Ints
from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.engine.aggregators.alerts import Alert
from tamis.engine.aggregators.baseline import Baseline, ExtremeValue, find_tagged_column
from tamis.engine.aggregators.epoch import Epoch
from tamis.engine.aggregators.recurring_texts import RecurringTexts
from tamis.engine.aggregators.row_incidents import LASTING_ROWS, RowIncident
from tamis.features.config import FeatureConfig
from tamis.features.outliers.findings import Reason
from tamis.features.statistics import TableStatistics
from tamis.io.batch import RecordBatch
from tamis.io.blocks import BlockBuffer
from tamis.io.embedding_columns import get_embedding_name
from tamis.serialization import MAX_COUNT, State, StateReader, create_state

WARM_UP_ROWS = 200
_SAMPLE_ROWS = 4096
_MAX_EPOCH_ROWS = 1 << 15
_MAX_EXTENDED_BYTES = 12 << 20  # A default half-life of 16 columns, less one epoch.
_MAX_REFIT_DELAY_ROWS = 512  # At 1,000 rows/s, several times the duration of a refit.
_LEARNED_ROWS_PER_INCIDENT = 3
# Hysteresis: a row or cell with this score extends an open incident. One normal row in a hundred
# reaches it, so chance keeps an incident open for `LASTING_ROWS` less than once in 10**7.
_EXTENSION_SCORE = 2.0
_MAX_STABLE_SHARE = 2 * 10**-_EXTENSION_SCORE  # Twice the share of normal rows that reach it.
_EXPLAINED_ROWS = 256  # Rows are explained in chunks, because a lasting change discards the rest.

_LASTING_CHANGE = DiagnosticType(
    "lasting_change", "Rows have been odd since row {first_row:,}; learning them."
)


class _Candidate(NamedTuple):
    """A row that may extend an incident. Only an outlier has a `reason`."""

    offset: int
    score: float
    extremes: dict[str, ExtremeValue]
    reason: Reason | None
    was_normal: bool  # Whether the previous baseline accepts it.


class RowMonitor:
    """Scores each row against those before it. The consumer empties `diagnostics`."""

    def __init__(
        self, half_life: int, config: FeatureConfig, seed: int, is_label_only: bool = False
    ) -> None:
        self._half_life, self._config, self._seed = half_life, config, seed
        self._is_label_only = is_label_only
        self.row_count = self._incident_count = 0
        self.diagnostics: list[Diagnostic] = []
        self.baseline = self._create_baseline(0)
        self._previous: Baseline | None = None
        self._epoch, self._epoch_end = Epoch(), WARM_UP_ROWS
        self._incidents: list[RowIncident] = []
        self._texts = RecurringTexts()
        self._extreme_count = 0  # Rows above `_EXTENSION_SCORE` since the last refit started.
        self._refit_row_count = 0  # The first rows of the epoch, which a pending refit learns.
        self._refit: Future[Baseline] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_refit": None}  # A copy starts the pending refit again.

    @property
    def is_warming_up(self) -> bool:
        """Whether no epoch has been learned yet."""
        return not self.baseline.statistics.row_count

    def update(self, rows: RecordBatch, threshold: float) -> list[Alert]:
        """Return the alerts for the next `rows`, of which outliers score above `threshold`."""
        alerts: list[Alert] = []
        while len(rows):
            self.refit_if_due()
            part = rows.slice(0, min(self._epoch_end, self._get_lasting_row()) - self.row_count)
            should_learn = self._score_rows(part, threshold, alerts)
            self._epoch.add_rows(part.slice(0, count := len(should_learn)), should_learn)
            self.row_count, rows = self.row_count + count, rows.slice(count)
        return alerts

    def refit_if_due(self) -> None:
        """Start or apply a refit that is due. Calling this while idle keeps `update` prompt."""
        has_changed = self._get_lasting_row() <= self.row_count
        if self.row_count < self._epoch_end and not has_changed:
            return
        if has_changed or self.is_warming_up:
            self._learn_epoch(should_fit=not has_changed)
        elif self._refit_row_count:
            refitted = (self._refit or self._start_refit()).result()
            refitted.first_row, self.baseline = self.baseline.first_row, refitted
            self._discard_rows(self._refit_row_count)
        elif self._epoch.row_count and not self._can_extend_epoch():
            self._refit_row_count, self._extreme_count = self._epoch.row_count, 0
            self._refit = self._start_refit()
        if has_changed:
            self._replace_baseline()
        age = self.row_count - self.baseline.first_row
        if self._previous and not has_changed:
            # It expires when the baseline has half as many rows as it had, or half a half-life.
            previous_age = self.baseline.first_row - self._previous.first_row
            self._previous = (
                self._previous if 2 * age < min(previous_age, self._half_life) else None
            )
        length = max(WARM_UP_ROWS // 4, min(age // 4, self._half_life // 4, _MAX_EPOCH_ROWS))
        if self._refit_row_count:
            length = min(length // 2, _MAX_REFIT_DELAY_ROWS)
        elif self._epoch.row_count < length:
            length -= self._epoch.row_count
        self._epoch_end = self.row_count + length

    def skip_to_row(self, row_index: int) -> None:
        """Count the rows before `row_index`, which this monitor has not seen."""
        offset, self.row_count = row_index - self.row_count, row_index
        self._epoch_end += offset
        self._refit = None if offset else self._refit  # It has the old row indices.
        for incident in self._incidents:
            incident.shift_rows(offset)
        for baseline in filter(None, [self.baseline, self._previous]):
            baseline.first_row += offset

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "row_monitor",
            2,
            is_label_only=self._is_label_only,
            row_count=self.row_count,
            baseline=self.baseline.to_state(),
            previous=self._previous and self._previous.to_state(),
            epoch=self._epoch.rows.to_state(),
            epoch_end=self._epoch_end,
            tail=self._epoch.tail.to_state() if self._epoch.tail else None,
            should_learn=self._epoch.should_learn,
            extreme_count=self._extreme_count,
            refit_row_count=self._refit_row_count,
            texts=self._texts.to_state(),
            incident_count=self._incident_count,
            incidents=[incident.to_state() for incident in self._incidents],
        )

    @classmethod
    def from_state(cls, reader: StateReader, half_life: int, seed: int, row_count: int) -> Self:
        """Validate and restore the state of a monitor that has counted `row_count` rows."""
        version = reader.check_type("row_monitor", 2)
        is_label_only = reader.get_bool("is_label_only")
        baseline = Baseline.from_state(reader.get_child("baseline"), seed, is_label_only)
        restored = cls(half_life, baseline.statistics.config, seed, is_label_only)
        restored.baseline = baseline
        restored._load_epoch(reader, row_count, row_count)
        if version > 1:
            restored._extreme_count = reader.get_int("extreme_count")
            restored._texts = RecurringTexts.from_state(reader.get_child("texts"))
            max_count = restored._epoch.row_count
            restored._refit_row_count = reader.get_int("refit_row_count", 0, max_count)
        if not reader.is_null("previous"):
            previous = Baseline.from_state(reader.get_child("previous"), seed, is_label_only)
            reader.require(previous.statistics.row_count, "previous", "has no rows")
            restored._previous = previous
        if not reader.is_null("tail"):
            restored._epoch.tail = RecordBatch.from_state(reader.get_child("tail"))
        restored._incident_count = reader.get_int("incident_count")
        incidents = reader.get_children("incidents")
        restored._incidents = [RowIncident.from_state(child, row_count) for child in incidents]
        return restored

    @classmethod
    def from_version_1(cls, reader: StateReader, half_life: int, seed: int, row_count: int) -> Self:
        """Restore from version 1 of `StreamMonitor`, which had one baseline and one incident."""
        statistics = TableStatistics.from_state(reader.get_child("statistics"))
        restored = cls(half_life, statistics.config, seed)
        restored.baseline = Baseline(statistics, 0, seed, False)
        restored._load_epoch(reader, 0, row_count)
        if not reader.is_null("incident"):
            incident = RowIncident.from_state(reader.get_child("incident"), restored.row_count)
            tagged_degrees, incident.degrees = incident.degrees, {}
            for tag, degree in tagged_degrees.items():
                if name := find_tagged_column(tag, statistics.columns):
                    incident.record_degree(name, degree)
            restored._incidents, restored._incident_count = [incident], 1
        return restored

    def _load_epoch(self, reader: StateReader, min_row_count: int, max_row_count: int) -> None:
        self._epoch.rows = epoch = BlockBuffer.from_state(reader.get_child("epoch"))
        count = reader.get_int("row_count", max(min_row_count, epoch.row_count), max_row_count)
        min_end, max_end = count + (not epoch.row_count), count + _MAX_EPOCH_ROWS
        self.row_count, self._epoch_end = count, reader.get_int("epoch_end", min_end, max_end)
        self._epoch.should_learn = reader.get_array("should_learn", "b", [epoch.row_count])

    def _create_baseline(self, first_row: int) -> Baseline:
        capacity = min(_SAMPLE_ROWS, 2 * self._half_life)
        statistics = TableStatistics(self._config, self._seed, capacity, self._half_life)
        return Baseline(statistics, first_row, self._seed, self._is_label_only)

    def _can_extend_epoch(self) -> bool:
        """Return whether the scorer still fits the epoch's rows, and has learned many more."""
        statistics, count = self.baseline.statistics, self._epoch.row_count
        is_stable = (
            self._extreme_count <= _MAX_STABLE_SHARE * count and self._epoch.should_learn.all()
        )
        if not is_stable or statistics.row_count < _SAMPLE_ROWS or self._is_label_only:
            return False
        if count >= min(statistics.row_count, self._half_life * 7 // 8):
            return False
        return self._epoch.count_bytes() < _MAX_EXTENDED_BYTES

    def _start_refit(self) -> Future[Baseline]:
        rows, indices = self._epoch.get_learned_rows(self._refit_row_count, self.row_count)
        return self.baseline.start_refit(rows, indices)

    def _learn_epoch(self, should_fit: bool) -> None:
        """Learn all rows of the epoch on this thread, instead of any pending refit."""
        if count := self._epoch.row_count:
            self.baseline.learn_rows(
                *self._epoch.get_learned_rows(count, self.row_count), should_fit
            )
            self._discard_rows(count)
        self._extreme_count = 0

    def _discard_rows(self, count: int) -> None:
        """Remove the first `count` rows of the epoch, which have been learned."""
        self._epoch.discard_rows(count)
        self._refit, self._refit_row_count = None, 0

    def _get_lasting_row(self) -> int:
        """Return the first row before which an incident is certain to become a lasting change."""
        rows = (each.lasting_row for each in self._incidents if each.lasting_row < each.end_row)
        return min(rows, default=MAX_COUNT)

    def _replace_baseline(self) -> None:
        incident = min(self._incidents, key=lambda each: each.lasting_row)
        if self._previous and not incident.kind:
            self.baseline, self._previous = self._previous, None
        elif tail := self._epoch.tail:
            baseline = self._create_baseline(first_row := max(0, self.row_count - len(tail)))
            if baseline.start_from(tail, first_row + np.arange(len(tail))):
                self.baseline, self._previous = baseline, self._previous or self.baseline
            if not incident.is_lasting:
                self.diagnostics.append(_LASTING_CHANGE(first_row=incident.first_row))
        for incident in self._incidents:
            incident.is_lasting, incident.lasting_row = True, self.row_count + LASTING_ROWS
            incident.deferred_alert = None

    def _score_rows(
        self, rows: RecordBatch, threshold: float, alerts: list[Alert]
    ) -> NDArray[np.bool_]:
        """Append to `alerts`, and return whether to learn each row before a lasting change."""
        should_learn = np.ones(len(rows), bool)
        if self.is_warming_up:
            return should_learn
        scores = self.baseline.get_scorer().score(rows.typed)
        offsets = np.flatnonzero(scores > min(threshold, _EXTENSION_SCORE))
        if self._incidents or (scores[offsets] > threshold).any():
            for candidate in self._describe_candidates(rows, scores, offsets, threshold):
                if (row_index := self.row_count + candidate.offset) >= self._get_lasting_row():
                    break
                alerts += self._resolve_incidents(row_index, row_index)
                for incident in self._incidents:
                    if not incident.degrees or incident.degrees.keys() & candidate.extremes.keys():
                        incident.last_row = row_index
                if candidate.reason is not None:
                    is_learned = self._add_outlier(rows, candidate, threshold, alerts)
                    should_learn[candidate.offset] = is_learned
        stop = min(self.row_count + len(rows), self._get_lasting_row())
        alerts += self._resolve_incidents(stop - 1, stop)
        self._extreme_count += int((scores[: stop - self.row_count] > _EXTENSION_SCORE).sum())
        return should_learn[: stop - self.row_count]

    def _describe_candidates(
        self, rows: RecordBatch, scores: Floats, offsets: Ints, threshold: float
    ) -> Iterator[_Candidate]:
        min_score = min(threshold, _EXTENSION_SCORE)
        for start in range(0, len(offsets), _EXPLAINED_ROWS):
            chunk = offsets[start : start + _EXPLAINED_ROWS]
            extremes = self.baseline.find_extreme_values(rows.take(chunk).typed, min_score)
            outliers, reasons, accepted = chunk[scores[chunk] > threshold], {}, set()
            if len(outliers):
                typed = rows.take(outliers).typed
                explained = self.baseline.get_scorer().explain(typed, threshold)
                reasons = dict(zip(outliers.tolist(), explained, strict=True))
                if self._previous:
                    accepted = set(outliers[self._previous.get_scorer().score(typed) <= threshold])
            for offset, values in zip(chunk.tolist(), extremes, strict=True):
                score = float(scores[offset])
                yield _Candidate(offset, score, values, reasons.get(offset), offset in accepted)

    def _add_outlier(
        self, rows: RecordBatch, candidate: _Candidate, threshold: float, alerts: list[Alert]
    ) -> bool:
        """Add an outlier to its incidents, append any alert, and return whether to learn it."""
        assert candidate.reason is not None
        row_index, extremes = self.row_count + candidate.offset, candidate.extremes
        faults = self.baseline.find_faults(candidate.reason, extremes, threshold)
        signature = " ".join(candidate.reason.signature)
        is_text = any(get_embedding_name(name) in rows.typed.column_names for name in faults)
        if is_text and self._texts.record_text(signature, row_index, self._half_life):
            return True
        owners = {name: incident for incident in self._incidents for name in incident.degrees}
        # A row without a faulty column belongs to any open incident.
        members = [each for each in self._incidents if not faults or each.degrees.keys() & faults]
        alerted = [n for n in faults if n in owners and owners[n].record_degree(n, faults[n])]
        new_names = [name for name in faults if name not in owners]
        # A column that follows within the first rows of an incident is part of the same change.
        is_spreading = members and members[-1].outlier_count < _LEARNED_ROWS_PER_INCIDENT
        if not members or (new_names and not is_spreading):
            self._incident_count += 1
            indices = row_index, row_index, row_index + LASTING_ROWS
            members.append(RowIncident(self._incident_count, "", None, *indices))
            self._incidents.append(members[-1])
            alerted = new_names
        incident = owners[alerted[0]] if alerted and alerted[0] in owners else members[-1]
        should_alert = bool(alerted) or not incident.outlier_count
        if not incident.outlier_count or new_names:
            for name, degree in ({n: v.degree for n, v in extremes.items()} | faults).items():
                if name not in owners and (faults or members[-1].degrees):
                    members[-1].record_degree(name, degree)
        should_alert |= is_text and incident.record_text(signature)
        if should_alert and not (candidate.was_normal and self._is_label_only):
            channel = alerted[0] if alerted else None
            kind = self.baseline.get_fault_kind(channel, candidate.reason)
            low, high = self.baseline.get_usual_range(channel if kind == "value" else None)
            reason, part_ids = candidate.reason.text, (incident.incident_id,)
            score = candidate.score
            alert = Alert(row_index, part_ids, kind, reason, score, None, channel, low, high)
            if not candidate.was_normal:
                alerts.append(incident.record_alert(alert))
            elif not (incident.kind or incident.deferred_alert or incident.is_lasting):
                row = rows.take([candidate.offset])
                incident.deferred_alert = alert._replace(row=row, incident_id=incident.incident_id)
        for member in members:
            member.last_row, member.outlier_count = row_index, member.outlier_count + 1
        return max(member.outlier_count for member in members) <= _LEARNED_ROWS_PER_INCIDENT

    def _resolve_incidents(self, row_index: int, scored_count: int) -> list[Alert]:
        """Remove the incidents that end at or before `row_index`, and return the due events."""
        events = [e for each in self._incidents for e in each.take_events(row_index, scored_count)]
        self._incidents = [each for each in self._incidents if each.end_row > row_index]
        return [alert for _, alert in sorted(events, key=lambda event: event[0])]
