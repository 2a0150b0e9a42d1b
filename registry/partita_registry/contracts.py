"""The contract checks of each component kind. Each raises AssertionError on a violation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from partita_core.architecture import Architecture, Network
from partita_core.baseline import Baseline, ClusteringTask
from partita_core.component import Component
from partita_core.data_view import DataView
from partita_core.dataset import Column, Dataset, Table
from partita_core.encoder import Encoder
from partita_core.external_score import ExternalScore
from partita_core.matrices import to_dense, to_float_matrix
from partita_core.objective import Objective, Output, RequiredOutput
from partita_core.optimizer import Optimizer, SearchSpace, open_search
from partita_core.scaled_table import ScaledTable
from partita_core.scaler import Scaler
from partita_numerics.arrays import Floats, Ints
from partita_numerics.contingency import Contingency
from partita_numerics.global_rng import get_global_rng_state
from partita_registry.encoder_examples import fit_to_example
from partita_registry.gradient_probe import probe_gradient

_ROW_COUNT, _COLUMN_COUNT, _K = 150, 4, 3
_SPHERE_SIZE, _SPHERE_BUDGET = 8, 3_000


def list_contracts(component: Component) -> dict[str, Callable[[Any], None]]:
    """Return the checks that apply to `component`, by title."""
    checks: dict[str, Callable[[Any], None]] = {"repeatable": _check_repeatable}
    if isinstance(component, Objective):
        checks["gives a number"] = _check_finite_score
        checks["unchanged by renumbering clusters"] = _check_permutation_invariance
        checks["batch equals single"] = _check_batch_scores
        if not component.euclidean_only:
            checks["accepts other metrics"] = _check_metric
        if component.has_gradient:
            checks["gradient equals finite differences"] = _check_objective_gradient
            if not component.has_surrogate:
                checks["optimizers get the gradient of their loss"] = _check_loss_gradient
    elif isinstance(component, Optimizer):
        checks["minimizes the sphere function"] = _check_sphere_minimization
    elif isinstance(component, Architecture):
        checks["memberships sum to one"] = _check_memberships
        checks["batch equals single pass"] = _check_forward_batch
        checks["rows are independent"] = _check_network_row_independence
        if component.has_backward:
            checks["backward equals finite differences"] = _check_backward
    elif isinstance(component, Encoder):
        checks["encodes rows independently"] = _check_encoder_row_independence
        checks["is restored from arrays of numbers or strings"] = _check_encoder_state
    elif isinstance(component, Scaler):
        checks["scales rows independently"] = _check_scaler_row_independence
        checks["keeps only arrays of numbers"] = _check_numeric_state
    elif isinstance(component, Baseline):
        checks["labels every row"] = _check_labels
    elif isinstance(component, ExternalScore):
        checks["is best for the true classes"] = _check_score_direction
        checks["unchanged by renumbering clusters"] = _check_score_permutation_invariance
    else:
        checks["gives a finite table"] = _check_table
    return checks


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _require_close(actual: Any, expected: Any, tolerance: float, description: str) -> None:
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    _require(
        actual.shape == expected.shape, f"{description}: shape {actual.shape}, not {expected.shape}"
    )
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    is_close = np.isclose(actual, expected, tolerance, tolerance * scale + 1e-12, equal_nan=True)
    if not is_close.all():
        raise AssertionError(
            f"{description}: {actual[~is_close][0]:.9g} versus {expected[~is_close][0]:.9g}"
        )


def _make_task() -> ClusteringTask:
    """Return a task with three overlapping clusters of unequal size."""
    rng = np.random.default_rng(0)
    centers = 2 * rng.standard_normal((_K, _COLUMN_COUNT))
    rows = centers[np.arange(_ROW_COUNT) % 7 % _K] + rng.standard_normal(
        (_ROW_COUNT, _COLUMN_COUNT)
    )
    data = DataView((rows - rows.mean(axis=0)) / rows.std(axis=0))

    def compute_inertia(labels: Ints) -> float:
        return float(sum(data.X[labels == c].var(0).sum() * (labels == c).sum() for c in {*labels}))

    return ClusteringTask(data, _K, rng, 1, compute_inertia)


def _check_repeatable(component: Component) -> None:
    before = get_global_rng_state()
    first, second = _run_component(component), _run_component(component)
    _require(
        np.array_equal(first, second, equal_nan=True), "two identical calls gave different results"
    )
    after = get_global_rng_state()
    _require(before == after, "it used a global random generator; use the rng argument instead")


def _run_component(component: Component) -> Any:
    if isinstance(component, Objective):
        return _compute_scores(component, _make_outputs())
    if isinstance(component, Optimizer):
        return _minimize_sphere(component)
    if isinstance(component, Architecture):
        network, weights, X = _make_network(component)
        return component.forward(network, weights[0], component.encode(network, X))[-1]
    if isinstance(component, Encoder):
        encoding, values = fit_to_example(component)
        return to_dense(encoding(values))
    if isinstance(component, Scaler):
        return _make_scaled_table(component).view.X
    if isinstance(component, Baseline):
        return component.partition(_make_task())
    if isinstance(component, ExternalScore):
        return component.score(Contingency(*_make_labelings()))
    assert isinstance(component, Dataset)
    return component.load().X


def _make_outputs() -> Output:
    """Return a batch of soft partitions, like a network's output."""
    task, count = _make_task(), 5
    prototypes = task.data.X[task.rng.permutation(_ROW_COUNT)[: count * _K]].reshape(
        count, 1, _K, -1
    )
    memberships = np.exp(-((task.data.X[:, None] - prototypes) ** 2).sum(axis=3) / 2) + 1e-3
    memberships /= memberships.sum(axis=2, keepdims=True)
    hidden = np.tanh(task.rng.standard_normal((count, _ROW_COUNT, 6)))
    labels = memberships.argmax(axis=2).astype(np.int32)
    return Output(labels, memberships, [hidden], (-1, 1), task.rng.standard_normal((count, 10)))


