"""`tamis watch`."""
