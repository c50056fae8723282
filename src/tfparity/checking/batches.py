"""Make batches that reveal faults, or cut them from the user's data."""

import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfparity.errors import InputError
from tfparity.tf1.flow import COPIES, RESHAPES, Array, Node, node_name, ops
from tfparity.tf1.program import Program
from tfparity.tf1.weights import LOOKUPS, PRODUCTS

# Small values reveal an epsilon; large ones a ceiling, as in ReLU6.
STYLES = ("normal", "uniform", "small", "large")
MOVES = COPIES | RESHAPES | ops(
    "Transpose StridedSlice Slice Unpack Pack Split SplitV ConcatV2 Unique Pad Tile Merge"
    " ReverseSequence ReverseV2 FloorDiv FloorMod DynamicPartition Select SelectV2 Sub Add AddV2"
    " TensorArrayScatterV3 TensorArrayReadV3"
)  # fmt: skip
LENGTH_READERS = ops("Less LessEqual Greater GreaterEqual Max ReverseSequence Minimum")


@dataclass
class Batch:
    inputs: list[Array]
    labels: list[Array]
    seed: int
    lengths: Array | None = None


@dataclass
class Source:
    """A tensor that must be fed, and what the graph expects in it."""

    tensor: str
    dtype: Any
    shape: list[int | None] | None
    kind: str  # values, ids, lengths, mask, text, classes, one-hot, binary or weights
    limit: int = 2  # ids and classes lie below it


def _readers(program: Program, tensor: str) -> list[tuple[Node, int]]:
    """The first ops that do more with the values than move them about."""
    flow = program.flow
    start = flow[tensor]

    def on(node: Node) -> list[Node]:
        return [child for child in flow.children(node) if child.op in MOVES]

    found = [read for node in flow.walk([start.name], on) for read in flow.readers(node)]
    return [(node, index) for node, index in found if "_grad/" not in node.name]


def _id_limit(program: Program, readers: list[tuple[Node, int]]) -> int | None:
    flow, limits, parts = program.flow, [], {}
    for node, index in readers:
        if node.op in LOOKUPS - {"GatherNd"} and index == 1:
            table = flow.origin(node.inputs[0])
            value = program.model.values.get(table.name)
            shape = program.shape(table.output) if value is None else value.shape
            if shape and shape[0]:
                parts.setdefault(re.sub(r"/part_\d+", "", table.name), {})[table.name] = shape[0]
        elif node.op == "OneHot" and (depth := flow.constant(node.inputs[1])) is not None:
            limits.append(int(depth))
        elif node.op == "SparseSoftmaxCrossEntropyWithLogits":
            limits += [size for size in (program.shape(node.inputs[0]) or [])[-1:] if size]
    return min([*limits, *(sum(sizes.values()) for sizes in parts.values())], default=None)


def describe_input(program: Program, tensor: str) -> Source:
    dtype, shape, readers = program.dtype(tensor), program.shape(tensor), _readers(program, tensor)
    source, kinds = (
        Source(tensor, dtype.as_numpy_dtype, shape, "values"),
        {n.op for n, _ in readers},
    )
    limit = _id_limit(program, readers)
    casts = [n for n in program.flow.children(program.flow[tensor]) if n.op == "Cast"]
    whole = dtype.is_integer or any(
        program.dtype(n.output).is_integer for n in casts if not n.caller
    )
    named_length = re.search(r"(?i)len(gth)?s?(\b|_)", tensor)
    if dtype.name == "string":
        source.kind = "text"
    elif (
        whole
        and len(shape or "1") == 1
        and (named_length or (kinds & LENGTH_READERS and not limit))
    ):
        source.kind, source.shape = "lengths", shape or [None]
    elif whole and limit:
        source.kind, source.limit = "ids", limit
    elif dtype.is_bool or re.search(r"(?i)mask", tensor):
        source.kind = "mask"
    elif dtype.is_integer:
        source.kind, source.limit = "ids", 256 if len(shape or ()) > 2 else 10
    if source.shape is None:
        for node, index in readers:  # a product with a matrix fixes the width
            if node.op in PRODUCTS and index == 0 and (kernel := program.shape(node.inputs[1])):
                source.shape = [None] * (len(kernel) - 1) + [kernel[-2]]
    return source


