"""Sources, sinks, file formats and type inference."""
