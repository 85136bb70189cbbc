"""What the reader of each format passes to type inference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from tamis.io.inference.conversion import ConversionPlan
from tamis.io.location import Location
from tamis.io.raw_records import RawRecords


@dataclass(frozen=True)
class RawBatch:
    """Consecutive rows of one file or frame."""

    cells: pa.Table
    progress: float | None = None
    """The fraction of the file that has been read."""
    is_text: bool = False
    """Whether the format has no types, so that digits in a string are a number."""
    sep: str = ","
    get_line_numbers: Callable[[], Sequence[int]] | None = None
    """Computes the line on which each row starts."""
    surplus_cell_counts: Mapping[int, int] = field(default_factory=dict)
    """The cell count minus the column count, for each row index where these differ."""
    is_paused: bool = False
    """Whether the source had no more data available after these rows."""
    is_unterminated: bool = False
    """Whether this is the last record of a file that may grow, and has no line terminator."""
    has_header: bool = True
    has_dynamic_columns: bool = False
    """Whether the set of columns varies between rows, as JSON keys do."""
    records: RawRecords | None = None
    """The text from which the cells can be parsed again."""
    plan: ConversionPlan | None = None
    """If set, `cells` holds the values that this plan gave, and `records` is set too."""
    file_name: str = ""
    byte_offset: int = 0
    first_row: int = 0

    @property
    def nbytes(self) -> int:
        """The size of the cells, which does not depend on whether a plan was applied."""
        return (self.records.table if self.records else self.cells).nbytes

    @property
    def malformed_rows(self) -> list[int]:
        """The indices of the rows that have too many cells, and therefore no values."""
        return [row for row, count in self.surplus_cell_counts.items() if count > 0]

    def locate_row(self, row: int, excerpt: str = "") -> Location:
        """Return the position of `row` in the source."""
        if self.get_line_numbers is None:
            return Location(self.file_name, self.first_row + row, "row", excerpt=excerpt)
        number = self.get_line_numbers()[row]
        return Location(self.file_name, number, "line", self.byte_offset, excerpt)
