"""Loading a built-in objective from its state."""

from collections.abc import Callable
from functools import partial

from tamis.selection.exemplar import Exemplar
from tamis.selection.logdet import LogDet
from tamis.selection.objective import Combined, Objective
from tamis.serialization import StateReader


def load_objective(reader: StateReader) -> Objective:
    """Load the objective that the state's type names."""
    loaders: dict[str, Callable[[StateReader], Objective]] = {
        "log_det": LogDet.from_state,
        "exemplar": Exemplar.from_state,
        "combined_objective": partial(Combined.from_state, load_part=load_objective),
    }
    return reader.select_type(loaders)(reader)
