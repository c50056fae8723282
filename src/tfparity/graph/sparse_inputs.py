"""Find the placeholders that together feed one sparse matrix, as `tf.sparse_placeholder` made."""

from dataclasses import dataclass

from tfparity.graph.flow import COPIES, Flow, Node, ops
from tfparity.graph.noise import RANDOM
from tfparity.graph.runner import GraphRunner

# Their first three inputs are the indices, the values and the shape of a sparse tensor.
READERS = ops(
    "SparseTensorDenseMatMul SparseTensorDenseAdd SparseReduceSum SparseSoftmax SparseReorder"
    " SparseFillEmptyRows SparseAdd SparseDenseCwiseMul"
)
PASSES = COPIES | ops("Gather GatherV2 Mul RealDiv Cast Reshape")  # as sparse dropout does


@dataclass(frozen=True)
class SparseInput:
    """`counts` are fed the number of its values, for dropout on them."""

    indices: str
    values: str
    shape: str
    columns: int | None  # if a product fixes them
    counts: tuple[str, ...]

    @property
    def shapes(self) -> dict[str, list[int | None]]:
        own: dict[str, list[int | None]] = {self.indices: [None, 2], self.values: [None]}
        own[self.shape] = [2]
        return {**own, **{count: [1] for count in self.counts}}


def sparse_inputs(runner: GraphRunner) -> list[SparseInput]:
    flow, found = runner.flow, dict[str, SparseInput]()
    for node in flow.nodes.values():
        if node.op not in READERS and node.op != "SparseToDense":
            continue
        order = (0, 2, 1) if node.op == "SparseToDense" else (0, 1, 2)
        parts = [_source(flow, node.inputs[place]) for place in order]
        if all(part.op == "Placeholder" for part in parts) and "_grad/" not in node.name:
            indices, values, shape = (part.output for part in parts)
            known = found[indices].columns if indices in found else None
            columns = known or _columns(runner, node)
            found[indices] = SparseInput(indices, values, shape, columns, _counts(flow, node))
    return list(found.values())


def _source(flow: Flow, tensor: str) -> Node:
    node = flow.origin(tensor, PASSES)
    return _source(flow, node.inputs[1]) if node.op == "SparseDenseCwiseMul" else node


def _columns(runner: GraphRunner, node: Node) -> int | None:
    if node.op != "SparseTensorDenseMatMul" or node.flag("adjoint_a") or node.flag("adjoint_b"):
        return None
    return (runner.shape(node.inputs[3]) or [None])[0]


def _counts(flow: Flow, reader: Node) -> tuple[str, ...]:
    draws = [flow[name] for name in flow.upstream(reader.inputs[:1]) if flow[name].op in RANDOM]
    sizes = [flow.origin(draw.inputs[0]) for draw in draws]
    return tuple(size.output for size in sizes if size.op == "Placeholder")
