"""Read the tensors of a raw graph into values, each when it is first asked for."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.errors import InputError
from tfparity.graph.simplify import definitions
from tfparity.graph.simplify.builder import Builder
from tfparity.graph.simplify.layouts import from_tensor_array
from tfparity.graph.simplify.literals import fits, literal
from tfparity.graph.simplify.loops import read_loop
from tfparity.graph.simplify.modes import sides
from tfparity.graph.simplify.scopes import Nodes, Scope, Tensor, plain_kind
from tfparity.graph.simplify.stored import Array, Stored
from tfparity.graph.simplify.values import Input, Literal, Op, Value

COPIES = (
    "Identity", "Snapshot", "ReadVariableOp", "PlaceholderWithDefault", "CheckNumerics", "Print",
    "EnsureShape", "PreventGradient", "GuaranteeConst", "DeepCopy", "NextIteration",
)  # fmt: skip
TABLE_FILLERS = ("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
FIRST_VERSION_WITH_SCALAR_SHAPES = 22  # before it, a placeholder's empty shape meant any shape


class _NotYet(Exception):
    """These have to be read first. Graphs are too deep for recursion."""

    def __init__(self, scope: Scope, tensors: list[Tensor]) -> None:
        self.wanted = [(scope, tensor) for tensor in tensors]


def _needed(scope: Scope, tensors: Sequence[Tensor]) -> list[Value]:
    if missing := [tensor for tensor in tensors if tensor not in scope.values]:
        raise _NotYet(scope, missing)
    return [scope.values[tensor] for tensor in tensors]


def constant(name: str, array: Array, dtype: str) -> Value:
    if fits(array):
        return literal(array, dtype)
    return Stored((name,), array.shape, dtype, "constant", arrays=(array,))


class Reader:
    def __init__(
        self,
        builder: Builder,
        graph_def: Any,
        arrays: Mapping[str, Array],
        bind: Callable[[str, Value], Value],
    ) -> None:
        """`bind` is given each tensor's name and value, and says what to use for it."""
        self.builder, self._arrays, self._bind = builder, arrays, bind
        self.root = Scope(Nodes(graph_def.node))
        self.visited: set[str] = set()
        self._functions = {each.signature.name: each for each in graph_def.library.function}
        self._old = graph_def.versions.producer < FIRST_VERSION_WITH_SCALAR_SHAPES
        self._reads = {node.name for node in graph_def.node if "/read" in node.name}

    def read(self, scope: Scope, tensors: Sequence[Tensor]) -> list[Value]:
        stack, waiting = [(scope, tensor) for tensor in tensors][::-1], set()
        while stack:
            where, tensor = stack[-1]
            if tensor in where.values:
                stack.pop()
                continue
            name = self.builder.name = where.prefix + tensor[0]
            try:
                value = self._node(where, where.nodes[tensor[0]], tensor[1])
            except _NotYet as first:
                waiting.add((where, tensor))
                if waiting.intersection(first.wanted):
                    raise InputError(f"the graph is corrupt: {name} depends on itself") from None
                stack += first.wanted[::-1]
                continue
            value = where.values[tensor] = self._bind(f"{name}:{tensor[1]}", value)
            self.visited.add(name)
            if isinstance(value, Op):
                self.builder.origins[value].add(name)
        return [scope.values[tensor] for tensor in tensors]

    def _node(self, scope: Scope, node: Any, index: int) -> Value:
        inputs, kind = scope.nodes.inputs(node), plain_kind(node)
        match kind:
            case "Const" | "Variable" | "VariableV2" | "VarHandleOp" | "Placeholder":
                return self._leaf(scope.prefix + node.name, node)
            case _ if kind in COPIES or kind == "IdentityN":
                return _needed(scope, [inputs[index]])[0]
            case "Switch":
                return _needed(scope, inputs[:1])[0]
            case "Enter":
                scope.entered += _needed(scope.parent or scope, inputs)
                return scope.entered[-1]
            case "Merge":
                return self._merge(scope, node)
            case "Exit":
                return self._v1_loop(scope, node)
            case "If" | "StatelessIf":
                return self._if(scope, node)[index]
            case "While" | "StatelessWhile":
                return self._while(scope, node)[index]
            case _ if node.op in self._functions or kind.endswith("PartitionedCall"):
                call, results = self._call(scope, node, "f", _needed(scope, inputs))
                return _needed(call, [results[index]])[0]
            case "HashTable" | "HashTableV2":
                for filler in scope.nodes.of_kind(*TABLE_FILLERS):
                    if scope.nodes.source(filler) is node:
                        contents = _needed(scope, scope.nodes.inputs(filler)[1:])
                        return self.builder.make("Table", contents)
        return self._op(scope, node, index)

    def _op(self, scope: Scope, node: Any, index: int) -> Value:
        inputs, attrs = scope.nodes.inputs(node), definitions.read_attributes(node)
        if node.op.startswith("TensorArray"):
            given = _needed(scope, inputs[1:] or inputs)
            if listed := from_tensor_array(self.builder, Op(node.op, tuple(given), attrs)):
                return listed
        op = self.builder.make(node.op, _needed(scope, inputs), attrs)
        if not (isinstance(op, Op) and op.results):
            return op
        self.builder.origins[op].add(self.builder.name)
        return self.builder.item(op, index)

    def _leaf(self, name: str, node: Any) -> Value:
        dtype = definitions.dtype_name(node.attr["dtype"].type)
        if node.op == "Const":
            array = tf.make_ndarray(node.attr["value"].tensor)
            frozen = f"{name}/read" in self._reads or f"{name}/Read/ReadVariableOp" in self._reads
            if frozen and array.dtype.kind == "f":
                return Stored((name,), array.shape, dtype, "frozen", arrays=(array,))
            return constant(name, array, dtype)
        if name in self._arrays and (node.op != "Placeholder" or dtype == "resource"):
            array = np.asarray(self._arrays[name])
            return Stored((name,), array.shape, tf.as_dtype(array.dtype).name, arrays=(array,))
        shape = definitions.shape_of(node.attr["shape"].shape) if "shape" in node.attr else None
        if node.op == "Placeholder":
            return Input(f"{name}:0", dtype, None if self._old and not shape else shape)
        return Stored((name,), tuple(size or 0 for size in shape or ()), dtype)

    def _call(
        self, scope: Scope, node: Any, key: str, given: Sequence[Value], *, anew: bool = False
    ) -> tuple[Scope, list[Tensor]]:
        name = node.op if node.op in self._functions else node.attr[key].func.name
        prefix = f"{scope.prefix}{node.name}/{key}/"
        if name not in self._functions or prefix.count(f"/{node.name}/{key}/") > 32:
            raise InputError(f"{node.name} calls {name}, which is missing or calls itself")
        function = self._functions[name]
        if anew or (node.name, key) not in scope.calls:
            arguments = [(argument.name, 0) for argument in function.signature.input_arg]
            values = dict(zip(arguments, given, strict=True))
            scope.calls[node.name, key] = Scope(Nodes(function.node_def), prefix, values)
        call = scope.calls[node.name, key]
        return call, [
            call.nodes.tensor(function.ret[r.name]) for r in function.signature.output_arg
        ]

    def _choose(
        self, flag: Value, branch: Callable[[bool], list[Value]], outer: list[Value]
    ) -> list[Value]:
        """The results of a branch: those of one side if the flag is known in a mode."""
        if isinstance(flag, Literal):
            return branch(bool(flag.value))
        if sides(flag)[0] is not flag:
            both = [self._choose(side, branch, outer) for side in sides(flag)]
            return [self.builder.make("ByMode", pair) for pair in zip(*both, strict=True)]
        insides = {"then": ((), branch(True)), "otherwise": ((), branch(False))}
        cond = self.builder.enclose("Cond", [flag], insides, outer, {})
        return [self.builder.item(cond, i) for i in range(len(insides["then"][1]))]

    def _merge(self, scope: Scope, node: Any) -> Value:
        nodes = scope.nodes
        if len(nodes.inputs(node)) == 1:  # pruning has removed the other side
            return _needed(scope, nodes.inputs(node))[0]
        if node.name in nodes.frames or not (own := nodes.branch_of(node)):
            raise InputError(f"{node.name} has no one value: it is inside a loop or a branch")
        (flag,), merges, outer = _needed(scope, own[:1]), {node.name: own}, []

        def branch(side: bool) -> list[Value]:
            return _needed(scope, [each[1 + side] for each in merges.values()])

        if not all(isinstance(side, Literal) for side in sides(flag)):
            merges = nodes.merges_beside(node)  # they share their ops, so they are read together
            _needed(scope, [tensor for each in merges.values() for tensor in each[1:]])
            outer = [scope.values[t] for t in nodes.switched_by(own[0]) if t in scope.values]
        results = self._choose(flag, branch, outer)
        scope.values |= {(name, 0): value for name, value in zip(merges, results, strict=True)}
        return scope.values[node.name, 0]

    def _if(self, scope: Scope, node: Any) -> list[Value]:
        flag, *given = _needed(scope, scope.nodes.inputs(node))

        def branch(side: bool) -> list[Value]:
            return _needed(
                *self._call(scope, node, "then_branch" if side else "else_branch", given)
            )

        return self._shared(scope, node, self._choose(flag, branch, given))

    def _while(self, scope: Scope, node: Any) -> list[Value]:
        def step(states: Sequence[Value]) -> list[Value]:
            calls = [self._call(scope, node, key, states, anew=True) for key in ("cond", "body")]
            return [value for call in calls for value in self.read(*call)]

        initial = _needed(scope, scope.nodes.inputs(node))
        return self._shared(scope, node, read_loop(self.builder, initial, step, []))

    def _shared(self, scope: Scope, node: Any, results: list[Value]) -> list[Value]:
        scope.values |= {(node.name, i): value for i, value in enumerate(results)}
        return results

    def _v1_loop(self, scope: Scope, node: Any) -> Value:
        nodes = scope.nodes
        own = nodes.source(nodes.source(node)).name
        frame, entered = nodes.frames[own], list[Value]()

        def step(states: Sequence[Value]) -> list[Value]:
            values = {(m.name, 0): state for m, state in zip(frame.merges, states, strict=True)}
            body = Scope(nodes, scope.prefix, values, scope, entered)
            return self.read(body, [frame.condition, *(nodes.inputs(m)[1] for m in frame.merges)])

        # The last states are kept under the names of their merges, with an index of their own.
        if (own, -1) not in scope.values:
            initial = _needed(scope, [nodes.inputs(nodes.source(m))[0] for m in frame.merges])
            last = read_loop(self.builder, initial, step, entered)
            scope.values |= {(m.name, -1): v for m, v in zip(frame.merges, last, strict=True)}
        return scope.values[own, -1]
