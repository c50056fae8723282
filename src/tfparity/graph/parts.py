"""Take a `GraphDef` apart and join its pieces, without importing it."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

import tensorflow as tf

from tfparity.graph.flow import node_name, tensor_name
from tfparity.graph.limits import named_functions


def rewire(graph_def: Any, instead: Mapping[str, str]) -> None:
    """Make the readers of each tensor read another."""
    for node in graph_def.node:
        for index, tensor in enumerate(node.input):
            node.input[index] = instead.get(tensor_name(tensor), tensor)


def needed_for(graph_def: Any, wanted: Iterable[str], stop: Container[str] = ()) -> set[str]:
    """The nodes that run when these are fetched, and the tensors in `stop` are fed."""
    inputs = {node.name: node.input for node in graph_def.node}
    found, stack = set(), list(wanted)
    while stack:
        tensor = stack.pop()
        if tensor_name(tensor) not in stop and (name := node_name(tensor)) not in found:
            found.add(name)
            stack += inputs.get(name, ())
    return found


def part_of(graph_def: Any, names: Container[str]) -> Any:
    """A graph of these nodes, with the functions that they call."""
    part = tf.compat.v1.GraphDef(versions=graph_def.versions)
    part.node.extend(node for node in graph_def.node if node.name in names)
    unused = {function.signature.name: function for function in graph_def.library.function}
    callers = list(part.node)
    for node in callers:
        node.attr.pop("_class", None)  # it may name a node that is left out
        for name in (node.op, *named_functions(node.attr)):
            if name in unused:
                part.library.function.append(unused.pop(name))
                callers += part.library.function[-1].node_def
    return part


def free_name(name: str, taken: set[str]) -> str:
    """`name`, with a number if need be. It is added to `taken`."""
    found, number = name, 0
    while found in taken:
        found = f"{name}_{(number := number + 1)}"
    taken.add(found)
    return found


def fillers(graph_def: Any, tables: Container[str]) -> list[str]:
    """The ops that fill these lookup tables."""
    return [
        node.name
        for node in graph_def.node
        if node.op.startswith(("InitializeTable", "LookupTableImport"))
        and node_name(node.input[0]) in tables
    ]


def with_fillers(graph_def: Any, names: set[str]) -> set[str]:
    """These nodes, and all that it takes to fill the tables among them."""
    return names | needed_for(graph_def, fillers(graph_def, names))
