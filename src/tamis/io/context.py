"""The state that all stages of one pass over a source share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from tamis.diagnostics import Diagnostic, DiagnosticType
from tamis.errors import InputError
from tamis.io.diagnostic_types import INVALID_LINE
from tamis.io.inference.conversion import ConversionPlan
from tamis.io.inference.hints import TypeHints
from tamis.io.location import Location
from tamis.io.options import ReadOptions


@dataclass
class ReadContext:
    """The options of one pass, its position, and its diagnostics."""

    options: ReadOptions
    is_live: bool
    report: Callable[[Diagnostic], None]
    keep_footer: bool = False
    file_name: str = ""
    """The current file, if the source has several."""
    path: str = ""
    """The current file or archive member, if it has a name."""
    is_plain_text: bool | None = None
    """Whether the first text file had one row to a line. Later files are read likewise."""
    byte_offset: int = 0
    """The offset in the current file from which lines are numbered."""
    plan: ConversionPlan | None = None
    """Set by type inference once the current file can be parsed directly to typed columns."""
    type_hints: TypeHints | None = None
    """The decisions made for earlier rows of the same table."""
    may_grow: bool = False
    """Whether a last record without a line terminator may be incomplete."""
    ends_with_newline: bool = True
    """Whether the text that has been decoded so far ends with a line terminator."""
    _counted: dict[str, Diagnostic] = field(default_factory=dict)

    def count_event(
        self,
        diagnostic_type: DiagnosticType,
        locate: Callable[[], Location],
        count: int = 1,
        **details: Any,
    ) -> None:
        """Count an event that can recur. `locate` is called only for its first occurrence."""
        key = f"{diagnostic_type.code}{details}"
        if earlier := self._counted.get(key):
            self._counted[key] = replace(earlier, count=(earlier.count or 0) + count)
        else:
            location = locate()
            self._counted[key] = diagnostic_type(
                line=location.line, count=count, example=str(location), **details
            )

    def count_line(
        self, diagnostic_type: DiagnosticType, number: int, excerpt: str = "", **details: Any
    ) -> None:
        """Count an event on line `number` of the current file."""
        excerpt = "" if self.options.drop else excerpt  # A line can hold a dropped cell.
        location = Location(self.file_name, number, "line", self.byte_offset, excerpt)
        self.count_event(diagnostic_type, lambda: location, **details)

    def reject_line(self, number: int, problem: str, remedy: str) -> None:
        """Raise for a line that cannot be parsed. In a live source, count it instead."""
        if not self.is_live:
            location = Location(number=number, byte_offset=self.byte_offset)
            raise InputError(f"{location}: {problem}; {remedy}")
        self.count_line(INVALID_LINE, number, problem=problem)

    def copy_silenced(self) -> "ReadContext":
        """Return a copy that reports nothing, and skips lines that cannot be parsed."""
        return replace(self, is_live=True, report=lambda _: None, plan=None, _counted={})

    def flush_events(self) -> None:
        """Report the events that were counted since the last call."""
        diagnostics = []
        for event in self._counted.values():
            others = f" and {event.count - 1:,} more" if event.count and event.count > 1 else ""
            diagnostics.append(replace(event, details={**event.details, "others": others}))
        self._counted.clear()
        for diagnostic in sorted(diagnostics, key=str):
            self.report(diagnostic)
