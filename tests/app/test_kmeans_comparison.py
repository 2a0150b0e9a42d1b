import numpy as np
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from partita.cli import kmeans_comparison
from partita.fitting.single_run import execute_run, make_method, scale_table
from partita_core.dataset import Table


def test_a_costly_comparison_is_fitted_to_a_sample_and_labels_all_rows(monkeypatch):
    X, y = make_blobs(900, centers=20 * np.eye(3), random_state=0)
    method = make_method(min_cluster_size=250)
    scaled = scale_table(method, Table(X))
    run = execute_run(method, scaled, 3, 0)
    monkeypatch.setattr(kmeans_comparison, "_MAX_WORK", 1)
    monkeypatch.setattr(kmeans_comparison, "_MIN_ROWS", 100)
    assert adjusted_rand_score(y, kmeans_comparison.compute_kmeans_labels(run, scaled.view)) == 1
