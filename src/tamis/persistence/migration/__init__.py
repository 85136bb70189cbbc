"""Maps a format 1 file to the state tree of format 2, with every schema at version 1.

Format 1 stored class names and attribute names. This package imports none of the classes, so they
can change freely. It does not validate: `from_state` checks its output like any other state.
"""

from typing import Any

from tamis.persistence.migration.estimators import convert_estimator
from tamis.persistence.migration.nodes import decode_nodes
from tamis.serialization import State


def migrate_format_1(header: dict[str, Any], data: memoryview) -> State:
    """Return the state tree for the header and the blocks of a format 1 file."""
    root = decode_nodes(header, data)
    if root.class_name != "Study":
        return convert_estimator(root)
    from tamis.persistence.migration.pipeline import convert_study  # This imports PyArrow.

    return convert_study(root)
