"""Migration of model files from earlier format versions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def migrate_version_1(fields: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    """Convert the manifest fields and arrays of format version 1 in place.

    Version 1 has no scaler: `shift` and `scale` are the only scaling, applied after imputation.
    """
    recipe, names, means = fields.pop("recipe"), fields.pop("features"), arrays["shift"]
    default_names = [f"x{j}" for j in range(len(means))]
    sources = recipe.get("sources") or [{"name": name} for name in names or default_names]
    # A model fitted through the Python API stored no medians, so its means are used.
    fill_values = [
        fill
        for source in sources
        for fill in [source.get("fill", np.nan)] * len(source.get("categories") or [0])
    ]
    arrays["typical"] = np.where(np.isnan(fill_values), means, fill_values)
    fields |= {
        "scaler": "none",
        "scaler_options": {},
        "scaler_state": [],
        "columns": [[source["name"], source.get("categories")] for source in sources],
        "reading": {
            "header": recipe.get("header", []),
            "has_header": recipe.get("has_header", names is not None),
            "na": recipe.get("na", []),
            "decimals": {
                source["name"]: source["decimal"] for source in sources if "decimal" in source
            },
        },
    }
