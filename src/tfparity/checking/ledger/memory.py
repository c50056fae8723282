"""Variables that a call in inference changes, so that the next call answers otherwise."""

from collections.abc import Iterator

import numpy as np

from tfparity.checking.findings import at_weight
from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.checking.verdict import Gap, Verdict
from tfparity.graph.assignments import WHOLE_WRITES
from tfparity.graph.endpoints import placeholders
from tfparity.graph.flow import Array
from tfparity.graph.noise import RANDOM
from tfparity.graph.runner import State
from tfparity.measure import compare


def check_memory(rig: Rig, verdict: Verdict) -> None:
    after = _after_a_call(rig)
    verdict.mismatches += _paired_that_differ(rig, after)
    for side, name in (*_unpaired_of_tf1(rig, after), *_unpaired_of_port(rig)):
        what = f"{side} changes {name} in inference and reads it, and it has no partner"
        verdict.gaps.append(Gap("forward", name, what, "compare a series of calls by hand"))


def _after_a_call(rig: Rig) -> State:
    """The values of the variables that TF1 writes. A graph saved in training mode keeps none."""
    if rig.old.inference:
        return {}
    batch, state, runner = rig.batch(0), rig.revealing_state, rig.old.runner
    feeds = rig.feeds(batch, training=False)
    targets = [runner.flow[tensor].name for tensor in rig.setup.outputs]
    written = runner.written_when(targets)
    weights = (weight for link in rig.setup.links for weight in link.originals)
    held = {part for weight in weights if weight.role == "state" for part in weight.parts}
    runner.noise.seed = batch.seed
    after = runner.run([], feeds, state, targets) if written else {}
    if kept := _kept_values(rig, held - written, feeds):
        values = runner.run(list(kept.values()), feeds, state)
        after |= {name: values[tensor] for name, tensor in kept.items()}
    return after


def _paired_that_differ(rig: Rig, written: State) -> list[Finding]:
    links = [
        link
        for link in rig.setup.links
        if link.index in rig.trace.written_weights or not written.keys().isdisjoint(link.parts)
        if rig.setup.pairing.ported[link.index].uses
    ]
    state = rig.revealing_state
    after = state | written
    if links:
        rig.run_port(rig.trace, rig.batch(0), state)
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


def _unpaired_of_tf1(rig: Rig, after: State) -> Iterator[tuple[str, str]]:
    """Such as a count of the calls."""
    read = rig.old.runner.flow.upstream(rig.setup.outputs)
    paired = {part for link in rig.setup.links for part in link.parts}
    for name in sorted(read.intersection(after) - paired):
        if not np.array_equal(after[name], rig.revealing_state[name]):
            yield "TF1", name


def _unpaired_of_port(rig: Rig) -> Iterator[tuple[str, str]]:
    """A seed moves too, but both sides get the same draws whatever it is."""
    trace = rig.trace
    draws = {n.name for n in trace.flow.nodes.values() if n.op in (*RANDOM, "PyFuncStateless")}
    paired = {trace.weight_nodes.get(link.index) for link in rig.setup.links}
    written = {name for _, name in trace.writes} - paired
    paths = {node: rig.port.weights[index].path for index, node in trace.weight_nodes.items()}
    for node in sorted(written & trace.flow.upstream(trace.outputs, draws)):
        yield "the port", paths.get(node, node)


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
        if node.op in WHOLE_WRITES and flow.fetchable(node)
        for name in variables.intersection(runner.written_by(node))
        if feeds.keys() >= set(placeholders(runner, node.inputs[1:2])[0])
    }
