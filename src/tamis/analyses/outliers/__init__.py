"""`tamis outliers`."""
