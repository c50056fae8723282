"""Work out how the port takes the tensors that the TF1 graph is fed."""

import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.graph.inputs import InputSpec, same_layout
from tfparity.ports.port import Port, users_code


@dataclass
class Signature:
    order: list[int]  # for each input of the port, which of TF1's it is
    pack: Callable[[list[Any]], Any]  # into the structure that the port takes
    declared: list[Any] = field(default_factory=list)  # its `keras.Input`s, if it has any
    spread: bool = False  # each input is an argument of its own
    named: bool = False  # names settled the order

    def select(self, inputs: Sequence[Array]) -> list[Array]:
        arrays = [inputs[i] for i in self.order]
        for i, declared in enumerate(self.declared):
            if None not in declared.shape[1:]:
                arrays[i] = arrays[i].reshape(len(arrays[i]), *declared.shape[1:])
            if declared.dtype != "string":
                arrays[i] = arrays[i].astype(declared.dtype)
        return arrays

    def call(self, model: Any, tensors: list[Any], *, training: bool) -> Any:
        arguments = tensors if self.spread else [self.pack(tensors)]
        return model(*arguments, training=training)


def _quietly() -> Any:
    """Keras remarks on each wrong guess."""
    return warnings.catch_warnings(action="ignore")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.partition(":")[0].split("/")[-1].lower())


def _fits(source: InputSpec, declared: Any) -> bool:
    if (source.kind == "text") != (declared.dtype == "string"):
        return False
    if source.kind == "values" and "float" not in declared.dtype:
        return False
    ours, theirs = (source.shape or declared.shape)[1:], declared.shape[1:]
    if None not in (*ours, *theirs):
        return same_layout(ours, theirs)  # type: ignore[arg-type]
    pairs = zip(ours, theirs, strict=False)
    return len(ours) == len(theirs) and all(None in pair or len(set(pair)) == 1 for pair in pairs)


def declared_signature(model: Any, sources: list[InputSpec], keys: list[str]) -> Signature | None:
    """For a model that has `keras.Input`s. Their sizes complete the shapes of `sources`."""
    try:
        structure = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    except AttributeError, ValueError:
        return None
    declared = keras.tree.flatten(structure)
    labels = sorted(structure) if isinstance(structure, dict) else [x.name for x in declared]
    chosen: dict[int, int] = {}
    for i, (tensor, label) in enumerate(zip(declared, labels, strict=False)):
        free = [j for j, s in enumerate(sources) if j not in chosen.values() and _fits(s, tensor)]
        names = {j: [keys[j], sources[j].tensor] for j in free}
        if (namesake := _namesake([label, tensor.name], names)) is not None:
            chosen[i] = namesake
    named = len(chosen) == len(declared)
    for i, tensor in enumerate(declared):
        if i not in chosen:
            chosen[i] = _first_that_fits(tensor, sources, set(chosen.values()))
        source = sources[chosen[i]]
        shape = source.shape or list(tensor.shape)
        if len(shape) == len(tensor.shape):
            source.shape = [a or b for a, b in zip(shape, tensor.shape, strict=True)]
    order = [chosen[i] for i in range(len(declared))]
    pack = partial(keras.tree.pack_sequence_as, structure)
    return Signature(order, pack, declared, named=named)


def _namesake(names: list[str], candidates: dict[int, list[str]]) -> int | None:
    """The one candidate of the same name or, failing that, whose name begins alike."""
    wanted = set(map(_plain, names))
    same, alike = [], []
    for number, others in candidates.items():
        pairs = list(itertools.product(wanted, map(_plain, others)))
        same += [number] if any(a == b for a, b in pairs) else []
        alike += [number] if any(len(a) > 3 and b.startswith(a) for a, b in pairs) else []
    found = same or alike
    return found[0] if len(found) == 1 else None


def _first_that_fits(declared: Any, sources: list[InputSpec], taken: set[int]) -> int:
    free = [i for i, source in enumerate(sources) if i not in taken and _fits(source, declared)]
    if not free:
        have = ", ".join(f"{source.tensor} {source.shape}" for source in sources)
        raise InputError(
            f"the port's input {declared.name} {list(declared.shape)} fits none of TF1's: {have}. "
            "Name the tensor that it stands for with --input"
        )
    return min(free, key=lambda i: ("float" in declared.dtype) != (sources[i].kind == "values"))


def _guesses(sources: list[InputSpec], keys: list[str], keyed: bool) -> Iterator[Signature]:
    def as_dict(order: list[int]) -> Signature:
        names = [keys[i] for i in order]
        return Signature(order, lambda x: dict(zip(names, x, strict=True)), named=True)

    everything = list(range(len(sources)))
    essential = [i for i in everything if sources[i].kind not in ("lengths", "mask")]
    for order in [everything, *([essential] if essential and essential != everything else [])]:
        if keyed:
            yield as_dict(order)
        yield Signature(order, (lambda x: x[0]) if len(order) == 1 else tuple)
        yield as_dict(order)
    for other in itertools.islice(itertools.permutations(everything), 1, 6):
        yield Signature(list(other), tuple)
    yield Signature(everything, tuple, spread=True)


def probe_signature(
    builder: Callable[[], Any],
    port: Port,
    sources: list[InputSpec],
    keys: list[str],
    inputs: list[Array],
    *,
    keyed: bool,
) -> tuple[Port, Signature]:
    """For a model that declares no inputs: the first structure that it accepts. This builds it."""
    errors = []
    for signature in _guesses(sources, keys, keyed):
        tensors = [tf.constant(array) for array in signature.select(inputs)]
        try:
            with users_code("calling the port"), port.noting_lines(), _quietly():
                signature.call(port.model, tensors, training=False)
        except InputError as error:
            errors.append(error)
            port = Port(builder)  # the failed call may have built some layers
        else:
            return port, signature
    given = ", ".join(f"{s.tensor} {list(x.shape)}" for s, x in zip(sources, inputs, strict=True))
    raise InputError(f"{errors[0]}\nIt was given {given}; --input names others, or their order")
