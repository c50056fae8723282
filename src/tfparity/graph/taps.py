"""Taps hand us the operands of a graph's tests as it runs, also inside its loops and branches."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.graph.editing import data_inputs, editors, input_types
from tfparity.graph.flow import Array, Flow, Node, ops

KINKS = ops("Relu Relu6 LeakyRelu Elu Selu Abs Sign")
CLIPS = ops("Minimum Maximum ClipByValue")
ORDERINGS = ops("Less LessEqual Greater GreaterEqual")
EQUALITIES = ops("Equal NotEqual")
COMPARISONS = ORDERINGS | EQUALITIES
BUCKETS = ops("Bucketize LowerBound UpperBound")
REMAINDERS = ops("FloorMod Mod TruncateMod")
CUTS = ops("StridedSlice Slice TopKV2")
TABLES = ops("Gather GatherV2")
STAIRS = ops("Floor Ceil Round Rint Cast")  # a cast, if it is of floats to integers
QUOTIENTS = ops("FloorDiv TruncateDiv")
ZERO_GUARDS = {"DivNoNan": 1, "MulNoNan": 1, "Xdivy": 0, "Xlogy": 0}  # and the operand they test
CONTESTS = ops("Min Max ArgMin ArgMax")  # among stacked tensors, of which one may be a limit
JUNCTIONS = ops("LogicalAnd LogicalOr")
CASES = ops("Case StatelessCase")
TAPPED = KINKS.union(
    *(CLIPS, COMPARISONS, BUCKETS, REMAINDERS, CUTS, TABLES),
    *(STAIRS, QUOTIENTS, ZERO_GUARDS, CONTESTS, JUNCTIONS, CASES),
)
MARK = "_tap"  # the attribute that holds a tapped node's number
TAP_NAME = re.compile(r"(.*)/tap_(\d+)")

type Heard = dict[int, list[tuple[Array, ...]]]  # for each tap, its operands each time that it ran


class Taps:
    def __init__(self) -> None:
        self._heard: Heard = {}
        self._wanted: Container[int] = ()
        self._count = 0

    @contextmanager
    def listening(self, wanted: Container[int]) -> Iterator[Heard]:
        self._heard, self._wanted = defaultdict(list), wanted
        try:
            yield self._heard
        finally:
            self._heard, self._wanted = {}, ()

    def _hear(self, number: Array, *operands: Array) -> None:
        if int(number) in self._wanted:
            self._heard[int(number)].append(tuple(map(np.array, operands)))

    def add_to_trace(self, op: str, name: str, inputs: Sequence[Any], results: Any) -> None:
        """Tap an op that is being traced. `without_taps` then makes the graph plain again."""
        if op not in TAPPED or not all(map(tf.is_symbolic_tensor, inputs)):
            return
        source = inputs[0].op
        while source.type in ("Identity", "Cast"):
            source = source.inputs[0].op
        if _is_worth_it(op, source.type, inputs[0].dtype, results[0].dtype if results else None):
            self._count += 1
            with tf.name_scope(f"{name}/"):
                operands = [self._count, *inputs[_heard_of(op)]]
                tf.numpy_function(self._hear, operands, [], name=f"tap_{self._count}")

    def mark(self, flow: Flow) -> None:
        """Choose the nodes of a saved graph to tap."""
        for node in flow.nodes.values():
            if node.op not in TAPPED or re.search(r"_grad(_\d+)?/|Initializer", node.name):
                continue
            given, made = input_types(node)[0], node.attr.get("DstT")
            if _is_worth_it(
                node.op, flow.origin(node.inputs[0]).op, given, made and tf.as_dtype(made.type)
            ):
                self._count += 1
                node.attr[MARK].i = self._count

    def add_to_graph(self, graph_def: Any, flow: Flow) -> tf.Graph:
        """Tap the marked nodes. Keep the result: it owns the Python callback."""
        callbacks = tf.Graph()
        with callbacks.as_default():
            token = tf.numpy_function(self._hear, [], []).node_def.attr["token"]
        for editor in editors(graph_def):
            for node in [node for node in editor.nodes if MARK in node.attr]:
                heard, name = _heard_of(node.op), f"{node.name}/tap"
                operands = data_inputs(node)[heard]
                looped = not editor.in_function and flow.in_loop(flow[node.name])
                beside = operands[0] if looped else None
                number = editor.constant(f"{name}/number", node.attr[MARK].i, tf.int32, beside)
                types = [tf.int32, *input_types(node)[heard]]
                attrs = {"token": token, "Tin": _type_list(types), "Tout": _type_list([])}
                editor.add(name, "PyFunc", [number, *operands], **attrs)
                node.input.append(f"^{name}")
        return callbacks


def number_of(node: Node) -> int | None:
    return int(node.attr[MARK].i) if MARK in node.attr else None


def without_taps(graph_def: Any) -> Any:
    """Take the taps out of a traced graph, and mark the nodes that had one."""
    for editor in editors(graph_def):
        nodes = {node.name: node for node in editor.nodes}
        gone = {name for name in nodes if re.search(r"/tap_\d+(/|$)", name)}
        for match in filter(None, map(TAP_NAME.fullmatch, gone)):
            nodes[match[1]].attr[MARK].i = int(match[2])
        for index in reversed(range(len(editor.nodes))):
            node = editor.nodes[index]
            if node.name in gone:
                del editor.nodes[index]
            elif any(name[1:] in gone for name in node.input):
                node.input[:] = [name for name in node.input if name[1:] not in gone]
    for function in graph_def.library.function:
        for key in [key for key, name in function.control_ret.items() if TAP_NAME.fullmatch(name)]:
            del function.control_ret[key]
    return graph_def


def _heard_of(op: str) -> slice:
    """Its operands, less a table and less what it only hands to a branch."""
    return slice(int(op in TABLES), 1 if op in CASES else None)


def _is_worth_it(op: str, source: str, dtype: Any, cast_to: Any) -> bool:
    """`source` is the op that made the first operand, and `dtype` is that operand's."""
    if op in TABLES:
        return source in ("Const", "Placeholder") and dtype != tf.resource
    if not (dtype.is_floating or dtype.is_integer):
        return op in JUNCTIONS
    if op == "Cast":
        return bool(cast_to.is_bool or (dtype.is_floating and cast_to.is_integer))
    if op in CONTESTS:
        return source == "Pack"
    return not (op in CUTS and source == "Shape")


def _type_list(types: Sequence[Any]) -> Any:
    value = tf.compat.v1.AttrValue()
    value.list.SetInParent()
    value.list.type.extend(dtype.as_datatype_enum for dtype in types)
    return value
