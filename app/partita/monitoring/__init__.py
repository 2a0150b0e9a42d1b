"""Anomaly scores and data drift detection for new rows."""
