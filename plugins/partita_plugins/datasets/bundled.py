"""The small datasets that are bundled with scikit-learn."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
lazy from sklearn import datasets

from partita_core.dataset import Dataset, Table


class _BundledDataset(Dataset):
    rows_are_public = True

    def load(self) -> Table:
        bunch = getattr(datasets, f"load_{self.name}")()
        classes = np.asarray(bunch.target_names)
        features = [str(name) for name in bunch.feature_names]
        return Table(bunch.data, features, classes[bunch.target], k=len(classes))


class Iris(_BundledDataset):
    """Fisher's irises: 150 rows, 4 columns, 3 species."""

    def load(self) -> Table:
        """Read scikit-learn's CSV file directly, as importing scikit-learn takes longer than a fit.

        The file's location is not public API, so the loader is the fallback if it has moved.
        """
        spec = find_spec("sklearn")
        assert spec and spec.origin
        path = Path(spec.origin).parent / "datasets" / "data" / "iris.csv"
        if not path.is_file():
            return super().load()
        header, *lines = path.read_text("utf-8").splitlines()
        classes, values = np.array(header.split(",")[2:]), np.loadtxt(lines, delimiter=",")
        features = [
            "sepal length (cm)",
            "sepal width (cm)",
            "petal length (cm)",
            "petal width (cm)",
        ]
        return Table(values[:, :-1].copy(), features, classes[values[:, -1].astype(int)], k=3)


class Wine(_BundledDataset):
    """Chemistry of Italian wines: 178 rows, 13 columns, 3 cultivars."""


class BreastCancer(_BundledDataset):
    """Wisconsin cell nuclei: 569 rows, 30 columns, 2 diagnoses."""

    name = "breast_cancer"


class Digits(_BundledDataset):
    """Handwritten digits of 8 × 8 pixels: 1,797 rows, 64 columns, 10 digits."""
