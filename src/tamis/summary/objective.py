"""The base classes of a user-defined objective for `Greedy` and `SieveStreaming`."""

from tamis.selection.objective import Objective, Selection

__all__ = ["Objective", "Selection"]
