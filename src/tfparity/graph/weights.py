"""What each weight of a graph does, and where it stands in the data flow."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from tfparity.graph.assignments import WHOLE_WRITES
from tfparity.graph.flow import ADDS, COPIES, RESHAPES, VARIABLES, Array, Flow, Node, ops
from tfparity.graph.variables import PART, part_number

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


# The ops from a weight to its use, each with the position of the input that the weight is in.
type Way = tuple[tuple[Node, int], ...]


@dataclass(eq=False)
class Weight:
    name: str
    shape: tuple[int, ...]
    parts: list[str]  # its nodes: several for a partitioned variable
    axis: int = 0  # along which the parts join
    required: bool = True  # a constant in a frozen graph may be no weight at all
    role: str = "unused"  # or kernel, table, bias, gamma, beta, mean, variance, state, other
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
    groups = defaultdict(list)  # the parts of each weight
    for node in (node for node in nodes if node.op in VARIABLES):
        if node.name not in values or values[node.name].dtype.kind == "f":
            groups[PART.sub("", node.name)].append(node.name)
    frozen = not groups
    constants = _float_constants(flow, nodes)
    for name in constants:
        groups[PART.sub("", name) if _was_variable(flow, name) else name].append(name)

    known = {**values, **constants}
    weights = [_joined(flow, name, parts, known) for name, parts in groups.items()]
    describe(flow, weights, inputs, outputs, set(constants))
    for weight in (weight for weight in weights if weight.parts[0] in constants):
        weight.required = _was_variable(flow, weight.parts[0]) or (
            frozen and weight.role == "kernel"
        )
    return sorted(weights, key=lambda weight: weight.position), constants


def _was_variable(flow: Flow, constant: str) -> bool:
    """Freezing a graph leaves the op that read the variable."""
    return any(node.name.startswith(f"{constant}/read") for node in flow.children(flow[constant]))


def _float_constants(flow: Flow, nodes: list[Node]) -> dict[str, Array]:
    found = {}
    for node in nodes:
        value = flow.constant(node.output) if node.op == "Const" and flow.fetchable(node) else None
        if value is None or value.dtype.kind != "f":
            continue
        if value.ndim or _was_variable(flow, node.name):
            found[node.name] = value
    return found


def _joined(flow: Flow, name: str, parts: list[str], values: Mapping[str, Array]) -> Weight:
    parts = sorted(parts, key=part_number)
    shapes = [values[part].shape if part in values else flow[part].declared_shape for part in parts]
    shape, axis = list(shapes[0]), _partition_axis(flow, parts, shapes)
    if len(parts) > 1:
        shape[axis] = sum(each[axis] for each in shapes)
    return Weight(name, tuple(shape), parts, axis)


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
        if weight.uses and _holds_data(flow, weight, data):
            weight.role = "state"
        weight.position = min((flow.position[use.name] for use in weight.uses), default=len(live))

    # A constant matrix beside real variables is fixed arithmetic, and no landmark for pairing.
    has_variables = any(flow[part].op != "Const" for weight in weights for part in weight.parts)
    fixed = set(constants) if has_variables else set()
    anchors = [weight for weight in weights if weight.anchor and weight.parts[0] not in fixed]
    neighbourhood = _Neighbourhood(flow, data, sources, anchors)
    for weight in weights:
        if weight.uses:
            neighbourhood.place(weight)


def _holds_data(flow: Flow, weight: Weight, data: set[str]) -> bool:
    """Whether a value of the forward pass is kept in it for the next batch."""
    writes = (node for part in weight.parts for node in flow.children(flow[part]))
    kept = (flow.origin(n.inputs[1]) for n in writes if n.op in WHOLE_WRITES)
    # The outputs need not read a loop's last state, though they read it inside the loop.
    kept = (flow.origin(n.inputs[0], {"Switch"}) if n.op == "Exit" else n for n in kept)
    return any(node.name in data and node.op not in FUSED_NORMS for node in kept)


class _Neighbourhood:
    """The stretches of the data flow from one kernel or table to the next."""

    def __init__(
        self, flow: Flow, data: set[str], sources: dict[str, str], anchors: list[Weight]
    ) -> None:
        self.flow, self.data, self.sources = flow, data, sources
        self.anchors: dict[str, list[Weight]] = {}  # by the op that uses them
        for weight in anchors:
            for use in weight.uses:
                self.anchors.setdefault(use.name, []).append(weight)
        self.stops = self.anchors.keys() | sources.keys()
        self.depths: dict[str, int] = {}
        for node in flow.in_order(data):
            before = [self.depths.get(parent.name, 0) for parent in flow.parents(node)]
            self.depths[node.name] = max(before, default=0) + (node.name in self.anchors)

    def _stretch(self, use: Node, step: Callable[[Node], list[Node]]) -> list[Node]:
        def within(node: Node) -> list[Node]:
            return [other for other in step(node) if other.name in self.data]

        return list(self.flow.walk([node.name for node in within(use)], within, self.stops))

    def _anchors_in(self, nodes: list[Node]) -> set[Weight]:
        return {weight for node in nodes for weight in self.anchors.get(node.name, ())}

    def place(self, weight: Weight) -> None:
        flow, use = self.flow, weight.uses[0]
        above = self._stretch(use, flow.parents)
        parents = {other.name for other in self._anchors_in(above) if other is not weight}
        parents |= {self.sources[node.name] for node in above if node.name in self.sources}
        weight.parents, weight.depth = frozenset(parents), self.depths.get(use.name, 0)
        if not weight.anchor:
            return
        below = self._stretch(use, flow.children)
        weight.children = tuple(sorted(math.prod(w.shape) for w in self._anchors_in(below)))
        weight.landmarks = Counter(node.op for node in below if node.op in LANDMARKS)
        weight.landmarks["reversed"] = any("Reverse" in node.op for node in above)
        passed = {node.name for node in below if node.name not in self.stops}
        for join in (node for node in below if node.op == "ConcatV2"):
            places = [i for i, tensor in enumerate(join.inputs) if flow[tensor].name in passed]
            weight.landmarks[f"joined at {places}"] += 1


def _find_uses(flow: Flow, weight: Weight, live: set[str], data: set[str]) -> None:
    """Follow the weight to where it meets data. The ops on the way say what it is."""
    queue: list[tuple[Node, Way]] = [(flow[part], ()) for part in weight.parts if part in live]
    seen, ways = set(), []
    for node, way in queue:
        for reader, index in flow.onward(node):
            if reader.name not in live or reader.op == "L2Loss" or (reader, index) in seen:
                continue
            seen.add((reader, index))
            if reader.op in COPIES | RESHAPES or reader.op.endswith("Merge"):
                queue.append((reader, way))
            elif reader.name in data:
                ways.append((*way, (reader, index)))
            else:
                queue.append((reader, (*way, (reader, index))))
    if not ways:
        return

    # A product says most about a weight, and of two ways that say as much, the shorter.
    roles = [_role(flow, way, len(weight.shape)) for way in ways]
    ranks = [(role not in ANCHORS, role == "other") for role in roles]
    best = min(range(len(ways)), key=lambda i: (ranks[i], len(ways[i])))
    use, index = ways[best][-1]
    turns = sum(_transposes(flow, node) for node, _ in ways[best][:-1])
    turns += use.flag("transpose_b" if index else "transpose_a")
    weight.role, weight.transposed = roles[best], turns % 2 == 1
    alike = [way for way, rank in zip(ways, ranks, strict=True) if rank == ranks[best]]
    weight.uses = flow.in_order({way[-1][0].name for way in alike})


def _transposes(flow: Flow, node: Node) -> bool:
    order = flow.constant(node.inputs[1]) if node.op == "Transpose" else None
    return node.op == "Transpose" and (order is None or list(order) == [1, 0])


def _role(flow: Flow, way: Way, rank: int) -> str:
    use, index = way[-1]
    if any(node.op in PRODUCTS for node, _ in way[:-1]) and any(n.op == "Sum" for n, _ in way):
        return "other"  # it only measures a kernel, as spectral norm's vector does
    if use.op in PRODUCTS or (use.op in FUSED_CELLS and rank == 2):
        return "kernel"
    if use.op in LOOKUPS:
        return "table"
    if use.op in FUSED_NORMS:
        return ("other", "gamma", "beta", "mean", "variance")[index]
    before = [(node.op, i) for node, i in way]
    after = [(node.op, i) for node, i in flow.readers(use) if "_grad" not in node.name]
    if before[0][0] in ADDS | ROOTS and any(op in ROOTS for op, _ in (*before, *after)):
        return "variance"
    if ("Sub", 1) in before or (use.op == "Mul" and after == [("Sub", 1)]):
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
        parents = [parent for node in level for parent in flow.parents(node)]
        level = [flow.origin(parent.output, COPIES | RESHAPES) for parent in parents]
        if root := next((node for node in level if _is_root(flow, node)), None):
            return root
        level = [node for node in level if node.op not in PRODUCTS | LOOKUPS | ACTIVATIONS | ADDS]
    return None


def epsilon_at(flow: Flow, use: Node) -> float | None:
    """The epsilon of the normalisation that `use` is part of."""
    if use.op in FUSED_NORMS:
        return float(f"{use.attr['epsilon'].f:.7g}") if "epsilon" in use.attr else 1e-4
    root = root_near(flow, use)
    if root and (under := flow.origin(root.inputs[0])).op in ADDS:
        return next((v for v in map(flow.scalar, under.inputs) if v is not None), None)
    return None
