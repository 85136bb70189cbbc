"""The aggregators of the first pass, which a state file can hold."""
