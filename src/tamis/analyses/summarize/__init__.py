"""`tamis summarize`."""
