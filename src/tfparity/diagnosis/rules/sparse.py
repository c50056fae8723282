"""Rules for optimizers that treat the sparse gradients of an embedding differently."""

from tfparity.checking.report import Finding
from tfparity.checking.sides import Sides
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.rules.evidence import Evidence, at_weight
from tfparity.errors import InputError
from tfparity.measure import norm
from tfparity.ports.tracing import Trace


def rows(evidence: Evidence, step: Step) -> Finding | None:
    sides, name = evidence.sides, evidence.main.optimizer
    failing = evidence.failing(step, "update")
    if not failing or any(sides.pairing.links[i].parts[0] not in step.rows for i in failing):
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
    return at_weight(sides, "update", index, f"TF1's {name} {cause}", fix, slug)


def crash_on_repeats(sides: Sides, trace: Trace, error: InputError) -> Finding | None:
    """Some stock optimizers index past their slots when a sparse gradient repeats an id."""
    optimizer = sides.port.model.optimizer
    in_optimizer = f"node {optimizer.name}" in str(error) and "is not in [" in str(error)
    if not (trace.sparse_gradients and in_optimizer and sides.training):
        return None
    name = sides.training.main.optimizer
    cause = f"TF1's {name} sums the gradients of repeated ids in LAYER; the port's fails on them"
    fix = f"use `tfparity.compat.{name}`"
    return at_weight(sides, "update", trace.sparse_gradients[0], cause, fix, "repeated-ids")
