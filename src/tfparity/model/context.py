"""What an idiom may ask about the graph around the op that it is matching."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from tfparity.errors import InputError
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Mode, Op, Size, Value, ops_of, stored_in, with_bodies

WRITERS = ("Assign", "AssignSub", "AssignVariableOp", "AssignSubVariableOp")


class Context:
    def __init__(self, graph: Simplified, outputs: Sequence[Value], *, trains: bool) -> None:
        self.graph, self.make = graph, graph.make
        self.outputs, self.ops, self.trains = tuple(outputs), ops_of(outputs), trains
        self._readers: dict[Value, list[Op]] = defaultdict(list)
        for op in self.ops:
            for value in dict.fromkeys(x.of if isinstance(x, Size) else x for x in op.inputs):
                self._readers[value].append(op)

    def readers(self, value: Value) -> list[Op]:
        """The ops on the way to the outputs that read a value, if only for its size."""
        return self._readers.get(value, [])

    def items(self, op: Op) -> list[Value | None]:
        """Each result of an op that has several, or None for one that nothing reads."""
        read = {item.attrs["index"]: item for item in self.readers(op) if item.type == "Item"}
        return [read.get(index) for index in range(len(op.results))]

    @cached_property
    def modes(self) -> tuple[Mode, ...]:
        if any(op.type == "ByMode" for op in with_bodies(self.ops)):
            return ("inference", "training")
        return ("training",) if self.trains else ("inference",)

    def is_weight(self, value: Value) -> bool:
        """Some ways of freezing a graph leave no trace of which constants were variables."""
        if not isinstance(value, Stored) or "float" not in value.dtype:
            return False
        return value.kind != "constant" or not self._has_variables

    @cached_property
    def _has_variables(self) -> bool:
        return any(stored.kind == "variable" for stored in stored_in(self.ops))

    def writes_to(self, variable: Stored) -> dict[str, Op]:
        """The ops that assign to a variable or subtract from it, by their raw names."""
        found = {}
        for name in self._writers.get(variable.names[0], ()):
            try:
                write = self.graph.value(name)
            except InputError:  # it is inside a loop
                continue
            found |= {name: write} if isinstance(write, Op) else {}
        return found

    @cached_property
    def _writers(self) -> dict[str, list[str]]:
        found, nodes = defaultdict(list), self.graph.nodes
        for node in nodes.of_kind(*WRITERS):
            target = nodes.source(node)
            while target.op.endswith(("Switch", "Identity")):
                target = nodes.source(target)
            found[target.name].append(node.name)
        return found
