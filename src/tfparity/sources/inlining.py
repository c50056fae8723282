"""Lay TF2's function calls out in line, so that each tensor has a name and can be fetched."""

from collections import deque
from typing import Any

from tfparity._internals.ops import op_definition
from tfparity.graph.flow import Flow, ops, tensor_name
from tfparity.graph.limits import named_functions
from tfparity.graph.noise import RANDOM
from tfparity.graph.parts import free_name, rewire

CALLS = ops("PartitionedCall StatefulPartitionedCall")
# TF2 makes a function's results wait for these too, though they change nothing.
READS = ops("ReadVariableOp ResourceGather ResourceGatherNd VariableShape NoOp LookupTableFindV2")


def inline_calls(graph_def: Any) -> dict[str, str]:
    """Change the graph in place, and give the tensor that now holds each result of a call.

    A call stays as an `IdentityN` of its results, for those who know it by name.
    """
    functions = {function.signature.name: function for function in graph_def.library.function}
    taken = {node.name for node in graph_def.node}
    results: dict[str, str] = {}
    queue = deque(node for node in graph_def.node if node.op in CALLS)
    if queue and any(node.op in ("Switch", "Enter") for node in graph_def.node):
        flow = Flow(graph_def)  # in a v1 loop or branch, a constant would need an edge into it
        queue = deque(node for node in queue if flow.fetchable(flow[node.name]))
    while queue:
        call = queue.popleft()
        if function := functions.get(call.attr["f"].func.name):
            added = _lay_out(call, function, graph_def, taken)
            queue.extend(node for node in added if node.op in CALLS)
            data = (tensor for tensor in call.input if not tensor.startswith("^"))
            results |= {f"{call.name}:{index}": tensor for index, tensor in enumerate(data)}
    for key, tensor in results.items():
        while tensor in results:
            tensor = results[key] = results[tensor]
    rewire(graph_def, results)
    return results


def _lay_out(call: Any, function: Any, graph_def: Any, taken: set[str]) -> list[Any]:
    scope = "".join(call.name.rpartition("/")[:2])
    inner = {node.name: node for node in function.node_def}
    names = {name: free_name(scope + name, taken) for name in inner}
    waits = [tensor for tensor in call.input if tensor.startswith("^")]
    parameters = [parameter.name for parameter in function.signature.input_arg]
    arguments = dict(zip(parameters, map(tensor_name, call.input), strict=False))

    def outside(tensor: str) -> str:
        if tensor.startswith("^"):
            name = tensor[1:]
            return "^" + (names[name] if name in names else arguments[name].partition(":")[0])
        if tensor in arguments:
            return arguments[tensor]
        name, output, index = tensor.split(":")
        return f"{names[name]}:{_first_index(inner[name], output) + int(index)}"

    effects = [name for name in function.control_ret.values() if _changes(inner[name], graph_def)]
    added = []
    for node in function.node_def:
        added.append(copy := graph_def.node.add())
        copy.CopyFrom(node)
        copy.name = names[node.name]
        copy.attr.pop("_class", None)
        copy.input[:] = map(outside, node.input)
        if node.op == "Identity" and f"{node.name}:output:0" in function.ret.values():
            copy.input[1:] = [f"^{names[name]}" for name in effects]
        elif node.input and all(tensor in arguments for tensor in node.input):
            copy.input.extend(waits)

    returned = [outside(function.ret[result.name]) for result in function.signature.output_arg]
    types = list(call.attr["Tout"].list.type)
    call.op = "IdentityN" if returned else "NoOp"
    call.input[:] = [*returned, *waits, *(f"^{names[name]}" for name in effects)]
    call.ClearField("attr")
    call.ClearField("experimental_type")
    if returned:
        call.attr["T"].list.type[:] = types
    return added


def _changes(node: Any, graph_def: Any) -> bool:
    """Whether an op has an effect, itself or in the functions that it calls."""
    if called := set(named_functions(node.attr)):
        bodies = (f.node_def for f in graph_def.library.function if f.signature.name in called)
        return any(_changes(inner, graph_def) for body in bodies for inner in body)
    definition = op_definition(node.op)
    return definition is None or (definition.is_stateful and node.op not in READS | RANDOM.keys())


def _first_index(node: Any, output: str) -> int:
    """In a function, a tensor is named by its output, which may be a list."""
    definition, index = op_definition(node.op), 0
    for each in definition.output_arg if definition else ():
        if each.name == output:
            return index
        if each.number_attr:
            index += node.attr[each.number_attr].i
        else:
            index += len(node.attr[each.type_list_attr].list.type) if each.type_list_attr else 1
    return 0  # the op is unknown, and will be refused
