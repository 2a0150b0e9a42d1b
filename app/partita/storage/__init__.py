"""The model file format, and atomic file output."""
