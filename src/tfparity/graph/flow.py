"""The data flow of a graph, with the bodies of its functions laid out in line."""

from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy.typing as npt
import tensorflow as tf

type Array = npt.NDArray[Any]


def ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


VARIABLES = ops("Variable VariableV2 VarHandleOp")
# These hand on their first input unchanged.
COPIES = ops(
    "Identity RefIdentity Snapshot ReadVariableOp Enter RefEnter Switch RefSwitch Cast Argument"
    " StopGradient PreventGradient CheckNumerics EnsureShape"
)
RESHAPES = ops("Reshape ExpandDims Squeeze")
ADDS = ops("Add AddV2 AddN BiasAdd")
# These read the shape of their input and none of its values.
SHAPE_READERS = ops("Shape ShapeN Size Rank ZerosLike OnesLike VariableShape")
# The attributes that name an op's functions. A choice's first input says which of them runs.
CHOICES = {
    **dict.fromkeys(ops("If StatelessIf"), ("then_branch", "else_branch")),
    **dict.fromkeys(ops("Case StatelessCase"), ("branches",)),
}
LOOPS = dict.fromkeys(ops("While StatelessWhile"), ("body", "cond"))
CALLS = CHOICES | LOOPS | dict.fromkeys(ops("PartitionedCall StatefulPartitionedCall"), ("f",))


def node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


@dataclass(eq=False)
class Node:
    name: str
    op: str
    inputs: list[str]
    controls: list[str]
    attr: Any
    caller: Node | None = None  # the op whose function holds this node

    @property
    def output(self) -> str:
        return f"{self.name}:0"

    def setting(self, name: str) -> Any:
        """An attribute that is text, a number, a flag or a list of integers."""
        value = self.attr[name]
        match value.WhichOneof("value"):
            case "s":
                return value.s.decode(errors="replace")
            case "f":
                return float(f"{value.f:.7g}")  # as it was written, before float32 rounded it
            case "i" | "b" as kind:
                return getattr(value, kind)
        return list(value.list.i)

    @property
    def declared_shape(self) -> tuple[int, ...]:
        """Of a variable."""
        return tuple(dim.size for dim in self.attr["shape"].shape.dim)

    def flag(self, name: str) -> bool:
        return name in self.attr and bool(self.attr[name].b)

    @property
    def outermost(self) -> Node:
        return self.caller.outermost if self.caller else self


