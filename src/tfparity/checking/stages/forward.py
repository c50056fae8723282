"""The weights and forward stages: the same outputs, in inference, from the same weights."""

from copy import replace
from dataclasses import dataclass

from tfparity.checking.ledger.audit import audit
from tfparity.checking.ledger.benches import inference_bench
from tfparity.checking.ledger.epsilons import unseen_epsilons
from tfparity.checking.ledger.memory import check_memory
from tfparity.checking.ledger.tally import Tally
from tfparity.checking.options import by_name
from tfparity.checking.rig import Rig
from tfparity.checking.trials.inference import (
    Outcome,
    OutputsDiffer,
    compare_at_another_size,
    compare_outputs,
)
from tfparity.checking.trials.masks import share_masks_of_call
from tfparity.checking.verdict import Mismatch, Verdict
from tfparity.graph.inference_form import InferenceForm
from tfparity.graph.modes import read_feeds
from tfparity.graph.weights import Weight


@dataclass
class Unpaired(Mismatch):
    rig: Rig
    old: list[Weight]
    port: list[Weight]


def check_forward(rig: Rig, verdict: Verdict) -> bool:
    """Whether the outputs agree, so that training can be compared."""
    tally, unpaired = Tally(verdict), _unpaired(rig)
    mask_findings = share_masks_of_call(rig)
    outcome = compare_outputs(rig)
    if outcome.failure is None:
        compare_at_another_size(rig, outcome)
    for measures in outcome.measures:
        tally.add("forward", dict(enumerate(measures)))
    _note_coverage(rig, outcome, verdict)
    verdict.mismatches += filter(None, [outcome.failure, unpaired])
    if outcome.failure:
        return False
    verdict.mismatches += unseen_epsilons(rig)
    verdict.mismatches += [] if verdict.mismatches else mask_findings
    if not verdict.mismatches:
        check_memory(rig, verdict)
    if not verdict.mismatches:
        tally.withhold_if_blurred()
        for tensor in outcome.unresponsive:
            reason = f"{tensor} is the same for every input tried: pass real ones with --data"
            verdict.skip(["forward"], reason, owed=True)
    if not verdict.mismatches and "forward" in verdict.checked:
        audit(inference_bench(rig), verdict)
        if any(isinstance(mismatch, OutputsDiffer) for mismatch in verdict.mismatches):
            return False
    return not unpaired and "forward" in verdict.checked


def check_call_in_training(rig: Rig, verdict: Verdict) -> None:
    """A graph that was saved in training mode is compared in it, even if the port cannot train."""
    form = rig.old.inference
    if form is None or rig.port.code.compiled or verdict.mismatches:
        return
    feeds = rig.setup.feeds | read_feeds(rig.old.runner, by_name(rig.options.train_feed))
    rig = rig.using(called_in_training=True, feeds=feeds)
    kept = InferenceForm(draws={} if rig.trace.draws else form.draws)
    if kept.draws:
        verdict.guess("the port has none of TF1's dropout or noise, so it is for inference only")
    rig = replace(rig, old=replace(rig.old, inference=kept))
    mask_findings = share_masks_of_call(rig)
    outcome = compare_outputs(rig)
    verdict.mismatches += [outcome.failure] if outcome.failure else mask_findings
    verdict.checked["forward"] += f"; training, {len(outcome.measures)} batches"


def _unpaired(rig: Rig) -> Unpaired | None:
    pairing = rig.setup.pairing
    taken = pairing.taken
    old = [w for w in rig.old.weights if w.required and w.name not in taken and (w.uses or w.shape)]
    port = [
        weight
        for i, weight in enumerate(pairing.ported)
        if i not in pairing.links
        if rig.port.weights[i].trainable or weight.role in ("mean", "variance")
    ]
    return Unpaired(rig, old, port) if old or port else None


def _note_coverage(rig: Rig, outcome: Outcome, verdict: Verdict) -> None:
    checked = verdict.checked
    checked["weights"] = f"{len(rig.setup.links)} of the port's {len(rig.port.weights)} paired"
    if outside := set(rig.old.ends.weights) - {weight.name for weight in rig.old.weights}:
        checked["weights"] += (
            f"; not {len(outside)} of TF1's that lie outside the input and output, "
            f"such as {min(outside)}"
        )
    count = len(outcome.measures)
    batches = "batch" if count == 1 else "batches"
    batches = f"generated {batches}" if rig.setup.data is None else f"{batches} of your data"
    checked["forward"] = f"inference, {count} {batches}{outcome.sizes}"
