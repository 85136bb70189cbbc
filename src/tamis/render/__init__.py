"""Tables, plots and pages from plain values. Nothing here knows a particular analysis."""
