"""Guess which tensors of a TF1 graph are its predictions."""

import re

from tfparity.graph.flow import COPIES, RESHAPES, VARIABLES, Flow, Node, node_name, ops
from tfparity.graph.runner import GraphRunner
from tfparity.graph.weights import Weight

HEADS = ops("Softmax LogSoftmax Sigmoid")
COMPARISONS = ops(
    "Sub SquaredDifference Mul SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits"
)


def self_comparisons(
    flow: Flow, loss: str, data: list[str], before: set[str], after: set[str]
) -> list[str]:
    """Where a loss holds a prediction against the input itself."""
    raw = flow.downstream(data) - after
    return [
        name
        for name in flow.upstream([loss]) & (after - before)
        if flow[name].op in COMPARISONS
        and any(parent.name in raw for parent in flow.parents(flow[name]))
    ]


def likely_outputs(
    runner: GraphRunner,
    predictions: set[str],
    judged: set[str],
    loss: str | None,
    kernels: list[Weight],
) -> list[str]:
    """The likeliest first. `predictions` follow a weight, and `judged` nodes also read a label."""
    flow = runner.flow
    floats = {name for name in predictions if _could_be_output(runner, flow[name])}
    signed = [t for t in runner.model.signature_outputs.values() if t and node_name(t) in floats]
    found = signed or _unsigned_outputs(runner, floats, judged, loss, kernels)
    return list(dict.fromkeys([*found, *_logits(flow, found, judged)]))


def _could_be_output(runner: GraphRunner, node: Node) -> bool:
    holds_state = node.op in VARIABLES or runner.written_by(node)
    return runner.gives_floats(node) and runner.shape(node.output) != [] and not holds_state


def _unsigned_outputs(
    runner: GraphRunner, floats: set[str], judged: set[str], loss: str | None, kernels: list[Weight]
) -> list[str]:
    flow = runner.flow
    in_loss = flow.upstream([loss]) if loss else set()
    continued = flow.upstream(p.name for name in floats for p in flow.parents(flow[name]))
    continued |= flow.upstream(n.name for n in flow.nodes.values() if runner.written_by(n))
    ends, scored = [], []
    for node in flow.in_order(floats):
        readers = [reader for reader in flow.children(node) if reader.name in judged]
        if any(reader.name in in_loss or not loss for reader in readers):
            scored.append(_before_log(flow, node).output)
        elif node.name not in in_loss and (node.name not in continued or _only_decided(flow, node)):
            ends.append(node.output)

    # A head is likelier than a leftover, such as the unused final state of an RNN.
    ends.sort(key=lambda t: (flow.origin(t).op not in HEADS, -flow.position[flow[t].name]))
    heads = [t for t in ends if flow.origin(t, COPIES | RESHAPES).op in HEADS]
    found = [*heads, *scored] or ends
    # An end is no leftover if it follows from one of those, or has a kernel of its own.
    covered = flow.upstream(found)
    others = [weight for weight in kernels if covered.isdisjoint(weight.parts)]
    own_uses = [use.name for weight in others for use in weight.uses]
    telling = flow.downstream([*heads, *scored, *own_uses])
    return [*found, *(t for t in ends if node_name(t) in telling)]


def _logits(flow: Flow, outputs: list[str], judged: set[str]) -> list[str]:
    """A port may stop short of a softmax, or of a sigmoid that the loss applies by itself."""
    found = []
    for head in (flow.origin(tensor, COPIES | RESHAPES) for tensor in outputs):
        if head.op in HEADS:
            scored = any(node.name in judged for node in flow.children(flow[head.inputs[0]]))
            found += head.inputs[:1] if scored or head.op != "Sigmoid" else []
    return found


def _only_decided(flow: Flow, node: Node) -> bool:
    """Whether nothing follows but a decision, such as an arg-max."""
    readers = [reader for reader in flow.children(node) if "_grad" not in reader.name]
    return bool(readers) and all(re.search("ArgMax|TopK|Greater|Round", n.op) for n in readers)


def _before_log(flow: Flow, node: Node) -> Node:
    """The probabilities, where a hand-written cross-entropy clips them and takes the logarithm."""
    while node.op in COPIES | RESHAPES and re.search("(?i)cross_?entropy|xentropy", node.name):
        node = flow[node.inputs[0]]
    if flow.origin(node.output, COPIES | {"Neg"}).op == "Log":
        return next((n for n in flow.nearby(node, flow.parents, 12) if n.op in HEADS), node)
    return node
