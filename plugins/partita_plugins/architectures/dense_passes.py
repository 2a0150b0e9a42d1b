"""Buffer allocation, shape checks and threading for the dense network kernels."""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from partita_core.architecture import Backward
from partita_core.component import Component
from partita_core.errors import InputError
from partita_core.limits import MAX_WEIGHTS, require_within
from partita_core.objective import Output, RequiredOutput
from partita_numerics.arrays import Floats, Ints, as_read_only
from partita_numerics.simd import TILE
from partita_numerics.simd_math import to_tiles
from partita_numerics.threads import map_in_threads, split_range
from partita_plugins.architectures.dense_backward import run_backward_pass
from partita_plugins.architectures.dense_forward import ACTIVATIONS, run_forward_pass

_MULTIPLICATIONS_PER_CHUNK = 1_500_000  # A chunk of tiles is one thread's unit of work.
_MAX_CHUNKS = 16


class DenseLayout(NamedTuple):
    """The shape of a dense network, in the form that the kernels take."""

    widths: Ints
    weight_count: int
    k: int
    hidden_slices: list[slice]
    """The slice of the traced units that belongs to each hidden layer."""
    traced_units: int
    """The number of units that the backward pass reads: hidden, plus logits with `complement`."""
    activation: int
    complement: bool
    hidden_range: tuple[float, float] | None


@cache
def build_layout(
    widths: tuple[int, ...], activation: str, complement: bool, bounds: tuple[float, float] | None
) -> DenseLayout:
    """Return the layout for these layer `widths`, after checking the limit on the weight count."""
    weight_count = sum((inputs + 1) * units for inputs, units in pairwise(widths))
    require_within(MAX_WEIGHTS, weight_count, "weights")
    hidden_slices = [slice(*ends) for ends in pairwise(accumulate(widths[1:-1], initial=0))]
    traced_units = sum(widths[1 : None if complement else -1])
    k, code = int(widths[-1]), ACTIVATIONS[activation]
    return DenseLayout(
        np.array(widths), weight_count, k, hidden_slices, traced_units, code, complement, bounds
    )


class DensePasses:
    """Forward and backward passes over fixed rows. Validates shapes, as the kernels do not."""

    def __init__(self, architecture: Component, layout: DenseLayout, X: Floats) -> None:
        self._architecture, self._layout = architecture, layout
        self._row_count, self._tiles = len(X), to_tiles(X)
        self._weight_count = layout.weight_count if X.shape[1] == layout.widths[0] else None
        self._layer_shapes = [(len(X), width) for width in layout.widths[1:].tolist()]
        self._network_arguments = layout.widths, layout.activation, layout.complement
        # Saturated sigmoids can tie although their logits differ; exact labels match `predict`.
        self._may_tie = layout.complement and X.dtype == np.float64
        # The chunk count ignores the thread count, so sums are identical on any number of threads.
        chunk_count = min(len(X) * layout.weight_count // _MULTIPLICATIONS_PER_CHUNK, _MAX_CHUNKS)
        self._chunks = split_range(len(self._tiles), chunk_count) if chunk_count > 1 else None

    def compute_outputs(self, weights: Floats, needs: RequiredOutput) -> Output:
        """Return the outputs that `needs` selects, for `weights` of shape (candidates, weights)."""
        layout, weights = self._layout, self._validate_weights(weights)
        count, precision = len(weights), weights.dtype
        labels = np.empty((count, self._row_count), np.int32)
        k = 0 if needs == "labels" and not self._may_tie else layout.k
        memberships = np.empty((count, k, self._row_count), precision)
        traced_units = layout.traced_units if needs == "layers" else 0
        trace = np.empty((count, len(self._tiles), traced_units, TILE), precision)
        arguments = self._tiles, weights, *self._network_arguments, labels, memberships, trace
        run_forward_pass(*arguments, 0, len(self._tiles))
        if self._may_tie:
            labels[:] = memberships.argmax(axis=1)
        if needs == "labels":
            return Output(labels)
        hidden = self._extract_hidden_layers(trace) if needs == "layers" else ()
        return Output(labels, memberships.mT, hidden, layout.hidden_range, weights)

    def differentiate(self, weights: Floats, needs: RequiredOutput) -> tuple[Output, Backward]:
        """Return one network's output, and the backward function for its weight gradient."""
        layout, n, tiles = self._layout, self._row_count, self._tiles
        batch = self._validate_weights(weights[None])
        labels, memberships = np.empty((1, n), np.int32), np.empty((1, layout.k, n), batch.dtype)
        trace = np.empty((1, len(tiles), layout.traced_units, TILE), batch.dtype)
        self._run_chunks(run_forward_pass, batch, labels, memberships, trace)
        layers = self._extract_hidden_layers(trace) if needs == "layers" else ()
        hidden = [layer[0] for layer in layers]
        output = Output(labels[0], memberships[0].T, hidden, layout.hidden_range, weights)
        return output, partial(self._backpropagate, batch, memberships, trace)

    def _backpropagate(
        self,
        weights: Floats,
        memberships: Floats,
        trace: Floats,
        hidden_gradients: Sequence[Floats],
        membership_gradient: Floats,
    ) -> Floats:
        *hidden_shapes, output_shape = self._layer_shapes
        if membership_gradient.shape != output_shape or (
            hidden_gradients and [layer.shape for layer in hidden_gradients] != hidden_shapes
        ):
            spec = self._architecture.to_spec()
            raise InputError(f"{spec} expects layer gradients of shapes {self._layer_shapes}.")
        d_output = as_read_only(np.ascontiguousarray(membership_gradient.T, weights.dtype))
        d_hidden = d_output[:0]
        if hidden_gradients:
            stacked = np.hstack(hidden_gradients)
            d_hidden = as_read_only(np.ascontiguousarray(stacked.T, weights.dtype))
        sums = self._run_chunks(run_backward_pass, weights, memberships, trace, d_hidden, d_output)
        gradient: Floats = reduce(np.add, sums)
        return gradient

    def _run_chunks(self, kernel: Callable[..., Any], weights: Floats, *buffers: Any) -> list[Any]:
        """Call `kernel` on each chunk of tiles, in parallel, and return the results in order."""
        arguments = self._tiles, weights, *self._network_arguments, *buffers
        if self._chunks is None:
            return [kernel(*arguments, 0, len(self._tiles))]
        return map_in_threads(lambda span: kernel(*arguments, span.start, span.stop), self._chunks)

    def _validate_weights(self, weights: Floats) -> Floats:
        if weights.shape[1] != self._weight_count:
            spec, widths = self._architecture.to_spec(), self._layout.widths
            raise InputError(
                f"{weights.shape[1]} weights do not fit {spec} with layer widths {widths}."
            )
        return as_read_only(np.ascontiguousarray(weights, self._tiles.dtype))

    def _extract_hidden_layers(self, trace: Floats) -> list[Floats]:
        """Return each hidden layer's outputs from `trace`, as (candidates, rows, units)."""
        count, tiles, traced_units, _ = trace.shape
        units = trace.transpose(0, 2, 1, 3).reshape(count, traced_units, tiles * TILE)
        return [units[:, layer, : self._row_count].mT for layer in self._layout.hidden_slices]
