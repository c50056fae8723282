"""Guess where data enters a TF1 graph and where its predictions leave."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from tfparity.graph.flow import ADDS, COPIES, Flow, Node, ops
from tfparity.graph.noise import RANDOM
from tfparity.graph.predictions import FINISHES, Predictions, self_comparisons
from tfparity.graph.runner import GraphRunner
from tfparity.graph.training import gradient_ops
from tfparity.graph.weights import PRODUCTS, Weight, graph_weights

ARITHMETIC = COPIES | ops("Sub Add AddV2 Mul Merge")
THRESHOLDS = ops("Floor GreaterEqual Greater Less LessEqual")
DECODERS = re.compile(r"Decode\w+|Parse\w+|AudioSpectrogram|Mfcc")


@dataclass
class Endpoints:
    inputs: list[str]
    outputs: list[str]  # the likeliest first
    loss_inputs: list[str]  # the same as `inputs`, unless training has a copy of the network
    labels: list[str]
    weights: list[str]  # all that meet data anywhere in the graph
    chosen: list[str]  # the outputs that the author meant, without the others that a port may give


def is_setting(runner: GraphRunner, node: Node) -> bool:
    """Whether a placeholder holds a mode or a hyper-parameter, and not data."""
    shape, dtype = runner.shape(node.output), runner.dtype(node.output)
    if dtype.name == "string":
        return node.op != "Placeholder"
    if shape is not None:
        return not shape
    named = re.search(r"(?i)keep|drop|rate|(^|[/_])lr($|_)|momentum|decay|batch_size", node.name)
    return (
        dtype.is_bool or bool(named) or sets_dropout(runner.flow, node) or _only_tunes(runner, node)
    )


def _only_tunes(runner: GraphRunner, node: Node) -> bool:
    readers = runner.flow.walk(
        [node.name], lambda n: runner.flow.children(n) if n is node or n.op in COPIES else []
    )
    return any("Apply" in reader.op for reader in readers)


def sets_dropout(flow: Flow, placeholder: Node) -> bool:
    """Whether the placeholder is what uniform noise is compared with."""

    def onward(node: Node) -> list[Node]:
        return flow.children(node) if node is placeholder or node.op in ARITHMETIC else []

    for node in flow.nearby(placeholder, onward, 24 * max(len(flow.children(placeholder)), 1)):
        if node.op in THRESHOLDS:
            back = flow.walk(node.inputs, lambda n: flow.parents(n) if n.op in ARITHMETIC else [])
            operands = list(islice(back, 24))
            if placeholder in operands and any(other.op in RANDOM for other in operands):
                return True
    return False


def placeholders(runner: GraphRunner, fetches: Iterable[str]) -> tuple[list[str], list[str]]:
    """The data and the settings that `fetches` read, in the order of their creation."""
    flow = runner.flow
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
            if is_setting(runner, node):
                settings.append(node.output)
            elif node.op == "Placeholder" or node.name in overrides:
                data.append(node.output)
    return data, settings


def find_endpoints(
    runner: GraphRunner,
    loss: str | None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    labels: Sequence[str] = (),
    fed: Iterable[str] = (),
) -> Endpoints:
    """Complete what the user gave. `fed` are placeholders that already have a value."""
    flow, fed, given = runner.flow, set(fed), bool(inputs)

    def data_of(fetches: Iterable[str]) -> list[str]:
        return [tensor for tensor in placeholders(runner, fetches)[0] if tensor not in fed]

    backward = {node.name for node in flow.walk(gradient_ops(flow), flow.dependants)}
    forward = [n.name for n in flow.nodes.values() if n.name not in backward and not n.caller]
    data = list(dict.fromkeys([*data_of(forward), *inputs]))
    weights, _ = graph_weights(flow, runner.model.values, data, forward)
    weights = [weight for weight in weights if weight.required and weight.uses]
    kernels = [weight for weight in weights if weight.anchor] or weights
    uses = {use.name for weight in kernels for use in weight.uses}
    before, after = flow.needed(uses), flow.downstream(uses or data)

    # Labels are data that enters after the last weight.
    loss_data = data_of([loss]) if loss else []
    late = [t for t in data if uses and flow[t].name not in before and t not in inputs]
    joined = {t for t in late if _joins_network(runner, t, late, kernels, loss_data, backward)}
    late = [t for t in late if t in labels or t not in joined]
    labels = list(labels) or [t for t in loss_data if t in late]
    chosen = outputs
    if not outputs:
        apart = [t for t in (*late, *labels) if flow[t].name not in before]
        judged = {node.name for node in flow.walk(apart, flow.dependants)}
        if loss and all(flow[t].name in before for t in labels):
            judged |= flow.downstream(self_comparisons(flow, loss, data, before, after))
        found = Predictions(
            runner, after - judged - backward, judged - backward, loss, kernels, data
        )
        outputs = found.likeliest
        if not inputs:  # those of one copy of the network
            first = set(data_of(outputs[:1]))
            outputs = [t for t in outputs if first.intersection(data_of([t]))]
            inputs = data_of(found.chosen(outputs))
        outputs = [t for t in outputs if set(data_of([t])) <= set(inputs)]
        chosen = found.chosen(outputs)
    elif not inputs:
        inputs = data_of(outputs)
    inputs = list(inputs) if given else _in_signed_order(runner, inputs)
    loss_inputs = [t for t in loss_data if t not in labels or flow[t].name in before]
    loss_inputs += [t for t in labels if t in inputs and t not in loss_inputs]
    names = [weight.name for weight in weights]
    return Endpoints(inputs, list(outputs), loss_inputs, labels, names, list(chosen))


def _in_signed_order(runner: GraphRunner, inputs: Sequence[str]) -> list[str]:
    """A Keras model's signature has the order in which the model takes its inputs."""
    signed = list(runner.model.signature_inputs.values()) if runner.model.calls else []
    return sorted(inputs, key=lambda t: signed.index(t) if t in signed else len(signed))


