"""The model file: a zip archive of a JSON manifest and NumPy arrays. See docs/models.md.

Nothing in it is pickled or evaluated. The architecture, the scaler and the encoders are stored by
name, and must be installed to load the model.
"""

import io
import json
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from partita.monitoring.training_reference import get_reference
from partita.storage.encoder_storage import (
    Arrays,
    StoredEncoding,
    export_encodings,
    restore_columns,
)
from partita.storage.member_encoding import (
    NUMERIC_KINDS,
    deserialize_array,
    from_json,
    serialize_array,
    to_json,
)
from partita.storage.model_migration import migrate_version_1
from partita.storage.model_probes import compute_probes, find_changed_component
from partita.storage.outputs import AnyPath, write_atomically
from partita_core.architecture import Architecture, Network
from partita_core.centering import Centering
from partita_core.component import Component, ComponentKind, contains_object
from partita_core.dataset import Column
from partita_core.encoded_column import get_encoded_columns
from partita_core.errors import InputError
from partita_core.limits import MAX_CLUSTERS, MAX_COLUMNS, MAX_WEIGHTS, require_within
from partita_core.model import FittedModel
from partita_core.scaled_table import FittedScaler
from partita_core.topic_tree import TopicTree
from partita_registry.registry import registry

FORMAT_VERSION = 3
MAX_MODEL_BYTES = 256 * 2**20

_MANIFEST_NAME = "model.json"
_STATE_PREFIX, _SCALER_PREFIX, _REFERENCE_PREFIX = "state/", "scaler/", "reference/"
_FACTOR_NAMES = ("output_factors", "input_factors")
_CORRUPTION_ERRORS = (
    AttributeError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class _Manifest(BaseModel):
    format: str = "partita-model"
    version: int = FORMAT_VERSION
    architecture: str
    options: dict[str, Any]
    """Includes the defaults, so that a later change of a default cannot change the network."""
    n_features: int = Field(ge=1, le=MAX_COLUMNS)
    n_clusters: int = Field(ge=1, le=MAX_CLUSTERS)
    state: list[str]
    scaler: str
    scaler_options: dict[str, Any]
    scaler_state: list[str]
    reference: list[str] = []
    columns: list[Column]
    encodings: list[StoredEncoding] = []
    unused_columns: list[str] = []
    feature_weights: dict[str, float] = {}
    unit_ids: list[Annotated[int, Field(ge=0, lt=2**31)]] | list[str] = []
    reading: dict[str, Any]
    provenance: dict[str, Any]
    topics: TopicTree | None = None


def write_model(model: FittedModel, path: AnyPath) -> None:
    """Write `model` to `path` atomically."""
    content = serialize_model(model)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def serialize_model(model: FittedModel) -> bytes:
    """Return the content of the model file. The result is deterministic."""
    scaling = model.scaling
    scaler_state = scaling.scaler.export(scaling.state)
    encodings, encoder_arrays = export_encodings(scaling, _get_storable_options)
    manifest = _Manifest(
        architecture=model.architecture.name,
        options=_get_storable_options(model.architecture),
        n_features=model.network.n_features,
        n_clusters=model.network.n_clusters,
        state=list(model.network.state),
        scaler=scaling.scaler.name,
        scaler_options=_get_storable_options(scaling.scaler),
        scaler_state=list(scaler_state),
        reference=list(model.reference),
        columns=_redact_unused_categories(scaling),
        encodings=encodings,
        unused_columns=sorted(scaling.unused_columns),
        feature_weights=scaling.column_weights,
        unit_ids=list(model.unit_ids),
        reading=model.reader_config,
        provenance=model.provenance,
        topics=model.topics,
    )
    arrays: Arrays = {
        "weights": model.weights,
        "shift": model.centering.shift,
        "scale": model.centering.scale,
        "typical": scaling.medians,
        "units": model.units,
        **{name: array for name in _FACTOR_NAMES if (array := getattr(scaling, name)) is not None},
        **compute_probes(model),
        **encoder_arrays,
        **{_SCALER_PREFIX + name: array for name, array in scaler_state.items()},
        **{_STATE_PREFIX + name: array for name, array in model.network.state.items()},
        **{_REFERENCE_PREFIX + name: array for name, array in model.reference.items()},
    }
    try:
        members = {_MANIFEST_NAME: json.dumps(to_json(dict(manifest)), indent=1).encode()}
        members |= {f"{name}.npy": serialize_array(name, array) for name, array in arrays.items()}
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A model file stores only numeric arrays and literal options: {error}"
        ) from None
    require_within(MAX_MODEL_BYTES, sum(map(len, members.values())), "bytes in a model")
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            is_small = len(content) < 2**12  # Compressor setup would dominate the time.
            compression = zipfile.ZIP_STORED if is_small else zipfile.ZIP_DEFLATED
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return buffer.getvalue()