def _compute_scores(objective: Objective, outputs: Output) -> list[float]:
    prepared = objective.prepare(_make_task().data, _K)
    return [objective.score(prepared, outputs[i]) for i in range(len(outputs.labels))]


def _check_finite_score(objective: Objective) -> None:
    _require(np.isfinite(_compute_scores(objective, _make_outputs())).any(), "no score was finite")


def _check_permutation_invariance(objective: Objective) -> None:
    outputs = _make_outputs()
    shifted = np.roll(outputs.memberships, 1, axis=2)
    renumbered = replace(outputs, labels=(outputs.labels + 1) % _K, memberships=shifted)
    _require_close(
        _compute_scores(objective, renumbered), _compute_scores(objective, outputs), 1e-9, "score"
    )


def _check_batch_scores(objective: Objective) -> None:
    batch = objective.score_batch(objective.prepare(_make_task().data, _K), _make_outputs())
    _require_close(
        batch, _compute_scores(objective, _make_outputs()), 1e-4, "score_batch versus score"
    )


def _check_metric(objective: Objective) -> None:
    """Score with a named metric and with a function that equals it, whose caches differ."""
    X, outputs = _make_task().data.X, _make_outputs()
    views = DataView(X, metric="manhattan"), DataView(X, metric=lambda a, b: abs(a - b).sum())
    actual, expected = (objective.score(objective.prepare(v, _K), outputs[0]) for v in views)
    _require_close(actual, expected, 1e-6, "score with manhattan versus an equal function")


def _require_gradient(
    function: Callable[[Floats], float],
    point: Floats,
    gradient: Any,
    description: str,
    *,
    simplex: bool,
) -> None:
    """Compare `gradient` with finite differences along random directions.

    With `simplex`, the directions preserve each row's sum.
    """
    directions = np.random.default_rng(1).standard_normal((6, *point.shape))
    if simplex:
        directions -= directions.mean(axis=-1, keepdims=True)
    _require(np.shape(gradient) == point.shape, f"{description} must have the shape {point.shape}")
    step = 1e-6
    differences = [
        (function(point + step * d) - function(point - step * d)) / (2 * step) for d in directions
    ]
    _require_close([(gradient * d).sum() for d in directions], differences, 1e-4, description)


def _check_objective_gradient(objective: Objective) -> None:
    prepared, output = objective.prepare(_make_task().data, _K), _make_outputs()[0]
    actual = objective.gradient(prepared, output)
    if not objective.has_surrogate:
        _require_close(actual.value, objective.score(prepared, output), 1e-6, "value versus score")

    def compute_value(**changes: Any) -> float:
        return objective.gradient(prepared, replace(output, **changes)).value

    hidden_gradient = actual.hidden[0] if actual.hidden else np.zeros_like(output.hidden[0])
    weight_gradient = np.zeros_like(output.weights) if actual.weights is None else actual.weights
    P = output.memberships
    _require_gradient(
        lambda p: compute_value(memberships=p), P, actual.memberships, "memberships", simplex=True
    )
    _require_gradient(
        lambda h: compute_value(hidden=[h]),
        output.hidden[0],
        hidden_gradient,
        "hidden",
        simplex=False,
    )
    _require_gradient(
        lambda w: compute_value(weights=w),
        output.weights,
        weight_gradient,
        "weights",
        simplex=False,
    )


