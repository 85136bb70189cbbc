"""Column statistics, role inference, and the encoding of table rows as numeric vectors."""
