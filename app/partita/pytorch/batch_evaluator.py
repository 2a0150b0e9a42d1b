"""Evaluates a population in batches with `torch.func.vmap`, within a memory limit."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode

_MAX_BATCH_ELEMENTS = 16_000_000  # Limit on the largest tensor of one batch.

Evaluate = Callable[[Tensor], list[Tensor]]
Reduce = Callable[[list[Tensor]], list[Tensor]]


def vectorize(evaluate_one: Evaluate) -> Evaluate:
    """Map `evaluate_one` over a leading axis, with the same random numbers for all candidates."""
    evaluate_many: Evaluate = torch.func.vmap(evaluate_one, randomness="same")
    return evaluate_many


class BatchEvaluator:
    """Chooses a batch size on the first population, and uses it for all later ones."""

    def __init__(self, max_elements: int = _MAX_BATCH_ELEMENTS) -> None:
        """Use batches of one if a candidate creates a tensor larger than `max_elements`."""
        self._max_elements = max_elements
        self._batch_size: int | None = None

    def evaluate(
        self,
        candidates: Tensor,
        evaluate_one: Evaluate,
        evaluate_many: Evaluate,
        reduce: Reduce = list,
    ) -> list[NDArray[Any]]:
        """Return each output for all candidates, stacked along a leading axis.

        `evaluate_one` takes one candidate, and `evaluate_many` comes from `vectorize`. `reduce`
        maps the outputs of a batch to the tensors to keep.
        """
        count = len(candidates)
        if self._batch_size is None and count > 1:
            size = _probe_vmap(candidates[-1], evaluate_one, evaluate_many) or math.inf
            self._batch_size = int(_MAX_BATCH_ELEMENTS // size) if size <= self._max_elements else 1

        batch_size = min(self._batch_size or 1, count)

        def evaluate_batch(start: int) -> list[NDArray[Any]]:
            if batch_size == 1:
                outputs = [output.unsqueeze(0) for output in evaluate_one(candidates[start])]
            else:
                outputs = evaluate_many(candidates[start : start + batch_size])
            return [output.numpy(force=True) for output in reduce(outputs)]

        results = evaluate_batch(0)
        if batch_size < count:
            # Preallocate: chunks that are kept between large tensors fragment the heap.
            results = [np.resize(chunk, (count, *chunk.shape[1:])) for chunk in results]
            for start in range(batch_size, count, batch_size):
                for result, chunk in zip(results, evaluate_batch(start), strict=True):
                    result[start : start + batch_size] = chunk
        return results


def _probe_vmap(candidate: Tensor, evaluate_one: Evaluate, evaluate_many: Evaluate) -> int | None:
    """Return the size of the largest tensor of one evaluation, or None if vmap is unusable."""
    try:
        with warnings.catch_warnings():  # Raise where vmap falls back to a loop.
            warnings.filterwarnings("error", "There is a performance drop")
            batched_outputs = evaluate_many(candidate[None])
    except Exception:  # `evaluate_one` raises any error that is not vmap's, with a short traceback.
        return None
    with _TensorSizeTracker() as tracker:
        single_outputs = evaluate_one(candidate)
    # A module that holds its parameters in a plain list bypasses `functional_call`.
    outputs_agree = len(batched_outputs) == len(single_outputs) and all(
        torch.allclose(a[0], b, 1e-3, 1e-3 * float(b.nan_to_num().abs().max()), equal_nan=True)
        for a, b in zip(batched_outputs, single_outputs, strict=True)
    )
    return tracker.max_elements if outputs_agree else None


class _TensorSizeTracker(TorchFunctionMode):  # type: ignore[misc]
    max_elements = 1

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        for value in result if isinstance(result, tuple) else [result]:
            if isinstance(value, Tensor):
                self.max_elements = max(self.max_elements, value.numel())
        return result
