"""The open incidents of a stream whose rows are scored as a whole."""

from dataclasses import dataclass, field
from typing import Self

from tamis.engine.aggregators.alerts import Alert
from tamis.formatting import format_count
from tamis.serialization import MAX_COUNT, State, StateReader, create_state

GAP_ROWS = 20  # An incident ends after this many consecutive rows that do not extend it.
#: An incident that is open for this many rows is a lasting change. They suffice for a new baseline,
#: as they do for the first.
LASTING_ROWS = 200
# Within an incident, a value raises a further alert if it is this many times as far out as its
# column has been, counting from `_MIN_DEGREE` standard deviations.
_ESCALATION_FACTOR, _MIN_DEGREE = 4, 4.0
_MAX_TEXT_COUNT = 8  # An incident with more distinct texts is a burst, and raises no more alerts.


@dataclass
class RowIncident:
    """Outliers close together, in the columns that `degrees` has the highest degree of.

    Attributes
    ----------
    incident_id : int
        Unique in its monitor.
    kind, channel : str, str or None
        Those of its first alert. The kind is "" if it raised none.
    first_row, last_row : int
        The rows that started it, and that last extended it.
    lasting_row : int
        The row before which it becomes a lasting change, if it is still open.
    outlier_count : int
        The number of its rows that passed the alert threshold.
    is_lasting : bool
        Whether the baseline was replaced while it was open.
    deferred_alert : Alert or None
        Its alert, while all of its rows may still be a return to the previous baseline.
    """

    incident_id: int
    kind: str
    channel: str | None
    first_row: int
    last_row: int
    lasting_row: int
    outlier_count: int = 0
    is_lasting: bool = False
    degrees: dict[str, float] = field(default_factory=dict)
    deferred_alert: Alert | None = None

    @property
    def end_row(self) -> int:
        """The row at which it is resolved, unless an earlier one extends it."""
        return self.last_row + GAP_ROWS + 1

    def record_degree(self, name: str, degree: float) -> bool:
        """Record an outlier in the column `name`, and return whether it is an escalation."""
        highest = max(self.degrees.get(name, 0), _MIN_DEGREE)
        self.degrees[name] = max(highest, degree)
        return degree > _ESCALATION_FACTOR * highest

    def record_text(self, signature: str) -> bool:
        """Record an outlying text, and return whether it is one of the first few distinct ones."""
        if is_new := signature not in self.degrees and len(self.degrees) <= _MAX_TEXT_COUNT:
            self.degrees[signature] = _MIN_DEGREE
        return is_new

    def record_alert(self, alert: Alert) -> Alert:
        """Record that `alert` is raised, and return it."""
        if not self.kind:
            self.kind, self.channel = alert.kind, alert.channel
        self.deferred_alert = None
        return alert

    def take_events(self, row_index: int, scored_count: int) -> list[tuple[float, Alert]]:
        """Return the events that are due at `row_index`, each with the row at which it fell due.

        The deferred alert is due once the row after `last_row` is among the `scored_count` rows.
        """
        events: list[tuple[float, Alert]] = []
        if self.deferred_alert and self.last_row + 1 < scored_count:
            events.append((self.last_row + 1.5, self.record_alert(self.deferred_alert)))
        if self.kind and self.end_row <= row_index:
            events.append((self.end_row, self.create_resolution()))
        return events

    def create_resolution(self) -> Alert:
        """Return the event that reports its end."""
        length = format_count(self.last_row - self.first_row + 1, "row")
        outcome = "a lasting change is learnt" if self.is_lasting else "back to normal"
        reason = f"{outcome} after {length}"
        reason = reason if self.channel is None else f"{self.channel}: {reason}"
        alert = Alert(self.end_row, (self.incident_id,), self.kind, reason)
        return alert._replace(channel=self.channel, is_resolved=True)

    def shift_rows(self, offset: int) -> None:
        """Add `offset` to its row indices."""
        self.first_row += offset
        self.last_row += offset
        self.lasting_row += offset
        if alert := self.deferred_alert:
            self.deferred_alert = alert._replace(row_index=alert.row_index + offset)

    def to_state(self) -> State:
        """Return the state."""
        degrees = {"degree_names": list(self.degrees), "degrees": list(self.degrees.values())}
        alert = {"deferred_alert": self.deferred_alert and self.deferred_alert.to_state()}
        return create_state("incident", 3, **vars(self) | degrees | alert)

    @classmethod
    def from_state(cls, reader: StateReader, row_count: int) -> Self:
        """Validate and restore the state. In version 1, `degrees` is keyed by findings' tags."""
        version = reader.check_type("incident", 3)
        first_row, names = reader.get_int("first_row"), reader.get_list("degree_names", str)
        last_row = reader.get_int("last_row", first_row, row_count if version > 1 else MAX_COUNT)
        degrees = dict(zip(names, reader.get_list("degrees", float, len(names)), strict=True))
        restored = cls(1, "row", None, first_row, last_row, row_count + LASTING_ROWS)
        restored.is_lasting, restored.degrees = reader.get_bool("is_lasting"), degrees
        restored.outlier_count = reader.get_int("outlier_count" if version > 1 else "row_count")
        if version > 1:
            restored.incident_id = reader.get_int("incident_id", minimum=1)
            restored.kind = reader.get_string("kind")
            restored.channel = reader.get_value("channel", str | None)
            restored.lasting_row = reader.get_int("lasting_row", row_count, restored.lasting_row)
        if version > 2 and not reader.is_null("deferred_alert"):
            alert = Alert.from_state(reader.get_child("deferred_alert"))
            restored.deferred_alert = alert._replace(part_ids=(restored.incident_id,))
        return restored
