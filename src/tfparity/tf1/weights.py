"""What each weight of a graph does, and where it stands in the data flow."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tfparity.tf1.files import PART, part_number
from tfparity.tf1.flow import ADDS, CALLS, COPIES, RESHAPES, VARIABLES, Array, Flow, Node, ops

PRODUCTS = ops(
    "MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum Conv2D Conv3D Conv2DBackpropInput"
    " Conv3DBackpropInputV2 DepthwiseConv2dNative SparseTensorDenseMatMul"
)
LOOKUPS = ops("Gather GatherV2 ResourceGather GatherNd")
FUSED_NORMS = ops("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
FUSED_CELLS = ops("LSTMBlockCell BlockLSTM BlockLSTMV2 GRUBlockCell")
ANCHORS = ("kernel", "table")
ROOTS = ops("Rsqrt Sqrt")
ACTIVATIONS = ops("Relu Relu6 LeakyRelu Elu Selu Sigmoid Tanh Softplus Softsign Softmax LogSoftmax")
# Ops that a port has where the original has them, however it is written.
LANDMARKS = ACTIVATIONS | ops("MaxPool AvgPool ConcatV2 Exp ReverseSequence ReverseV2")


@dataclass(eq=False)
class Weight:
    name: str
    shape: tuple[int, ...]
    parts: list[str]  # its nodes: several for a partitioned variable
    axis: int = 0  # along which the parts join
    required: bool = True  # a constant in a frozen graph may be no weight at all
    role: str = "unused"  # or kernel, table, bias, gamma, beta, mean, variance, other
    uses: list[Node] = field(default_factory=list)  # where it meets the data
    transposed: bool = False
    parents: frozenset[str] = frozenset()  # the nearest kernels, tables and inputs upstream
    children: tuple[int, ...] = ()  # sizes of the nearest kernels downstream
    landmarks: Counter[str] = field(default_factory=Counter)  # on the way to those
    depth: int = 0  # kernels on the longest way from an input
    position: int = 0
    only_in_training: bool = False
    trained: bool = False  # known of the port's weights; no constant can stand for such a one

    @property
    def anchor(self) -> bool:
        return self.role in ANCHORS


def graph_weights(
    flow: Flow, values: Mapping[str, Array], inputs: Iterable[str], outputs: Iterable[str]
) -> tuple[list[Weight], dict[str, Array]]:
    """A TF1 graph's weights on the way to `outputs`, and the values of those that are constants."""
    inputs, outputs = list(inputs), list(outputs)
    nodes = flow.in_order(flow.upstream(outputs, {flow[name].name for name in inputs}))
    groups = defaultdict(list)
    for node in nodes:
        if node.op in VARIABLES and (
            node.name not in values or values[node.name].dtype.kind == "f"
        ):
            groups[PART.sub("", node.name)].append(node.name)
    constants = {}
    frozen = not groups
    for node in nodes:
        if node.op == "Const" and flow.fetchable(node):
            value = flow.constant(node.output)
            read = any(c.name.startswith(f"{node.name}/read") for c in flow.children(node))
            if value is not None and value.dtype.kind == "f" and (value.ndim or read):
                constants[node.name] = value
                groups[PART.sub("", node.name) if read else node.name].append(node.name)

    known, weights = {**values, **constants}, []
    for name, parts in groups.items():
        parts.sort(key=part_number)
        shapes = [
            known[p].shape if p in known else tuple(d.size for d in flow[p].attr["shape"].shape.dim)
            for p in parts
        ]
        weight = Weight(name, shapes[0], parts, _partition_axis(flow, parts, shapes))
        if len(parts) > 1:
            joined = sum(shape[weight.axis] for shape in shapes)
            weight.shape = (*shapes[0][: weight.axis], joined, *shapes[0][weight.axis + 1 :])
        weights.append(weight)
    describe(flow, weights, inputs, outputs, set(constants))
    for weight in weights:
        if weight.parts[0] in constants:
            was_variable = f"{weight.parts[0]}/read" in flow
            weight.required = was_variable or (frozen and weight.role == "kernel")
    return sorted(weights, key=lambda weight: weight.position), constants


def _partition_axis(flow: Flow, parts: list[str], shapes: list[tuple[int, ...]]) -> int:
    if len(parts) > 1:
        for node in flow.walk(parts[:1], lambda n: flow.children(n) if _copies(n) else []):
            if node.op == "ConcatV2" and (axis := flow.constant(node.inputs[-1])) is not None:
                return int(axis) % len(shapes[0])
    return 0


def _copies(node: Node) -> bool:
    return node.op in COPIES or node.op in VARIABLES or node.op in ("Const", "Placeholder")


