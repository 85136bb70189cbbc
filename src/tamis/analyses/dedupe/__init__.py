"""Exact and near duplicates within a source, or between a source and a reference."""
