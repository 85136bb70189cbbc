"""`tamis cluster`."""
