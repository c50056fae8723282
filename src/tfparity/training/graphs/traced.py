"""A function from tensors to tensors, as a graph that can be read."""

import time
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property
from typing import Any

import tensorflow as tf

from tfparity._internals import functions

type Columns = list[tf.Tensor]

SHAPE_OPS = {"Shape", "ShapeN"}
CONTROL_FLOW = {f"{prefix}{op}" for op in ("While", "If", "Case") for prefix in ("", "Stateless")}


def concrete(function: Callable[..., Any], specs: Any, *, xla: bool = False) -> Any:
    """`function` of one argument, traced without AutoGraph, as in `fit`."""
    return tf.function(function, autograph=False, jit_compile=xla).get_concrete_function(specs)


def vetted_kernel(function: Callable[[Columns], Columns], tensors: Columns) -> Columns:
    """Inside a trace: call `function` under XLA. The caller has seen to it that this is safe."""

    def tfparity_vetted() -> Columns:  # what it captures, XLA can take for a constant
        return function(tensors)

    return list(tf.function(tfparity_vetted, autograph=False, jit_compile=True)())


def _called_ops(ops: Iterable[tf.Operation]) -> list[tf.Operation]:
    graphs = [graph for op in ops for graph in functions.called_graphs(op)]
    inner = [op for g in graphs if g.name != "tfparity_vetted" for op in g.get_operations()]
    return inner + _called_ops(inner) if inner else []


def specs_of(tensors: Iterable[tf.Tensor]) -> list[tf.TensorSpec]:
    return [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors]


def is_given(op: tf.Operation) -> bool:
    """Whether an op's results are there without running anything."""
    if op.type in SHAPE_OPS:
        return all(tensor.shape.is_fully_defined() for tensor in op.inputs)
    return op.type in ("Const", "Placeholder")


def awaited(op: tf.Operation) -> list[tf.Operation]:
    before = [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    return [each for each in before if not is_given(each)]


def ancestors(
    ends: Iterable[tf.Operation], without: Container[tf.Operation] = ()
) -> set[tf.Operation]:
    """The ops that must run for `ends`, themselves included."""
    found: set[tf.Operation] = set()
    waiting = [op for op in ends if not is_given(op)]
    while waiting:
        if (op := waiting.pop()) not in found and op not in without:
            found.add(op)
            waiting += awaited(op)
    return found


def running_ops(graph: Any) -> dict[tf.Operation, int]:
    """With their places: as they were made, but for the inputs that a loop's gradient gave it."""
    needed = ancestors([*(tensor.op for tensor in graph.outputs), *graph.control_outputs])
    ordered: dict[tf.Operation, int] = {}
    waiting = [op for op in reversed(graph.get_operations()) if op in needed]
    while waiting:
        missing = [op for op in awaited(waiting[-1]) if op not in ordered]
        waiting += missing
        if not missing:
            ordered.setdefault(waiting.pop(), len(ordered))
    return ordered


class Traced:
    def __init__(self, function: Callable[[Columns], Any], specs: Sequence[tf.TensorSpec]) -> None:
        self.specs, started = list(specs), time.perf_counter()
        self.function = concrete(function, self.specs)
        self.seconds = time.perf_counter() - started
        self.graph = self.function.graph
        self.inputs: Columns = self.graph.inputs[: len(specs)]

    def __call__(self, columns: Columns) -> Columns:
        """Inside another trace: the function's results, as a flat list."""
        results = tf.nest.flatten(self.function(list(columns)), expand_composites=True)
        return [result for result in results if result is not None]

    @cached_property
    def captures(self) -> list[tuple[tf.Tensor, tf.Tensor]]:
        """Each placeholder for something outside, such as a variable, with that thing."""
        placeholders = self.graph.inputs[len(self.specs) :]
        return list(zip(placeholders, self.function.captured_inputs, strict=True))

    @cached_property
    def ends(self) -> list[tf.Operation]:
        return [*(tensor.op for tensor in self.graph.outputs), *self.graph.control_outputs]

    @cached_property
    def ops(self) -> dict[tf.Operation, int]:
        return running_ops(self.graph)

    @cached_property
    def inner_ops(self) -> list[tf.Operation]:
        """The ops of the functions, branches and loops that it calls, apart from vetted kernels."""
        return _called_ops(self.ops)

    def readers(self, tensor: tf.Tensor) -> set[tf.Operation]:
        return {op for op in tensor.consumers() if op in self.ops}

    def compiled(
        self, *, xla: bool, one_thread: bool = False
    ) -> Callable[[Sequence[tf.Tensor]], Columns]:
        """For calls from Python. A loop or a branch overrules `one_thread`."""
        if xla:
            return functions.direct_call(concrete(self, self.specs, xla=True))
        ops = [*self.graph.get_operations(), *self.inner_ops] if one_thread else []
        one_thread &= CONTROL_FLOW.isdisjoint(op.type for op in ops)
        return functions.direct_call(self.function, one_thread=one_thread)
