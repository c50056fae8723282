"""What a TF1 graph expects in each tensor that must be fed: values, ids, lengths, labels."""

import math
import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

from tfparity.errors import InputError
from tfparity.graph import endpoints
from tfparity.graph.flow import ADDS, COPIES, RESHAPES, Node, ops
from tfparity.graph.runner import GraphRunner
from tfparity.graph.safety import recorded_shape
from tfparity.graph.sparse_inputs import sparse_inputs
from tfparity.graph.weights import LOOKUPS, PRODUCTS

MOVES = COPIES | RESHAPES | ops(
    "Transpose StridedSlice Slice Unpack Pack Split SplitV ConcatV2 Unique Pad Tile Merge"
    " ReverseSequence ReverseV2 FloorDiv FloorMod DynamicPartition Select SelectV2 Sub Add AddV2"
    " TensorArrayScatterV3 TensorArrayReadV3"
)  # fmt: skip
# A feature column makes its ids sparse before it looks them up.
COLUMN_MOVES = MOVES | ops("Cast GatherNd Gather GatherV2 SparseFillEmptyRows SparseToDense")
KEEP_LEADING_AXES = ADDS | ops("Identity Cast Sub Mul Gather GatherV2 ResourceGather")
LENGTH_READERS = ops("Less LessEqual Greater GreaterEqual Max ReverseSequence Minimum")
MASKING = 1e4  # the least by which attention lowers the score of a step that it leaves out
BYTE = 256  # the limit of an integer image


@dataclass
class InputSpec:
    """A tensor that must be fed, and what the graph expects in it."""

    tensor: str
    dtype: Any
    shape: list[int | None] | None
    # values, ids, lengths, mask, text, classes, one-hot, binary, weights, or sparse for one part
    # of a sparse tensor
    kind: str
    limit: int = 2  # ids and classes lie below it
    bounded: bool = True  # whether the graph says so, or the limit is only our choice
    scale: int = 1  # of its open sizes, beside those of the other inputs


def fixed_rows(specs: Sequence[InputSpec]) -> int | None:
    """The size of a batch, if the graph takes only one."""
    shapes = (spec.shape for spec in specs if spec.kind != "sparse")
    return next((shape[0] for shape in shapes if shape and shape[0]), None)


