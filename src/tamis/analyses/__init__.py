"""One package for each command: its configuration, its passes and its result.

The `config` modules import no numeric library, so that the command's help is instant.
"""