def describe_labels(
    program: Program, tensor: str, loss: str, output: tuple[int, ...], *, first: bool
) -> Source:
    """`output` is the shape of the prediction for one batch."""
    flow, dtype, shape = program.flow, program.dtype(tensor), program.shape(tensor)
    readers = _readers(program, tensor)
    limit = _id_limit(program, readers)
    judged = [flow[name] for name in flow.downstream([tensor]) & flow.upstream([loss])]
    near = {
        n.op
        for node in judged
        for _, n in zip(range(12), flow.walk([node.name], flow.parents), strict=False)
    }
    sparse = any(node.op.startswith("SparseSoftmax") for node, _ in readers)
    if not first and dtype.is_floating:
        kind = "weights"
    elif limit or sparse:
        kind = "classes"
    elif near & ops("SoftmaxCrossEntropyWithLogits LogSoftmax Softmax"):
        kind = "one-hot"
    elif near & ops("Log Log1p Softplus") or not dtype.is_floating or "hinge" in loss:
        kind = "binary"
    else:
        kind = "values"
    like = list(output[:-1] if kind in ("classes", "weights") else output)
    if shape is None:
        shape = [None, *like[1:]]
    for axis in range(1, len(shape)):
        shape[axis] = shape[axis] or (output[axis] if axis < len(output) else 1)
    return Source(tensor, dtype.as_numpy_dtype, shape, kind, limit or max(output[-1], 2))


