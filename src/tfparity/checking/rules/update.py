"""Rules for optimizers that take other steps on the same gradients."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfparity.checking.measure import norm
from tfparity.checking.optimizer_state import rate_at
from tfparity.checking.port import is_library_object
from tfparity.checking.report import Finding
from tfparity.checking.rules import sparse
from tfparity.checking.rules.evidence import (
    UNKNOWN,
    Evidence,
    at_weight,
    constants_near,
    factor_between,
    show,
)
from tfparity.checking.stepping import Step
from tfparity.checking.tracing import Trace
from tfparity.tf1 import training

KINDS = {
    "SGD": "GradientDescent", "Momentum": "Momentum", "Adam": "Adam", "AdamW": "Adam",
    "RMSprop": "RMSProp", "RMSProp": "RMSProp", "Adagrad": "Adagrad", "Adadelta": "Adadelta",
    "Ftrl": "Ftrl", "Nadam": "Nadam", "Adamax": "AdaMax", "Lion": "Lion", "Lamb": "Lamb",
}  # fmt: skip
# What TF1's optimizers have no argument for.
IMPLIED: dict[str, dict[str, Any]] = {
    "GradientDescent": {"momentum": 0.0},
    "Adam": {"amsgrad": False},
}
ASSIGNS = ("Assign", "AssignVariableOp")
CLIPS = {
    "global_clipnorm": "all gradients by their global norm",
    "clipnorm": "each gradient by its own norm",
    "clipvalue": "gradients by value",
}


def _finding(evidence: Evidence, cause: str, fix: str, difference: str | None = None) -> Finding:
    return Finding("update", None, cause, fix, difference, evidence.main.write.name)


def _same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-5)


def kind(evidence: Evidence, step: Step) -> Finding | None:
    optimizer, ours = evidence.optimizers.optimizer, evidence.main.optimizer
    theirs = next((KINDS[c.__name__] for c in type(optimizer).__mro__ if c.__name__ in KINDS), None)
    if (
        theirs in (None, ours)
        or ours == "hand-written"
        or (ours, theirs) == ("Momentum", "GradientDescent")
    ):
        return None
    if ours == "GradientDescent" or ours not in KINDS.values():
        fix = (
            "use `keras.optimizers.SGD`"
            if ours == "GradientDescent"
            else "write TF1's rule as an optimizer"
        )
    else:
        fix = f"use `tfparity.compat.{ours}`"
    return _finding(
        evidence, f"TF1's optimizer is {ours}, the port's is {type(optimizer).__name__}", fix
    )


def several_rates(evidence: Evidence, step: Step) -> Finding | None:
    flow, links = evidence.sides.program.flow, evidence.sides.pairing.links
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
    return at_weight(evidence.sides, "update", failing[0], cause, fix)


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
        return _finding(evidence, cause, f"pass `learning_rate={ours}`")
    cause = f"the learning rate at step {differing[0]} is {ours} in TF1 and {theirs} in the port"
    counter, pace = optimizers.counter, optimizers.pace
    if counter and pace != 1:
        cause += f": TF1's decay follows {counter}, which a step advances by {pace}"
        fix = f"divide the decay steps by {pace}" if pace else f"use the constant rate {ours}"
        return _finding(evidence, cause, fix, "decay-step-count")
    if len({ours for ours, _ in rates.values()}) == 1:
        return _finding(evidence, cause, f"use the constant rate {ours}")
    fix = "give the schedule TF1's initial rate, decay steps, decay rate and staircase"
    return _finding(evidence, cause, fix)


def _differing_settings(evidence: Evidence) -> dict[str, tuple[Any, Any]]:
    """TF1's and the port's value of each hyper-parameter that they do not share."""
    optimizers, main = evidence.optimizers, evidence.main
    wanted = {**IMPLIED.get(main.optimizer, {}), **main.flags, **optimizers.settings}
    wanted.pop("learning_rate", None)
    given: dict[str, Any] = {name: getattr(optimizers.optimizer, name, None) for name in wanted}
    return {
        name: (value, given[name])
        for name, value in wanted.items()
        if isinstance(given[name], float | int | np.floating) and not _same(value, given[name])
    }


def _settings_finding(evidence: Evidence, differing: dict[str, tuple[Any, Any]]) -> Finding:
    kind = evidence.main.optimizer
    ours = ", ".join(f"{name} {show(value)}" for name, (value, _) in differing.items())
    theirs = ", ".join(f"{name} {show(value)}" for name, (_, value) in differing.items())
    fix = ", ".join(f"{name}={show(value)}" for name, (value, _) in differing.items())
    catalogued = "epsilon" in differing and kind in ("Adam", "Adadelta")
    slug = f"{kind.lower()}-epsilon" if catalogued else None
    cause = f"TF1's {kind} uses {ours}, the port's uses {theirs}"
    return _finding(evidence, cause, f"pass `{fix}`", slug)


def setting(evidence: Evidence, step: Step) -> Finding | None:
    differing = _differing_settings(evidence)
    # RMSProp's start outweighs its epsilon, and one class mends both.
    if not differing or (list(differing) == ["epsilon"] and slot_start(evidence, step)):
        return None
    return _settings_finding(evidence, differing)


def unseen_setting(evidence: Evidence) -> Finding | None:
    """An epsilon may matter only after thousands of steps, once the slots have decayed to it."""
    differing = _differing_settings(evidence)
    # In an optimizer that the user wrote, the same name may mean something else.
    if "epsilon" in differing and is_library_object(evidence.optimizers.optimizer):
        return _settings_finding(evidence, differing)
    return None


def _clips_by_hand(trace: Trace) -> bool:
    after_loss = trace.flow.nodes.keys() - trace.flow.upstream([str(trace.loss)])
    return any("clip_by" in name and "gradient_tape" not in name for name in after_loss)


def _describe_clip(clip: tuple[str, float | None] | None) -> str:
    return f"clips {CLIPS[clip[0]]} at {show(clip[1])}" if clip else "does not clip gradients"


def clipping(evidence: Evidence, step: Step) -> Finding | None:
    main, optimizer = evidence.main, evidence.optimizers.optimizer
    ours = training.clipping(evidence.sides.program.flow, main.gradient, main.write)
    given = [(name, getattr(optimizer, name)) for name in CLIPS if getattr(optimizer, name)]
    theirs = given[0] if given else None
    if ours and theirs and ours[0] == theirs[0] and _same(ours[1] or 0, theirs[1]):
        return None
    by_hand = theirs is None and _clips_by_hand(evidence.stepper.trace)
    if by_hand and evidence.steps[0][1].failing("update"):
        return None  # that step's gradients were too small to be clipped
    if not (ours or theirs or by_hand):
        return None
    port = "clips otherwise in its train_step" if by_hand else _describe_clip(theirs)
    fix = "remove the clipping"
    if ours:
        fix = f"pass `{ours[0]}={show(ours[1])}` to the optimizer, and clip nowhere else"
    cause = f"TF1 {_describe_clip(ours)}, the port {port}"
    return _finding(evidence, cause, fix, "gradient-clipping")


def _slot_starts(evidence: Evidence) -> Iterator[tuple[float, float]]:
    """TF1's and the port's first value of each slot of one weight."""
    optimizers = evidence.optimizers
    optimizers.stepper.restore(optimizers.fresh)
    for index, rules in list(optimizers.rules.items())[:1]:
        names = optimizers.tf1_slots[evidence.sides.pairing.links[index].parts[0]]
        for variable, rule in zip(optimizers.slots[index], rules, strict=True):
            if rule and names[rule.source] in optimizers.initial:
                ours = optimizers.initial[names[rule.source]]
                yield float(ours.flat[0]), float(np.asarray(variable).flat[0])


def slot_start(evidence: Evidence, step: Step) -> Finding | None:
    name = evidence.main.optimizer
    for starts in _slot_starts(evidence):
        if _same(*starts):
            continue
        ours, theirs = map(show, starts)
        if name == "RMSProp":
            cause = f"TF1's RMSProp starts its mean square at {ours}, the port's at {theirs}"
            return _finding(evidence, cause, "use `tfparity.compat.RMSProp`", "rmsprop-start")
        cause = f"TF1's {name} starts its accumulator at {ours}, the port's at {theirs}"
        return _finding(evidence, cause, f"pass `initial_accumulator_value={ours}`")
    return None


def constraint(evidence: Evidence, step: Step) -> Finding | None:
    sides, flow = evidence.sides, evidence.sides.program.flow
    for index in evidence.failing(step, "update"):
        given, name = sides.weights[index].constraint, sides.pairing.links[index].parts[0]
        trained = evidence.stepper.trained.get(name)
        later = flow.walk([trained.write.name], flow.dependants) if trained else []
        # TF1 applies a constraint by assigning the weight once more.
        again = [n for n in later if n.op in ASSIGNS and name in sides.program.written_by(n)]
        again = [node for node in again if trained and node is not trained.write]
        if again:
            theirs = f"has {type(given).__name__} with other settings" if given else "has none"
            cause = f"TF1 applies a constraint to {name} after each step, LAYER {theirs}"
            numbers = ", ".join(map(show, constants_near(flow, again))) or "none"
            fix = f"give it the constraint of {again[0].name}, whose constants are {numbers}"
            return at_weight(sides, "update", index, cause, fix)
        if given:
            cause = f"LAYER has the constraint {type(given).__name__}, unlike TF1's weight"
            fix = "remove it, unless the TF1 script ran it after each step"
            return at_weight(sides, "update", index, cause, fix)
    return None


def weight_decay(evidence: Evidence, step: Step) -> Finding | None:
    """Keras takes `weight_decay` times the rate off a weight. TF1's AdamW leaves the rate out."""
    optimizer = evidence.optimizers.optimizer
    given = optimizer.weight_decay or 0.0
    for index in evidence.failing(step, "update"):
        ours, theirs = evidence.changes(step, index)
        weight = evidence.sides.pairing.links[index].value(step.state)
        if surplus := factor_between(theirs - ours, weight):
            wanted = float(f"{given + surplus / rate_at(optimizer, 0):.3g}")
            wanted = wanted if abs(wanted) > 0.01 * given else 0.0
            cause = f"TF1 decays LAYER as weight_decay {show(wanted)} would, not {show(given)}"
            fix = f"pass `weight_decay={show(wanted)}`, for the weights that TF1 decays"
            return at_weight(evidence.sides, "update", index, cause, fix)
    if given:
        cause = f"the port's optimizer applies weight_decay {show(given)}, and TF1's steps differ"
        return _finding(evidence, cause, "match TF1's decay and the weights that it spares")
    return None


