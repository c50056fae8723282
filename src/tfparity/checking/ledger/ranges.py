"""Bounds on a tensor's values that hold for all data and all weights."""

import math

import numpy as np

from tfparity.checking.ledger.sides import Side
from tfparity.graph.flow import COPIES, RESHAPES, Flow, Node, ops
from tfparity.graph.inputs import InputSpec

type Range = tuple[float, float]

ANY, POSITIVE, UNIT = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)
FIXED: dict[str, Range] = {
    **dict.fromkeys(ops("Softmax Sigmoid OneHot RandomUniform"), UNIT),
    **dict.fromkeys(ops("Less LessEqual Greater GreaterEqual Equal NotEqual Any All"), UNIT),
    **dict.fromkeys(ops("LogicalAnd LogicalOr LogicalNot IsNan IsFinite"), UNIT),
    **dict.fromkeys(ops("Tanh Softsign Sin Cos Erf Sign"), (-1.0, 1.0)),
    **dict.fromkeys(ops("Exp Softplus Sqrt Rsqrt Square SquaredDifference Abs L2Loss"), POSITIVE),
    **dict.fromkeys(ops("ArgMax ArgMin Where LowerBound UpperBound Rank"), POSITIVE),
    **dict.fromkeys(ops("StringToHashBucketFast StringToHashBucket StringLength"), POSITIVE),
    **dict.fromkeys(ops("Shape ShapeN Size"), POSITIVE),
    "LogSoftmax": (-math.inf, 0.0),
    "ZerosLike": (0.0, 0.0),
    "OnesLike": (1.0, 1.0),
}
# These give values of their first input, or mixtures of them.
PICKS = (COPIES - {"Argument"}) | RESHAPES | ops(
    "Transpose StridedSlice Slice Unpack Tile Gather GatherV2 GatherNd ReverseV2 ReverseSequence"
    " Max Min Mean MaxPool AvgPool MaxPool3D AvgPool3D ResizeBilinear ResizeNearestNeighbor"
    " BroadcastTo DynamicPartition MirrorPad DepthToSpace SpaceToDepth Exit"
)  # fmt: skip
CLAMPS = {"Relu": POSITIVE, "Relu6": (0.0, 6.0)}


def domain(spec: InputSpec, *, tested_by_old: bool) -> Range:
    """An id or a label out of range may mean something to TF1. The port alone cannot make it so."""
    low, high = ANY
    if np.issubdtype(spec.dtype, np.integer):
        low, high = float(np.iinfo(spec.dtype).min), float(np.iinfo(spec.dtype).max)
    if spec.kind in ("mask", "one-hot") or (spec.kind == "binary" and not tested_by_old):
        return UNIT
    if spec.kind in ("lengths", "weights"):
        return 0.0, high
    if spec.kind in ("ids", "classes") and not tested_by_old:
        return 0.0, spec.limit - 1.0 if spec.bounded else high
    return low, high


class Ranges:
    def __init__(self, side: Side) -> None:
        self.side, self._known = side, dict[str, Range]()
        for node in side.flow.in_order(side.live):
            low, high = self._of_node(node)
            self._known[node.name] = ANY if math.isnan(low) or math.isnan(high) else (low, high)

    def of(self, tensor: str) -> Range:
        """A value that a loop hands back to itself is not yet known, and may be anything."""
        node = self.side.flow[tensor]
        several = node.op in ("Unpack", "Split", "DynamicPartition", "Switch", "ShapeN")
        return self._known.get(node.name, ANY) if several or tensor == node.output else ANY

    def _of_node(self, node: Node) -> Range:
        side, op, ranges = self.side, node.op, list(map(self.of, node.inputs))
        if node.name in side.entries:
            return domain(side.specs[side.entries[node.name]], tested_by_old=side.is_old)
        if op == "Const" and node.name not in side.weights:
            value = np.asarray(side.flow.constant(node.output))
            numbers = value.size and value.dtype.kind in "iufb"
            return (float(value.min()), float(value.max())) if numbers else ANY
        if op == "OneHot":
            return _hull(ranges[2:])
        if op == "Bucketize":
            return 0.0, float(len(node.attr["boundaries"].list.f))
        if op in FIXED:
            return FIXED[op]
        if _is_variance(side.flow, node):
            return POSITIVE
        if op == "Cast":
            low, high = ranges[0]
            return min(low, float(np.trunc(low))), max(high, float(np.trunc(high)))
        if op in PICKS or (op == "Argument" and len(ranges) == 1):
            return ranges[0]
        return _arithmetic(op, ranges)


def _is_variance(flow: Flow, node: Node) -> bool:
    """The mean of the squares less the square of the mean, as `tf.nn.moments` has it."""
    if node.op != "Sub":
        return False
    mean, square = (flow[tensor] for tensor in node.inputs)
    if (mean.op, square.op) != ("Mean", "Square"):
        return False
    squares, means = flow[mean.inputs[0]], flow[square.inputs[0]]
    return (squares.op, means.op) == ("Square", "Mean") and squares.inputs[0] == means.inputs[0]


def _arithmetic(op: str, ranges: list[Range]) -> Range:
    match op, ranges:
        case "Relu" | "Relu6", [(low, high)]:
            least, most = CLAMPS[op]
            return min(max(low, least), most), min(max(high, least), most)
        case "Neg", [(low, high)]:
            return -high, -low
        case "Floor" | "Ceil" | "Round", [(low, high)]:
            return float(np.floor(low)), float(np.ceil(high))
        case "Add" | "AddV2" | "BiasAdd", [(a, b), (c, d)]:
            return a + c, b + d
        case "Sub", [(a, b), (c, d)]:
            return a - d, b - c
        case "Mul", [first, second]:
            products = [x * y if x and y else 0.0 for x in first for y in second]
            return min(products), max(products)
        case "RealDiv" | "DivNoNan", [first, (low, high)] if low >= 0 and high > 0:
            return _arithmetic("Mul", [first, (1 / high, 1 / low if low else math.inf)])
        case "Maximum", [(a, b), (c, d)]:
            return max(a, c), max(b, d)
        case "Minimum", [(a, b), (c, d)]:
            return min(a, c), min(b, d)
        case "ClipByValue", [_, (low, _), (_, high)]:
            return low, high
        case "FloorMod", [_, (low, high)] if low > 0:
            return 0.0, high
        case "Sum" | "Cumsum", [(low, high), *_]:
            return 0.0 if low >= 0 else -math.inf, 0.0 if high <= 0 else math.inf
        case "Select" | "SelectV2" | "Fill" | "Split", [_, *values]:
            return _hull(values)
        case "ConcatV2", [*values, _]:
            return _hull(values)
        case "Pack" | "Merge", values:
            return _hull(values)
        case "Pad", [values, _]:
            return _hull([values, (0.0, 0.0)])
    return ANY


def _hull(ranges: list[Range]) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)
