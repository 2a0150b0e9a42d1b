"""The base class of the scaler and the encoder that wrap a scikit-learn transformer."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

from numpy.typing import NDArray

from partita_core.component import option
from partita_core.errors import InputError
from partita_plugins.scikit_learn.adapter import EstimatorAdapter
lazy from partita_plugins.scikit_learn.serialization import to_arrays


class TransformerAdapter(EstimatorAdapter):
    """Decides what a model file holds of the fitted transformer."""

    adapts: ClassVar[str] = "a scikit-learn transformer (with transform, for new rows)"
    setting_template: ClassVar[str]
    """The setting that passes this component, with {} in its place."""

    store: Literal["summary", "rows", "nothing"] = option(
        "summary",
        "What a saved model holds: the fitted parameters, if they disclose no row; the rows, "
        "to refit on loading; or nothing, so that runs are tracked without a model.",
        tune=False,
    )

    @classmethod
    def supports_estimator(cls, estimator: Any) -> bool:
        return hasattr(estimator, "transform")

    @property
    def tracks_model(self) -> bool:
        return self.store != "nothing"

    @property
    def has_imputer(self) -> bool:
        """Whether it contains an imputer. Other transformers that accept NaN propagate it."""
        return any(name.endswith("missing_values") for name in self._parameters)

    def export_fitted(
        self,
        transformer: Any,
        rows: Any,
        contents: dict[str, Any],
        check_step: Callable[[Any], None] = lambda _: None,
    ) -> dict[str, NDArray[Any]]:
        """Return `contents`, which has "n_rows", with `transformer` or `rows` as arrays.

        `check_step` raises InputError for a nested estimator that must not be stored.
        """
        if self.store == "nothing":
            raise InputError(
                f"The {self.kind} {self.to_spec()} cannot be saved, because it has store='nothing'."
            )
        if self.get_object_options():
            raise self._make_save_error(
                "a model's file can name only scikit-learn's own transformers, literals and "
                "functions such as np.log1p. Use only those, with lists of columns in place of "
                f"make_column_selector, or write a partita.{self.kind.capitalize()}"
            )
        if self.store == "rows":
            return to_arrays(contents | {"rows": rows}, contents["n_rows"])
        try:
            return to_arrays(
                contents | {"transformer": transformer}, contents["n_rows"], check_step
            )
        except InputError as error:
            raise self._make_save_error(
                f"{error} With store='rows', the file holds the rows"
            ) from None

    def _make_save_error(self, reason: str) -> InputError:
        setting = self.setting_template.format("{'name': 'sklearn', 'estimator': …, 'store': …}")
        return InputError(
            f"The {self.kind} {self.to_spec()} cannot be saved: {reason}. With store='nothing', "
            f"runs are tracked without a model. Set store in the spec, or with {setting}."
        )
