"""Runs code in child processes, so that a hang or a crash does not affect the parent."""
