"""The weights and forward stages: the same outputs, in inference, from the same weights."""

from dataclasses import dataclass

from tfparity.checking.ledger.bounds import unseen_cell_clips
from tfparity.checking.ledger.epsilons import unseen_epsilons
from tfparity.checking.ledger.tally import Tally
from tfparity.checking.rig import Rig
from tfparity.checking.trials.inference import Outcome, compare_at_another_size, compare_outputs
from tfparity.checking.verdict import Mismatch, Verdict
from tfparity.graph.weights import Weight


@dataclass
class Unpaired(Mismatch):
    rig: Rig
    old: list[Weight]
    port: list[Weight]


def check_forward(rig: Rig, verdict: Verdict) -> bool:
    """Whether the outputs agree, so that training can be compared."""
    tally, unpaired = Tally(verdict), _unpaired(rig)
    outcome = compare_outputs(rig)
    if outcome.failure is None:
        compare_at_another_size(rig, outcome)
    for measures in outcome.measures:
        tally.add("forward", dict(enumerate(measures)))
    _note_coverage(rig, outcome, verdict)
    verdict.mismatches += filter(None, [outcome.failure, unpaired])
    if outcome.failure:
        return False
    verdict.mismatches += [*outcome.crashes[:1], *unseen_epsilons(rig), *unseen_cell_clips(rig)]
    if not verdict.mismatches:
        tally.withhold_if_blurred()
        for tensor in outcome.unresponsive:
            reason = f"{tensor} is the same for every input tried: pass real ones with --data"
            verdict.skip(["forward"], reason, owed=True)
    return not unpaired and "forward" in verdict.checked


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
