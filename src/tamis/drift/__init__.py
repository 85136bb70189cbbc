"""Two-sample tests on arrays."""
