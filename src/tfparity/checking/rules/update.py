"""Rules for optimizers that take other steps on the same gradients."""

import math
from typing import Any

import numpy as np

from tfparity.checking.measure import norm
from tfparity.checking.report import Finding
from tfparity.checking.rules.evidence import UNKNOWN, Evidence, at_weight, show
from tfparity.checking.sides import Sides
from tfparity.checking.stepping import Step
from tfparity.checking.tracing import Trace
from tfparity.errors import InputError
from tfparity.tf1 import training
from tfparity.tf1.flow import Array

KINDS = {
    "SGD": "GradientDescent", "Momentum": "Momentum", "Adam": "Adam", "AdamW": "Adam",
    "RMSprop": "RMSProp", "RMSProp": "RMSProp", "Adagrad": "Adagrad", "Adadelta": "Adadelta",
    "Ftrl": "Ftrl", "Nadam": "Nadam", "Adamax": "AdaMax", "Lion": "Lion", "Lamb": "Lamb",
}  # fmt: skip
CLIPS = {
    "global_clipnorm": "all gradients by their global norm",
    "clipnorm": "each gradient by its own norm",
    "clipvalue": "gradients by value",
}


def _main(evidence: Evidence) -> training.Trained:
    assert evidence.sides.training is not None
    return evidence.sides.training.main


def _finding(evidence: Evidence, cause: str, fix: str, difference: str | None = None) -> Finding:
    return Finding("update", None, cause, fix, difference, _main(evidence).write.name)


def _same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-5)


def kind(evidence: Evidence, step: Step) -> Finding | None:
    optimizer, ours = evidence.optimizers.optimizer, _main(evidence).optimizer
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


def rate(evidence: Evidence, step: Step) -> Finding | None:
    optimizers = evidence.optimizers
    rates = optimizers.rates
    at = next(
        (
            n
            for n, pair in rates.items()
            if not math.isclose(*pair, rel_tol=1e-4, abs_tol=1e-6 * rates[0][0])
        ),
        None,
    )
    if at is None:
        return None
    ours, theirs = map(show, rates[at])
    if len(rates) == 1:
        return _finding(
            evidence,
            f"TF1 uses learning rate {ours}, the port uses {theirs}",
            f"pass `learning_rate={ours}`",
        )
    cause = f"the learning rate at step {at} is {ours} in TF1 and {theirs} in the port"
    if optimizers.pace != 1 and optimizers.counter:
        cause += f": TF1's decay follows {optimizers.counter}, which a step advances by {optimizers.pace}"
        fix = (
            f"divide the decay steps by {optimizers.pace}"
            if optimizers.pace
            else f"use the constant rate {ours}"
        )
        return _finding(evidence, cause, fix, "decay-step-count")
    return _finding(
        evidence,
        cause,
        "give the schedule TF1's initial rate, decay steps, decay rate and staircase",
    )


def setting(evidence: Evidence, step: Step) -> Finding | None:
    optimizer, main = evidence.optimizers.optimizer, _main(evidence)
    wanted: dict[str, Any] = {**main.flags, **evidence.optimizers.settings}
    wanted.pop("learning_rate", None)
    wanted = {"GradientDescent": {"momentum": 0.0}, "Adam": {"amsgrad": False}}.get(
        main.optimizer, {}
    ) | wanted
    differing = {
        name: (value, getattr(optimizer, name))
        for name, value in wanted.items()
        if isinstance(getattr(optimizer, name, None), float | int | np.floating)
        and not _same(value, getattr(optimizer, name))
    }
    # RMSProp's start outweighs its epsilon, and one class mends both.
    if not differing or (list(differing) == ["epsilon"] and slot_start(evidence, step)):
        return None
    ours, theirs = (
        ", ".join(f"{n} {show(pair[side])}" for n, pair in differing.items()) for side in (0, 1)
    )
    fix = ", ".join(f"{name}={show(pair[0])}" for name, pair in differing.items())
    slug = (
        f"{main.optimizer.lower()}-epsilon"
        if "epsilon" in differing and main.optimizer in ("Adam", "Adadelta")
        else None
    )
    return _finding(
        evidence,
        f"TF1's {main.optimizer} uses {ours}, the port's uses {theirs}",
        f"pass `{fix}`",
        slug,
    )


