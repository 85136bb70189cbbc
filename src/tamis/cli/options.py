"""A command's options, generated from the fields of its configuration."""

import inspect
import os
import stat
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from cyclopts import Group, Parameter

from tamis.errors import InputError
from tamis.options import GROUPS, OUTPUT_GROUP, OptionField, get_option_fields

STDIN = 0
Handler = Callable[..., int | None]  # It returns the exit status, or None for 0.
_GROUPS = {name: Group(name, sort_key=index) for index, name in enumerate(GROUPS, 1)}
OUTPUT_OPTIONS = _GROUPS[OUTPUT_GROUP]

OutputPath = Annotated[
    str | None,
    Parameter(
        alias="-o",
        group=OUTPUT_OPTIONS,
        help="Write the rows to a .csv, .tsv, .parquet, .jsonl or .txt file.",
    ),
]
Verbatim = Annotated[
    bool,
    Parameter(
        group=OUTPUT_OPTIONS,
        show_default=False,
        help="In CSV and TSV, do not put ' before text that a spreadsheet would run as a formula.",
    ),
]


def create_command(config_class: type, handler: Handler) -> Handler:
    """Return a function for Cyclopts that builds a `config_class` and passes it to `handler`.

    The handler's keyword-only parameters are the options that exist only on the command line.
    """
    source, *fields = [f for f in get_option_fields(config_class) if not f.option.is_python_only]
    _, *handler_parameters = inspect.signature(handler).parameters.values()

    def run_command(*sources: str, **options: Any) -> int | None:
        values = {
            field.name: (field.option.parse or (lambda value: value))(options.pop(field.name))
            for field in fields
            if field.name in options
        }
        config = config_class(resolve_source(sources, values.get("state")), **values)
        return handler(config, **options)

    source_type = Annotated[str, Parameter(name="SOURCE", help=source.option.cli_description)]
    parameters = [
        inspect.Parameter("source", inspect.Parameter.VAR_POSITIONAL, annotation=source_type),
        *map(_create_parameter, fields),
        *handler_parameters,
    ]
    command: Any = run_command
    command.__doc__ = inspect.getdoc(config_class)
    command.__signature__ = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def resolve_source(arguments: Sequence[str], state: str | None) -> str | list[str] | None:
    """Return the source that the arguments name; if none, standard input or None for the state."""
    if not arguments and state is not None:
        mode = os.fstat(STDIN).st_mode
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or stat.S_ISREG(mode)):
            return None
    if not arguments and sys.stdin.isatty():
        raise InputError("no source given; name a file, or pipe rows in")
    return list(arguments) if len(arguments) > 1 else next(iter(arguments), "-")


def _create_parameter(field: OptionField) -> inspect.Parameter:
    option = field.option
    cli_type = option.cli_type or field.type
    default = False if option.cli_type is bool else field.default
    parameter = Parameter(
        name=option.flag,
        help=option.cli_description or option.description,
        group=_GROUPS.get(option.group or "", "Parameters"),
        negative=option.negative_flag or (),
        show_default=False if default is False else None,
    )
    annotation: Any = Annotated[cli_type, parameter]
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )
