"""Give each variable of a traced model its saved array, from either layout of an HDF5 file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import tf_keras

from tfparity._internals.keras2 import preprocess_weights_for_loading
from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.sources.keras2.hdf5 import Hdf5, joined
from tfparity.sources.keras2.versions import Version

MISMATCHED = "the weights do not fit the model"
LAYER_LISTS = ("layers", "_layer_checkpoint_dependencies")  # the second until Keras 2.13
type Pairs = list[tuple[Any, Array]]  # variables, and their values


class Weights(Protocol):
    def of_model(self, model: Any) -> Pairs: ...

    def of_optimizer(self, optimizer: Any, variables: Sequence[Any]) -> Pairs | None:
        """Empty if none of its state was saved, and None if the state does not fit."""

    def by_name(self) -> dict[str, Array]:
        """The model's, for when there is no model to give them to."""


def in_order(variables: Sequence[Any], arrays: Sequence[Array]) -> Pairs | None:
    if [tuple(v.shape) for v in variables] == [array.shape for array in arrays]:
        return list(zip(variables, arrays, strict=True))
    return None


def optimizer_in_order(variables: Sequence[Any], arrays: Sequence[Array]) -> Pairs | None:
    """Versions differ in the counters that they save, and in the spare slots after Adam's own."""
    if not arrays or (pairs := in_order(variables, arrays)):
        return pairs if arrays else []
    for counters in (2, 1, 0):
        own = [variable for variable in variables[:2] if not variable.shape.rank]
        slots, rest = variables[len(own) :], arrays[counters:]
        spares = all(array.size == 1 and not array.any() for array in rest[len(slots) :])
        kept = [*own[:counters], *slots], [*arrays[:counters], *rest[: len(slots)]]
        if spares and (pairs := in_order(*kept)):
            return pairs
    return None


def _require(pairs: Pairs | None, name: str, variables: Sequence[Any], arrays: Any) -> Pairs:
    if pairs is None:
        wanted, saved = ([tuple(each.shape) for each in side][:8] for side in (variables, arrays))
        raise InputError(
            f"{MISMATCHED}: {name} has the shapes {wanted}, and the file {saved}. If its class was "
            "the author's own, supply it with --objects"
        )
    return pairs


class Listed:
    """An .h5 file: a list of layers, each with a list of weights."""

    def __init__(self, file: Hdf5) -> None:
        root = "/model_weights" if "/model_weights" in file.attributes else "/"
        names = file.names("layer_names", root)
        groups = {name: file.weights(joined(root, name)) for name in names}
        self._layers = {name: weights for name, weights in groups.items() if weights}
        self._own = file.weights(joined(root, "top_level_model_weights"))
        self._optimizer = [array for _, array in file.weights("/optimizer_weights")]
        self._saved_names: dict[str, str] = {}
        if re.search(r"_(W|U)(_[ifcozrh])?(:0)?$|^param_0$", next(iter(self._names()), "")):
            Version("1").require_keras2("this")

    def saved_name(self, variable: Any) -> str:
        return self._saved_names.get(variable.name, "")

    def has_slots_for(self, variables: Sequence[Any]) -> bool:
        """Whether the optimizer's state is as many arrays for each of these as for any other."""
        slots = Counter(array.shape for array in self._optimizer if array.size > 1)
        shapes = Counter(tuple(v.shape) for v in variables if v.shape.num_elements() > 1)
        return any(slots == Counter({k: n * each for k, n in shapes.items()}) for each in (1, 2, 3))

    def _names(self) -> Iterator[str]:
        return (name for weights in self._layers.values() for name, _ in weights)

    def of_model(self, model: Any) -> Pairs:
        layers = [x for x in model.layers if x.weights and type(x).__name__ != "AddMetric"]
        saved = {k: v for k, v in self._layers.items() if not k.startswith("add_metric")}
        if len(layers) != len(saved):
            raise InputError(
                f"{MISMATCHED}: it has {len(layers)} layers with weights, and the file {len(saved)}"
            )
        same_names = saved.keys() == {layer.name for layer in layers}
        pairs = []
        for layer, name in zip(layers, saved, strict=True):
            pairs += self._of_layer(layer, saved[layer.name if same_names else name])
        names = {id(array): name for weights in saved.values() for name, array in weights}
        self._saved_names = {v.name: names.get(id(array), v.name) for v, array in pairs}
        filled = {variable.name for variable, _ in pairs}
        own = [
            v for v in model.trainable_weights + model.non_trainable_weights if v.name not in filled
        ]
        arrays = [array for _, array in self._own]
        return pairs + _require(in_order(own, arrays), model.name, own, arrays)

    def _of_layer(self, layer: Any, saved: list[tuple[str, Array]]) -> Pairs:
        """By name if that is clear, since the order in a nested model follows what was frozen."""
        variables = layer.trainable_weights + layer.non_trainable_weights
        named = {_last_two(name): array for name, array in saved}
        keys = [_last_two(variable.name) for variable in variables]
        is_clear = len(named) == len(saved) and sorted(keys) == sorted(named)
        arrays = [named[key] for key in keys] if is_clear else [array for _, array in saved]
        if len(arrays) == len(variables) and not in_order(variables, arrays):
            arrays = _from_cudnn(layer, arrays)
        return _require(in_order(variables, arrays), layer.name, variables, arrays)

    def of_optimizer(self, optimizer: Any, variables: Sequence[Any]) -> Pairs | None:
        return optimizer_in_order(variables, self._optimizer)

    def by_name(self) -> dict[str, Array]:
        counts = Counter(self._names())
        return {
            (name if counts[name] == 1 else f"{layer}/{name}").removesuffix(":0"): array
            for layer, weights in (*self._layers.items(), ("", self._own))
            for name, array in weights
        }