def describe(
    flow: Flow,
    weights: list[Weight],
    inputs: list[str],
    outputs: list[str],
    constants: Iterable[str] = (),
) -> None:
    """Fill in each weight's role and neighbours."""
    sources = {flow[name].name: f"input {i}" for i, name in enumerate(inputs)}
    live = flow.upstream(outputs, sources)
    data = flow.downstream(sources) & live
    for weight in weights:
        _find_uses(flow, weight, live, data)
        weight.position = min((flow.position[use.name] for use in weight.uses), default=len(live))

    # A constant matrix beside real variables is fixed arithmetic, and no landmark for pairing.
    fixed = set(constants) if any(flow[p].op != "Const" for w in weights for p in w.parts) else ()
    anchors: dict[str, list[Weight]] = defaultdict(list)
    for weight in weights:
        for use in weight.uses if weight.anchor and weight.parts[0] not in fixed else ():
            anchors[use.name].append(weight)
    stops = anchors.keys() | sources.keys()

    def within(step: list[Node]) -> list[str]:
        return [node.name for node in step if node.name in data]

    def back(node: Node) -> list[Node]:
        return [flow[name] for name in within(flow.parents(node))]

    def on(node: Node) -> list[Node]:
        return [flow[name] for name in within(flow.children(node))]

    depths: dict[str, int] = {}
    for node in flow.in_order(data):
        before = max((depths.get(parent.name, 0) for parent in flow.parents(node)), default=0)
        depths[node.name] = before + (node.name in anchors)
    for weight in (weight for weight in weights if weight.uses):
        first = weight.uses[0]
        above = [node.name for node in flow.walk(within(flow.parents(first)), back, stops)]
        parents = {other.name for name in above for other in anchors.get(name, ())}
        weight.parents = frozenset(parents | {sources[n] for n in above if n in sources})
        weight.parents -= {weight.name}
        weight.depth = depths.get(first.name, 0)
        if weight.anchor:
            below = list(flow.walk(within(flow.children(first)), on, stops))
            sizes = {w: math.prod(w.shape) for node in below for w in anchors.get(node.name, ())}
            weight.children = tuple(sorted(sizes.values()))
            weight.landmarks = Counter(node.op for node in below if node.op in LANDMARKS)
            passed = {node.name for node in below if node.name not in stops}
            for join in (node for node in below if node.op == "ConcatV2"):
                places = [i for i, t in enumerate(join.inputs) if flow[t].name in passed]
                weight.landmarks[f"joined at {places}"] += 1
            weight.landmarks["reversed"] = any("Reverse" in flow[name].op for name in above)


def _find_uses(flow: Flow, weight: Weight, live: set[str], data: set[str]) -> None:
    """Follow the weight to where it meets data. The ops on the way say what it is."""
    queue = [(flow[part], (), False) for part in weight.parts if part in live]
    seen, found = set(), []
    for node, path, transposed in queue:
        for reader, index in flow.readers(node):
            if reader.name not in live or reader.op in CALLS or (reader, index) in seen:
                continue
            seen.add((reader, index))
            if reader.op == "L2Loss":
                continue
            passes = reader.op in COPIES | RESHAPES or reader.op.endswith("Merge")
            if reader.name in data and not passes:
                found.append((reader, (*path, (reader, index)), transposed))
            else:
                step = path if passes else (*path, (reader, index))
                queue.append((reader, step, transposed ^ _transposes(flow, reader)))
    if not found:
        return
    roles = [_role(flow, path, len(weight.shape)) for _, path, _ in found]
    ranks = [(role not in ANCHORS, role == "other") for role in roles]
    shortest = min(range(len(found)), key=lambda i: (ranks[i], len(found[i][1])))
    weight.role, (use, path, transposed) = roles[shortest], found[shortest]
    flag = ("transpose_a", "transpose_b")[path[-1][1] > 0]
    weight.transposed = transposed ^ (flag in use.attr and use.attr[flag].b)
    uses = {use for (use, _, _), rank in zip(found, ranks, strict=True) if rank == ranks[shortest]}
    weight.uses = flow.in_order(node.name for node in uses)


def _transposes(flow: Flow, node: Node) -> bool:
    order = flow.constant(node.inputs[1]) if node.op == "Transpose" else None
    return node.op == "Transpose" and (order is None or list(order) == [1, 0])


def _role(flow: Flow, path: tuple[tuple[Node, int], ...], rank: int) -> str:
    use, index = path[-1]
    first, after = path[0][0], [(n.op, i) for n, i in flow.readers(use) if "_grad" not in n.name]
    if use.op in PRODUCTS or (use.op in FUSED_CELLS and rank == 2):
        return "kernel"
    if use.op in LOOKUPS:
        return "table"
    if use.op in FUSED_NORMS:
        return ("other", "gamma", "beta", "mean", "variance")[index]
    if first.op in ADDS | ROOTS and (
        any(node.op in ROOTS for node, _ in path) or any(op in ROOTS for op, _ in after)
    ):
        return "variance"
    if any(node.op == "Sub" and i == 1 for node, i in path) or (
        use.op == "Mul" and after == [("Sub", 1)]
    ):
        return "mean"
    if use.op == "Mul":
        return "gamma"
    if use.op in ADDS | FUSED_CELLS or use.op == "Sub":
        return "beta" if root_near(flow, use) else "bias"
    return "other"


def _is_root(flow: Flow, node: Node) -> bool:
    return node.op in ROOTS or (node.op == "Pow" and flow.scalar(node.inputs[1]) in (0.5, -0.5))


def root_near(flow: Flow, use: Node) -> Node | None:
    """The square root of a normalisation, if `use` is part of one."""
    level = [use]
    for _ in range(4):
        level = [
            flow.origin(parent.output, COPIES | RESHAPES)
            for node in level
            if node.op not in PRODUCTS | LOOKUPS | ACTIVATIONS
            and (node is use or node.op not in ADDS)
            for parent in flow.parents(node)
        ]
        if root := next((node for node in level if _is_root(flow, node)), None):
            return root
    return None


def epsilon_at(flow: Flow, use: Node) -> float | None:
    """The epsilon of the normalisation that `use` is part of."""
    if use.op in FUSED_NORMS:
        return float(f"{use.attr['epsilon'].f:.7g}") if "epsilon" in use.attr else 1e-4
    root = root_near(flow, use)
    if root and (under := flow.origin(root.inputs[0])).op in ADDS:
        return next((v for v in map(flow.scalar, under.inputs) if v is not None), None)
    return None
