"""The public import path for user-defined objectives: see `tamis.summary.objective`."""