def _last_two(name: str) -> tuple[str, ...]:
    return tuple(name.removesuffix(":0").split("/")[-2:])


def _from_cudnn(layer: Any, arrays: list[Array]) -> list[Array]:
    """A CuDNN layer's weights have another layout. Those of any other layer stay as they are."""
    try:
        return [np.asarray(array) for array in preprocess_weights_for_loading(layer, arrays)]
    except ValueError, IndexError:
        return arrays


class Nested:
    """A .keras or .weights.h5 file: a group for each attribute that holds a layer."""

    def __init__(self, file: Hdf5) -> None:
        self._groups: dict[tuple[str, ...], dict[int, Array]] = {}
        for path, array in file.arrays.items():
            *names, last = path.strip("/").split("/")
            if names[-1:] == ["vars"] and last.isdigit() and "metrics" not in names[:1]:
                self._groups.setdefault(tuple(names[:-1]), {})[int(last)] = array

    def _arrays(self, names: tuple[str, ...]) -> list[Array]:
        return [array for _, array in sorted(self._groups.get(names, {}).items())]

    def of_model(self, model: Any) -> Pairs:
        pairs = []
        for names in (names for names in self._groups if names[:1] != ("optimizer",)):
            layer, arrays = _find(model, names), self._arrays(names)
            if not isinstance(layer, tf_keras.layers.Layer) or type(layer).__name__ == "AddMetric":
                continue  # the state of a metric or a random generator
            inner = {v.name for part in layer.submodules for v in getattr(part, "weights", ())}
            own = sorted(
                (v for v in layer.weights if v.name not in inner), key=lambda v: not v.trainable
            )
            if own:
                pairs += _require(in_order(own, arrays), layer.name, own, arrays)
        return pairs

    def of_optimizer(self, optimizer: Any, variables: Sequence[Any]) -> Pairs | None:
        return optimizer_in_order(variables, self._arrays(("optimizer",)))

    def by_name(self) -> dict[str, Array]:
        return {
            "/".join([*names, "vars", str(index)]): array
            for names, arrays in self._groups.items()
            for index, array in sorted(arrays.items())
            if names[:1] != ("optimizer",)
        }


def _find(owner: Any, names: tuple[str, ...]) -> Any:
    """Keras names the items of a list after their classes, and numbers the repeats."""
    for name in names:
        if isinstance(owner, list | tuple | dict):
            items = list(owner.values() if isinstance(owner, dict) else owner)
            kinds = [item_name(stock_name(item)) for item in items]
            owner = dict(zip(numbered(kinds), items, strict=True)).get(name)
        elif name in LAYER_LISTS and hasattr(owner, "layers"):
            owner = owner.layers
        else:
            bare = name.lstrip("_")
            owner = next((getattr(owner, x) for x in (bare, f"_{bare}") if hasattr(owner, x)), None)
        if owner is None:
            raise InputError(f"{MISMATCHED}: it has nothing for {'/'.join(names)}")
    return owner


def stock_name(layer: Any) -> str:
    """The name of its class in the file. We have classes of our own in place of a few."""
    kinds = (k for k in type(layer).__mro__ if not k.__module__.startswith("tfparity."))
    return next(kinds).__name__


def item_name(kind: str) -> str:
    words = re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", kind)
    return re.sub(r"([a-z])([A-Z])", r"\1_\2", words).lower()


def numbered(names: Sequence[str]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for name in names:
        yield f"{name}_{seen[name]}" if seen[name] else name
        seen[name] += 1
