"""`tamis.load`."""

import os
from typing import Any

from tamis.persistence import load_state
from tamis.serialization import StateReader


def load(path: str | os.PathLike[str]) -> Any:
    """Open a state file. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        A file written by an estimator's `save`, or by a command with a state.

    Returns
    -------
    estimator or PipelineState
        The estimator, or an object with `n_rows`, `merge` and `save` that the command's function
        takes as its source.

    Raises
    ------
    InputError
        If the file is damaged, inconsistent, not a state, or of a newer format.
    """
    return load_state(path, _load_root)


def _load_root(reader: StateReader) -> Any:
    # Each import is slow, and only one is needed.
    if reader.get_string("type") == "pipeline":
        from tamis.engine.state import PipelineState

        return PipelineState.from_state(reader)
    from tamis.estimators.loading import load_estimator

    return load_estimator(reader)
