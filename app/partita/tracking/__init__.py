"""Experiment tracking in MLflow. docs/tracking.md describes the stored format.

A result is converted to an `OutboxRecord` and queued in an on-disk `Outbox`. The `OutboxWriter`
sends it to the store, from which it is read back as a `StoredRun`::

    tracker = Tracker()  # Create it before training: it opens the store in the background.
    run_id = tracker.log(build_run_record(run, scaled, dataset="iris"))

`open_study` and `fetch_model` need only the store. MLflow is imported lazily, and must first be
used inside `silence_mlflow`, which disables its telemetry.
"""

lazy from partita.tracking.command import format_fit_command
lazy from partita.tracking.logged_model import fetch_model
lazy from partita.tracking.model_registry import fetch_registered_model
lazy from partita.tracking.record import OutboxRecord
lazy from partita.tracking.record_builder import build_run_record
lazy from partita.tracking.schema import format_index_key
lazy from partita.tracking.stored_study import StoredStudy, open_study, study_names
lazy from partita.tracking.tracker import Tracker, TrackingWarning

__all__ = [
    "OutboxRecord",
    "StoredStudy",
    "Tracker",
    "TrackingWarning",
    "build_run_record",
    "fetch_model",
    "fetch_registered_model",
    "format_fit_command",
    "format_index_key",
    "open_study",
    "study_names",
]
