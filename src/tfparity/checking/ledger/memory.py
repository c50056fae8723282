"""Weights that a call in inference changes, so that the next call answers otherwise."""

from tfparity.checking.findings import at_weight
from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.graph.endpoints import placeholders
from tfparity.graph.flow import Array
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
    targets = [runner.flow[tensor].name for tensor in rig.setup.outputs]
    written = runner.written_when(targets).intersection(p for link in links for p in link.parts)
    held = {part for link in links for w in link.originals if w.role == "state" for part in w.parts}
    kept, after = _kept_values(rig, held - written, feeds), dict(state)
    runner.noise.seed = batch.seed
    if written and not rig.old.inference:
        after |= runner.run([], feeds, state, targets)
    if kept and not rig.old.inference:
        values = runner.run(list(kept.values()), feeds, state)
        after |= {name: values[tensor] for name, tensor in kept.items()}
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


def _kept_values(rig: Rig, variables: set[str], feeds: dict[str, Array]) -> dict[str, str]:
    """The tensor that each variable keeps for the next batch.

    Keras 2 writes a stateful RNN's states beside the outputs. A graph that has only trained has
    just the writes of its training function, which wait for a loss that inference cannot give.
    """
    runner, flow = rig.old.runner, rig.old.runner.flow
    of_inputs = flow.downstream(rig.old.ends.inputs) if variables else set()
    return {
        name: node.inputs[1]
        for node in flow.in_order(of_inputs)
        if node.op in ("Assign", "AssignVariableOp") and flow.fetchable(node)
        for name in variables.intersection(runner.written_by(node))
        if feeds.keys() >= set(placeholders(runner, node.inputs[1:2])[0])
    }
