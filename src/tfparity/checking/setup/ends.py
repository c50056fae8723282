"""Decide which of TF1's tensors the port's outputs stand for, and say what was left out."""

from functools import partial

from tfparity.checking.ledger.outputs import crossed_keys, note_what_follows
from tfparity.checking.rig import Rig
from tfparity.checking.trials.activations import Matching
from tfparity.checking.verdict import Verdict
from tfparity.errors import InputError
from tfparity.graph import safety
from tfparity.graph.flow import COPIES, RESHAPES
from tfparity.graph.predictions import HEADS
from tfparity.graph.training import gradient_ops
from tfparity.measure import reshapes

# The ops by which a loss on logits shows the function that it applies.
INSIDE_LOSS = {
    "Softmax": {"SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"},
    "Sigmoid": {"Log1p"},
}


def allow_final_activations(rig: Rig, verdict: Verdict) -> Rig:
    """A graph made for training has no softmax but the one inside its loss. A port may have."""
    if rig.options.output is not None:
        return rig
    flow, trace, outputs = rig.old.runner.flow, rig.trace, rig.setup.outputs
    explicit = {flow.origin(tensor, COPIES | RESHAPES).op for tensor in outputs}
    readers = {node.op for t in outputs for node in flow.nearby(flow[t], flow.children, 40)}
    headless = []
    for i, name in enumerate(trace.outputs):
        head = trace.flow.origin(name, COPIES | RESHAPES)
        inside_loss = readers & INSIDE_LOSS.get(head.op, set())
        if inside_loss and head.op not in explicit and not head.caller:
            headless.append(i)
            verdict.guess(
                f"TF1 has a {head.op.lower()} only inside its loss, so the port's output is "
                "compared before its own"
            )
    return rig.using(headless=headless)


def settle_ends(rig: Rig, matching: Matching, verdict: Verdict) -> Rig:
    _note_inputs(rig, verdict)
    outputs, count = rig.setup.outputs, len(rig.trace.outputs)
    candidates = [tensor for tensor in outputs if tensor in matching.expected.values]
    if rig.options.output is None:
        outputs = _choose_outputs(rig, matching, candidates, verdict)
    elif len(outputs) != count:
        raise InputError(f"the port has {count} outputs and --output names {len(outputs)}")
    elif len(candidates) < count:
        raise InputError("--output must name a tensor of floats that depends on the inputs")
    for old, port in zip(outputs, rig.trace.outputs, strict=True):
        shapes = matching.expected.values[old].shape, matching.result[port].shape
        if shapes[0] != shapes[1] and reshapes(*shapes):
            verdict.guess(f"{old} {shapes[0]} is compared with the port's {shapes[1]}, reshaped")
    rig = rig.using(outputs=outputs)
    verdict.mismatches += crossed_keys(rig)
    note_what_follows(rig, verdict)
    return rig


def input_flags(rig: Rig) -> str:
    return " ".join(f"--input {rig.old.ends.inputs[i]}" for i in rig.setup.signature.order)


def _note_inputs(rig: Rig, verdict: Verdict) -> None:
    if rig.options.inputs is None:
        verdict.guesses.insert(0, input_flags(rig))
    for i, tensor in enumerate(rig.old.ends.inputs):
        if i not in rig.setup.signature.order:
            verdict.guess(f"TF1 reads {tensor}, which the port does not take")


def _choose_outputs(
    rig: Rig, matching: Matching, candidates: list[str], verdict: Verdict
) -> list[str]:
    """For each output of the port, the candidate that it equals or, failing that, resembles."""
    outputs = rig.trace.outputs
    if len(candidates) < len(outputs):
        raise InputError(f"the port has {len(outputs)} outputs: name TF1's with --output for each")
    choices: dict[int, str] = {}
    for i in sorted(range(len(outputs)), key=lambda i: outputs[i] not in matching.twins):
        free = [tensor for tensor in candidates if tensor not in choices.values()]
        choices[i] = min(free, key=partial(_unlikeness, rig, matching, outputs[i]))
    chosen = [choices[i] for i in range(len(outputs))]
    _require_one_network(rig, matching)
    _require_nothing_refused_after(rig, chosen, verdict)
    verdict.guess(f"--output {' --output '.join(chosen)}")
    return chosen


def _require_one_network(rig: Rig, matching: Matching) -> None:
    """A graph with several losses, such as a GAN's, holds several networks. A port may be one."""
    taken = rig.setup.pairing.taken
    left_over = any(w.anchor and w.required and w.name not in taken for w in rig.old.weights)
    if len(rig.old.trainings) > 1 and left_over:
        twins = [matching.twins.get(name, ["TENSOR"])[0] for name in rig.trace.outputs]
        raise InputError(
            "the TF1 graph trains several networks, and has weights that the port has not. "
            f"To check one network, pass --output {' --output '.join(twins)}"
        )


def _require_nothing_refused_after(rig: Rig, outputs: list[str], verdict: Verdict) -> None:
    """The graph seems to end where an op that is never run takes over."""
    runner = rig.old.runner
    labels = [tensor for tensor in rig.old.ends.labels if tensor not in rig.old.ends.inputs]
    training = [*labels, *gradient_ops(runner.flow)]
    training += [rig.old.loss] if rig.old.loss else []
    after = runner.flow.downstream(outputs) - runner.flow.downstream(training)
    for reason in safety.refusals_after(runner.model.graph_def, runner.refused, after):
        if reason.samples:  # sampling, or a sampled loss: no part of the network
            verdict.guess(f"what follows the output is not compared: it needs {reason}")
            continue
        raise InputError(
            f"TF1 goes on after {', '.join(outputs)} with {reason}. "
            f"To check up to there, pass --output {' --output '.join(outputs)}"
        )


def _unlikeness(rig: Rig, matching: Matching, output: str, candidate: str) -> tuple[int, ...]:
    flow, trace = rig.old.runner.flow, rig.trace
    ours = flow.origin(candidate, COPIES | RESHAPES).op
    theirs = trace.flow.origin(output, COPIES | RESHAPES).op
    behind_ours, behind_theirs = flow.upstream([candidate]), trace.flow.upstream([output])
    unshared_weights = sum(
        (link.parts[0] in behind_ours) != (trace.weight_nodes.get(link.index) in behind_theirs)
        for link in rig.setup.links
    )
    return (
        candidate not in matching.twins.get(output, ()),
        not reshapes(matching.expected.values[candidate].shape, matching.result[output].shape),
        unshared_weights,
        (ours in HEADS or theirs in HEADS) and ours != theirs,
    )
