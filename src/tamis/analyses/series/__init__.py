"""`tamis series`."""
