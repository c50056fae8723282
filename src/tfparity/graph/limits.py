"""Refuse a graph that is malformed, or that would take memory or time without end."""

import math
from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfparity.errors import InputError
from tfparity.graph.flow import Array, node_name

MOST_NUMBERS = 2**29  # in one tensor, unless the checkpoint itself holds more
MOST_NODES = 2_000_000  # with every function laid out where it is called
DEEPEST_CALL = 100
RUN_SECONDS = 600
LOOP_SECONDS = 20  # for a graph with a loop, plus one for each megabyte of the model


def all_nodes(graph_def: Any) -> Iterator[Any]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def require_whole(graph_def: Any, path: Path) -> None:
    if not graph_def.node:
        raise InputError(f"{path} holds no graph: it is truncated, corrupt or another kind of file")
    _require_order(graph_def.node, [], path)
    for function in graph_def.library.function:
        arguments = [argument.name for argument in function.signature.input_arg]
        _require_order(function.node_def, arguments, path)
    _require_modest_calls(graph_def, path)


def _require_order(nodes: Sequence[Any], arguments: list[str], path: Path) -> None:
    """Each input exists, and only a loop's own back edge leads in a circle."""
    inputs: dict[str, list[str]] = {name: [] for name in arguments}
    for node in nodes:
        if node.name in inputs:
            raise InputError(f"{path} is corrupt: it has two nodes named {node.name}")
        inputs[node.name] = [node_name(tensor) for tensor in node.input]
    for name, sources in inputs.items():
        if missing := [source for source in sources if source not in inputs]:
            raise InputError(f"{path} is truncated or corrupt: {name} reads missing {missing[0]}")
    inputs |= {node.name: [] for node in nodes if node.op.endswith("NextIteration")}
    try:
        TopologicalSorter(inputs).prepare()
    except CycleError as error:
        raise InputError(f"{path} is corrupt: {error.args[1][0]} depends on itself") from None


def named_functions(attributes: Mapping[str, Any]) -> Iterator[str]:
    """The functions that a node's attributes name, and that theirs name in turn."""
    for value in attributes.values():
        for function in (value.func, *value.list.func):
            if function.name:
                yield function.name
                yield from named_functions(function.attr)


def _require_modest_calls(graph_def: Any, path: Path) -> None:
    bodies = {function.signature.name: function.node_def for function in graph_def.library.function}
    bodies[""] = graph_def.node
    calls = {
        name: [
            called
            for node in nodes
            for called in (node.op, *named_functions(node.attr))
            if called and called in bodies
        ]
        for name, nodes in bodies.items()
    }
    try:
        callees_first = list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        raise InputError(f"in {path}, the function {error.args[1][0]} calls itself") from None
    sizes: dict[str, int] = {}
    depths: dict[str, int] = {}
    for name in callees_first:
        sizes[name] = len(bodies[name]) + sum(sizes[called] for called in calls[name])
        depths[name] = 1 + max((depths[called] for called in calls[name]), default=0)
        if sizes[name] > MOST_NODES or depths[name] > DEEPEST_CALL:
            raise InputError(
                f"{path} is too large: the limits are {MOST_NODES:,} ops, counting every call of "
                f"a function, and {DEEPEST_CALL} nested calls"
            )


def require_modest_constants(graph_def: Any, values: Mapping[str, Array]) -> None:
    """A few bytes can declare a constant of any size, and importing may fill it."""
    most = _most_numbers(values)
    for node in all_nodes(graph_def):
        if node.op == "Const":
            tensor = node.attr["value"].tensor
            shape = [dim.size for dim in tensor.tensor_shape.dim]
            _require_modest(node.name, shape, most)
            stored = (
                len(tensor.tensor_content) if tensor.dtype == tf.float32.as_datatype_enum else 0
            )
            if stored and stored != tf.float32.size * math.prod(shape):
                raise InputError(f"the TF1 graph is corrupt: {node.name} does not fill {shape}")


def require_modest_tensors(graph: Any, values: Mapping[str, Array]) -> None:
    """Every tensor of an imported graph, as far as its shape is known."""
    most = _most_numbers(values)
    for operation in graph.get_operations():
        for tensor in operation.outputs:
            if tensor.shape.rank:
                _require_modest(tensor.name, tensor.shape.as_list(), most)


def _most_numbers(values: Mapping[str, Array]) -> int:
    return max(MOST_NUMBERS, sum(value.size for value in values.values()))


def _require_modest(name: str, shape: Sequence[int | None], most: int) -> None:
    if math.prod(size or 1 for size in shape) > most:
        raise InputError(
            f"the TF1 graph is too large: {name} has shape {list(shape)}, and the limit is "
            f"{most:,} numbers in one tensor"
        )


def seconds_per_run(graph_def: Any, values: Mapping[str, Array]) -> int:
    """Nothing tells an endless loop from a long one, except that a small model cannot be slow."""
    if not any(node.op.endswith(("LoopCond", "While")) for node in all_nodes(graph_def)):
        return RUN_SECONDS
    size: int = graph_def.ByteSize() + sum(value.nbytes for value in values.values())
    return min(LOOP_SECONDS + size // 10**6, RUN_SECONDS)
