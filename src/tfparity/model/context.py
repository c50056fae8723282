"""What an idiom may ask about the graph around the op that it is matching."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from tfparity.graph.simplify.families import NOISE, PRODUCTS
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import (
    Mode,
    Op,
    Size,
    Value,
    bodies,
    ops_of,
    stored_in,
    with_bodies,
)
from tfparity.model.averages import Average, find_averages, forward_writes


class Context:
    def __init__(
        self, graph: Simplified, inputs: Sequence[Value], outputs: Sequence[Value], *, trains: bool
    ) -> None:
        self.graph, self.make, self.inputs = graph, graph.make, tuple(inputs)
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

    def is_data(self, value: Value) -> bool:
        """Whether it is computed from the inputs, from noise or by a product."""
        return value in self._data

    @cached_property
    def _data(self) -> set[Value]:
        data = {*self.inputs, *self.outputs}
        for op in self.ops:
            if is_costly(op) or not data.isdisjoint(op.inputs):
                data.add(op)
                data.update(op.inputs[:1] if op.type == "Item" else ())
        return data

    @cached_property
    def finishing_losses(self) -> set[Op]:
        """The ops after the last product that lead to scalar outputs only."""
        ends = [*(x for x in self.outputs if x.shape != ()), *filter(is_costly, self.ops)]
        return set(self.ops).difference(ops_of(ends))

    def forced(self, *, training: bool) -> dict[str, bool]:
        """The arguments for a layer that is in one mode, whichever the graph is in."""
        usual = ("training",) if training else ("inference",)
        return {} if self.modes == usual else {"training": training}

    @cached_property
    def loops(self) -> dict[frozenset[Stored], list[Op]]:
        """By the arrays that they read."""
        found = defaultdict(list)
        for op in self.ops:
            if op.type == "Scan":
                found[frozenset(stored_in([op]))].append(op)
        return found

    @cached_property
    def draws(self) -> list[Op]:
        return [op for op in self.ops if op.type in NOISE]

    @cached_property
    def writes(self) -> dict[str, Op]:
        return forward_writes(self.graph)

    @cached_property
    def averages(self) -> dict[Value, Average]:
        return find_averages(self.writes)


def is_costly(op: Op) -> bool:
    """Whether an op must not be worked out twice."""
    return op.type in PRODUCTS or op.type in NOISE or bool(bodies(op))
