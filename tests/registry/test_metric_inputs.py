import numpy as np
import pytest
from scipy.spatial.distance import cdist

import partita
from partita import InputError
from partita_numerics.row_sampling import sample_row_indices

X = np.random.default_rng(0).normal(size=(90, 3))
LABELS = np.arange(90) % 3
DISTANCES = cdist(X, X, "cityblock")


@pytest.mark.parametrize("is_compiled", [False, True])
def test_inputs_follow_the_metric(is_compiled):
    @partita.index(direction="min", compile=is_compiled)
    def farthest_neighbor(neighbors, labels, distances, n_neighbors=4):
        return distances[7, neighbors[7, -1]] + labels[1]

    actual = partita.score(farthest_neighbor, X, LABELS, metric="manhattan")
    assert actual == pytest.approx(np.sort(DISTANCES[7])[4] + 1)


def test_inputs_are_shared_and_read_only():
    calls = []

    @partita.index(direction="min")
    def record_inputs(distances, neighbors, labels):
        calls.append((distances, neighbors))
        return distances[labels[:, None] == labels].mean()

    partita.NeuralClustering(2, objective=record_inputs, optimizer="de", budget=100).fit(X)
    assert len(calls) > 10
    assert all(distances is calls[0][0] for distances, _ in calls)
    assert calls[0][1].shape == (90, 25)
    assert not any(array.flags.writeable for array in calls[0])
    partita.check(record_inputs)


def test_check_reports_a_write_to_the_distances():
    @partita.index(direction="min")
    def overwrite(distances, labels):
        np.fill_diagonal(distances, np.inf)
        return distances.min()

    with pytest.raises(ValueError, match="read-only"):
        partita.check(overwrite)


def test_distances_are_sampled_above_max_rows():
    @partita.index(direction="min", max_rows=40)
    def mean_within(distances, labels):
        return distances[labels[:, None] == labels].mean()

    rows = sample_row_indices(90, 40)
    expected = mean_within(DISTANCES[np.ix_(rows, rows)], LABELS[rows])
    assert partita.score(mean_within, X, LABELS, metric="manhattan") == pytest.approx(expected)


def test_default_sample_has_5000_rows():
    @partita.index(direction="min")
    def count_rows(distances, labels):
        return len(distances)

    assert partita.score(count_rows, np.arange(60_000.0)[:, None], np.arange(60_000) % 2) == 5_000


def test_parameter_with_a_default_is_an_option():
    @partita.index(direction="min")
    def scaled_size(clusters, neighbors=3):
        return neighbors * clusters.sizes.max(axis=1)

    assert partita.score(scaled_size, X, LABELS) == 90


def test_index_of_coordinates_is_rejected_under_another_metric():
    @partita.index(direction="min")
    def first_variance(X, labels):
        return X[labels == 0].var()

    @partita.index(direction="min")
    def first_value(X, distances, labels):
        return X[0, 0]

    with pytest.raises(InputError, match=r"first_variance .* metric=gower.*\(distances, labels\)"):
        partita.score(first_variance, X, LABELS, metric="gower")
    with pytest.raises(InputError, match="first_value takes X, but metric=precomputed"):
        partita.score(first_value, DISTANCES, LABELS, metric="precomputed")
