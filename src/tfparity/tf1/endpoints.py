"""Guess where data enters a TF1 graph and where its predictions leave."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tfparity.tf1.flow import COPIES, RESHAPES, VARIABLES, Flow, Node, node_name, ops
from tfparity.tf1.noise import RANDOM
from tfparity.tf1.program import Program
from tfparity.tf1.training import gradient_scopes
from tfparity.tf1.weights import PRODUCTS, graph_weights

HEADS = ops("Softmax LogSoftmax Sigmoid")
COMPARISONS = ops("Sub SquaredDifference Mul SoftmaxCrossEntropyWithLogits")
DECODERS = re.compile(r"Decode\w+|Parse\w+|AudioSpectrogram|Mfcc")


@dataclass
class Endpoints:
    inputs: list[str]
    outputs: list[str]  # the likeliest first
    loss_inputs: list[str]  # the same as `inputs`, unless training has a copy of the network
    labels: list[str]


def is_setting(program: Program, node: Node) -> bool:
    """Whether a placeholder holds a mode or a hyper-parameter, and not data."""
    shape, dtype = program.shape(node.output), program.dtype(node.output)
    if dtype.name == "string":
        return node.op != "Placeholder"
    if shape is not None:
        return not shape
    named = re.search(r"(?i)keep|drop|rate|(^|[/_])lr($|_)|momentum|decay|batch_size", node.name)
    return (
        dtype.is_bool
        or bool(named)
        or sets_dropout(program.flow, node)
        or _only_tunes(program, node)
    )


def _only_tunes(program: Program, node: Node) -> bool:
    readers = program.flow.walk(
        [node.name], lambda n: program.flow.children(n) if n is node or n.op in COPIES else []
    )
    return any("Apply" in reader.op for reader in readers)


def sets_dropout(flow: Flow, placeholder: Node) -> bool:
    """Whether the placeholder is what uniform noise is compared with."""

    def arithmetic(node: Node) -> bool:
        return node.op in COPIES | ops("Sub Add AddV2 Mul Merge")

    def on(node: Node) -> list[Node]:
        return flow.children(node) if node is placeholder or arithmetic(node) else []

    for _, node in zip(range(24), flow.walk([placeholder.name], on), strict=False):
        if node.op in ops("Floor GreaterEqual Greater Less LessEqual"):
            back = flow.walk(node.inputs, lambda n: flow.parents(n) if arithmetic(n) else [])
            near = [n for _, n in zip(range(24), back, strict=False)]
            if placeholder in near and any(n.op in RANDOM for n in near):
                return True
    return False


def placeholders(program: Program, fetches: Iterable[str]) -> tuple[list[str], list[str]]:
    """The data and the settings that `fetches` read, in the order of their creation."""
    flow = program.flow
    # A placeholder whose default is itself data stands in for the input pipeline.
    overrides = {
        node.name
        for node in flow.nodes.values()
        if node.op == "PlaceholderWithDefault"
        and any(flow[name].op == "Placeholder" for name in flow.upstream(node.inputs))
    }
    needed, data, settings = flow.needed(fetches, overrides), [], []
    for node in flow.nodes.values():
        if node.name in needed and node.op.startswith("Placeholder"):
            if is_setting(program, node):
                settings.append(node.output)
            elif node.op == "Placeholder" or node.name in overrides:
                data.append(node.output)
    return data, settings


def find_endpoints(
    program: Program,
    loss: str | None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    labels: Sequence[str] = (),
    fed: Iterable[str] = (),
) -> Endpoints:
    """Complete what the user gave. `fed` are placeholders that already have a value."""
    flow, fed = program.flow, set(fed)
    scopes = tuple(gradient_scopes(flow))
    backward = {
        n.name for n in flow.walk((n for n in flow.nodes if n.startswith(scopes)), flow.dependants)
    }
    forward = [n.name for n in flow.nodes.values() if n.name not in backward and not n.caller]
    data = [t for t in placeholders(program, forward)[0] if t not in fed]
    data += [t for t in inputs if t not in data]
    weights, _ = graph_weights(flow, program.model.values, data, forward)
    weights = [weight for weight in weights if weight.required and weight.uses]
    uses = {use.name for weight in weights if weight.anchor for use in weight.uses}
    uses = uses or {use.name for weight in weights for use in weight.uses}
    before, after = flow.needed(uses), flow.downstream(uses or data)

    loss_data = [t for t in placeholders(program, [loss])[0] if t not in fed] if loss else []
    late = [t for t in data if uses and flow[t].name not in before and t not in inputs]
    labels = list(labels) or [t for t in loss_data if t in late]
    if not outputs:
        apart = [t for t in (*late, *labels) if flow[t].name not in before]
        judged = {node.name for node in flow.walk(apart, flow.dependants)}
        if loss and all(flow[t].name in before for t in labels):
            judged |= flow.downstream(_self_comparisons(flow, loss, data, before, after))
        outputs = _likely_outputs(program, after - judged - backward, judged - backward, loss)
        if inputs:
            outputs = [t for t in outputs if set(placeholders(program, [t])[0]) <= {*inputs, *fed}]
        elif outputs:  # those of one copy of the network
            first = set(placeholders(program, outputs[:1])[0])
            outputs = [t for t in outputs if first & set(placeholders(program, [t])[0])]
    inputs = list(inputs) or [t for t in placeholders(program, outputs)[0] if t not in fed]
    loss_inputs = [t for t in loss_data if t not in labels or flow[t].name in before]
    loss_inputs += [t for t in labels if t in inputs and t not in loss_inputs]
    return Endpoints(inputs, list(outputs), loss_inputs, labels)


def _self_comparisons(
    flow: Flow, loss: str, data: list[str], before: set[str], after: set[str]
) -> list[str]:
    """Where a loss holds a prediction against the input itself."""
    raw = flow.downstream(data) - after
    return [
        name
        for name in flow.upstream([loss]) & after - before
        if flow[name].op in COMPARISONS | {"SparseSoftmaxCrossEntropyWithLogits"}
        and any(parent.name in raw for parent in flow.parents(flow[name]))
    ]


def _likely_outputs(
    program: Program, predictions: set[str], judged: set[str], loss: str | None
) -> list[str]:
    flow = program.flow
    floats = {
        name
        for name in predictions
        if program.gives_floats(flow[name])
        and program.shape(f"{name}:0") != []
        and not program.written_by(flow[name])
        and flow[name].op not in VARIABLES
    }
    signed = [t for t in program.model.signature_outputs.values() if t and node_name(t) in floats]
    in_loss = flow.upstream([loss]) if loss else set()
    continued = flow.upstream(p.name for name in floats for p in flow.parents(flow[name]))
    continued |= flow.upstream(n.name for n in flow.nodes.values() if program.written_by(n))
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
    found = signed or [*heads, *scored] or ends
    found += [t for t in (*scored, *ends) if not signed and _beyond(flow, t, scored)]
    for tensor in list(found):
        head = flow.origin(tensor, COPIES | RESHAPES)
        scored_logits = any(n.name in judged for n in flow.children(flow[head.inputs[0]]))
        if head.op in ("Softmax", "LogSoftmax") or (head.op == "Sigmoid" and scored_logits):
            found.append(head.inputs[0])
    return list(dict.fromkeys(found))


def _only_decided(flow: Flow, node: Node) -> bool:
    """Whether nothing follows but a decision, such as an arg-max."""
    readers = [reader for reader in flow.children(node) if "_grad" not in reader.name]
    return bool(readers) and all(re.search("ArgMax|TopK|Greater|Round", n.op) for n in readers)


def _beyond(flow: Flow, tensor: str, scored: list[str]) -> bool:
    """Whether the tensor is computed from what the loss judges, as a prediction would be."""
    return not flow.upstream([tensor]).isdisjoint(flow[t].name for t in scored)


def _before_log(flow: Flow, node: Node) -> Node:
    """The probabilities, where a hand-written cross-entropy clips them and takes the logarithm."""
    while node.op in COPIES | RESHAPES and re.search("(?i)cross_?entropy|xentropy", node.name):
        node = flow[node.inputs[0]]
    if flow.origin(node.output, COPIES | {"Neg"}).op == "Log":
        near = zip(range(12), flow.walk([node.name], flow.parents), strict=False)
        return next((other for _, other in near if other.op in HEADS), node)
    return node


def front_end(program: Program, tensor: str) -> str | None:
    """The last tensor of the decoding that a file's bytes go through."""
    flow = program.flow
    decoders = [n for n in flow.in_order(flow.downstream([tensor])) if DECODERS.fullmatch(n.op)]
    return decoders[-1].output if decoders and program.dtype(tensor).name == "string" else None


def refusals(program: Program) -> list[str]:
    """The refused ops that a weight's use depends on, or that a placeholder feeds."""
    nodes = program.model.graph_def.node
    fed = {node.name for node in nodes if node.op == "Placeholder" and node.name in program.flow}
    blocked = [
        node.name
        for node in nodes
        if node.name in program.refused and (node.op in PRODUCTS or fed.intersection(node.input))
    ]
    return list(dict.fromkeys(program.refused[name] for name in blocked))


def tower_input(program: Program, tensor: str) -> str | None:
    """The first share of a batch that is split among copies of the network."""
    flow = program.flow
    for node in flow.children(flow[tensor]):
        if node.op == "Split" and flow.constant(node.inputs[0]) == 0:
            return node.output
    return None
