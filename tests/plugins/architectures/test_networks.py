"""The compiled forward and backward passes, compared with plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partita
from partita_registry.registry import resolve
from support import reference_indices

NETWORKS = [
    ("linear", [], "tanh", False),
    ("mlp", [16], "tanh", False),
    ("mlp(hidden=[7, 1, 6])", [7, 1, 6], "tanh", False),
    ("mlp(hidden=5, activation='relu')", [5], "relu", False),
    ("sigmoid_mlp(hidden=[9, 3])", [9, 3], "sigmoid", True),
]


@pytest.mark.parametrize(("spec", "hidden", "activation", "complement"), NETWORKS)
@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 130), st.integers(1, 20), st.integers(1, 9))
def test_forward_pass_matches_reference(
    spec, hidden, activation, complement, seed, row_count, column_count, k
):
    rng, network = np.random.default_rng(seed), partita.Network(column_count, k)
    architecture, X = (
        resolve(partita.Architecture, spec),
        rng.normal(size=(row_count, column_count)),
    )
    weights = rng.normal(size=architecture.initial_weights(network, X, 3, rng).shape) / 2
    widths = [column_count, *hidden, k]
    for precision, tolerance in [(np.float64, 1e-12), (np.float32, 1e-4)]:
        inputs = architecture.encode(network, X.astype(precision))
        outputs = architecture.forward_batch(network, weights, inputs, "layers")
        labels_only = architecture.forward_batch(network, weights, inputs, "labels")
        assert labels_only.memberships.size == 0
        assert np.array_equal(labels_only.labels, outputs.labels)
        for i, vector in enumerate(weights):
            expected = reference_indices.compute_layers(X, vector, widths, activation, complement)
            actual = [*outputs[i].hidden, outputs[i].memberships]
            for actual_layer, expected_layer in zip(actual, expected, strict=True):
                assert np.allclose(actual_layer, expected_layer, rtol=0, atol=tolerance)
            label_memberships = expected[-1][np.arange(row_count), outputs.labels[i]]
            assert np.allclose(label_memberships, expected[-1].max(1), rtol=0, atol=tolerance)


def test_wrong_weight_count_is_rejected():
    architecture, network = resolve(partita.Architecture, "mlp"), partita.Network(3, 2)
    with pytest.raises(partita.InputError, match="5 weights do not fit"):
        architecture.forward(network, np.ones(5), architecture.encode(network, np.ones((4, 3))))


def test_weight_limit_is_checked_before_allocation():
    model = partita.NeuralClustering(2, architecture="mlp(hidden=[100000, 100000])", start="random")
    with pytest.raises(partita.InputError, match="weights are more than the limit"):
        model.fit(np.eye(4))


@pytest.mark.parametrize(("spec", "hidden", "activation", "complement"), NETWORKS)
def test_gradient_matches_finite_difference_for_any_thread_count(
    spec, hidden, activation, complement, monkeypatch
):
    rng, network, widths = np.random.default_rng(0), partita.Network(40, 5), [40, *hidden, 5]
    architecture, X = resolve(partita.Architecture, spec), rng.normal(size=(20_003, 40))
    weights = rng.normal(size=architecture.initial_weights(network, X, 1, rng).size) / 4
    layer_gradients = [rng.normal(size=(len(X), width)) for width in widths[1:]]
    gradients = []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        inputs = architecture.encode(network, X)
        backward = architecture.differentiate(network, weights, inputs, "layers")[1]
        gradients.append(backward(layer_gradients[:-1], layer_gradients[-1]))
    assert np.array_equal(*gradients)

    def compute_loss(vector):
        layers = reference_indices.compute_layers(X, vector, widths, activation, complement)
        return sum(
            np.vdot(layer, gradient)
            for layer, gradient in zip(layers, layer_gradients, strict=True)
        )

    step = 1e-8 * rng.normal(size=len(weights))
    finite_difference = (compute_loss(weights + step) - compute_loss(weights - step)) / 2
    assert gradients[0] @ step == pytest.approx(finite_difference, rel=1e-4)
