"""`tamis merge`."""

import os
import sys
from typing import Annotated

from cyclopts import Parameter

from tamis.errors import InputError, prefix_errors_with_source
from tamis.formatting import escape_unprintable, format_count


def run_merge(
    *state: Annotated[str, Parameter(name="STATE")], output: Annotated[str, Parameter(alias="-o")]
) -> None:
    """Join states that were built apart, as if their rows had come one after another.

    Parameters
    ----------
    state
        States saved by one command, with the same options. Their seeds may differ.
    output
        The file for the joined state.
    """
    from tamis.loading import load
    from tamis.persistence import StateFile

    if not state:
        raise InputError("no state given; name the files to merge")
    if len(set(map(os.path.realpath, state))) < len(state):
        raise InputError("a state is named twice, so its rows would count twice; name each once")
    file = StateFile(output)
    file.refuse_inputs(state)
    with file.locked():
        merged = load(state[0])
        for path in state[1:]:
            with prefix_errors_with_source(path):
                merged.merge(load(path))
        file.write(merged.to_state())
    row_count = getattr(merged, "n_rows", None) or getattr(merged, "n_samples_seen_", 0)
    print(
        escape_unprintable(f"Wrote {output}, which stands for {format_count(row_count, 'row')}."),
        file=sys.stderr,
    )
