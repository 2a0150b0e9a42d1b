"""Validation of options whose value is an object of another library."""

import sys
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from pydantic import WrapValidator


def is_instance(value: Any, module_name: str, class_name: str) -> bool:
    """Test `isinstance` without importing: a module that is not loaded has no instances."""
    return module_name in sys.modules and isinstance(
        value, getattr(sys.modules[module_name], class_name)
    )


def build_object_validator(
    is_accepted: Callable[[Any], bool], validate_object: Callable[[Any], Any]
) -> WrapValidator:
    """Return a validator that accepts objects matching `is_accepted`, and stores a deep copy."""

    def validate_value(value: Any, validate_default: Callable[[Any], Any]) -> Any:
        if not is_accepted(value):
            return validate_default(value)
        try:
            return deepcopy(validate_object(value))
        except TypeError as error:
            raise ValueError(f"the {type(value).__name__} cannot be copied: {error}") from None

    return WrapValidator(validate_value)
