"""Console output for the commands and for a study's progress display."""
