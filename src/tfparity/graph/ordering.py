"""Settle TF1's races: a read that is not ordered against a write comes before the write.

Within one run, TF1 may read a variable before or after its update, and differently each time.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from tfparity.graph.flow import VARIABLES, Flow, Node


def reads_before_writes(graph_def: Any, flow: Flow, written: Callable[[Node], list[str]]) -> None:
    """Give each such read a copy of the variable, and make the writes wait for the copy."""
    writes = defaultdict(list)
    for node in flow.nodes.values():
        for name in written(node):
            if node.name != f"{name}/Assign" and not node.caller and not flow.in_loop(node):
                writes[name].append(node)
    bits = {n.name: 1 << i for i, n in enumerate({n: 0 for each in writes.values() for n in each})}
    order = flow.in_order(flow.nodes) if bits else []
    follows = _spread(order, flow.prerequisites, bits)
    precedes = _spread(order[::-1], flow.dependants, bits)

    protos = {node.name: node for node in graph_def.node}
    for name, nodes in writes.items():
        own = sum(bits[node.name] for node in set(nodes))
        racing = [
            (reader, index)
            for reader, index in _reads(flow, flow[name])
            if not follows[reader.name] & own and ~precedes[reader.name] & own
        ]
        if racing and name in protos:
            copy = _add_copy(graph_def, flow[name])
            for node in nodes:
                protos[node.name].input.append(f"^{copy}")
            for reader, index in racing:
                _read_copy(protos[reader.name], index, copy)


def _spread(
    order: list[Node], neighbours: Callable[[Node], list[Node]], bits: dict[str, int]
) -> dict[str, int]:
    """For each node, the bits of the writes that it is, or that lie beyond its neighbours."""
    reached: dict[str, int] = {}
    for node in order:
        mask = bits.get(node.name, 0)
        for other in neighbours(node):
            mask |= reached.get(other.name, 0)
        reached[node.name] = mask
    return reached


def _reads(flow: Flow, variable: Node) -> Iterator[tuple[Node, int]]:
    """The `Identity` of a ref variable shares its memory, so the ops after it are what reads."""
    assert variable.op in VARIABLES
    for reader, index in flow.readers(variable):
        if reader.op == "ReadVariableOp" and not reader.caller:
            yield reader, index
        elif reader.op == "Identity" and variable.op != "VarHandleOp":
            yield from (read for read in flow.readers(reader) if not read[0].caller)


def _add_copy(graph_def: Any, variable: Node) -> str:
    # A resource variable copies itself when it is written while a read of it is still in use.
    op, key = ("ReadVariableOp", "dtype") if variable.op == "VarHandleOp" else ("DeepCopy", "T")
    node = graph_def.node.add(name=f"{variable.name}/before_the_step", op=op, input=[variable.name])
    node.attr[key].type = variable.attr["dtype"].type
    return str(node.name)


def _read_copy(reader: Any, index: int, copy: str) -> None:
    reader.input[index] = copy
    if reader.op == "ReadVariableOp":
        reader.op, reader.attr["T"].type = "Identity", reader.attr["dtype"].type
        del reader.attr["dtype"]
