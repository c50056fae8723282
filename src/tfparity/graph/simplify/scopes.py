"""The nodes of a raw graph or of one function, and the way that v1 control flow nests in them."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tfparity.errors import InputError
from tfparity.graph.simplify import definitions
from tfparity.graph.simplify.values import Value

type Tensor = tuple[str, int]  # a node, and which of its outputs


def plain_kind(node: Any) -> str:
    return str(node.op).removeprefix("Ref")


@dataclass
class Frame:
    """A v1 loop. Each state enters, is merged with its next value, and is switched to its exit."""

    merges: list[Any] = field(default_factory=list)
    condition: Tensor = ("", 0)


class Nodes:
    def __init__(self, nodes: Iterable[Any]) -> None:
        self._by_name = {node.name: node for node in nodes}

    def __getitem__(self, name: str) -> Any:
        if name not in self._by_name:
            raise InputError(f"the graph has no node {name}")
        return self._by_name[name]

    def tensor(self, name: str) -> Tensor:
        """A graph writes `node:index`, and a function `node:result:index`."""
        match name.lstrip("^").split(":"):
            case [node, result, index]:
                return node, definitions.first_index(self[node], result) + int(index)
            case [node, index]:
                return node, int(index)
        return name.lstrip("^"), 0

    def inputs(self, node: Any) -> list[Tensor]:
        return [self.tensor(name) for name in node.input if not name.startswith("^")]

    def source(self, node: Any, place: int = 0) -> Any:
        return self[self.tensor(node.input[place])[0]]

    def of_kind(self, *kinds: str) -> list[Any]:
        return [node for kind in kinds for node in self._by_kind[kind]]

    @cached_property
    def _by_kind(self) -> dict[str, list[Any]]:
        found = defaultdict(list)
        for node in self._by_name.values():
            found[plain_kind(node)].append(node)
        return found

    def in_loop_head(self, merge: Any) -> bool:
        return any(plain_kind(self[name]) == "NextIteration" for name, _ in self.inputs(merge))

    @cached_property
    def frames(self) -> dict[str, Frame]:
        """The loop of each Merge that holds a state."""
        by_name: dict[bytes, Frame] = defaultdict(Frame)
        found = {}
        for merge in filter(self.in_loop_head, self.of_kind("Merge")):
            found[merge.name] = by_name[self.source(merge).attr["frame_name"].s]
            found[merge.name].merges.append(merge)
        for switch in self.of_kind("Switch"):
            flag = self.source(switch, 1)
            if flag.op == "LoopCond" and self.source(switch).name in found:
                found[self.source(switch).name].condition = self.inputs(flag)[0]
        return found

    def guard(self, tensor: Tensor) -> tuple[Tensor, bool] | None:
        """The flag of the innermost v1 branch that a tensor is in, and which side it is on."""
        queue, seen = deque([tensor]), {tensor}
        while queue:
            name, index = queue.popleft()
            node, kind = self[name], plain_kind(self[name])
            if kind == "Switch" and self.source(node, 1).op != "LoopCond":
                return self.inputs(node)[1], bool(index)
            before = [self.tensor(each) for each in node.input]
            if kind == "Merge" and name not in self.frames:  # an inner branch: go on from its flag
                before = [inner[0] for inner in [self.branch_of(node)] if inner]
            queue += [each for each in before if each not in seen]
            seen.update(before)
        return None

    def branch_of(self, merge: Any) -> tuple[Tensor, Tensor, Tensor] | None:
        """The flag that a Merge goes by, and its inputs for false and for true."""
        inputs = self.inputs(merge)
        for own, other in (inputs, inputs[::-1]) if len(inputs) == 2 else ():
            if guard := self.guard(own):
                flag, side = guard
                return (flag, other, own) if side else (flag, own, other)
        return None

    def merges_beside(self, merge: Any) -> dict[str, tuple[Tensor, Tensor, Tensor]]:
        """All the results of the `tf.cond` that a Merge is one of. Its gradients are elsewhere."""
        folder = merge.name.rpartition("/")[0]
        near = [node for node in self.of_kind("Merge") if node.name.rpartition("/")[0] == folder]
        found = {n.name: b for n in near if n.name not in self.frames and (b := self.branch_of(n))}
        return {name: each for name, each in found.items() if each[0] == found[merge.name][0]}

    def switched_by(self, flag: Tensor) -> list[Tensor]:
        """The tensors that go into a v1 branch."""
        return [x for x, by in map(self.inputs, self.of_kind("Switch")) if by == flag]


@dataclass(eq=False)
class Scope:
    """One reading of some nodes: the graph, a call of a function, or the body of a loop."""

    nodes: Nodes
    prefix: str = ""
    values: dict[Tensor, Value] = field(default_factory=dict)
    parent: Scope | None = None  # of a v1 loop
    entered: list[Value] = field(default_factory=list)  # from the parent
    calls: dict[tuple[str, str], Scope] = field(default_factory=dict)