def same_layout(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether rows of these shapes differ only by being flat, or by axes of size one."""
    flat = min(len(a), len(b)) < 2
    same = [size for size in a if size != 1] == [size for size in b if size != 1]
    return math.prod(a) == math.prod(b) and (flat or same)


def readers_of(
    runner: GraphRunner, tensor: str, moves: Container[str] = MOVES
) -> list[tuple[Node, int]]:
    """The first ops that do more with the values than move them about."""
    flow = runner.flow
    start = flow[tensor]

    def on(node: Node) -> list[Node]:
        picks = "GatherV2", 0  # as `boolean_mask` does
        return [n for n, index in flow.readers(node) if n.op in moves or (n.op, index) == picks]

    found = [read for node in flow.walk([start.name], on) for read in flow.readers(node)]
    return [(node, index) for node, index in found if "_grad/" not in node.name]


def _id_limit(runner: GraphRunner, readers: list[tuple[Node, int]]) -> int | None:
    """The size of the smallest table or set of classes that the values index."""
    flow, limits = runner.flow, []
    tables: dict[str, dict[str, int]] = defaultdict(dict)  # the rows of each part
    for node, index in readers:
        if node.op in LOOKUPS - {"GatherNd"} and index == 1:
            table = flow.origin(node.inputs[0])
            value = runner.model.values.get(table.name)
            shape = runner.shape(table.output) if value is None else value.shape
            if shape and shape[0]:
                tables[re.sub(r"/part_\d+", "", table.name)][table.name] = shape[0]
        elif node.op == "OneHot" and (depth := flow.constant(node.inputs[1])) is not None:
            limits.append(int(depth))
        elif node.op == "SparseSoftmaxCrossEntropyWithLogits":
            limits += [size for size in (runner.shape(node.inputs[0]) or [])[-1:] if size]
    limits += [sum(parts.values()) for parts in tables.values()]
    return min(limits, default=None)


def _acts_as_mask(runner: GraphRunner, readers: list[tuple[Node, int]]) -> bool:
    """Whether it is a factor on a huge number, which is how attention leaves out steps."""
    flow = runner.flow

    def onward(node: Node) -> list[Node]:
        return [child for child in flow.children(node) if child.op in MOVES or child.op == "Mul"]

    products = flow.walk([node.name for node, _ in readers if node.op == "Mul"], onward)
    factors = (flow.scalar(t) for node in products if node.op == "Mul" for t in node.inputs)
    return any(factor and abs(factor) >= MASKING for factor in factors) and not any(
        node.op in PRODUCTS for node, _ in readers
    )


def _row_length(runner: GraphRunner, tensor: str) -> int | None:
    """Positions in a row are made to index all rows at once by adding `range(rows) * length`."""
    flow = runner.flow
    for node in (node for node in flow.children(flow[tensor]) if node.op in ADDS):
        for offsets in (flow.origin(other, COPIES | RESHAPES) for other in node.inputs):
            if offsets.op == "Mul" and flow.origin(offsets.inputs[0]).op == "Range":
                length = flow.constant(offsets.inputs[1])
                return None if length is None else int(length.max())
    return None


def fed_shape(runner: GraphRunner, tensor: str) -> list[int | None] | None:
    """Before 1.2, a placeholder with an unknown size kept its shape only as a note."""
    if (shape := runner.shape(tensor)) is not None:
        return shape
    nodes = (node for node in runner.model.graph_def.node if f"{node.name}:0" == tensor)
    noted = next((recorded_shape(node, 0) for node in nodes), None)
    return noted.as_list() if noted is not None and noted.rank is not None else None


def _width_beside(runner: GraphRunner, tensor: str) -> int:
    """The columns that a concatenation sets beside this tensor's."""
    joins = [node for node in runner.flow.children(runner.flow[tensor]) if node.op == "ConcatV2"]
    others = [other for join in joins[:1] for other in join.inputs[:-1] if other != tensor]
    return sum((runner.shape(other) or [0])[-1] or 0 for other in others)


def describe_input(runner: GraphRunner, tensor: str) -> InputSpec:
    flow, dtype, shape = runner.flow, runner.dtype(tensor), fed_shape(runner, tensor)
    for matrix in (each for each in sparse_inputs(runner) if tensor in each.shapes):
        return InputSpec(tensor, dtype.as_numpy_dtype, matrix.shapes[tensor], "sparse")
    readers = readers_of(runner, tensor)
    limit = _row_length(runner, tensor) or _id_limit(runner, readers)
    if dtype.is_integer and not limit and any(node.op == "GatherNd" for node, _ in readers):
        limit = _id_limit(runner, readers_of(runner, tensor, COLUMN_MOVES))
    casts = [n for n in flow.children(flow[tensor]) if n.op == "Cast" and not n.caller]
    whole = dtype.is_integer or any(runner.dtype(cast.output).is_integer for cast in casts)
    compared = not limit and any(node.op in LENGTH_READERS for node, _ in readers)
    named_length = re.search(r"(?i)len(gth)?s?(\b|_)", tensor)

    source = InputSpec(tensor, dtype.as_numpy_dtype, shape, "values")
    if dtype.name == "string":
        source.kind = "text"
    elif whole and (not shape or len(shape) == 1) and (named_length or compared):
        source.kind, source.shape = "lengths", shape or [None]
    elif whole and limit:
        source.kind, source.limit = "ids", limit
    elif dtype.is_bool or re.search(r"(?i)mask", tensor) or _acts_as_mask(runner, readers):
        source.kind = "mask"
    elif dtype.is_integer:
        source.kind, source.limit = "ids", BYTE if len(shape or ()) > 2 else 10
        source.bounded = False
    if source.shape is None:
        for node, index in readers:  # a product with a matrix fixes the width
            if node.op in PRODUCTS and index == 0 and (kernel := runner.shape(node.inputs[1])):
                width = kernel[-2] and kernel[-2] - _width_beside(runner, tensor)
                source.shape = [*(None for _ in kernel[1:]), width or kernel[-2]]
        for node in flow.children(flow[tensor]):  # and so does a reshape of each row
            if node.op == "Reshape" and (sizes := runner.shape(node.output)) and sizes[1:]:
                known = [size for size in sizes[1:] if size]
                is_row = sizes[0] is None and len(known) == len(sizes) - 1
                source.shape = [None, math.prod(known)] if is_row else source.shape
    elif source.shape == [None, None]:
        source.shape = [None, _implied_width(runner, tensor)]
    return source


def _implied_width(runner: GraphRunner, tensor: str) -> int | None:
    """The columns of a matrix may be left open, though a reshape or a broadcast fixes them."""
    flow = runner.flow

    def keeping_axes(node: Node) -> list[Node]:
        found = (child for child in flow.children(node) if "_grad/" not in child.name)
        return [child for child in found if child.op in KEEP_LEADING_AXES]

    for node in flow.nearby(flow[tensor], keeping_axes, 8):
        shape = runner.shape(node.output) or []
        if len(shape) > 1 and shape[0] is None and (shape[1] or 1) > 1:
            return shape[1]
    for node in flow.children(flow[tensor]):
        sizes = runner.shape(node.output) if node.op == "Reshape" else None
        if sizes and sizes[0] is None and None not in sizes[1:]:
            width = math.prod(filter(None, sizes[1:]))
            return width if width > 1 else None
    return None


def key_of(runner: GraphRunner, tensor: str) -> str:
    """The name that a port would have for an input. A feature column gives its own to its ops."""
    flow = runner.flow
    for node in flow.nearby(flow[tensor], flow.children, 4):
        if column := re.search(r"(?:(?:input_layer|linear_model)[^/]*/)++([^/]+)/", node.name):
            return re.sub(r"_(indicator|embedding|bucketized)$", "", column[1])
    path = flow[tensor].name.split("/")
    is_part = any(tensor in matrix.shapes for matrix in sparse_inputs(runner))
    return "_".join(path[-2:]) if is_part else path[-1]


def describe_labels(
    runner: GraphRunner, tensor: str, loss: str, output: tuple[int, ...], *, first: bool
) -> InputSpec:
    """`output` is the shape of the prediction for one batch."""
    flow, dtype, shape = runner.flow, runner.dtype(tensor), fed_shape(runner, tensor)
    readers = readers_of(runner, tensor)
    limit = _row_length(runner, tensor) or _id_limit(runner, readers)
    judged = [flow[name] for name in flow.downstream([tensor]) & flow.upstream([loss])]
    near = {other.op for node in judged for other in flow.nearby(node, flow.parents, 12)}
    sparse = any(node.op.startswith("SparseSoftmax") for node, _ in readers)
    if shape is None and (rank := _rank_of_product(runner, tensor)) and rank < len(output):
        shape = [None, *output[1:rank]]
        kind = "weights" if dtype.is_floating else "binary"
    elif not first and dtype.is_floating:
        kind = "weights"
    elif limit or sparse:
        kind = "classes"
    elif near & ops("SoftmaxCrossEntropyWithLogits LogSoftmax Softmax"):
        kind = "one-hot"
    elif near & ops("Log Log1p Softplus") or not dtype.is_floating or "hinge" in loss:
        kind = "binary"
    else:
        kind = "values"
    like = list(output[:-1] if kind in ("classes", "weights") else output)
    if shape is None:
        shape = [None, *like[1:]]
    for axis in range(1, len(shape)):
        shape[axis] = shape[axis] or (output[axis] if axis < len(output) else 1)
    return InputSpec(tensor, dtype.as_numpy_dtype, shape, kind, limit or max(output[-1], 2))


def _rank_of_product(runner: GraphRunner, tensor: str) -> int | None:
    """A mask on the rows of a loss may have no shape. It has the rank of what it multiplies."""
    flow = runner.flow

    def onward(node: Node) -> list[Node]:
        return [child for child in flow.children(node) if child.op in ("Cast", "RealDiv")]

    readers = (child for node in flow.walk([tensor], onward) for child in flow.children(node))
    products = (node for node in readers if node.op == "Mul" and "_grad/" not in node.name)
    shapes = (runner.shape(factor) for node in products for factor in node.inputs)
    return next((len(shape) for shape in shapes if shape), None)


def require_usable(runner: GraphRunner, ends: endpoints.Endpoints, fed: list[str]) -> None:
    """Raise an error that names the flag to pass, if the check cannot start from these inputs."""
    if not ends.outputs or not ends.inputs:
        refused = endpoints.refusals(runner)
        why = f" that can be run: it has {refused[0]}" if refused else ""
        raise InputError(f"found no prediction in the TF1 graph{why}. Pass --input and --output")
    for tensor in endpoints.placeholders(runner, ends.outputs)[0]:
        if tensor not in (*ends.inputs, *fed):
            raise InputError(f"the output also reads {tensor}: name it with --input or --feed")
    for tensor in ends.inputs:
        if decoded := endpoints.front_end(runner, tensor):
            raise InputError(
                f"{tensor} takes the bytes of a file or record. To check the network behind "
                f"the decoding, pass {_flags_for_outputs(runner, decoded)}"
            )
        if piece := endpoints.tower_input(runner, tensor):
            raise InputError(
                f"the graph deals the rows of {tensor} out to several towers. To check one of "
                f"them, pass --input {piece}"
            )


def _flags_for_outputs(runner: GraphRunner, tensor: str) -> str:
    """A parser gives one tensor for each feature."""
    node = runner.flow[tensor]
    used = sorted({reader.inputs[i] for reader, i in runner.flow.readers(node)})
    return " ".join(f"--input {name}" for name in used or [tensor])
