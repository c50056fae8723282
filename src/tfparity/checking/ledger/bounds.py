"""Drive values into a clip that only one side has, since ordinary batches may never reach it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tfparity.checking.findings import at_weight
from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.checking.trials.batches import Batch
from tfparity.graph.flow import Array, Flow, Node
from tfparity.graph.runner import State
from tfparity.graph.weights import PRODUCTS, Weight

CLIPS = ("Minimum", "Maximum", "ClipByValue")
# Any batch reaches a smaller bound, and a larger one only guards against overflow.
SMALLEST, LARGEST = 0.5, 1e6


def trials_at_bounds(rig: Rig, batch: Batch, state: State) -> Iterator[tuple[Batch, State]]:
    flow, trace, links = rig.old.runner.flow, rig.trace, rig.setup.pairing.links
    ours = _clips(flow, rig.old.ends.inputs, rig.setup.outputs)
    theirs = _clips(trace.flow, trace.inputs, trace.outputs)
    for bound in sorted(ours.keys() | theirs.keys()):
        if len(ours[bound]) == len(theirs[bound]):
            continue
        biases = _biases_before(flow, ours[bound], rig.old.weights)
        for ported in _biases_before(trace.flow, theirs[bound], rig.setup.pairing.ported):
            biases += links[int(ported.name)].originals if int(ported.name) in links else []
        parts = [part for bias in biases if bias.required for part in bias.parts]
        # Every other element shows the clip through a later norm. All of them open an LSTM's gates.
        for every in (2, 1) if parts else ():
            yield batch, state | {part: _shifted(state[part], 3 * bound, every) for part in parts}
        if not parts:
            inputs = list(batch.inputs)
            for i, source in enumerate(rig.setup.generator.inputs):
                if source.kind == "values":
                    inputs[i] = inputs[i] * np.float32(3 * abs(bound))
            yield replace(batch, inputs=inputs), state


def unseen_cell_clips(rig: Rig) -> list[Finding]:
    """The tanh after an LSTM's `cell_clip` hides it from nearly every batch, so it is read."""
    flow, trace = rig.old.runner.flow, rig.trace
    ours = _clips(flow, rig.old.ends.inputs, rig.setup.outputs)
    theirs = _clips(trace.flow, trace.inputs, trace.outputs)
    for bound, nodes in ours.items():
        in_cells = [node for node in nodes if flow.in_loop(node) or "lstm_cell" in node.name]
        if bound > 1 and -bound in ours and in_cells and bound not in theirs:
            before = flow.upstream([in_cells[0].name])
            kernels = [i for i in rig.setup.pairing.cells if i in rig.setup.pairing.links]
            kernels = [i for i in kernels if rig.setup.pairing.links[i].parts[0] in before]
            if kernels:
                cause = f"TF1 clips the cell's state at {bound:g} (cell_clip), LAYER does not"
                fix = "subclass `LSTMCell`, and clip the new state before the output is made of it"
                index = max(kernels, key=lambda i: rig.setup.pairing.ported[i].position)
                finding = at_weight(rig, "forward", index, cause, fix)
                finding.tf1_op = in_cells[0].name
                return [finding]
    return []


def _clips(flow: Flow, inputs: list[str], outputs: list[str]) -> dict[float, list[Node]]:
    found = defaultdict(list)
    for node in flow.in_order(flow.upstream(outputs) & flow.downstream(inputs)):
        bounds = map(flow.scalar, node.inputs) if node.op in CLIPS else []
        for bound in [6.0] if node.op == "Relu6" else bounds:
            if bound and SMALLEST <= abs(bound) <= LARGEST:
                found[bound].append(node)
    return found


def _biases_before(flow: Flow, clips: list[Node], weights: Sequence[Weight]) -> list[Weight]:
    added = {use.name: w for w in weights if w.role in ("bias", "beta") for use in w.uses}

    def back(node: Node) -> list[Node]:
        return [] if node.op in PRODUCTS else flow.parents(node)

    reached = flow.walk([clip.name for clip in clips], back, stop=added)
    return [added[node.name] for node in reached if node.name in added]


def _shifted(bias: Array, amount: float, every: int) -> Array:
    shifted = bias.copy()
    shifted.flat[::every] += amount
    return shifted
