"""Tell a Keras 2 file's kind, and find its other half."""

import io
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.graph.original import Original
from tfparity.sources.keras2.building import from_builder, from_config
from tfparity.sources.keras2.decoding import decode, is_network
from tfparity.sources.keras2.hdf5 import Hdf5, joined, read_hdf5, require_modest
from tfparity.sources.keras2.tracing import trace
from tfparity.sources.keras2.tracked import Tracked
from tfparity.sources.keras2.versions import Version
from tfparity.sources.keras2.vocabularies import add_vocabularies, in_archive
from tfparity.sources.keras2.weights import Listed, Nested, Weights
from tfparity.sources.locate import HDF5, ZIP, require_content, start_of

MOST_JSON_BYTES = 2**26
ROLES = re.compile(r"(?i)weights?|arch(itecture)?|model|config|structure|json|[-_. ]")


def read_keras_file(path: Path, objects: Any, old_model: Any) -> Original:
    require_content(path)
    if start_of(path).startswith(ZIP):
        return _from_archive(path, objects, old_model)
    config = None
    if path.suffix.lower() == ".json" and not start_of(path).startswith(HDF5):
        config = _read_config(path)
        path = _weights_beside(path, config)
    file = read_hdf5(path, path)
    if (text := file.text("model_config")) and config is None:
        config = decode(text, path)
    version = _version(file, config)
    version.require_keras2(path)
    weights = _weights_in(file, path)
    if config is None and old_model is None:
        config = _config_beside(path, file)
        version = _version(file, config)
    training = decode(text, path) if (text := file.text("training_config")) else None
    kind = "H5 file" if file.text("model_config") else "JSON and weights"
    return _traced(kind, config, training, weights, version, objects, old_model)


def read_keras_checkpoint(
    prefix: str, saved: Mapping[str, Array], objects: Any, old_model: Any
) -> Original:
    return _traced("", None, None, Tracked(saved, prefix), Version(), objects, old_model)


def _traced(
    kind: str,
    config: Any,
    training: Any,
    weights: Weights,
    version: Version,
    objects: Any,
    old_model: Any,
) -> Original:
    if old_model is not None:
        kind, build = "weights and builder", from_builder(old_model, training, version)
    elif is_network(config):
        build = from_config(config, training, version)
    else:
        model = Original("Keras 2 weights without a graph", None, weights.by_name())
        model.version = f"Keras {version.text or '2'}"
        model.notes.append(
            "these are weights alone. With --old-model FILE.py:FUNCTION, which builds the Keras 2 "
            "model, they can be checked and ported, with the state of their optimizer"
        )
        return model
    return trace(f"Keras 2 {kind}", build, weights, version, objects)


def _version(file: Hdf5, config: Any) -> Version:
    """The config's own comes first. The backend is that of the weights."""
    said = config.get("keras_version") if isinstance(config, dict) else None
    text = said or file.text("keras_version") or file.text("keras_version", "/model_weights")
    return Version(str(text or ""), file.text("backend") or "tensorflow")


def _weights_in(file: Hdf5, path: Path) -> Weights:
    roots = [file.attributes.get(root, {}) for root in ("/", "/model_weights")]
    if any({"layer_names", "layer_names0"} & root.keys() for root in roots):
        return Listed(file)
    if "name" in file.attributes.get("/vars", {}):
        Version("3").require_keras2(path)
    if "/vars" in file.attributes:
        return Nested(file)
    if "nb_layers" in roots[0]:
        Version("1").require_keras2(path)
    raise InputError(f"{path} is an HDF5 file, but holds no Keras model or weights")


def _read_config(path: Path) -> Any:
    if path.stat().st_size > MOST_JSON_BYTES:
        raise InputError(f"{path} is too large: the limit for a model's JSON is 64 MiB")
    config = decode(path.read_bytes(), path)
    if isinstance(config, str):  # `json.dump(model.to_json(), file)`
        config = decode(config, path)
    if isinstance(config, dict) and "modelTopology" in config:
        raise InputError(f"{path} is a model of TensorFlow.js: give the file that it was made from")
    if not is_network(config):
        raise InputError(f"{path} is not the JSON of a Keras model")
    Version(str(config.get("keras_version", ""))).require_keras2(path)
    return config


def _layer_names(config: Any) -> set[str]:
    layers = config["config"] if isinstance(config["config"], list) else config["config"]["layers"]
    configs = (layer.get("config") for layer in layers if isinstance(layer, dict))
    return {str(each.get("name")) for each in configs if isinstance(each, dict)}


def _other_half(path: Path, candidates: list[Path]) -> Path | None:
    """The only one, or the one that is named alike, as `gru-arch.json` and `gru-weights.h5` are."""
    same = [other for other in candidates if other.stem == path.stem]
    alike = [x for x in candidates if ROLES.sub("", x.stem) == ROLES.sub("", path.stem)]
    found = same or alike or candidates
    if found[1:]:
        names = ", ".join(other.name for other in found)
        raise InputError(f"{path} could go with any of {names}: give the two files the same stem")
    return found[0] if found else None


def _weights_beside(path: Path, config: Any) -> Path:
    candidates = [p for p in sorted(path.parent.iterdir()) if start_of(p).startswith(HDF5)]
    if (found := _other_half(path, candidates)) is None:
        raise InputError(f"{path} has no weights beside it: put the model's .h5 file in its folder")
    return found


def _config_beside(path: Path, file: Hdf5) -> Any:
    """A JSON file counts only if it has the layers that the weights name."""
    configs, wanted = {}, set(file.names("layer_names", "/"))
    for other in sorted(path.parent.glob("*.json")):
        try:
            config = _read_config(other)
        except InputError:
            if other.stem == path.stem and b"class_name" in start_of(other):
                raise
            continue
        if other.stem == path.stem or (wanted and wanted <= _layer_names(config)):
            configs[other] = config
    found = _other_half(path, list(configs))
    return configs[found] if found else None


def _from_archive(path: Path, objects: Any, old_model: Any) -> Original:
    """Its members are read into memory, so no path in it can lead anywhere."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {joined(each.filename): each for each in archive.infolist()}
            if not {"/config.json", "/model.weights.h5"} <= members.keys():
                raise InputError(f"{path} is a zip archive, but not a .keras file: unpack it first")
            require_modest(sum(x.file_size for x in members.values()), path.stat().st_size, path)
            content = {name: archive.read(member) for name, member in members.items()}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{path} is truncated or corrupt ({error})") from None
    match decode(content.get("/metadata.json", "{}"), path):
        case {"keras_version": str(text)}:
            version = Version(text)
        case _:
            version = Version()
    version.require_keras2(path)
    config = decode(content["/config.json"], path)
    file = read_hdf5(io.BytesIO(content["/model.weights.h5"]), path)
    training = None
    match config:
        case {"compile_config": dict(settings)}:
            training = settings | {"optimizer_config": settings.get("optimizer")}
    add_vocabularies(config, in_archive(content))
    return _traced(".keras file", config, training, Nested(file), version, objects, old_model)
