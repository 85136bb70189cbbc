"""The default summary for each goal."""

from typing import Any

from tamis.errors import InputError
from tamis.selection.covering import Covering
from tamis.selection.diverse import Diverse
from tamis.selection.representative import Representative
from tamis.serialization import StateReader
from tamis.validation import check_choice

GOALS = ("representative", "diverse")


def create_summary_sketch(
    k: int,
    goal: str = "representative",
    metric: str = "euclidean",
    kernel: Any = None,
    seed: int = 0,
    with_given: bool = False,
    skip_junk: bool = False,
) -> Representative | Diverse | Covering:
    """An empty sketch whose `result()` is a `Summary` of `k` rows.

    If made `with_given`, it has an attribute `given`, for the rows that are already chosen.
    """
    if check_choice("goal", goal, GOALS) == "diverse":
        if with_given or skip_junk:
            return Covering(k, metric, kernel, skip_junk, seed)
        return Diverse(k, metric, kernel, seed)
    if kernel is not None:
        raise InputError('a kernel is for goal="diverse"; a representative summary takes a metric')
    if skip_junk:
        raise InputError("junk is skipped in a diverse summary; a representative one picks none")
    return Representative(k, metric, seed)


def load_summary_sketch(reader: StateReader) -> Representative | Diverse | Covering:
    """Load any sketch that `create_summary_sketch` returns."""
    classes: dict[str, type[Representative | Diverse | Covering]] = {
        "representative_sketch": Representative,
        "diverse_sketch": Diverse,
        "covering_sketch": Covering,
    }
    return reader.select_type(classes).from_state(reader)
