"""The encoder interface: turns a column that is no plain number or category into numbers."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from numpy.typing import NDArray

from partita_core.component import Component, ComponentKind
from partita_numerics.arrays import Floats

EncoderState = dict[str, NDArray[Any]]
ValueType = Literal["auto", "numbers", "text", "arrow"]


class ColumnSample(NamedTuple):
    """The first rows of a source column, from which `Encoder.find_columns` decides.

    Examples
    --------
    >>> import numpy as np
    >>> import partita
    >>> partita.ColumnSample("hour", numbers=np.array([23.0, 1.0])).is_requested
    False
    """

    name: str
    """The column's name."""
    numbers: Floats | None = None
    """The values of a numeric column, with NaN where missing."""
    cells: Any = None
    """The Arrow array of any other column, with null where missing."""
    is_requested: bool = False
    """Whether the user named the column as a feature, or the table has no feature but text."""


class DecodedFeature(NamedTuple):
    """A value that explanations show in place of an encoder's features.

    Examples
    --------
    >>> import partita
    >>> partita.DecodedFeature(cycle=(0, 24)).is_date
    False
    """

    source: int = 0
    """The index of the source column whose name it takes."""
    tag: str | None = None
    """The tag, if the value is 1 for rows that have it and 0 for others."""
    is_date: bool = False
    """Whether the value is in days since 1970."""
    cycle: tuple[float, float] | None = None
    """The start and the length of its range, if the value wraps around."""


class Encoder(Component):
    """Turns a column's values into features that count as one column. Only `transform` is required.

    Examples
    --------
    >>> import numpy as np
    >>> import partita
    >>> class Length(partita.Encoder):
    ...     takes = "text"
    ...     def transform(self, state, values):
    ...         return np.array([[len(text or "")] for text in values])
    >>> partita.check(Length)
    """

    kind: ClassVar[ComponentKind] = "encoder"
    takes: ClassVar[ValueType] = "auto"
    """The type of `values`. "numbers": floats, with NaN where missing. "text": an object array of
    str, with None where missing. "arrow": the unconverted Arrow array. "auto": numbers if the
    training column is numeric, and otherwise an object array of the cells."""
    source_count: ClassVar[int | None] = 1
    """The number of source columns, or None for any. With several, `values` has a column each."""
    content: ClassVar[Literal["free_text", "embedding"] | None] = None
    """What the source holds. Clusters get keywords from free text, also beside an embedding."""
    tracks_model: ClassVar[bool] = True
    """If False, a run is tracked without its model when this encoder cannot be saved."""

    @classmethod
    def find_columns(cls, samples: list[ColumnSample]) -> list[tuple[str, ...]]:
        """Return the source names of each column for which this encoder is the default.

        It is called for every table, so it must be fast and import no heavy library.
        """
        return []

    def check_available(self) -> None:
        """Raise InputError if something that the encoder needs is missing. It precedes any work."""

    def fit(self, values: Any) -> EncoderState:
        """Learn the encoder's state from the training rows.

        Parameters
        ----------
        values : array of shape (n_rows,) or (n_rows, n_sources)
            The values of the rows with a positive weight, as `takes` specifies.

        Returns
        -------
        dict of str to ndarray
            Arrays of numbers or strings, which are saved with the model.
        """
        return {}

    @abstractmethod
    def transform(self, state: EncoderState, values: Any) -> Any:
        """Encode values. The result for one row must not depend on the other rows.

        Parameters
        ----------
        state : dict of str to ndarray
            The result of `fit`.
        values : array of shape (n_rows,) or (n_rows, n_sources)
            The values, as `takes` specifies.

        Returns
        -------
        ndarray or sparse matrix of shape (n_rows, n_features)
            The features, with NaN for a missing value.
        """

    def get_feature_names(self, state: EncoderState) -> list[str] | None:
        """Return a name for each feature, or None to number them."""
        return None

    def get_decoded_features(self, state: EncoderState) -> list[DecodedFeature]:
        """Describe each column of the result of `decode`. Without any, `decode` is not called."""
        return []

    def decode(self, state: EncoderState, features: Any) -> Any:
        """Return the output of `transform` as values that a user knows, for explanations."""
        return features

    def export(self, state: EncoderState) -> EncoderState:
        """Return `state` as arrays of numbers or strings for a model file, or raise InputError."""
        return state

    def restore(self, arrays: EncoderState) -> EncoderState:
        """Return the state from which `export` produced `arrays`."""
        return arrays

    def write_files(self, state: EncoderState, directory: Path) -> None:
        """Create `directory` in a packaged model, with any files that `transform` reads."""

    def open_files(self, state: EncoderState, directory: Path) -> EncoderState:
        """Return the entries to add to `state`, so that `transform` reads from `directory`."""
        return {}
