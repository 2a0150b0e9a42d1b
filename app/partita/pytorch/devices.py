"""Device and dtype selection, and conversion of arrays to tensors.

Only the float32 search runs on a component's device. Final results are computed in float64 on the
CPU, so that a model gives the same labels on a machine without that device.
"""

from typing import Any

import numpy as np
import torch
from pydantic import field_validator

from partita_core.component import option
from partita_core.errors import InputError
from partita_numerics.arrays import Floats
from partita_registry.function_component import FunctionComponent

CPU = torch.device("cpu")

_NUMPY_TYPES: dict[Any, Any] = {torch.float32: np.dtype("f4"), torch.float64: np.dtype("f8")}


class DeviceComponent(FunctionComponent):
    """A decorated function with the option `device`."""

    device: str = option("cpu", 'The device for training, such as "cuda" or "cuda:1".', tune=False)

    @field_validator("device", mode="before")
    @classmethod
    def _parse_device(cls, value: Any) -> str:
        try:
            return str(torch.device(str(value)))
        except RuntimeError:
            raise ValueError(
                'expected a PyTorch device name such as "cpu", "cuda" or "cuda:1"'
            ) from None

    def require_device(self) -> None:
        """Raise InputError if PyTorch cannot allocate a tensor on `device`.

        This is checked at training time, because a component may be constructed on another machine.
        """
        try:
            torch.zeros(1, device=self.device).cpu()
        except (AssertionError, ImportError, RuntimeError) as error:
            reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
            raise InputError(
                f"The {self.kind} {self.name} has device={self.device!r}, which PyTorch "
                f"cannot use on this machine ({reason}). Omit device to use the CPU."
            ) from None

    def get_device(self, dtype: torch.dtype) -> torch.device:
        return torch.device(self.device) if dtype == torch.float32 else CPU


def get_precision(array: Floats) -> torch.dtype:
    return torch.float32 if array.dtype == _NUMPY_TYPES[torch.float32] else torch.float64


def to_tensor(array: Floats, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Convert `array`, sharing its memory unless it is read-only or has negative strides."""
    if array.dtype != _NUMPY_TYPES[dtype] or not array.flags.writeable or min(array.strides) < 0:
        array = np.array(array, _NUMPY_TYPES[dtype])
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.to(device)
