"""Outlier detection for rows and for groups of rows."""
