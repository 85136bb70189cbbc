"""Text as a column type."""
