"""Type inference: from raw batches to record batches."""
