"""Rules for optimizers that treat the sparse gradients of an embedding differently."""

from tfparity.checking.findings import at_weight
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.measure import norm


def rows(evidence: Evidence, step: Step) -> Finding | None:
    rig, name = evidence.rig, evidence.main.optimizer
    failing = evidence.failing(step, "update")
    if not failing or any(rig.setup.pairing.links[i].parts[0] not in step.rows for i in failing):
        return None
    index = failing[0]
    ours, theirs = evidence.changes(step, index)
    unused = ~step.tf1.gradients[index].reshape(len(ours), -1).any(axis=1)
    if norm((ours - theirs)[unused]) > 0.1 * norm(ours - theirs):
        cause = "leaves the rows of LAYER that a batch does not use, the port moves them"
        slug = "ftrl-and-unused-rows" if name == "Ftrl" else "untouched-rows"
    elif name in ("Adam", "Adagrad", "Ftrl") or step is evidence.steps[0][1]:
        cause = "first sums the gradients of repeated ids in LAYER, the port's optimizer does not"
        slug = "repeated-ids"
    else:
        cause = "leaves the slots of rows of LAYER that a batch does not use, the port decays them"
        slug = "untouched-rows"
    fix = f"use `tfparity.compat.{name}`"
    return at_weight(rig, "update", index, f"TF1's {name} {cause}", fix, slug)
