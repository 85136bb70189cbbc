"""`tamis report`."""
