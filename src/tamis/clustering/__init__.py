"""Clustering algorithms, on arrays."""
