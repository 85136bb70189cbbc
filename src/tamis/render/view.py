"""What the terminal and a notebook need in order to show a result."""

from typing import NamedTuple, Protocol

from tamis.io.batch import RecordBatch


class TableView(NamedTuple):
    """A table for people to read."""

    title: str
    batch: RecordBatch


class Displayable(Protocol):
    """A result as tables and sentences."""

    @property
    def compared(self) -> list[str]: ...

    @property
    def notes(self) -> list[str]: ...

    def get_views(self) -> list[TableView]: ...

    def format_findings(self) -> list[str]: ...
