"""Run only a part of a traced function."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import tensorflow as tf

from tfparity._internals.functions import edited_call
from tfparity.training.graphs.safe_ops import READS


class Pruned:
    """What a concrete function needs for some outputs, and for all effects but some.

    Args:
        function: Its outputs are tensors.
        outputs: The places of those that are wanted.
        idle: Variables that need not be written. They still are, if anything else waits for that.
    """

    def __init__(self, function: Any, outputs: Sequence[int], idle: Collection[Any]) -> None:
        whole = function.function_def
        nodes = {node.name: node for node in whole.node_def}
        captures = whole.signature.input_arg[-len(function.captured_inputs) :]
        handles = {
            arg.name: id(value)
            for arg, value in zip(captures, function.captured_inputs, strict=False)
            if value.dtype == tf.resource
        }
        users = defaultdict(set)
        for node in nodes.values():
            for name in handles.keys() & set(node.input):
                users[handles[name]].add(node.name)
        skipped = {id(variable.handle) for variable in idle}
        optional = {name for key in skipped for name in users.get(key, ())}
        optional -= {name for key in users.keys() - skipped for name in users[key]}

        wanted = [whole.signature.output_arg[place] for place in outputs]
        results = {arg.name: whole.ret[arg.name] for arg in wanted}
        operations = function.graph.get_operations()
        effects = [op.name for op in operations if op.op_def.is_stateful and op.name in nodes]
        effects = [name for name in effects if name not in optional]
        ends = [_without_waiting(nodes, tensor) for tensor in results.values()]
        kept = _needed(nodes, [*ends, *effects])
        self._used = {key for key, names in users.items() if names & kept}
        self._written = {
            key
            for key, names in users.items()
            if any(nodes[n].op not in READS for n in names & kept)
        }

        part = type(whole)(attr=whole.attr, arg_attr=whole.arg_attr)
        part.signature.input_arg.extend(whole.signature.input_arg)
        part.signature.output_arg.extend(wanted)
        part.signature.is_stateful = True
        part.signature.control_output.extend(effects)
        part.node_def.extend(node for name, node in nodes.items() if name in kept)
        part.ret.update(zip(results, ends, strict=True))
        part.control_ret.update({name: name for name in effects})
        self.call = edited_call(function, part)

    def uses(self, variable: Any) -> bool:
        return id(variable.handle) in self._used

    def may_write(self, variable: Any) -> bool:
        return id(variable.handle) in self._written


def _node_of(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]


def _without_waiting(nodes: dict[str, Any], output: str) -> str:
    """`tf.function` returns copies of its results, which wait for every effect."""
    copy = nodes.get(_node_of(output))
    return str(copy.input[0]) if copy is not None and copy.op == "Identity" else output


def _needed(nodes: dict[str, Any], ends: Iterable[str]) -> set[str]:
    found: set[str] = set()
    waiting = list(ends)
    while waiting:
        if (name := _node_of(waiting.pop())) in nodes and name not in found:
            found.add(name)
            waiting += nodes[name].input
    return found