def clipping(evidence: Evidence, step: Step) -> Finding | None:
    main, optimizer, trace = _main(evidence), evidence.optimizers.optimizer, evidence.stepper.trace
    ours = training.clipping(evidence.sides.program.flow, main.gradient, main.write)
    theirs = next(
        ((name, getattr(optimizer, name)) for name in CLIPS if getattr(optimizer, name)), None
    )
    by_hand = theirs is None and any(
        "clip_by" in name
        for name in trace.flow.nodes.keys() - trace.flow.upstream([str(trace.loss)])
        if "gradient_tape" not in name
    )
    if ours == theirs or (
        ours and theirs and ours[0] == theirs[0] and ours[1] and _same(ours[1], theirs[1])
    ):
        return None
    if by_hand and step.scale <= 1 and evidence.steps[0][1].failing("update"):
        return None

    def describe(clip: Any) -> str:
        return f"clips {CLIPS[clip[0]]} at {show(clip[1])}" if clip else "does not clip gradients"

    cause = f"TF1 {describe(ours)}, the port {'clips otherwise in its train_step' if by_hand else describe(theirs)}"
    fix = (
        f"pass `{ours[0]}={show(ours[1])}` to the optimizer, and clip nowhere else"
        if ours
        else "remove the clipping"
    )
    return _finding(evidence, cause, fix, "gradient-clipping")


def slot_start(evidence: Evidence, step: Step) -> Finding | None:
    optimizers, name = evidence.optimizers, _main(evidence).optimizer
    optimizers.stepper.restore(optimizers.fresh)
    for index, rules in list(optimizers.rules.items())[:1]:
        slots = optimizers.tf1_slots[evidence.sides.pairing.links[index].parts[0]]
        for variable, rule in zip(optimizers.slots[index], rules, strict=True):
            if rule is None or slots[rule.source] not in optimizers.initial:
                continue
            ours, theirs = (
                float(optimizers.initial[slots[rule.source]].flat[0]),
                float(np.asarray(variable).flat[0]),
            )
            if _same(ours, theirs):
                continue
            if name == "RMSProp":
                cause = f"TF1's RMSProp starts its mean square at {show(ours)}, the port's starts at {show(theirs)}"
                return _finding(evidence, cause, "use `tfparity.compat.RMSProp`", "rmsprop-start")
            cause = (
                f"TF1's {name} starts its accumulator at {show(ours)}, the port's at {show(theirs)}"
            )
            return _finding(evidence, cause, f"pass `initial_accumulator_value={show(ours)}`")
    return None


def extra_step(evidence: Evidence, step: Step) -> Finding | None:
    optimizer, sides = evidence.optimizers.optimizer, evidence.sides
    if steps := optimizer.gradient_accumulation_steps:
        cause = f"the port's optimizer accumulates gradients over {steps} steps, TF1's applies each"
        return _finding(evidence, cause, "remove `gradient_accumulation_steps`")
    if optimizer.weight_decay:
        cause = f"the port's optimizer applies weight_decay {show(optimizer.weight_decay)}, unlike TF1's"
        return _finding(
            evidence, cause, "remove it, or match TF1's decay and the weights that it spares"
        )
    for index in evidence.in_flow_order(step.failing("update")):
        if constraint := sides.weights[index].constraint:
            cause = f"LAYER has the constraint {type(constraint).__name__}, which TF1's train op does not apply so"
            return at_weight(
                sides,
                "update",
                index,
                cause,
                "remove it, unless the TF1 script ran it after each step",
            )
    if (
        _main(evidence).optimizer == "Adagrad"
        and getattr(optimizer, "epsilon", 0)
        and not sparse_rows(evidence, step)
    ):
        cause = f"TF1's Adagrad has no epsilon, the port's has {show(optimizer.epsilon)}"
        return _finding(evidence, cause, "pass `epsilon=0.0`", "adagrad-epsilon")
    return None


