"""Make batches that reveal faults."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfparity.checking.samples.sparse import sparse_parts
from tfparity.graph.flow import Array, Node
from tfparity.graph.inputs import BYTE, InputSpec
from tfparity.graph.runner import GraphRunner

# Small values reveal an epsilon; large ones a ceiling, as in ReLU6.
STYLES = ("normal", "uniform", "small", "large")


class Sizes(NamedTuple):
    """For the axes whose size the graph leaves open."""

    steps: int
    height: int
    width: int


USUAL_SIZES = Sizes(7, 32, 32)
OTHER_SIZES = Sizes(40, 37, 45), Sizes(12, 64, 96)


@dataclass
class Batch:
    inputs: list[Array]
    labels: list[Array]
    seed: int
    lengths: Array | None = None
    special: str = ""  # an unusual value that it holds, which TF1 itself may refuse


@dataclass(frozen=True)
class Generator:
    """Batches with ragged lengths, id 0, repeated ids and rows of a table that no id names."""

    runner: GraphRunner
    inputs: list[InputSpec]
    labels: Sequence[InputSpec] = ()
    sizes: Sizes = USUAL_SIZES
    zero_is_padding: bool = True  # it is, unless the port is told the lengths as TF1 is

    @cached_property
    def _words(self) -> list[bytes]:
        flow = self.runner.flow
        lists = [node for node in flow.nodes.values() if _is_vocabulary(self.runner, node)]
        texts = [flow.constant(node.output) for node in lists]
        return [word for text in texts if text is not None for word in text.flat] + [b"?"]

    @property
    def has_open_sizes(self) -> bool:
        return any(None in (source.shape or ())[1:] for source in self.inputs)

    def make(self, rows: int, style: str, seed: int) -> Batch:
        random = np.random.default_rng(seed)
        shapes = [self._shape(source, rows) for source in self.inputs]
        sparse = sparse_parts(self.runner, rows, random)
        steps = next((shape[1] for shape in shapes if len(shape) > 1), 2)
        lengths = random.integers(1, steps + 1, shapes[0][0])
        lengths[:2] = [steps, max(steps // 2, 1)][: len(lengths)]
        ragged = any(source.kind in ("lengths", "mask") for source in self.inputs)
        inputs = []
        for source, shape in zip(self.inputs, shapes, strict=True):
            values = self._values(source, shape, style, lengths, random)
            pads = source.kind == "ids" or (ragged and source.kind == "values" and len(shape) == 3)
            if pads and shape[:2] == (len(lengths), steps) and source.limit != BYTE:
                values[np.arange(steps) >= lengths[:, None]] = 0
            inputs.append(sparse.get(source.tensor, values))
        labels = self.make_labels(rows if sparse else len(lengths), style, seed, lengths)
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

    def _shape(self, source: InputSpec, rows: int) -> tuple[int, ...]:
        first, *others = source.shape or [None]
        steps, *image = self.sizes
        free = itertools.cycle(image if len(others) > 2 else [steps])
        return (first or rows, *(size or next(free) * source.scale for size in others))

    def _values(
        self, source: InputSpec, shape: tuple[int, ...], style: str, lengths: Array, random: Any
    ) -> Array:
        values: Array
        if source.kind == "lengths":
            values = lengths
        elif source.kind == "mask" and (along := _axis_of_steps(shape)):
            valid = np.arange(shape[along]) < np.resize(lengths, shape[0])[:, None]
            others = tuple(axis for axis in range(1, len(shape)) if axis != along)
            values = np.broadcast_to(np.expand_dims(valid, others), shape)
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


def _axis_of_steps(shape: tuple[int, ...]) -> int | None:
    """A mask without one is a flag for each row."""
    return next((axis for axis, size in enumerate(shape) if axis and size > 1), None)


def _is_vocabulary(runner: GraphRunner, node: Node) -> bool:
    readers = runner.flow.children(node)
    fills = any(re.match("InitializeTable|LookupTableImport|Equal", n.op) for n in readers)
    return node.op == "Const" and fills and node.attr["dtype"].type == tf.string.as_datatype_enum
