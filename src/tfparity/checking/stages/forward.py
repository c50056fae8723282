"""The weights and forward stages: the same outputs, in inference, from the same weights."""

import numpy as np

from tfparity.checking.ledger.bounds import unseen_cell_clips
from tfparity.checking.ledger.specials import with_special
from tfparity.checking.ledger.tally import Tally
from tfparity.checking.report import Finding
from tfparity.checking.setup.ends import allow_final_activations, settle_ends
from tfparity.checking.setup.search import settle_pairing
from tfparity.checking.sides import Sides
from tfparity.checking.trials.activations import Expected, Matching
from tfparity.checking.trials.inference import (
    Failure,
    Outcome,
    compare_at_another_size,
    compare_outputs,
    trials,
)
from tfparity.diagnosis import rules
from tfparity.diagnosis.divergence import Divergence, locate
from tfparity.diagnosis.outline import outline
from tfparity.diagnosis.rules.weights import unpaired, unseen_epsilons
from tfparity.errors import InputError
from tfparity.graph.flow import Flow, Node
from tfparity.graph.noise import RANDOM
from tfparity.graph.weights import FUSED_NORMS
from tfparity.measure import finite

REPAIRS = 3  # how many confirmed faults are mended in turn, to see what lies behind them


def check_forward(sides: Sides) -> bool:
    """Whether the outputs agree, perhaps after repairs, so that training can be compared."""
    report, tally = sides.report, Tally(sides.report)
    allow_final_activations(sides)
    matching = settle_pairing(sides, _probe(sides))
    if not matching.complete and _has_no_inference_mode(sides):
        matching = _try_training_mode(sides, matching)
    settle_ends(sides, matching)
    report.layers = outline(sides, matching, None)
    del matching  # it holds every activation of both sides

    unpaired_weights = unpaired(sides)
    outcome = compare_outputs(sides)
    if outcome.failure is None:
        compare_at_another_size(sides, outcome)
    for measures in outcome.measures:
        tally.add("forward", dict(enumerate(measures)))
    _note_coverage(sides, outcome)
    if outcome.failure:
        return _explain(sides, outcome.failure, unpaired_weights)
    report.findings += [*unpaired_weights, *outcome.crashes[:1]]
    report.findings += [*unseen_epsilons(sides), *unseen_cell_clips(sides)]
    if not report.findings:
        tally.withhold_if_blurred()
        for tensor in outcome.unresponsive:
            reason = f"{tensor} is the same for every input tried: pass real ones with --data"
            report.skip(["forward"], reason, owed=True)
    return not unpaired_weights and "forward" in report.checked


def _note_coverage(sides: Sides, outcome: Outcome) -> None:
    checked = sides.report.checked
    checked["weights"] = f"{len(sides.links)} of the port's {len(sides.weights)} paired"
    if outside := set(sides.ends.weights) - {weight.name for weight in sides.originals}:
        checked["weights"] += (
            f"; not {len(outside)} of TF1's that lie outside the input and output, "
            f"such as {min(outside)}"
        )
    mode = "training mode, the graph's only one" if sides.forward_in_training else "inference"
    count = len(outcome.measures)
    batches = "batch" if count == 1 else "batches"
    batches = f"generated {batches}" if sides.data is None else f"{batches} of your data"
    checked["forward"] = f"{mode}, {count} {batches}{outcome.sizes}"


def _explain(sides: Sides, first: Failure, unpaired_weights: list[Finding]) -> bool:
    """Name the cause, and mend it if that is possible. True if the outputs then agree."""
    report = sides.report
    failure: Failure | None = first
    for repairs in range(REPAIRS + 1):
        assert failure is not None
        divergence = locate(sides, sides.trace, failure.batch, failure.state, training=False)
        finding, repair = rules.explain_forward(divergence)
        finding.error = failure.measure.relative(failure.measure.error)
        if not repairs:
            report.layers = outline(sides, divergence.matching, finding)
        if unpaired_weights and _meets_unpaired_weight(sides, divergence, finding):
            break
        report.findings.append(with_special(finding, failure.batch))
        if repair is None or unpaired_weights or repairs == REPAIRS:
            break
        del divergence
        sides.undo.enter_context(repair)
        sides.trace = sides.trace_forward()
        failure = compare_outputs(sides).failure
        if failure is None:
            report.checked["forward"] += "; from here on with the fixes applied"
            return True
    report.findings += unpaired_weights
    return False


def _probe(sides: Sides) -> Expected:
    for batch, state in trials(sides):
        expected = Expected(sides, batch, state, training=False)
        if finite(expected.values.get(name, np.zeros(0)) for name in sides.outputs):
            return expected
    raise InputError("TF1 gives NaN or infinity on every batch: pass real ones with --data")


def _has_no_inference_mode(sides: Sides) -> bool:
    flow = sides.runner.flow
    if any(sides.runner.dtype(tensor).is_bool for tensor in sides.feeds):
        return False
    nodes = [flow[name] for name in flow.upstream(sides.outputs)]
    always_random = not sides.feeds and any(node.op in RANDOM for node in nodes)
    return always_random or any(_takes_batch_statistics(flow, node) for node in nodes)


def _takes_batch_statistics(flow: Flow, node: Node) -> bool:
    if node.op == "Mean" and "moments" in node.name:
        axes = flow.constant(node.inputs[1])
        return axes is not None and 0 in axes.flat
    # An attribute that has its default value may have been stripped.
    return node.op in FUSED_NORMS and ("is_training" not in node.attr or node.flag("is_training"))


def _try_training_mode(sides: Sides, inference: Matching) -> Matching:
    trace, choices = sides.trace, sides.choices
    sides.forward_in_training = True
    sides.trace = sides.trace_forward()
    sides.pair()
    training = settle_pairing(sides, inference.expected)
    if len(training.reached) >= len(inference.reached):
        sides.guess("the TF1 graph has no inference mode, so the port runs with training=True")
        return training
    sides.forward_in_training, sides.trace = False, trace
    sides.pair()
    sides.choose(choices)
    return inference


def _meets_unpaired_weight(sides: Sides, divergence: Divergence, finding: Finding) -> bool:
    """Whether the models part merely because a weight there has no partner."""
    taken, links = sides.pairing.taken, sides.pairing.links
    lone_originals = [w for w in sides.originals if w.required and w.name not in taken]
    first_ops = divergence.tf1.telling(1)
    if any(use in first_ops for weight in lone_originals for use in weight.uses):
        return True
    owners = (sides.layer_of(i) for i in range(len(sides.weights)) if i not in links)
    lone_layers = {layer.name for layer in owners if layer is not None}
    if not finding.cause.startswith(rules.UNKNOWN):
        return finding.layer in lone_layers
    if not lone_layers:
        return bool(lone_originals)
    blamed = {finding.layer, *(call.layer.name for call in divergence.suspects[:1])}
    return not blamed.isdisjoint(lone_layers)
