"""Save a Keras model so that the file is either verified or absent."""

import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock
from zipfile import ZipFile

import keras
import numpy as np

from tfparity._internals.layers import sublayers
from tfparity._internals.optimizers import own_variables
from tfparity.errors import InputError
from tfparity.measure import compare
from tfparity.ports.optimizers import optimizers_of
from tfparity.ports.port import rnn_states, users_code

type Predict = Callable[[Any], Any]


@dataclass
class Destination:
    path: Path
    overwrite: bool

    def require_free(self) -> None:
        path = self.path
        if path.suffix != ".keras":
            raise InputError(f"the output's name must end in .keras, not {path.name}")
        if not path.parent.is_dir():
            raise InputError(f"the folder {path.parent} does not exist")
        if path.is_dir():
            raise InputError(f"{path} is a folder")
        if path.exists() and path.stat().st_size and not self.overwrite:
            raise InputError(f"{path} exists: choose another name, or pass --overwrite")

    def write(self, model: Any, predict: Predict | None) -> str:
        """Save beside the path, read that back, and only then move it. Returns how to load it."""
        with tempfile.TemporaryDirectory(dir=self.path.parent, prefix=".tfparity-") as folder:
            draft = Path(folder, self.path.name)
            has_config = _save(model, draft)
            loading = _verify_whole(model, draft, predict) if has_config else None
            loading = loading or _verify_weights(model, draft)
            self.require_free()  # a check can take minutes
            draft.replace(self.path)
        return loading


def _save(model: Any, path: Path) -> bool:
    """Whether the archive has the model's config. If Keras cannot make one, it has the rest."""
    try:
        with warnings.catch_warnings(action="ignore"):  # the report says how to load a lambda
            model.save(path)
    except NotImplementedError, TypeError, ValueError:
        weights = path.with_name("model.weights.h5")  # its name in a `.keras` archive
        with users_code("saving the port"):
            model.save_weights(weights)
        with ZipFile(path, "w") as archive:
            archive.write(weights, weights.name)
        return False
    return True


def _verify_whole(model: Any, path: Path, predict: Predict | None) -> str | None:
    """How `load_model` gives the model back, or None if it fails in plain sight."""
    for loading, registered, passed in _ways_to_load(model, path):
        try:
            with (
                mock.patch.dict(keras.saving.get_custom_objects(), registered, clear=True),
                warnings.catch_warnings(action="ignore"),
            ):
                loaded = keras.saving.load_model(path, custom_objects=passed)
                outputs = keras.tree.flatten(predict(loaded)) if predict else []
        except Exception:  # whatever the port's code raises on Keras's guess at its arguments
            continue
        if len(_variables(loaded)) != len(_variables(model)):
            continue
        for state in rnn_states(model):  # which Keras does not save
            state.assign(np.zeros(state.shape, state.dtype))
        expected = keras.tree.flatten(predict(model)) if predict else []
        _require(
            _holds(loaded, _values(model))
            and [w.trainable for w in loaded.weights] == [w.trainable for w in model.weights]
            and all(
                compare(np.asarray(ours), np.asarray(theirs)).passes
                for ours, theirs in zip(expected, outputs, strict=True)
            )
        )
        return loading
    return None


def _ways_to_load(model: Any, path: Path) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Advice, with the objects that its follower has registered and passes. The simplest first."""
    plain = "Load it with `keras.saving.load_model`"
    yield plain, {}, {}
    with ZipFile(path) as archive:
        config = archive.read("config.json").decode()
    known = keras.saving.get_custom_objects()
    registered = {name: thing for name, thing in known.items() if f'"{name}"' in config}
    if registered:
        modules = {thing.__module__ for thing in registered.values()}
        # The modules of this package are reached through their public parent.
        names = {m.rpartition(".")[0] if m.startswith("tfparity.") else m for m in modules}
        plain = f"Import {' and '.join(sorted(names))}, then load it with `keras.saving.load_model`"
        yield plain, registered, {}
    passed = {name: thing for name, thing in _own_objects(model).items() if f'"{name}"' in config}
    passed = {name: thing for name, thing in passed.items() if thing not in registered.values()}
    if passed:
        yield (
            f"{plain}, passing {', '.join(sorted(passed))} in `custom_objects`",
            registered,
            passed,
        )


def _own_objects(model: Any) -> dict[str, Any]:
    """The classes and functions of the port that are not Keras's, by name."""
    optimizer = getattr(model, "optimizer", None)
    holders = [model, *sublayers(model, recursive=True), *([optimizer] if optimizer else [])]
    held = [value for holder in holders for value in vars(holder).values() if callable(value)]
    parts = [*holders, *held, *keras.tree.flatten(getattr(model, "loss", None))]
    things = [part if hasattr(part, "__name__") else type(part) for part in parts]
    return {
        thing.__name__: thing
        for thing in things
        if not getattr(thing, "__module__", "").startswith(("keras.", "builtins"))
    }


def _verify_weights(model: Any, path: Path) -> str:
    saved = list(_values(model))
    for variable in _variables(model):
        variable.assign(np.zeros(variable.shape, variable.dtype))
    with users_code("reading the file back"):
        model.load_weights(path)
    _require(_holds(model, saved))
    loading = "Keras cannot rebuild this port from a config. Make it yourself, call it once"
    if len(saved) > len(model.weights):
        loading += ", run `model.optimizer.build(model.trainable_variables)`"
    if sum(isinstance(value, keras.Optimizer) for value in vars(model).values()) > 1:
        loading += ", build each other optimizer for the weights that it trains"
    return f"{loading}, then load the file with `model.load_weights`"


def _variables(model: Any) -> list[Any]:
    built = [optimizer for optimizer in optimizers_of(model) if optimizer.built]
    return [*model.weights, *(variable for each in built for variable in own_variables(each))]


def _values(model: Any) -> Iterator[Any]:
    return (np.asarray(variable.numpy()) for variable in _variables(model))


def _holds(model: Any, values: Iterable[Any]) -> bool:
    pairs = zip(_variables(model), values, strict=True)
    return all(_is_same(variable.numpy(), value) for variable, value in pairs)


def _is_same(a: Any, b: Any) -> bool:
    return np.array_equal(a, b) or np.array_equal(a, b, equal_nan=True)  # which is far slower


def _require(same: bool) -> None:
    if not same:
        raise InputError(
            "the port does not survive saving: read back, it has other weights or outputs. "
            "Does `get_config` return every argument of its custom layers?"
        )
