"""Decide which of TF1's tensors the port's outputs stand for, and say what was left out."""

from functools import partial

from tfparity.checking.sides import Sides
from tfparity.checking.trials.activations import Matching
from tfparity.errors import InputError
from tfparity.graph import safety
from tfparity.graph.flow import COPIES, RESHAPES, node_name
from tfparity.graph.predictions import HEADS
from tfparity.graph.training import gradient_scopes
from tfparity.measure import reshapes

# The ops by which a loss on logits shows the function that it applies.
INSIDE_LOSS = {
    "Softmax": {"SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"},
    "Sigmoid": {"Log1p"},
}


def allow_final_activations(sides: Sides) -> None:
    """A graph made for training has no softmax but the one inside its loss. A port may have."""
    if sides.options.output is not None:
        return
    flow, trace = sides.runner.flow, sides.trace
    explicit = {flow.origin(tensor, COPIES | RESHAPES).op for tensor in sides.outputs}
    readers = {node.op for t in sides.outputs for node in flow.nearby(flow[t], flow.children, 40)}
    for i, name in enumerate(trace.outputs):
        head = trace.flow.origin(name, COPIES | RESHAPES)
        if (
            head.op not in explicit
            and not head.caller
            and readers & INSIDE_LOSS.get(head.op, set())
        ):
            sides.headless.append(i)
            sides.guess(
                f"TF1 has a {head.op.lower()} only inside its loss, so the port's output is "
                "compared before its own"
            )
    trace.stop_before_heads(sides.headless)


def settle_ends(sides: Sides, matching: Matching) -> None:
    _note_inputs(sides, matching)
    candidates = [tensor for tensor in sides.outputs if tensor in matching.expected.values]
    count = len(sides.trace.outputs)
    if sides.options.output is None:
        _choose_outputs(sides, matching, candidates)
    elif len(sides.outputs) != count:
        raise InputError(f"the port has {count} outputs and --output names {len(sides.outputs)}")
    elif len(candidates) < count:
        raise InputError("--output must name a tensor of floats that depends on the inputs")
    for ours, theirs in zip(sides.outputs, sides.trace.outputs, strict=True):
        shapes = matching.expected.values[ours].shape, matching.result[theirs].shape
        if shapes[0] != shapes[1] and reshapes(*shapes):
            sides.guess(f"{ours} {shapes[0]} is compared with the port's {shapes[1]}, reshaped")


def _note_inputs(sides: Sides, matching: Matching) -> None:
    given = [sides.ends.inputs[i] for i in sides.signature.order]
    flags = f"--input {' --input '.join(given)}"
    if matching.complete and sides.signature.order != sides.likeliest_order:
        raise InputError(
            "the port agrees only if it takes TF1's inputs in another order than the graph's. "
            f"If it is meant to, pass {flags}; if not, it has them swapped"
        )
    if sides.options.inputs is None:
        sides.report.guesses.insert(0, flags)
    for tensor in sides.ends.inputs:
        if tensor not in given:
            sides.guess(f"TF1 reads {tensor}, which the port does not take")


def _choose_outputs(sides: Sides, matching: Matching, candidates: list[str]) -> None:
    """For each output of the port, the candidate that it equals or, failing that, resembles."""
    outputs, flow = sides.trace.outputs, sides.runner.flow
    if len(candidates) < len(outputs):
        raise InputError(f"the port has {len(outputs)} outputs: name TF1's with --output for each")
    choices: dict[int, str] = {}
    for i in sorted(range(len(outputs)), key=lambda i: outputs[i] not in matching.twins):
        free = [tensor for tensor in candidates if tensor not in choices.values()]
        choices[i] = min(free, key=partial(_unlikeness, sides, matching, outputs[i]))
    chosen = [choices[i] for i in range(len(outputs))]
    _require_one_network(sides, matching)
    _require_nothing_refused_after(sides, chosen)
    sides.guess(f"--output {' --output '.join(chosen)}")
    covered = flow.upstream(chosen)
    if others := [tensor for tensor in candidates if node_name(tensor) not in covered]:
        sides.guess(f"the port stops short of {', '.join(others[:6])}, which is not compared")
    sides.outputs = chosen


def _require_one_network(sides: Sides, matching: Matching) -> None:
    """A graph with several losses, such as a GAN's, holds several networks. A port may be one."""
    taken = sides.pairing.taken
    left_over = any(w.anchor and w.required and w.name not in taken for w in sides.originals)
    if len(sides.trainings) > 1 and left_over:
        twins = [matching.twins.get(name, ["TENSOR"])[0] for name in sides.trace.outputs]
        raise InputError(
            "the TF1 graph trains several networks, and has weights that the port has not. "
            f"To check one network, pass --output {' --output '.join(twins)}"
        )


def _require_nothing_refused_after(sides: Sides, outputs: list[str]) -> None:
    """The graph seems to end where an op that is never run takes over."""
    runner = sides.runner
    labels = [tensor for tensor in sides.ends.labels if tensor not in sides.ends.inputs]
    scopes = tuple(gradient_scopes(runner.flow))
    training = [*labels, *(name for name in runner.flow.nodes if name.startswith(scopes))]
    training += [sides.loss] if sides.loss else []
    after = runner.flow.downstream(outputs) - runner.flow.downstream(training)
    for reason in safety.refusals_after(runner.model.graph_def, runner.refused, after):
        if "random numbers" in reason:  # sampling, or a sampled loss: no part of the network
            sides.guess(f"what follows the output is not compared: it needs {reason}")
            continue
        raise InputError(
            f"TF1 goes on after {', '.join(outputs)} with {reason}. "
            f"To check up to there, pass --output {' --output '.join(outputs)}"
        )


def _unlikeness(sides: Sides, matching: Matching, output: str, candidate: str) -> tuple[int, ...]:
    flow, trace = sides.runner.flow, sides.trace
    ours = flow.origin(candidate, COPIES | RESHAPES).op
    theirs = trace.flow.origin(output, COPIES | RESHAPES).op
    behind_ours, behind_theirs = flow.upstream([candidate]), trace.flow.upstream([output])
    unshared_weights = sum(
        (link.parts[0] in behind_ours) != (trace.weight_nodes.get(link.index) in behind_theirs)
        for link in sides.links
    )
    return (
        candidate not in matching.twins.get(output, ()),
        not reshapes(matching.expected.values[candidate].shape, matching.result[output].shape),
        unshared_weights,
        (ours in HEADS or theirs in HEADS) and ours != theirs,
    )
