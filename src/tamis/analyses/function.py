"""The one-call function of an analysis, generated from its configuration."""

import inspect
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import MISSING
from typing import Any, ParamSpec, Protocol, TypeVar

from tamis.analyses.base import ConfiguredAnalysis
from tamis.analyses.result import SHORTFALL
from tamis.diagnostics import Diagnostic
from tamis.errors import TamisWarning
from tamis.options import OptionField, get_option_fields


class _HasDiagnostics(Protocol):
    @property
    def diagnostics(self) -> list[Diagnostic]: ...


P = ParamSpec("P")
R = TypeVar("R", bound=_HasDiagnostics)


def create_function(
    config_class: Callable[P, Any],
    analysis_class: type[ConfiguredAnalysis[Any, Any, R]],
    result_class: type[R],
) -> Callable[P, R]:
    """Return a function whose parameters are the fields of `config_class`."""

    def run_analysis(*args: P.args, **kwargs: P.kwargs) -> R:
        result = analysis_class(config_class(*args, **kwargs)).run()
        for diagnostic in result.diagnostics:
            if diagnostic.type == SHORTFALL:
                warnings.warn(str(diagnostic), TamisWarning, stacklevel=2)
        return result

    assert isinstance(config_class, type)
    option_fields = get_option_fields(config_class)
    function: Any = run_analysis
    function.__name__ = function.__qualname__ = analysis_class.command
    function.__module__ = analysis_class.__module__
    function.__signature__ = inspect.Signature(
        [*map(_create_parameter, option_fields)], return_annotation=result_class
    )
    function.__doc__ = _format_docstring(config_class, option_fields, result_class)
    return run_analysis


def _create_parameter(field: OptionField) -> inspect.Parameter:
    parameter = inspect.Parameter
    kind = parameter.KEYWORD_ONLY if field.is_keyword_only else parameter.POSITIONAL_OR_KEYWORD
    default = parameter.empty if field.default is MISSING else field.default
    return parameter(field.name, kind, default=default, annotation=field.type)


def _format_docstring(config_class: type, fields: list[OptionField], result_class: type) -> str:
    def indent_text(text: str) -> str:
        return textwrap.fill(text, 96, initial_indent="    ", subsequent_indent="    ")

    lines = [inspect.getdoc(config_class) or "", "", "Parameters", "----------"]
    for field in fields:
        type_name = inspect.formatannotation(field.type).replace("collections.abc.", "")
        default = "" if field.default is MISSING else f", default={field.default!r}"
        lines += [f"{field.name} : {type_name}{default}", indent_text(field.option.description)]
    summary = (inspect.getdoc(result_class) or "").partition("\n")[0]
    return "\n".join(
        [*lines, "", "Returns", "-------", result_class.__name__, indent_text(summary)]
    )
