"""The parts of a series layout: its time, its keys and its channels."""