def extra_step(evidence: Evidence, step: Step) -> Finding | None:
    optimizer = evidence.optimizers.optimizer
    if steps := optimizer.gradient_accumulation_steps:
        cause = f"the port's optimizer accumulates gradients over {steps} steps, TF1's applies each"
        return _finding(evidence, cause, "remove `gradient_accumulation_steps`")
    epsilon = getattr(optimizer, "epsilon", 0)
    if evidence.main.optimizer == "Adagrad" and epsilon and not sparse.rows(evidence, step):
        cause = f"TF1's Adagrad has no epsilon, the port's has {show(epsilon)}"
        return _finding(evidence, cause, "pass `epsilon=0.0`", "adagrad-epsilon")
    return None


def momentum_and_rate(evidence: Evidence, step: Step) -> Finding | None:
    optimizers = evidence.optimizers
    holds_rate = any(rule and rule.power for rules in optimizers.rules.values() for rule in rules)
    if holds_rate and optimizers.schedule.steepest_change is not None:
        cause = (
            "when the learning rate changes, TF1's Momentum scales the whole velocity; "
            "the port's keeps the old rate inside it"
        )
        return _finding(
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
    return at_weight(evidence.sides, "update", failing[0], cause, f"scale its rate by {factor:.4g}")


def unknown(evidence: Evidence, step: Step) -> Finding:

    failing = evidence.failing(step, "update")
    cause = f"{UNKNOWN}: on the same gradients, {evidence.run_of(step)}, the steps differ"
    fix = "compare the update rules, and what is done to gradients before them"
    if failing and len(failing) < len(step.measures["update"]) / 2:
        return at_weight(evidence.sides, "update", failing[0], f"{cause} for LAYER", fix)
    return _finding(evidence, cause, fix)
