"""A lifted model as steps that can be run again: its layers, and its other ops one by one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import tensorflow as tf

from tfparity.graph.flow import Array
from tfparity.graph.simplify.families import PRODUCTS
from tfparity.graph.simplify.running import run
from tfparity.graph.simplify.values import (
    Mode,
    Op,
    Size,
    Value,
    ops_of,
    stored_in,
    with_bodies,
)
from tfparity.model.blocks import Layer, Network
from tfparity.ports.tracing import Call

type Values = Mapping[Value, Array]


@dataclass(eq=False)
class Step:
    """The values that steps hand each other are the edges."""

    inputs: list[Value]
    outputs: list[Value]
    run: Callable[..., list[Array]]  # on `Values`. A stock layer also takes edits and arguments
    layer: Layer | None = None  # without one, it is its last op and what prepares that
    ops: Sequence[Op] = ()  # none for a call of a stock layer, which is read from its config
    call: Call | None = None  # in the port, the innermost one that it is part of
    # It has a kernel or a table. Two such steps do not agree by chance.
    anchors: bool = False
    measured: Sequence[Value] = ()  # edges of which it reads only the size

    @property
    def kind(self) -> str:
        return self.layer.kind.removeprefix("compat.") if self.layer else self.ops[-1].type


def truncates(op: Op) -> bool:
    return op.type == "Cast" and "int" in op.dtype and "float" in op.inputs[0].dtype


@dataclass
class Side:
    steps: list[Step]  # in running order
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    values: dict[Value, Array]  # of every edge
    weights: Mapping[str, Array]  # by the names that a `Stored` has
    # Calls that handed on an edge as it was, as a dropout does in inference.
    idle: dict[Value, Call] = field(default_factory=dict)

    @cached_property
    def makers(self) -> dict[Value, Step]:
        return {edge: step for step in self.steps for edge in step.outputs}

    @cached_property
    def _places(self) -> dict[Step, int]:
        return {step: place for place, step in enumerate(self.steps)}

    def leading_to(
        self, edges: Iterable[Value], stop: Callable[[Value], bool], most: int | None = None
    ) -> list[Step] | None:
        """The steps from the edges at which to `stop` on to these. None for more than `most`."""
        found, stack = set[Step](), list(edges)
        while stack:
            edge = stack.pop()
            if (step := self.makers.get(edge)) and step not in found and not stop(edge):
                found.add(step)
                stack += step.inputs
                if most is not None and len(found) > most:
                    return None
        return sorted(found, key=self._places.__getitem__)

    def upstream(self, edges: Iterable[Value]) -> set[Value]:
        edges = list(edges)
        steps = self.leading_to(edges, lambda _: False) or ()
        return {*edges, *(edge for step in steps for edge in step.inputs)}

    def rerun(self, steps: Iterable[Step], given: Values) -> dict[Value, Array]:
        values = {**self.values, **given}
        for step in steps:
            values.update(zip(step.outputs, step.run(values), strict=True))
        return values


def entries(steps: Sequence[Step]) -> list[Value]:
    """The edges that these steps read from others."""
    own = {edge for step in steps for edge in step.outputs}
    return list(dict.fromkeys(x for step in steps for x in step.inputs if x not in own))


def steps_of(network: Network, constants: Values, mode: Mode, opened: Sequence[str]) -> list[Step]:
    """`constants` has weights and draws. Layers of the kinds in `opened` are taken apart."""
    steps, edges = [], set(network.inputs)

    def add(outputs: Sequence[Value], layer: Layer | None) -> None:
        ops = ops_of(outputs, edges)
        read = [x for op in ops for x in op.inputs]
        inputs = [x for x in dict.fromkeys([*(layer.reads if layer else ()), *read]) if x in edges]
        measured = [x.of for x in read if isinstance(x, Size) and x.of in edges]
        inner, stored = with_bodies(ops), stored_in(ops)
        own: list[Value] = [*stored, *inner]
        given = {x: constants[x] for x in own if x in constants}
        again = _runner(outputs, [*dict.fromkeys([*inputs, *measured])], given, mode)
        anchors = any(op.type in PRODUCTS or op.type == "GatherV2" for op in inner) and any(
            len(each.shape) > 1 and "float" in each.dtype for each in stored
        )
        steps.append(Step(inputs, [*outputs], again, layer, ops, None, anchors, measured))
        edges.update(outputs)

    for block in network.blocks:
        if block.layer and block.layer.kind not in opened:
            add(block.outputs, block.layer)
            continue
        data = set[Op]()
        for op in block.ops:
            if op in block.outputs or any(x in edges or x in data for x in op.inputs):
                data.add(op)
                if op not in edges and op.dtype not in ("", "variant", "resource"):
                    add([op], None)
    return steps


def _runner(
    outputs: Sequence[Value], needs: Sequence[Value], constants: Values, mode: Mode
) -> Callable[[Values], list[Array]]:
    """A search runs a step many times, so it is traced once for each shape."""

    @tf.function(autograph=False)
    def traced(*tensors: tf.Tensor) -> list[tf.Tensor]:
        return run(outputs, {**constants, **dict(zip(needs, tensors, strict=True))}, mode)

    def again(values: Values) -> list[Array]:
        tensors = [tf.convert_to_tensor(values[edge], edge.dtype) for edge in needs]
        return [np.asarray(x) for x in traced.get_concrete_function(*tensors)(*tensors)]

    return again


def evaluate(edges: Sequence[Value], given: Values, mode: Mode) -> list[Array]:
    return [np.asarray(tensor) for tensor in run(edges, given, mode)] if edges else []
