"""What changed between two tables, or between two periods of one."""
