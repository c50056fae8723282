"""Read the user's examples, and cut batches from them."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfparity.checking.samples.batches import Batch, Generator
from tfparity.errors import InputError
from tfparity.graph.flow import Array, node_name
from tfparity.graph.inputs import InputSpec, same_layout

# Names that will do where there is only one input, or one label.
USUAL_INPUTS = ("x", "X", "inputs", "arr_0")
USUAL_LABELS = ("y", "Y", "labels", "arr_1")


class Examples(NamedTuple):
    inputs: list[Array]
    labels: dict[str, Array]  # by tensor; those that are missing are generated


def read_data(
    data: Any, inputs: Sequence[InputSpec], labels: Sequence[str], keys: Sequence[str]
) -> Examples:
    """`keys` are the port's names for `inputs`."""
    arrays, examples = _by_name(data, labels, keys), Examples([], {})
    for source, key in zip(inputs, keys, strict=True):
        array = _find(arrays, source.tensor, [key, *(USUAL_INPUTS if len(inputs) == 1 else ())])
        if array is None:
            name, names = node_name(source.tensor), ", ".join(map(str, arrays))
            raise InputError(f"the data has no array named {name}; it has {names}")
        examples.inputs.append(fit(source, array))
    for tensor in labels:
        if (array := _find(arrays, tensor, USUAL_LABELS if len(labels) == 1 else ())) is not None:
            examples.labels[tensor] = array
    counts = {array.shape[:1] for array in (*examples.inputs, *examples.labels.values())}
    if len(counts) > 1 or counts & {(), (0,)}:
        raise InputError("the data's arrays must all have the same number of rows, at least one")
    return examples


def next_batch(
    data: Examples | None, generator: Generator, rows: int, style: str, number: int
) -> Batch:
    """A batch of the user's data if there is any, else a generated one."""
    if data is None:
        return generator.make(rows, style, number)
    chosen = np.arange(number * rows, (number + 1) * rows) % len(data.inputs[0])
    inputs = [array[chosen] for array in data.inputs]
    labels = generator.make_labels(rows, style, number)
    for i, source in enumerate(generator.labels):
        if source.tensor in data.labels:
            labels[i] = fit(source, data.labels[source.tensor][chosen])
    lengths = [x for s, x in zip(generator.inputs, inputs, strict=True) if s.kind == "lengths"]
    return Batch(inputs, labels, number, lengths[0] if lengths else None)


def _by_name(data: Any, labels: Sequence[str], keys: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(data, str | os.PathLike):
        return _load(data)
    if not isinstance(data, tuple):
        return data if isinstance(data, Mapping) else {keys[0]: data}
    x, *rest = data
    if not isinstance(x, Mapping):
        x = dict(zip(keys, x if isinstance(x, list | tuple) else [x], strict=False))
    return {**x, **dict(zip(labels, rest, strict=False))}


def _find(arrays: Mapping[str, Any], tensor: str, aliases: Sequence[str]) -> Array | None:
    names = [tensor, node_name(tensor), *aliases[:1], node_name(tensor).split("/")[-1], *aliases]
    return next((np.asarray(arrays[name]) for name in names if name in arrays), None)


def fit(source: InputSpec, array: Array) -> Array:
    """The array in the type and shape that the graph takes."""
    shape = source.shape or [None] * array.ndim
    row = [size for size in shape[1:] if size]
    if array.ndim and len(row) == len(shape) - 1 and same_layout(array.shape[1:], row):
        array = array.reshape(len(array), *row)
    sizes = zip(shape[1:], array.shape[1:], strict=False)
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in sizes):
        raise InputError(f"{source.tensor} takes shape {shape}, but the data has {array.shape}")
    if (source.kind == "text") != (array.dtype.kind in "OSU"):
        raise InputError(f"{source.tensor} cannot take data of type {array.dtype}")
    return array.astype(source.dtype)


def _load(path: Any) -> dict[str, Array]:
    try:
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except (ValueError, TypeError, EOFError, OSError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path} as an .npz file of plain arrays: {error}") from None