def deserialize_network(content: bytes) -> tuple[Network, NDArray[Any]]:
    """Return the network and weights in a model file's content, without building components."""
    with np.load(io.BytesIO(content)) as members:
        manifest = json.loads(members[_MANIFEST_NAME])
        state = {name: members[_STATE_PREFIX + name] for name in manifest["state"]}
        return Network(manifest["n_features"], manifest["n_clusters"], state), members["weights"]


def _redact_unused_categories(scaling: FittedScaler) -> list[Column]:
    """Replace an unused column's categories by placeholders, so that arrays keep their width."""
    return [
        column._replace(categories=[f"unused_{i}" for i in range(len(column.categories))])
        if column.categories and column.name in scaling.unused_columns
        else Column(*column)
        for column in scaling.columns
    ]


def require_storable(
    architecture: Architecture, scaling: FittedScaler, *, saved: bool = False, tracked: bool = False
) -> None:
    """Raise InputError if the model will be saved or tracked but cannot be serialized.

    Callers check this before training.
    """
    encoders = (column.encoder for column in get_encoded_columns(scaling.columns))
    tracks_model = scaling.scaler.tracks_model and all(item.tracks_model for item in encoders)
    if not (saved or (tracked and tracks_model)):
        return
    try:
        arrays = scaling.scaler.export(scaling.state)
        for component in (architecture, scaling.scaler):
            _get_storable_options(component)
        for name, array in arrays.items():
            if array.dtype.kind not in NUMERIC_KINDS:
                raise InputError(
                    f"The scaler {scaling.scaler.to_spec()} cannot be saved: its state {name!r} "
                    "is not a numeric array. Its fit method must return only numeric arrays."
                )
        arrays = arrays | export_encodings(scaling, _get_storable_options)[1]
        size = sum(array.nbytes for array in arrays.values())
        require_within(MAX_MODEL_BYTES, size, "bytes in a model")
    except InputError as error:
        hint = "" if saved else " Tracked runs, including all runs of a study, save their model."
        raise InputError(f"{error}{hint}") from None


def _get_storable_options(component: Component) -> dict[str, Any]:
    """Return the options to store. An object-valued default is omitted, as the class defines it."""
    for name, description in component.get_object_options().items():
        raise InputError(
            f"The {component.kind} {component.name} cannot be saved: its option {name} is "
            f"{description}, and a model file stores only literals. Set the object as the option's "
            "default in a subclass, or pass a name that the component resolves."
        )
    return {
        name: value for name, value in component.get_options().items() if not contains_object(value)
    }


