"""Weights that a call in inference changes, so that the next call answers otherwise."""

from tfparity.checking.findings import at_weight
from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.graph.endpoints import placeholders
from tfparity.graph.flow import Array
from tfparity.graph.runner import State
from tfparity.measure import compare


def writes_in_inference(rig: Rig) -> list[Finding]:
    links = [
        link
        for link in rig.setup.links
        if not rig.port.weights[link.index].trainable
        or any(weight.role == "state" for weight in link.originals)
    ]
    links = [link for link in links if rig.setup.pairing.ported[link.index].uses]
    if not links:
        return []
    batch, state, runner = rig.batch(0), rig.revealing_state, rig.old.runner
    feeds = rig.feeds(batch, training=False)
    rig.run_port(rig.trace, batch, state)
    # Keras 2 runs the writes of a stateful RNN beside the outputs, which do not wait for them.
    held = {part for link in links for w in link.originals if w.role == "state" for part in w.parts}
    targets = [runner.flow[tensor].name for tensor in rig.setup.outputs]
    targets += _writes_of_data(rig, held, feeds)
    written = runner.written_when(targets)
    after: State = dict(state)
    if (
        written.intersection(part for link in links for part in link.parts)
        and not rig.old.inference
    ):
        runner.noise.seed = batch.seed
        after |= runner.run([], feeds, state, targets)
    for link in links:
        before, old = link.value(state), link.value(after)
        port = rig.port.weights[link.index].value.numpy()
        if not compare(old, port, "state").passes:
            moves = [not compare(before, each).passes for each in (old, port)]
            who = {(True, False): "TF1 changes", (False, True): "only the port changes"}
            name = rig.port.weights[link.index].name
            cause = f"in inference, {who.get((moves[0], moves[1]), 'the two sides differ in')}"
            fix = "update it in the same modes, and in the same way, as TF1"
            return [at_weight(rig, "state", link.index, f"{cause} the {name} of LAYER", fix)]
    return []


def _writes_of_data(rig: Rig, variables: set[str], feeds: dict[str, Array]) -> list[str]:
    runner = rig.old.runner
    of_inputs = runner.flow.downstream(rig.old.ends.inputs) if variables else set()
    return [
        node.name
        for node in runner.flow.in_order(of_inputs)
        if variables.intersection(runner.written_by(node))
        and runner.flow.fetchable(node)
        and feeds.keys() >= set(placeholders(runner, [node.name])[0])
    ]
