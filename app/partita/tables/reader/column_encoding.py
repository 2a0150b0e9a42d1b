"""Fits the encoders of a table that is being read."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from partita.tables.encoder_settings import EncoderSettings
from partita.tables.reader.column_roles import ExclusionReason
from partita.tables.reader.column_selection import ColumnSelection
from partita.tables.reader.column_values import ColumnValues, preview_column
from partita.tables.reader.encoder_input import check_numeric_source, convert_sources
from partita.tables.reader.encoder_selection import find_default_encoders, resolve_encoded_columns
from partita.tables.reader.number_parser import NumberParser
from partita.tables.reader.text_columns import select_text_columns
from partita.tables.rows import RowStream
from partita_core.dataset import Column
from partita_core.encoded_column import MIN_WIDE_FEATURES, EncodedColumn, Encoding, Reduction
from partita_core.encoder import ValueType
from partita_core.matrices import is_sparse
from partita_core.scaler import Scaler
from partita_numerics.arrays import Floats, Ints
from partita_numerics.threads import limit_library_threads
from partita_registry.registry import resolve


class EncodedFeatures(NamedTuple):
    column: EncodedColumn
    X: Floats
    """The features, which are CSR only for a table's sole column."""
    values: Any
    is_explicit: bool
    """Whether the user chose the encoder, which makes the column relevant."""


class TableEncoder:
    """Assigns encoders to columns on construction, and fits them once the rows are read.

    It removes the columns with an explicit encoder from `selection.excluded`, and sets
    `selection.texts`.
    """

    def __init__(
        self,
        rows: RowStream,
        parsers: list[NumberParser],
        selection: ColumnSelection,
        settings: EncoderSettings,
    ) -> None:
        self._rows, self._parsers, self._settings = rows, parsers, settings
        chosen, self._explicit = resolve_encoded_columns(rows.names, settings, selection)
        assigned = {sources: encoder for sources, encoder in chosen.items() if encoder}
        for j in chain(*assigned):
            selection.excluded.pop(j, None)
        unavailable = {selection.label, selection.known_labels, *selection.excluded}
        candidates = [j for j in range(len(parsers)) if j not in unavailable]
        is_sole = len(set(candidates) - {selection.weight}) == 1
        self.previews = {
            j: preview_column(rows, parsers[j], is_requested=is_sole or j in selection.required)
            for j in candidates
        }
        decided = {selection.weight, *selection.categorical, *rows.nominal_columns, *chain(*chosen)}
        self._samples = {j: self.previews[j].sample for j in candidates if j not in decided}
        self._assigned = assigned | find_default_encoders(self._samples)
        self.source_types = {
            j: self._get_value_type(sources) for sources in self._assigned for j in sources
        }
        select_text_columns(rows, parsers, selection, self.previews, self._assigned)

    def _get_value_type(self, sources: tuple[int, ...]) -> ValueType:
        takes = self._assigned[sources].takes
        is_numeric = all(self.previews[j].sample.numbers is not None for j in sources)
        return "numbers" if takes == "auto" and is_numeric else takes

    def find_for_text(self, reasons: Mapping[int, str]) -> EncoderSettings | None:
        """Return settings that encode the columns excluded as text, or None if no encoder does."""
        samples = {
            j: sample._replace(is_requested=True)
            for j, sample in self._samples.items()
            if reasons.get(j, "").startswith(ExclusionReason.TEXT)
        }
        found = {
            tuple(self._rows.names[j] for j in sources): encoder
            for sources, encoder in find_default_encoders(samples).items()
        }
        inherited = {**self._settings.inherited, **found}
        return replace(self._settings, inherited=inherited) if found else None

    def fit(
        self, table: ColumnValues, sample_weight: Floats | None, *, has_other_features: bool
    ) -> dict[int, EncodedFeatures]:
        """Return each encoded column by the index of its first source."""
        has_zero_weights = sample_weight is not None and not sample_weight.all()
        training_rows = np.flatnonzero(sample_weight) if has_zero_weights else None  # type: ignore[arg-type]
        is_sole, fitted = len(self._assigned) == 1 and not has_other_features, {}
        for sources, encoder in self._assigned.items():
            names = tuple(self._rows.names[j] for j in sources)
            values = self._get_values(table, sources)
            cache = self._settings.cache.setdefault((names, type(encoder), encoder.to_spec()), {})
            if not cache:
                value_type = self.source_types[sources[0]]
                cache["whole"] = Encoding.fit(encoder, names, value_type, values, training_rows)
            if not (is_sole or "reduced" in cache):
                encoding, X = cache["whole"]
                cache["reduced"] = _reduce_features(encoding, X, training_rows)
            encoding, X = cache["whole" if is_sole else "reduced"]
            column = EncodedColumn.from_encoding(encoding)
            fitted[sources[0]] = EncodedFeatures(column, X, values, sources in self._explicit)
        return fitted

    def _get_values(self, table: ColumnValues, sources: tuple[int, ...]) -> Any:
        value_type, markers = self.source_types[sources[0]], self._parsers[0].markers
        if value_type != "numbers":
            return convert_sources([table.cells[j] for j in sources], value_type, markers)
        for parser in (self._parsers[j] for j in sources):
            check_numeric_source(parser, f"The encoder {self._assigned[sources].to_spec()}")
            parser.check_values()
            self._rows.notes.extend(parser.format_notes())
        columns = [table.numbers[:, table.numeric_indices[j]].copy() for j in sources]
        return convert_sources(columns, value_type, markers)


def _reduce_features(
    encoding: Encoding, features: Any, training_rows: Ints | None
) -> tuple[Encoding, Any]:
    """Compress `features` if the scaler `auto` would compress them as a table of their own."""
    if features.shape[1] < MIN_WIDE_FEATURES:
        return encoding, features
    rows = features if training_rows is None else features[training_rows]
    if not is_sparse(rows) and (is_missing := np.isnan(rows).all(axis=1)).any():
        rows = rows if is_missing.all() else rows[~is_missing]
    scaler, columns = resolve(Scaler, "auto"), [Column("")] * features.shape[1]
    with limit_library_threads(for_training=False):
        state = {
            name: np.asarray(array, order="C") for name, array in scaler.fit(rows, columns).items()
        }
    info = scaler.get_feature_info(state, rows[:1], columns)
    if not (info and info.is_compressed):
        return encoding, features
    reduction = Reduction(scaler, state, len(info.columns))
    return replace(encoding, reduction=reduction), reduction(features)
