"""`tamis.watch`."""

import logging
import threading
from collections.abc import Callable, Generator
from contextlib import closing
from functools import update_wrapper
from typing import Any, ParamSpec, cast

from tamis.analyses.function import create_function
from tamis.analyses.watch.analysis import WatchAnalysis
from tamis.analyses.watch.config import WatchConfig, WatchFunctionConfig
from tamis.diagnostics import Diagnostic
from tamis.io.values import to_json_values

P = ParamSpec("P")

_LOGGER = logging.getLogger("tamis.watch")


class AlertGenerator(Generator[dict[str, Any], None, None]):
    """A generator of dicts, each equal to one of the command's JSON lines."""


def _create_watch_function(config_class: Callable[P, WatchConfig]) -> Callable[P, AlertGenerator]:
    def watch(*args: P.args, **kwargs: P.kwargs) -> AlertGenerator:
        analysis = WatchAnalysis(config_class(*args, **kwargs))
        analysis.requeues_last_alert = False
        return cast(AlertGenerator, _generate_alerts(analysis))

    # Only the generated name, signature and docstring of this function are used.
    template = create_function(config_class, cast(Any, WatchAnalysis), cast(Any, AlertGenerator))
    update_wrapper(watch, template, assigned=("__name__", "__qualname__", "__doc__"))
    return watch


def _generate_alerts(analysis: WatchAnalysis) -> Generator[dict[str, Any], None, None]:
    with closing(analysis.stream(threading.Event())) as events:
        for event in events:
            if isinstance(event, Diagnostic):
                _LOGGER.info("%s", event)
            else:
                columns = zip(event.typed.column_names, event.typed.columns, strict=True)
                yield {name: to_json_values(column)[0] for name, column in columns}


watch = _create_watch_function(WatchFunctionConfig)
