"""Outlying texts that keep returning, such as a rare but routine kind of log line."""

from typing import Self

from tamis.engine.aggregators.row_incidents import GAP_ROWS
from tamis.serialization import State, StateReader, create_state

_MAX_ALERT_COUNT = 3  # As for a sensor's nightly job, a few returns show that a text is routine.
_CAPACITY = 4096


class RecurringTexts:
    """Counts the separate occurrences of the most recent outlying texts, by their signatures."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[int, int]] = {}  # the count and the last row

    def record_text(self, signature: str, row_index: int, expiry_rows: int) -> bool:
        """Record a text, and return whether it is routine. It expires if absent that many rows."""
        count, last_row = self._entries.pop(signature, (0, -expiry_rows - 1))
        distance = row_index - last_row
        count = 1 if distance > expiry_rows else count + (distance > GAP_ROWS)
        self._entries[signature] = count, row_index
        if len(self._entries) > _CAPACITY:
            del self._entries[next(iter(self._entries))]
        return count > _MAX_ALERT_COUNT

    def to_state(self) -> State:
        """Return the state."""
        return create_state(
            "recurring_texts",
            1,
            signatures=list(self._entries),
            counts=[count for count, _ in self._entries.values()],
            last_rows=[last_row for _, last_row in self._entries.values()],
        )

    @classmethod
    def from_state(cls, reader: StateReader) -> Self:
        """Validate and restore the state."""
        reader.check_type("recurring_texts")
        signatures, restored = reader.get_list("signatures", str), cls()
        counts, rows = (reader.get_list(n, int, len(signatures)) for n in ("counts", "last_rows"))
        restored._entries = dict(zip(signatures, zip(counts, rows, strict=True), strict=True))
        return restored