def _check_loss_gradient(objective: Objective) -> None:
    for min_size, region in ((0, "above"), (_ROW_COUNT // _K, "below")):
        gradient, differences = probe_gradient(objective, _make_task(), min_size)
        _require_close(
            gradient,
            differences,
            1e-3,
            f"gradient versus finite differences, {region} the minimum size",
        )


def _minimize_sphere(optimizer: Optimizer) -> list[float]:
    """Return the losses of all candidates on a sphere function, centered away from the samples."""
    rng, history = np.random.default_rng(0), list[float]()

    def compute_losses(weights: Floats) -> Floats:
        shape = np.shape(weights)
        _require(shape[1:] == (_SPHERE_SIZE,) and shape[0], f"ask gave {shape}, not (count, size)")
        values: Floats = ((weights - 1.0) ** 2).sum(axis=1, dtype=np.float64)
        history.extend(values)
        return values

    def draw(count: int) -> Floats:
        return rng.standard_normal((count, _SPHERE_SIZE), np.float32) / 3

    def best_of(count: int) -> Floats:
        best: Floats = (weights := draw(count))[compute_losses(weights).argmin()]
        return best

    exact = optimizer.wants_gradient
    space = SearchSpace(
        _SPHERE_SIZE, _SPHERE_BUDGET, rng, draw, best_of, False, exact, score=compute_losses
    )
    with open_search(optimizer, space) as search:
        while len(history) < _SPHERE_BUDGET:
            weights = search.ask()
            search.tell(compute_losses(weights), 2 * (weights - 1) if exact else None)
    return history


def _check_sphere_minimization(optimizer: Optimizer) -> None:
    # A random sample has a loss near 9, and the best of a budget of samples near 3.
    best = min(_minimize_sphere(optimizer))
    _require(
        best < 1.5, f"the best loss was {best:.3g}, no better than random search (expected < 1.5)"
    )


def _make_network(architecture: Architecture) -> tuple[Network, Floats, Floats]:
    task = _make_task()
    network = Network(_COLUMN_COUNT, _K, architecture.fit_state(task, None))
    weights = architecture.initial_weights(network, task.data.X_normalized, 4, task.rng)
    _require(weights.ndim == 2 and len(weights) == 4, "initial weights must be (count, size)")
    return network, weights.astype(np.float64), task.data.X_normalized


def _check_memberships(architecture: Architecture) -> None:
    memberships = _run_component(architecture)
    _require(
        memberships.shape == (_ROW_COUNT, _K),
        f"the last layer is {memberships.shape}, not (rows, k)",
    )
    _require(memberships.min() >= 0, "a membership is negative")
    _require_close(memberships.sum(axis=1), np.ones(_ROW_COUNT), 1e-6, "a row's sum")


def _check_forward_batch(architecture: Architecture) -> None:
    network, weights, X = _make_network(architecture)
    inputs = architecture.encode(network, X)
    single = np.array([architecture.forward(network, vector, inputs)[-1] for vector in weights])
    inputs = architecture.encode(network, X.astype(np.float32))

    def run_batch(needs: RequiredOutput) -> Output:
        return architecture.forward_batch(network, weights.astype(np.float32), inputs, needs)

    _require_close(run_batch("memberships").memberships, single, 1e-3, "memberships")
    assigned = np.take_along_axis(single, run_batch("labels").labels[..., None], axis=2)[..., 0]
    _require_close(assigned, single.max(axis=2), 1e-3, "the membership of the label")
    labels = architecture.predict_labels(network, weights[0], X, np.arange(_K))
    _require((labels == single[0].argmax(axis=1)).all(), "predict_labels disagrees with forward")


def _check_network_row_independence(architecture: Architecture) -> None:
    network, weights, X = _make_network(architecture)
    single_row = architecture.forward(network, weights[0], architecture.encode(network, X[-1:]))[-1]
    _require_close(
        single_row,
        _run_component(architecture)[-1:],
        1e-9,
        "a single row versus the same row in a batch",
    )


def _check_backward(architecture: Architecture) -> None:
    network, weights, X = _make_network(architecture)
    inputs, rng = architecture.encode(network, X), np.random.default_rng(2)
    layers = architecture.forward(network, weights[0], inputs)
    upstream = [rng.standard_normal(layer.shape) for layer in layers]

    def compute_value(vector: Floats) -> float:
        outputs = architecture.forward(network, vector, inputs)
        return float(sum((a * b).sum() for a, b in zip(outputs, upstream, strict=True)))

    output, backward = architecture.differentiate(network, weights[0], inputs, "layers")
    _require_close(output.memberships, layers[-1], 1e-9, "the memberships of differentiate")
    gradient = backward(upstream[:-1], upstream[-1])
    _require_gradient(compute_value, weights[0], gradient, "the gradient", simplex=False)


def _check_encoder_row_independence(encoder: Encoder) -> None:
    encoding, values = fit_to_example(encoder)
    singles = [to_dense(encoding(values[row : row + 1]))[0] for row in (1, len(values) - 1)]
    batch = to_dense(encoding(values))[[1, -1]]
    _require_close(singles, batch, 1e-4, "a single row versus the same row in a batch")


def _check_encoder_state(encoder: Encoder) -> None:
    encoding, values = fit_to_example(encoder)
    arrays = encoder.export(encoding.state)
    for name, value in arrays.items():
        _require(value.dtype.kind in "biufU", f"{name} could not be saved")
    restored = replace(encoding, state=encoder.restore(arrays))
    _require_close(to_dense(restored(values)), to_dense(encoding(values)), 1e-6, "after restore")


def _make_scaled_table(scaler: Scaler) -> ScaledTable:
    """Scale a table of numeric columns, one missing value and one categorical column."""
    numbers = np.array(_make_task().data.X)
    numbers[-1, 0] = np.nan
    columns = [*(Column(f"x{j}") for j in range(_COLUMN_COUNT)), Column("kind", ["a", "b", "c"])]
    X = np.hstack([numbers, np.eye(_K)[np.arange(_ROW_COUNT) % 7 % _K]])
    return ScaledTable(Table(X, columns=columns), scaler)


def _check_scaler_row_independence(scaler: Scaler) -> None:
    scaled = _make_scaled_table(scaler)
    single_row = scaled.scaling(scaled.raw[-1:])
    _require_close(
        single_row, scaled.view.X[-1:], 1e-9, "a single row versus the same row in a batch"
    )


def _check_numeric_state(scaler: Scaler) -> None:
    for name, value in scaler.export(_make_scaled_table(scaler).scaling.state).items():
        _require(np.asarray(value).dtype.kind in "biuf", f"{name} could not be saved")


def _check_labels(baseline: Baseline) -> None:
    labels = np.asarray(baseline.partition(_make_task()))
    _require(
        labels.shape == (_ROW_COUNT,), f"it gave the shape {labels.shape} for {_ROW_COUNT} rows"
    )
    _require(labels.dtype.kind in "iu" and labels.min() >= -1, "labels must be integers from -1")


def _make_labelings() -> tuple[Ints, Ints]:
    """Return classes of unequal size, and a copy in which every third label is random."""
    classes = np.arange(_ROW_COUNT) % 7 % _K
    labels = classes.copy()
    labels[::3] = np.random.default_rng(0).integers(_K + 1, size=len(labels[::3]))
    return classes, labels


def _check_score_direction(score: ExternalScore) -> None:
    classes, labels = _make_labelings()
    perfect, noisy = (score.score(Contingency(classes, values)) for values in (classes, labels))
    _require(
        perfect >= noisy if score.direction == "max" else perfect <= noisy,
        f"direction is {score.direction!r}, but the true classes score {perfect:.4g} and "
        f"partly random labels {noisy:.4g}",
    )


def _check_score_permutation_invariance(score: ExternalScore) -> None:
    classes, labels = _make_labelings()
    renumbered = score.score(Contingency(classes, labels.max() - labels))
    _require_close(renumbered, _run_component(score), 1e-9, "the score after renumbering")


def _check_table(dataset: Dataset) -> None:
    table = dataset.load()
    rows = to_float_matrix(table.X)
    _require(not np.isinf(rows).any(), "X contains infinity")
    _require(len(table.features) == rows.shape[1], "there must be a name for each column")
    _require(table.labels is None or len(table.labels) == len(rows), "labels must match the rows")
