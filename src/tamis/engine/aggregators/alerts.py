"""What a monitor reports, and the incident ids that users see."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tamis.io.batch import RecordBatch
from tamis.serialization import State, StateReader, create_state

_FLOAT_FIELDS = "score", "expected_low", "expected_high"


class Alert(NamedTuple):
    """The start, escalation or end of an incident, at the row with the index `row_index`.

    `score` and the expected range are NaN where they do not apply. `StreamMonitor` sets `row` and
    `incident_id`. `part_ids` are the ids that a detector gave to the incidents that it combines.
    """

    row_index: int
    part_ids: tuple[int, ...]
    kind: str
    reason: str
    score: float = math.nan
    key: str | None = None
    channel: str | None = None
    expected_low: float = math.nan
    expected_high: float = math.nan
    is_resolved: bool = False
    incident_id: int = 0
    row: RecordBatch | None = None

    def to_state(self) -> State:
        """Return the state of an alert that has its `row` and `incident_id`."""
        assert self.row is not None
        fields = self._asdict() | {"row": self.row.to_state()}
        del fields["part_ids"]
        numbers = np.array([fields.pop(name) for name in _FLOAT_FIELDS], np.float64)
        return create_state("alert", 1, numbers=numbers, **fields)

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Validate and restore the state."""
        reader.check_type("alert")
        row = RecordBatch.from_state(reader.get_child("row"))
        reader.require(len(row) == 1, "row", f"has {len(row)} rows, not 1")
        numbers = reader.get_array("numbers", "f", [3], allow_infinite=True, allow_nan=True)
        score, expected_low, expected_high = numbers.tolist()
        return cls(
            reader.get_int("row_index"),
            (),
            reader.get_string("kind"),
            reader.get_string("reason"),
            score,
            reader.get_value("key", str | None),
            reader.get_value("channel", str | None),
            expected_low,
            expected_high,
            reader.get_bool("is_resolved"),
            reader.get_int("incident_id", minimum=1),
            row,
        )


class IncidentRegistry:
    """Numbers the incidents of several detectors from 1, in the order in which they start.

    Parts that start in one alert share an id, and that incident ends with the last of them.
    """

    def __init__(self) -> None:
        self._incident_count = 0
        self._ids: dict[int, int] = {}  # By the id of each open part.
        self._part_counts: Counter[int] = Counter()

    def open_incident(self, part_ids: Sequence[int]) -> int:
        """Return the id of the first of `part_ids`, which is new unless that part is open."""
        if (incident_id := self._ids.get(part_ids[0])) is None:
            incident_id = self._incident_count = self._incident_count + 1
        for part_id in part_ids:
            if part_id not in self._ids:
                self._ids[part_id] = incident_id
                self._part_counts[incident_id] += 1
        return incident_id

    def close_part(self, part_id: int) -> int | None:
        """Return the id of the incident that ends with this part, or None if none does."""
        if (incident_id := self._ids.pop(part_id, None)) is None:
            return None
        self._part_counts[incident_id] -= 1
        if self._part_counts[incident_id]:
            return None
        del self._part_counts[incident_id]
        return incident_id

    def discard_open_parts(self) -> None:
        """Forget the open incidents, whose detectors are being replaced."""
        self._ids.clear()
        self._part_counts.clear()

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "incident_registry",
            1,
            incident_count=self._incident_count,
            part_ids=np.array(list(self._ids), np.int64),
            incident_ids=np.array(list(self._ids.values()), np.int64),
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Validate and restore the state."""
        reader.check_type("incident_registry")
        restored, part_ids = cls(), reader.get_array("part_ids", "i", [None]).tolist()
        restored._incident_count = count = reader.get_int("incident_count")
        incident_ids = reader.get_array("incident_ids", "i", [len(part_ids)], 1, count).tolist()
        restored._ids = dict(zip(part_ids, incident_ids, strict=True))
        restored._part_counts = Counter(restored._ids.values())
        return restored
