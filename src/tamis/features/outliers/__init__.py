"""The outlier detector on tables: its checks of labels, and its reasons in the source's units."""