class Generator:
    """Batches with ragged lengths, id 0, repeated ids and rows of a table that no id names."""

    def __init__(self, program: Program, inputs: list[Source]) -> None:
        self.inputs = inputs
        self.labels: list[Source] = []
        self.zero_is_padding = True  # it is, unless the port is told the lengths as TF1 is
        texts = [
            program.flow.constant(n.output)
            for n in program.flow.nodes.values()
            if _is_vocabulary(program, n)
        ]
        self._words = [word for text in texts if text is not None for word in text.flat] + [b"?"]

    def make(self, rows: int, style: str, seed: int) -> Batch:
        random = np.random.default_rng(seed)
        shapes = [self._shape(source, rows) for source in self.inputs]
        steps = next((shape[1] for shape in shapes if len(shape) > 1), 2)
        lengths = random.integers(1, steps + 1, shapes[0][0])
        lengths[:2] = [steps, max(steps // 2, 1)][: len(lengths)]
        ragged = any(source.kind in ("lengths", "mask") for source in self.inputs)
        inputs = []
        for source, shape in zip(self.inputs, shapes, strict=True):
            values = self._values(source, shape, style, lengths, random)
            pads = source.kind == "ids" or (ragged and source.kind == "values" and len(shape) == 3)
            if pads and shape[:2] == (len(lengths), steps) and source.limit != 256:
                values[np.arange(steps) >= lengths[:, None]] = 0
            inputs.append(values)
        labels = self.make_labels(len(lengths), style, seed, lengths)
        return Batch(inputs, labels, seed, lengths if ragged else None)

    def make_labels(
        self, rows: int, style: str, seed: int, lengths: Array | None = None
    ) -> list[Array]:
        random = np.random.default_rng([seed, 1])
        lengths = np.ones(rows, int) if lengths is None else lengths
        labels = []
        for source in self.labels:
            values = self._values(source, self._shape(source, rows), "normal", lengths, random)
            if style == "outliers" and source.kind == "values":  # beyond a robust loss's threshold
                values[-1] *= 100
            labels.append(values)
        return labels

    def _shape(self, source: Source, rows: int) -> tuple[int, ...]:
        if source.shape is None:
            raise InputError(
                f"neither the graph nor the port gives the shape of {source.tensor}: "
                "pass examples with --data, or give the port a keras.Input"
            )
        free = 32 if len(source.shape) > 3 else 7
        return (source.shape[0] or rows, *(size or free for size in source.shape[1:]))

    def _values(
        self, source: Source, shape: tuple[int, ...], style: str, lengths: Array, random: Any
    ) -> Array:
        values: Array
        if source.kind == "lengths":
            values = lengths
        elif source.kind == "mask" and len(shape) > 1:
            valid = np.arange(shape[1]) < np.resize(lengths, shape[0])[:, None]
            values = np.broadcast_to(valid.reshape(shape[:2] + (1,) * (len(shape) - 2)), shape)
        elif source.kind == "ids":
            lowest = int(self.zero_is_padding and len(shape) > 1 and source.limit > 2)
            values = random.integers(lowest, source.limit, shape)
            values.flat[:3] = [source.limit - 1, lowest, source.limit - 1][: values.size]
        elif source.kind == "classes":
            values = random.integers(source.limit, size=shape)
        elif source.kind == "one-hot":
            values = np.arange(shape[-1]) == random.integers(shape[-1], size=(*shape[:-1], 1))
        elif source.kind in ("binary", "mask"):
            values = random.permutation(np.arange(np.prod(shape)) % 2).reshape(shape)
        elif source.kind == "weights":
            values = random.choice([0.0, 0.5, 1.0, 2.0], shape)
            values.flat[:2] = [2.0, 0.0][: values.size]
        elif source.kind == "text":
            values = random.choice(np.array(self._words, object), shape)
        elif style == "uniform":
            values = random.random(shape)
        else:
            values = random.standard_normal(shape) * {"small": 0.02, "large": 8}.get(style, 1)
        return np.array(values, source.dtype)


def _is_vocabulary(program: Program, node: Node) -> bool:
    readers = program.flow.children(node)
    fills = any(re.match("InitializeTable|LookupTableImport|Equal", n.op) for n in readers)
    return node.op == "Const" and fills and node.attr["dtype"].type == 7  # DT_STRING


def read_data(
    data: Any, inputs: Sequence[Source], labels: Sequence[str], keys: Sequence[str]
) -> tuple[list[Array], list[Array]]:
    """The arrays for `inputs`, and for `labels` if the data has them."""
    if isinstance(data, str | os.PathLike):
        data = _load(data)
    if isinstance(data, tuple):
        x, *rest = data
        columns = x if isinstance(x, list | tuple) else [x]
        data = dict(x) if isinstance(x, Mapping) else dict(zip(keys, columns, strict=False))
        data |= dict(zip(labels, rest, strict=False))
    elif not isinstance(data, Mapping):
        data = {keys[0]: data}
    unused = dict(data)

    def take(tensor: str, aliases: Sequence[str]) -> Array | None:
        names = [
            tensor,
            node_name(tensor),
            *aliases[:1],
            node_name(tensor).split("/")[-1],
            *aliases,
        ]
        name = next((name for name in names if name in data), None)
        unused.pop(name, None)
        return None if name is None else np.asarray(data[name])

    alone = ["x", "X", "inputs", "arr_0"] if len(inputs) == 1 else []
    found = [take(source.tensor, [key, *alone]) for source, key in zip(inputs, keys, strict=True)]
    targets = [take(t, ["y", "Y", "labels", "arr_1"] if len(labels) == 1 else []) for t in labels]
    arrays = []
    for source, array in zip(inputs, found, strict=True):
        if array is None:
            raise InputError(
                f"the data has no array named {node_name(source.tensor)}; it has {', '.join(data)}"
            )
        arrays.append(fit(source, array))
    present = [array for array in targets if array is not None]
    if len({len(array) if array.ndim else 0 for array in (*arrays, *present)}) > 1 or not len(
        arrays[0]
    ):
        raise InputError(
            "the data's arrays must all have the same number of rows, and at least one"
        )
    return arrays, present if len(present) == len(targets) else []


def fit(source: Source, array: Array) -> Array:
    """The array in the type and shape that the graph takes."""
    shape = source.shape or [None] * array.ndim
    known = [size for size in shape[1:] if size]
    if array.ndim and len(known) == len(shape) - 1 and np.prod(known) == np.prod(array.shape[1:]):
        if np.squeeze(array[:1]).shape == tuple(n for n in known if n > 1) or 2 in (
            array.ndim,
            len(shape),
        ):
            array = array.reshape(len(array), *known)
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
