"""Why one optimizer steps otherwise than another of the same name and settings."""

import math

from tfparity import compat
from tfparity.checking.findings import show
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.old_optimizer import OldOptimizer
from tfparity.measure import norm
from tfparity.ports.port import is_stock

# A cause, the entry of the catalogue that it has, and the weight at which it shows.
type Reason = tuple[str, str | None, int | None]


def other_rule(evidence: Evidence, step: Step, old: OldOptimizer) -> Reason:
    port, name = evidence.group.optimizer, old.name
    if reason := _slot_start(evidence, name) or _rows(evidence, step, name):
        return reason
    slots = evidence.optimizers.pairs.slots.get(evidence.group.indices[0], [])
    if (
        any(slot.rule.power for slot in slots)
        and old.optimizer.momentum
        and _rate_changes(evidence)
    ):
        cause = (
            "when the learning rate changes, TF1's Momentum scales the whole velocity; "
            "the port's keeps the old rate inside it"
        )
        return cause, "momentum-with-a-changing-rate", None
    theirs = type(port).__name__
    if isinstance(old.optimizer, compat.AdamWeightDecay) and is_stock(port):
        cause = f"TF1's optimizer is BERT's Adam, which has no bias correction; {theirs} has one"
        return cause, "bert-adam", None
    return f"TF1's {name} has another update rule than the port's {theirs}", None, None


def _rate_changes(evidence: Evidence) -> bool:
    return len({ours for ours, _ in evidence.schedule.rates(evidence.group).values()}) > 1


def _slot_start(evidence: Evidence, name: str) -> Reason | None:
    optimizers, index = evidence.optimizers, evidence.group.indices[0]
    optimizers.fresh.restore()
    names = optimizers.old_slots[evidence.rig.setup.pairing.links[index].parts[0]]
    for slot in optimizers.pairs.slots.get(index, []):
        if name == "RMSProp" and names[slot.rule.source] in optimizers.initial:
            starts = optimizers.initial[names[slot.rule.source]], slot.variable.numpy()
            ours, theirs = (float(start.flat[0]) for start in starts)
            if not math.isclose(ours, theirs, rel_tol=1e-5):
                cause = f"TF1's RMSProp starts its mean square at {show(ours)}"
                return f"{cause}, the port's at {show(theirs)}", "rmsprop-start", None
    return None


def _rows(evidence: Evidence, step: Step, name: str) -> Reason | None:
    """Optimizers treat the sparse gradients of an embedding differently."""
    links, failing = evidence.rig.setup.pairing.links, evidence.failing(step, "update")
    if any(links[index].parts[0] not in step.rows for index in failing):
        return None
    index = failing[0]
    ours, theirs = evidence.changes(step, index)
    unused = ~step.port.gradients[index].reshape(len(ours), -1).any(axis=1)
    if norm((ours - theirs)[unused]) > 0.1 * norm(ours - theirs):
        cause = "leaves the rows of LAYER that a batch does not use, the port moves them"
        slug = "ftrl-and-unused-rows" if name == "Ftrl" else "untouched-rows"
    elif name in ("Adam", "Adagrad", "Ftrl") or step is evidence.steps[0].step:
        cause = "first sums the gradients of repeated ids in LAYER, the port's optimizer does not"
        slug = "repeated-ids"
    else:
        cause = "leaves the slots of rows of LAYER that a batch does not use, the port decays them"
        slug = "untouched-rows"
    return f"TF1's {name} {cause}", slug, index
