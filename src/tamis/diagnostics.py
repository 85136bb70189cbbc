"""Typed records of what a run skipped, guessed or changed. They become text only when shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from string import Formatter
from typing import Any

from tamis.formatting import format_count, format_list


@dataclass(frozen=True)
class DiagnosticType:
    """A stable `code` and the `template` of its message. Calling it creates a `Diagnostic`.

    The template is a format string over the diagnostic's fields and details, with two more format
    specs: `{count:noun=row}` gives "3 rows", and `{names:list}` gives "a, b and 9 more".
    """

    code: str
    template: str

    def __call__(
        self,
        *,
        column: str | None = None,
        line: int | None = None,
        count: int | None = None,
        **details: Any,
    ) -> "Diagnostic":
        return Diagnostic(self, column, line, count, details)


@dataclass(frozen=True)
class Diagnostic:
    """One event, with the `column` and first `line` that it concerns and its `count`, if known."""

    type: DiagnosticType
    column: str | None = None
    line: int | None = None
    count: int | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def code(self) -> str:
        """The identifier of this kind of event."""
        return self.type.code

    def __str__(self) -> str:
        fields = {"column": self.column, "line": self.line, "count": self.count, **self.details}
        return _MessageFormatter().vformat(self.type.template, (), fields)


def deduplicate_diagnostics(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Return the diagnostics in order, without repeats."""
    return list({str(diagnostic): diagnostic for diagnostic in diagnostics}.values())


class _MessageFormatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "list":
            return format_list(value)
        if format_spec.startswith("noun="):
            return format_count(value, format_spec.removeprefix("noun="))
        return format(value, format_spec)