class Flow:
    """Who reads what. It serves a TF1 graph and a traced Keras model alike."""

    def __init__(self, graph_def: Any) -> None:
        self.nodes: dict[str, Node] = {}
        self._functions = {f.signature.name: f for f in graph_def.library.function}
        for node in graph_def.node:
            self._add(node, "", None, ())
        self._readers: dict[str, list[tuple[Node, int]]] = defaultdict(list)
        self._followers: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes.values():
            for index, tensor in enumerate(node.inputs):
                self._readers[node_name(tensor)].append((node, index))
            for name in node.controls:
                self._followers[name].append(node)

    def _add(self, proto: Any, prefix: str, caller: Node | None, stack: tuple[str, ...]) -> None:
        inputs = [_qualified(prefix, name) for name in proto.input if not name.startswith("^")]
        controls = [prefix + name[1:] for name in proto.input if name.startswith("^")]
        node = Node(prefix + proto.name, proto.op, inputs, controls, proto.attr, caller)
        self.nodes[node.name] = node
        if proto.op not in CALLS:
            return
        skipped, handed_back = int(proto.op in CHOICES), list[str]()
        node.inputs = inputs[:skipped]
        for key, name in _functions_of(proto):
            if name not in self._functions or name in stack:
                node.inputs = inputs
                return
            function, inner = self._functions[name], f"{node.name}/{key}/"
            results = [
                _qualified(inner, function.ret[out.name]) for out in function.signature.output_arg
            ]
            handed_back = results if key == "body" else handed_back
            read = {node_name(t) for child in function.node_def for t in child.input}
            read.update(function.ret.values())
            for i, argument in enumerate(function.signature.input_arg):
                if key != "cond" or argument.name in read:
                    sources = inputs[skipped + i : skipped + i + 1] + handed_back[i : i + 1]
                    self.nodes[inner + argument.name] = Node(
                        inner + argument.name, "Argument", sources, [], {}, node
                    )
            for child in function.node_def:
                self._add(child, inner, node, (*stack, name))
            node.inputs += results
            node.controls += [inner + name for name in function.control_ret.values()]

    def __getitem__(self, tensor: str) -> Node:
        return self.nodes[node_name(tensor)]

    def __contains__(self, tensor: str) -> bool:
        return node_name(tensor) in self.nodes

    def parents(self, node: Node) -> list[Node]:
        """The nodes whose values this one reads."""
        return [] if node.op in SHAPE_READERS else [self[tensor] for tensor in node.inputs]

    def readers(self, node: Node) -> list[tuple[Node, int]]:
        """The nodes that read this one's values, each with the position of that input."""
        return [read for read in self._readers[node.name] if read[0].op not in SHAPE_READERS]

    def children(self, node: Node) -> list[Node]:
        return [reader for reader, _ in self.readers(node)]

    def onward(self, node: Node) -> list[tuple[Node, int]]:
        """As `readers`, but a value that a function returns goes on to the readers of its call."""
        found = []
        for reader, index in self.readers(node):
            if reader.op not in CALLS:
                found.append((reader, index))
            elif node.caller is reader and reader.op not in LOOPS:
                first = int(reader.op in CHOICES)
                output = f"{reader.name}:{(index - first) % len(reader.attr['Tout'].list.type)}"
                found += [(n, i) for n, i in self.readers(reader) if n.inputs[i] == output]
        return found

    def prerequisites(self, node: Node) -> list[Node]:
        return [self[name] for name in (*node.inputs, *node.controls)]

    def dependants(self, node: Node) -> list[Node]:
        return [reader for reader, _ in self._readers[node.name]] + self._followers[node.name]

    def walk(
        self,
        start: Iterable[str],
        step: Callable[[Node], list[Node]],
        stop: Container[str] = (),
    ) -> Iterator[Node]:
        """Nodes from `start` on, nearest first. Those in `stop` are reached but not passed."""
        queue = deque(dict.fromkeys(self[name] for name in start))
        seen = set(queue)
        while queue:
            node = queue.popleft()
            yield node
            if node.name not in stop:
                fresh = [other for other in dict.fromkeys(step(node)) if other not in seen]
                seen.update(fresh)
                queue.extend(fresh)

    def nearby(self, start: Node, step: Callable[[Node], list[Node]], count: int) -> list[Node]:
        """The first `count` nodes of a walk."""
        return list(islice(self.walk([start.name], step), count))

    def upstream(self, start: Iterable[str], stop: Container[str] = ()) -> set[str]:
        return {node.name for node in self.walk(start, self.parents, stop)}

    def downstream(self, start: Iterable[str], stop: Container[str] = ()) -> set[str]:
        return {node.name for node in self.walk(start, self.children, stop)}

    def needed(self, start: Iterable[str], stop: Container[str] = ()) -> set[str]:
        """Everything that runs when `start` is fetched."""
        return {node.name for node in self.walk(start, self.prerequisites, stop)}

    def origin(self, tensor: str, through: Container[str] = COPIES) -> Node:
        """The node that made a value, looking through those that only hand it on."""
        node = self[tensor]
        while node.op in through and node.inputs:
            node = self[node.inputs[0]]
        return node

    def constant(self, tensor: str) -> Array | None:
        node = self.origin(tensor)
        return tf.make_ndarray(node.attr["value"].tensor) if node.op == "Const" else None

    def scalar(self, tensor: str) -> float | None:
        """The value of a constant that holds one float, in the digits it was written with."""
        node = self.origin(tensor, COPIES | RESHAPES)
        if node.op != "Const":
            return None
        proto = node.attr["value"].tensor
        if any(dim.size != 1 for dim in proto.tensor_shape.dim):
            return None
        value = tf.make_ndarray(proto)
        return float(str(value.flat[0])) if value.dtype.kind == "f" else None

    @cached_property
    def position(self) -> dict[str, int]:
        """A number for each node that is higher than those of its inputs, loops aside."""
        done: dict[str, int] = {}
        entered = set()
        for root in self.nodes.values():
            stack = [root]
            while stack:
                node = stack[-1]
                if node.name in entered:
                    done.setdefault(stack.pop().name, len(done))
                    continue
                entered.add(node.name)
                before = self.prerequisites(node)[: 1 if node.op == "Argument" else None]
                stack += [
                    other
                    for other in reversed(before)
                    if other.name not in entered and not other.op.endswith("NextIteration")
                ]
        return done

    def in_order(self, names: Iterable[str]) -> list[Node]:
        return sorted((self[name] for name in names), key=lambda node: self.position[node.name])

    @cached_property
    def _scopes(self) -> dict[str, frozenset[str]]:
        """The v1 loops and the branches of v1 conditionals that each node is inside."""
        scopes: dict[str, frozenset[str]] = {}

        def of(tensor: str) -> frozenset[str]:
            source = self[tensor]
            if source.op.endswith("Switch") and self[source.inputs[1]].op != "LoopCond":
                return scopes[source.name] | {f"{source.inputs[1]}={tensor[-1]}"}
            return scopes[source.name]

        for node in self.in_order(self.nodes):
            given = [of(t) for t in (*node.inputs, *node.controls) if node_name(t) in scopes]
            if node.op.endswith("Merge") and given:
                inside = frozenset.intersection(*given[: len(node.inputs)])
            else:
                inside = frozenset().union(*given)
            loops = sorted(scope for scope in inside if scope.startswith("loop "))
            if node.op.endswith("Enter"):
                inside |= {f"loop {len(loops)}"}
            elif node.op.endswith("Exit"):
                inside -= set(loops[-1:])
            scopes[node.name] = inside
        return scopes

    def fetchable(self, node: Node) -> bool:
        """Whether a run always gives the node's output exactly one value."""
        return not (node.caller or self._scopes[node.name] or node.op.endswith("Switch"))

    def in_loop(self, node: Node) -> bool:
        if node.caller:
            return node.caller.op in LOOPS or self.in_loop(node.caller)
        return "loop 0" in self._scopes[node.name]


def _functions_of(call: Any) -> Iterator[tuple[str, str]]:
    """Each function's name, after a word for its place in the op."""
    for key in CALLS[call.op]:
        listed = call.attr[key].list.func
        yield from ((f"{key}_{i}", function.name) for i, function in enumerate(listed))
        if not listed:
            yield key, call.attr[key].func.name


def _qualified(prefix: str, tensor: str) -> str:
    """In a function, an input is `argument` or `node:output_name:index`."""
    parts = tensor.split(":")
    return f"{prefix}{parts[0]}:{parts[-1] if len(parts) > 1 else 0}"
