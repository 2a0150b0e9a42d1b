"""The dataset interface, and the table that it loads."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partita_core.component import Component, ComponentKind
from partita_numerics.arrays import Floats, Ints
from partita_numerics.constraints import Constraints
from partita_numerics.resampling import count_copies, limit_dominant_row

# The optional per-row fields of Table.
_ROW_ARRAYS = ("labels", "sample_weight", "source_rows", "known_labels", "texts")


class Column(NamedTuple):
    """A numeric column, which is one feature, or a categorical one, which is one-hot encoded.

    A missing number is NaN. A missing or unknown category is all zeros.

    Examples
    --------
    >>> import partita
    >>> partita.Column("color", ["red", "blue"]).features
    ['color=red', 'color=blue']
    """

    name: str
    """The column's name."""
    categories: list[str] | None = None
    """The categories, or None for a numeric or encoded column."""

    @property
    def is_encoded(self) -> bool:
        """Whether the features are the output of an encoder."""
        return False

    @property
    def sources(self) -> tuple[str, ...]:
        """The names of the source's columns that it is read from."""
        return (self.name,)

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.categories or [self.name])

    @property
    def features(self) -> list[str]:
        """The names of the column's features."""
        if self.categories is None:
            return [self.name]
        return [f"{self.name}={name}" for name in self.categories]


def get_feature_names(columns: list[Column]) -> list[str]:
    """Return the feature names of all columns, in order."""
    return [feature for column in columns for feature in column.features]


def get_source_names(columns: list[Column]) -> list[str]:
    """Return the names of the source columns of all `columns`, in order."""
    return [name for column in columns for name in column.sources]


def get_column_indices(columns: list[Column]) -> Ints:
    """Return, for each feature, the index of its column."""
    return np.repeat(np.arange(len(columns)), [column.width for column in columns])


def get_feature_slices(columns: list[Column]) -> list[slice]:
    """Return, for each column, the slice of its features."""
    offsets = accumulate((column.width for column in columns), initial=0)
    return [slice(start, stop) for start, stop in pairwise(offsets)]


def get_encoded_mask(columns: list[Column]) -> NDArray[np.bool_]:
    """Return, for each feature, whether it is an output of an encoder."""
    return np.array([column.is_encoded for column in columns])[get_column_indices(columns)]


def get_category_mask(columns: list[Column]) -> NDArray[np.bool_]:
    """Return, for each feature, whether it is the indicator of a category."""
    return np.array([column.categories is not None for column in columns])[
        get_column_indices(columns)
    ]


def decode_columns(
    X: Floats, columns: list[Column], missing: Any = None
) -> dict[str, NDArray[Any]]:
    """Return each column's values by name, with one-hot features decoded to categories.

    An encoded column cannot be decoded, so each of its features is returned by name.
    """
    decoded: dict[str, NDArray[Any]] = {}
    for column, features in zip(columns, get_feature_slices(columns), strict=True):
        (name, categories), values = column, X[:, features]
        if categories is None:
            decoded |= dict(zip(column.features, values.T, strict=True))
        else:
            codes = np.where(values.any(axis=1), values.argmax(axis=1), -1)
            decoded[name] = np.array([*categories, missing], object)[codes]
    return decoded


def take_values(values: Any, rows: Ints) -> Any:
    """Return the `rows` of a NumPy or Arrow array."""
    return values[rows] if isinstance(values, np.ndarray) else values.take(rows)


