"""The reader of each file format, from bytes to raw batches."""