def read_model(path: AnyPath) -> FittedModel:
    """Return the model stored at `path`. Raise InputError if the file is invalid."""
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            require_within(MAX_MODEL_BYTES, size, f"unpacked bytes in the model {path}")
            fields = _read_manifest_fields(archive, path)
            names = (name for name in archive.namelist() if name.endswith(".npy"))
            arrays = {
                name.removesuffix(".npy"): deserialize_array(name, _read_member(archive, name))
                for name in names
            }
        if fields["version"] == 1:
            migrate_version_1(fields, arrays)
        manifest = _Manifest.model_validate(fields)
        build = partial(_build_component, path=path)
        manifest.columns = restore_columns(manifest.columns, manifest.encodings, arrays, build)
        _check_arrays(manifest, arrays)
        model = _build_model(manifest, arrays, path)
        if model.reference:  # Raises if the reference's shapes do not match the model.
            origin = np.zeros((1, manifest.n_features))
            get_reference(model).compute_anomaly_scores(model.scaling.medians[None], origin)
        if changed_component := find_changed_component(model, arrays, fields["version"]):
            raise InputError(
                f"{path} does not reproduce its stored test outputs. The file is corrupted, or "
                f"the {changed_component} has changed since it was saved."
            )
        return model
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"Cannot read {path}: permission denied.") from None
    except _CORRUPTION_ERRORS as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is corrupted, or is not a Partita model ({cause}).") from None


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Read a member up to its declared size, which was checked against MAX_MODEL_BYTES."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def _read_manifest_fields(archive: zipfile.ZipFile, path: AnyPath) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(
        _read_member(archive, _MANIFEST_NAME), object_hook=from_json
    )
    if fields["format"] != "partita-model" or fields["version"] < 1:
        raise ValueError("unknown format or version")
    if fields["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format version {fields['version']}, and this Partita reads "
            f"up to version {FORMAT_VERSION}. Upgrade Partita."
        )
    return fields


def _check_arrays(manifest: _Manifest, arrays: Arrays) -> None:
    weights, shift, scale, units = (arrays[name] for name in ("weights", "shift", "scale", "units"))
    require_within(MAX_WEIGHTS, weights.size, "weights")
    medians = arrays["typical"]
    checks = {
        "weights": weights.ndim == 1 and weights.dtype.kind == "f" and np.isfinite(weights).all(),
        "scaling": shift.shape == scale.shape == (manifest.n_features,)
        and np.isfinite([shift, scale]).all()
        and (scale > 0).all(),
        "clusters": units.ndim == 1
        and units.dtype.kind in "iu"
        and 0 < len(units) == len(np.intersect1d(units, np.arange(manifest.n_clusters))),
        "cluster IDs": not manifest.unit_ids
        or len(set(manifest.unit_ids)) == len(manifest.unit_ids) == manifest.n_clusters,
        "topics": manifest.topics is None or manifest.topics.is_valid(units.size),
        "columns": medians.shape == (sum(column.width for column in manifest.columns),)
        and np.isfinite(medians).all(),
    }
    if invalid := [name for name, is_valid in checks.items() if not is_valid]:
        raise ValueError(f"invalid {' and '.join(invalid)}")


def _build_component(kind: ComponentKind, name: str, options: dict[str, Any], path: AnyPath) -> Any:
    if not registry.find(kind, name):
        raise InputError(
            f"The model {path} needs the {kind} {name!r}, which is not installed. "
            "Install its plugin, import it, or pass its file with --plugin."
        )
    return registry.build(kind, name, options)


def _build_model(manifest: _Manifest, arrays: Arrays, path: AnyPath) -> FittedModel:
    state = {name: arrays[_STATE_PREFIX + name] for name in manifest.state}
    scaler = _build_component("scaler", manifest.scaler, manifest.scaler_options, path)
    scaler_state = scaler.restore(
        {name: arrays[_SCALER_PREFIX + name] for name in manifest.scaler_state}
    )
    medians, unused = arrays["typical"].astype(float), frozenset(manifest.unused_columns)
    factors = [arrays.get(name) for name in _FACTOR_NAMES]
    return FittedModel(
        _build_component("architecture", manifest.architecture, manifest.options, path),
        Network(manifest.n_features, manifest.n_clusters, state),
        arrays["weights"],
        FittedScaler(
            scaler,
            manifest.columns,
            scaler_state,
            medians,
            unused,
            manifest.feature_weights,
            *factors,
        ),
        Centering(arrays["shift"].astype(float), arrays["scale"].astype(float)),
        arrays["units"],
        manifest.reading,
        manifest.provenance,
        {name: arrays[_REFERENCE_PREFIX + name] for name in manifest.reference},
        tuple(manifest.unit_ids),
        manifest.topics,
    )
