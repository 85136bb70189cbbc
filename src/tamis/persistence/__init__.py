"""The state file: one container format for every estimator and command. See docs/state.md."""

from tamis.persistence.file import StateFile, is_state_file, load_state, read_state

__all__ = ["StateFile", "is_state_file", "load_state", "read_state"]
