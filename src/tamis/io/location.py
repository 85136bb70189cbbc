"""A position in a source, as messages name it."""

from dataclasses import dataclass

from tamis.formatting import truncate_text


@dataclass(frozen=True)
class Location:
    """A line or row `number`, or the whole file if that is None."""

    file_name: str = ""
    number: int | None = None
    unit: str = "line"
    byte_offset: int = 0
    """Where line 1 starts. It is not 0 in a split that did not count the lines before it."""
    excerpt: str = ""

    @property
    def line(self) -> int | None:
        """The line number in the whole file, if it is known."""
        return self.number if self.unit == "line" and not self.byte_offset else None

    def __str__(self) -> str:
        if self.number is None:
            return self.file_name
        excerpt = f"{quote_excerpt(self.excerpt)} on " if self.excerpt else ""
        origin = f" after byte {self.byte_offset:,}" if self.byte_offset else ""
        file_name = f" of {self.file_name}" if self.file_name else ""
        return f"{excerpt}{self.unit} {self.number:,}{origin}{file_name}"


def quote_excerpt(text: str) -> str:
    """Quote a cell or a line, truncated for a message."""
    return repr(truncate_text(text))
