"""The section "Every run": a table of all runs, and the data for the run viewer in runs.js.

The page embeds the stored projection and a color per point. It never embeds per-row labels of a
dataset whose projection is stored as averages.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from partita.report.partitions import (
    PALETTE,
    align_colors,
    compute_marker_areas,
    get_palette_indices,
)
from partita.report.report_table import ReportTable
from partita.report.study_results import StudyResults
from partita.tracking.mlflow_settings import silence_mlflow
from partita.tracking.schema import RowStatus
from partita.tracking.store_uri import is_server, redact_uri
from partita_numerics.arrays import Ints

_LOCAL_UI_URL = "http://127.0.0.1:5000"
_COLUMN_TITLES = {
    "method": "Method",
    "dataset": "Data set",
    "external": "",  # The score that ranks the methods
    "score": "Score",
    "k": "k",
    "chosen_k": "Chosen k",
    "seed": "Seed",
    "n_clusters": "Clusters",
    "seconds": "Seconds",
    "status": "Status",
}


class RunTable(NamedTuple):
    table: ReportTable
    mlflow_url: str
    """The base URL of the MLflow UI: the tracking server's, or the default of `partita ui`."""
    run_paths: list[str]
    """Each run's URL path, or "" for a run that is missing."""
    viewer_data: dict[str, Any]


def build_run_table(results: StudyResults) -> RunTable:
    runs, experiment = results.all_runs, results.study.experiment
    dtypes = dict.fromkeys(["n_clusters", "chosen_k"], "Int64")
    titles = _COLUMN_TITLES | {"external": results.rank_by.heading}
    runs = runs.assign(external=runs[results.rank_by.column])
    table = runs[list(titles)].astype(dtypes).dropna(axis=1, how="all")
    path = f"/#/experiments/{experiment.id}/runs/{{}}?workflowType=machine_learning"
    # The viewer opens on the best network, since a baseline has no curve and no command.
    methods = results.overall.query("finished > 0")
    best_method = methods.sort_values("baseline", key=pd.notna, kind="stable")["method"].head(1)
    best_runs = results.leaderboard.loc[results.leaderboard["method"].isin(best_method), "best_run"]
    with silence_mlflow():  # Once, rather than for each run's artifacts.
        serialized_runs = [_serialize_run(results, run) for run in runs.itertuples()]
    viewer_data = {
        "palette": PALETTE,
        "projections": {
            name: _serialize_points(results.get_projection(name)) for name in results.study.datasets
        },
        "runs": serialized_runs,
        "initialIndex": int(runs["run_id"].isin(best_runs.dropna()).argmax()),
        "isServer": is_server(experiment.uri),
    }
    return RunTable(
        ReportTable("runs", "", table.rename(columns=titles)),
        redact_uri(experiment.uri).rstrip("/") if is_server(experiment.uri) else _LOCAL_UI_URL,
        [path.format(run_id) if pd.notna(run_id) else "" for run_id in runs["run_id"]],
        viewer_data,
    )


def _serialize_points(points: pd.DataFrame | None) -> dict[str, Any] | None:
    if points is None:
        return None
    return {
        "x": points["x"].tolist(),
        "y": points["y"].tolist(),
        "areas": compute_marker_areas(points).round(1).tolist(),
        "truth": _encode_colors(points["truth"].to_numpy()) if "truth" in points else None,
        "averaged": "rows" in points,
    }


def _serialize_run(results: StudyResults, run: Any) -> dict[str, Any]:
    notes = [note for note in (run.error, run.warning) if pd.notna(note)]
    data = {
        "title": f"{run.method} on {run.dataset}, k={run.k}, seed {run.seed}",
        "dataset": run.dataset,
        "note": "Not run yet." if run.status == RowStatus.MISSING else " ".join(notes),
        "command": run.command if pd.notna(run.command) else None,
    }
    if run.status != RowStatus.FINISHED:
        return data
    data["finished"] = True
    if pd.isna(run.baseline):
        evaluations, scores = results.get_curve(run.run_id)
        data["curve"] = {
            "x": evaluations.astype(int).tolist(),
            "y": [float(f"{score:.6g}") for score in scores],
            "end": int(run.evaluations),
            "better": "lower" if run.direction == "min" else "higher",
        }
    points = results.get_projection(run.dataset)
    labels = results.get_point_labels(run.dataset, run.run_id)
    if points is not None and labels is not None:
        if "truth" in points:
            labels = align_colors(labels, points["truth"].to_numpy())
        data["clusters"] = _encode_colors(labels)
    return data


def _encode_colors(labels: Ints) -> str:
    """Return one letter per label: "a" is the first color of `PALETTE`."""
    return (get_palette_indices(labels) + ord("a")).astype(np.uint8).tobytes().decode()