@dataclass
class Table:
    """Encoded rows and their metadata.

    Examples
    --------
    >>> import numpy as np
    >>> import partita
    >>> partita.Table(np.zeros((5, 2)), k=3).features
    ['x0', 'x1']
    """

    X: Floats
    """Shape (n_rows, n_features), with NaN for missing values. A study also takes a DataFrame."""
    features: list[str] = field(default_factory=list)
    """A name per column of X; x0, x1 and so on if none are given."""
    labels: NDArray[Any] | None = None
    """True classes. Only external scores use them."""
    k: int | None = None
    """The number of clusters that the source declares."""
    excluded_columns: dict[str, str] = field(default_factory=dict)
    """The source's columns that are not features, each with the reason."""
    notes: list[str] = field(default_factory=list)
    """Messages for the user about how the source was read."""
    columns: list[Column] = field(default_factory=list)
    """The source columns of the features. By default each feature is a numeric column."""
    reader_config: dict[str, Any] = field(default_factory=dict)
    """The reader's configuration for finding these columns in another table, as JSON."""
    alternative_labels: list[NDArray[Any]] = field(default_factory=list)
    """Other valid labelings. A run gets its best score on those, or `labels`, with k classes."""
    category_codes: dict[str, Ints] = field(default_factory=dict)
    """For each column with categories too rare to be features: every row's code, -1 if missing."""
    sample_weight: Floats | None = None
    """Each row's weight. A whole weight equals repeating the row."""
    feature_weights: dict[str, float] | None = None
    """Weights by column name. The weight of other columns is 1, unless the scaler lowers it."""
    selected_columns: list[str] = field(default_factory=list)
    """The names of the columns that the user chose. The scaler does not judge their relevance."""
    source_rows: Ints | None = None
    """For the result of `repeat_rows`: each row's index in the weighted table, ascending."""
    known_labels: NDArray[Any] | None = None
    """Each row's cluster name, or None where it is unknown. Unlike `labels`, they guide a fit."""
    must_link: Ints | None = None
    """Pairs of row indices, shape (n_pairs, 2), that must share a cluster."""
    cannot_link: Ints | None = None
    """Pairs of row indices that must be in different clusters."""
    constraints: Constraints | None = None
    """What the three fields above imply, for the training loop. Partita sets it."""
    source_values: dict[str, Any] = field(default_factory=dict)
    """For each encoded column: the values that its encoder got, one per row. Partita sets it."""
    texts: NDArray[Any] | None = None
    """An object array with each row's text or None, from which the clusters get keywords."""

    def __post_init__(self) -> None:
        if collect := getattr(type(self.X), "collect", None):  # A Polars LazyFrame has no shape.
            self.X = collect(self.X)
        self.features = self.features or get_feature_names(self.columns)
        self.features = self.features or [f"x{i}" for i in range(self.X.shape[1])]
        self.columns = self.columns or [Column(name) for name in self.features]

    def take(self, rows: Ints) -> Table:
        """Return the table of the rows with the indices `rows`. Pairs stay as `constraints`."""
        arrays: dict[str, Any] = {
            name: np.asarray(array)[rows]
            for name in _ROW_ARRAYS
            if (array := getattr(self, name)) is not None
        }
        return replace(
            self,
            alternative_labels=[np.asarray(labels)[rows] for labels in self.alternative_labels],
            category_codes={name: codes[rows] for name, codes in self.category_codes.items()},
            source_values={name: take_values(v, rows) for name, v in self.source_values.items()},
            X=self.X[rows],
            must_link=None,
            cannot_link=None,
            constraints=self.constraints and self.constraints.take(rows),
            **arrays,
        )

    def repeat_rows(self, *, is_stored: bool = True) -> Table:
        """Return the table in which copies of rows replace `sample_weight`, or else this one.

        With `is_stored`, no row gets so many copies that stored statistics would disclose it.
        """
        if self.sample_weight is None:
            return self
        counts = count_copies(self.X, self.sample_weight)
        if self.constraints:
            counts[self.constraints.rows] = counts[self.constraints.rows].clip(1)
        rows = np.repeat(
            np.arange(len(counts)), limit_dominant_row(counts) if is_stored else counts
        )
        return replace(self.take(rows), sample_weight=None, source_rows=rows)

    def get_source_indices(self, rows: Ints) -> Ints:
        """Return the indices that `rows` had before `repeat_rows`."""
        return rows if self.source_rows is None else self.source_rows[rows]

    @property
    def has_copies(self) -> bool:
        """Whether `repeat_rows` gave some row more than one copy."""
        return self.source_rows is not None and not np.diff(self.source_rows).all()

    def get_column_weights(self) -> dict[str, float]:
        """Return the weight of each column that the user weighted or selected."""
        return dict.fromkeys(self.selected_columns, 1.0) | (self.feature_weights or {})


class Dataset(Component):
    """A named source of rows. Only `load` is required.

    Examples
    --------
    >>> import numpy as np
    >>> import partita
    >>> class Corners(partita.Dataset):
    ...     def load(self):
    ...         return partita.Table(np.eye(3), labels=np.arange(3), k=3)
    >>> Corners().load().X.shape
    (3, 3)
    """

    kind: ClassVar[ComponentKind] = "dataset"
    rows_are_public: ClassVar[bool] = False
    """Whether the rows are public, so that tracking may store their 2-D coordinates."""

    @abstractmethod
    def load(self) -> Table:
        """Read, download or generate the rows.

        Returns
        -------
        Table
        """