def _changes(evidence: Evidence, step: Step, index: int) -> tuple[Array, Array]:
    before = evidence.sides.pairing.links[index].value(step.state)
    return step.tf1.weights[index] - before, step.port.weights[index] - before


def sparse_rows(evidence: Evidence, step: Step) -> Finding | None:
    sides, name = evidence.sides, _main(evidence).optimizer
    failing = evidence.in_flow_order(step.failing("update"))
    if not failing or any(sides.pairing.links[i].parts[0] not in step.rows for i in failing):
        return None
    index, fix = failing[0], f"use `tfparity.compat.{name}`"
    ours, theirs = _changes(evidence, step, index)
    unused = ~step.tf1.gradients[index].reshape(len(ours), -1).any(axis=1)
    if norm((ours - theirs)[unused]) > 0.1 * norm(ours - theirs):
        cause = f"TF1's {name} treats the rows of LAYER that a batch does not use differently: the port moves them"
        return at_weight(
            sides,
            "update",
            index,
            cause,
            fix,
            "ftrl-and-unused-rows" if name == "Ftrl" else "untouched-rows",
        )
    if name in ("Adam", "Adagrad", "Ftrl") or step is evidence.steps[0][1]:
        cause = f"TF1's {name} sums the sparse gradients of repeated ids in LAYER first, the port's optimizer does not"
        return at_weight(sides, "update", index, cause, fix, "repeated-ids")
    cause = f"TF1's {name} leaves alone the slots of rows of LAYER that a batch does not use, the port decays them"
    return at_weight(sides, "update", index, cause, fix, "untouched-rows")


def crash_on_repeats(sides: Sides, trace: Trace, error: InputError) -> Finding | None:
    """Some stock optimizers index past their slots when a sparse gradient repeats an id."""
    optimizer = sides.port.model.optimizer
    in_optimizer = f"node {optimizer.name}" in str(error) and "is not in [" in str(error)
    if not (trace.sparse_gradients and in_optimizer and sides.training):
        return None
    name = sides.training.main.optimizer
    cause = f"TF1's {name} sums the gradients of repeated ids in LAYER; the port's optimizer fails on them"
    fix = f"use `tfparity.compat.{name}`"
    return at_weight(sides, "update", trace.sparse_gradients[0], cause, fix, "repeated-ids")


def momentum_and_rate(evidence: Evidence, step: Step) -> Finding | None:
    optimizers = evidence.optimizers
    holds_rate = any(rule and rule.power for rules in optimizers.rules.values() for rule in rules)
    if holds_rate and optimizers.steepest_change is not None:
        cause = "when the learning rate changes, TF1's Momentum scales the whole velocity; the port's keeps the old rate inside it"
        return _finding(
            evidence, cause, "use `tfparity.compat.Momentum`", "momentum-with-a-changing-rate"
        )
    return None


def step_size(evidence: Evidence, step: Step) -> Finding | None:
    failing = evidence.in_flow_order(step.failing("update"))
    ours, theirs = _changes(evidence, step, failing[0])
    factor = float(np.vdot(ours, theirs) / np.vdot(theirs, theirs)) if theirs.any() else math.nan
    if not norm(ours - factor * theirs) < 0.01 * norm(ours):
        return None
    cause = f"TF1's step for LAYER is {factor:.4g} times the port's: the learning rate or a factor on the gradient differs"
    return at_weight(evidence.sides, "update", failing[0], cause, f"scale its rate by {factor:.4g}")


def unknown(evidence: Evidence, step: Step) -> Finding:
    run = next(name for name, other in evidence.steps if other is step)
    failing = evidence.in_flow_order(step.failing("update"))
    cause = f"{UNKNOWN}: on the same gradients, from {run}, the optimizers take different steps"
    fix = "compare the update rules, and what is done to gradients before them"
    if failing and len(failing) < len(step.measures["update"]) / 2:
        return at_weight(evidence.sides, "update", failing[0], f"{cause} for LAYER", fix)
    return _finding(evidence, cause, fix)
