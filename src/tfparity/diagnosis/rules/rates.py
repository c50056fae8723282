"""Rules for another learning rate, or another schedule."""

import math

import numpy as np

from tfparity.checking.findings import at_weight, show
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.rules.evidence import at_update
from tfparity.measure import norm


def several_rates(evidence: Evidence, step: Step) -> Finding | None:
    flow, links = evidence.rig.old.runner.flow, evidence.rig.setup.pairing.links
    rates = {
        name: flow.scalar(trained.settings["learning_rate"])
        for name, trained in evidence.stepper.trained.items()
        if "learning_rate" in trained.settings
    }
    failing = evidence.failing(step, "update")
    if len(set(rates.values())) < 2 or None in rates.values() or not failing:
        return None
    own = show(rates[links[failing[0]].parts[0]])
    every = " and ".join(sorted(set(map(show, rates.values()))))
    cause = f"TF1 uses the learning rates {every}: {own} for LAYER, where the port steps otherwise"
    fix = "give each group of weights its own rate, with an optimizer for each"
    return at_weight(evidence.rig, "update", failing[0], cause, fix)


def rate(evidence: Evidence, step: Step) -> Finding | None:
    optimizers = evidence.optimizers
    rates = optimizers.schedule.rates
    negligible = 1e-6 * max((ours for ours, _ in rates.values()), default=0)
    differing = [
        number
        for number, (ours, theirs) in rates.items()
        if not math.isclose(ours, theirs, rel_tol=1e-4, abs_tol=negligible)
    ]
    if not differing:
        return None
    ours, theirs = map(show, rates[differing[0]])
    if len(rates) == 1:
        cause = f"TF1 uses learning rate {ours}, the port uses {theirs}"
        return at_update(evidence, cause, f"pass `learning_rate={ours}`")
    cause = f"the learning rate at step {differing[0]} is {ours} in TF1 and {theirs} in the port"
    counter, pace = optimizers.counter, optimizers.pace
    if counter and pace != 1:
        cause += f": TF1's decay follows {counter}, which a step advances by {pace}"
        fix = f"divide the decay steps by {pace}" if pace else f"use the constant rate {ours}"
        return at_update(evidence, cause, fix, "decay-step-count")
    if len({ours for ours, _ in rates.values()}) == 1:
        return at_update(evidence, cause, f"use the constant rate {ours}")
    fix = "give the schedule TF1's initial rate, decay steps, decay rate and staircase"
    return at_update(evidence, cause, fix)


def momentum_and_rate(evidence: Evidence, step: Step) -> Finding | None:
    optimizers = evidence.optimizers
    holds_rate = any(rule and rule.power for rules in optimizers.rules.values() for rule in rules)
    if holds_rate and optimizers.schedule.steepest_change is not None:
        cause = (
            "when the learning rate changes, TF1's Momentum scales the whole velocity; "
            "the port's keeps the old rate inside it"
        )
        return at_update(
            evidence, cause, "use `tfparity.compat.Momentum`", "momentum-with-a-changing-rate"
        )
    return None


def step_size(evidence: Evidence, step: Step) -> Finding | None:
    failing = evidence.failing(step, "update")
    if not failing:
        return None
    ours, theirs = evidence.changes(step, failing[0])
    factor = float(np.vdot(ours, theirs) / np.vdot(theirs, theirs)) if theirs.any() else math.nan
    if not norm(ours - factor * theirs) < 0.01 * norm(ours):
        return None
    cause = (
        f"TF1's step for LAYER is {factor:.4g} times the port's, {evidence.run_of(step)}: "
        "the learning rate or a factor on the gradient differs"
    )
    return at_weight(evidence.rig, "update", failing[0], cause, f"scale its rate by {factor:.4g}")