def _joins_network(
    runner: GraphRunner,
    tensor: str,
    late: list[str],
    kernels: list[Weight],
    loss_data: list[str],
    backward: set[str],
) -> bool:
    """Whether data that enters after the last weight is an input, as for a residual."""
    flow = runner.flow
    reached = flow.in_order(flow.downstream([tensor]) - backward)
    if tensor not in loss_data:  # labels lead to totals only
        ends = [
            node for node in reached[1:] if not flow.children(node) and runner.gives_floats(node)
        ]
        ends = [node for node in ends if not runner.written_by(node)]
        return not loss_data and any(len(runner.shape(end.output) or []) > 1 for end in ends)
    last = {use.name for weight in kernels for use in weight.uses}
    for reader in flow.children(flow[tensor]):
        behind = flow.walk([reader.name], lambda n: flow.parents(n) if n.op in FINISHES else [])
        if reader.op in ADDS and any(node.name in last for node in behind):
            others = flow.downstream(other for other in late if other != tensor)
            return reader.name not in others and any(node.name in others for node in reached)
    return False


def front_end(runner: GraphRunner, tensor: str) -> str | None:
    """The last tensor of the decoding that a file's bytes go through."""
    flow = runner.flow
    decoders = [n for n in flow.in_order(flow.downstream([tensor])) if DECODERS.fullmatch(n.op)]
    return decoders[-1].output if decoders and runner.dtype(tensor).name == "string" else None


def refusals(runner: GraphRunner) -> list[str]:
    """The refused ops that a weight's use depends on, or that a placeholder feeds."""
    nodes = runner.model.graph_def.node
    fed = {node.name for node in nodes if node.op == "Placeholder" and node.name in runner.flow}
    blocked = [
        node.name
        for node in nodes
        if node.name in runner.refused and (node.op in PRODUCTS or fed.intersection(node.input))
    ]
    return list(dict.fromkeys(str(runner.refused[name]) for name in blocked))


def tower_input(runner: GraphRunner, tensor: str) -> str | None:
    """The first share of a batch that is split among copies of the network."""
    flow = runner.flow
    for node in flow.children(flow[tensor]):
        if node.op == "Split" and flow.constant(node.inputs[0]) == 0:
            return node.output
    return None
