"""The settings in which the port's optimizer differs from TF1's."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfparity._internals.optimizers import spared_from_decay
from tfparity.checking.findings import show
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.old_optimizer import OldOptimizer
from tfparity.diagnosis.rules.evidence import factor_between, update_constants
from tfparity.diagnosis.rules.rates import Change, other_rate
from tfparity.weights.optimizer_state import rate_at, schedule_of

CLIPS = {
    "global_clipnorm": "all gradients by their global norm",
    "clipnorm": "each gradient by its own norm",
    "clipvalue": "gradients by value",
}
# What an optimizer that has no such argument acts like.
ABSENT = {
    "momentum": 0.0, "nesterov": False, "amsgrad": False, "centered": False, "epsilon": 0.0,
    "gradient_accumulation_steps": None, "ema_overwrite_frequency": None, "decay": 0.0,
}  # fmt: skip
APART = (*CLIPS, "learning_rate", "weight_decay", "use_ema", "ema_momentum", "loss_scale_factor")


def differences(evidence: Evidence, old: OldOptimizer | None) -> list[Change]:
    port, rate = evidence.group.optimizer, other_rate(evidence, old)
    if old is None:
        return [rate] if rate else []
    found = [rate, _arguments(old, port), _clipping(old.optimizer, port)]
    ours, theirs = old.optimizer.weight_decay or 0.0, port.weight_decay or 0.0
    found.append(None if _same(ours, theirs) else _decay(ours, theirs))
    return [change for change in found if change]


def _same(a: Any, b: Any) -> bool:
    return math.isclose(a or 0, b or 0, rel_tol=1e-5)


def _arguments(old: OldOptimizer, port: Any) -> Change | None:
    names = {*ABSENT, *getattr(old.optimizer, "settings", ())} - {*APART}
    wanted = {name: getattr(old.optimizer, name, ABSENT.get(name)) for name in sorted(names)}
    differing = {
        name: value
        for name, value in wanted.items()
        if isinstance(getattr(port, name, None), float | int)
        and not _same(value, getattr(port, name))
    }
    if not differing:
        return None
    ours, theirs = (
        ", ".join(f"{name} {show(value(name))}" for name in differing)
        for value in (differing.get, lambda name: getattr(port, name))
    )
    fix = ", ".join(f"{name}={show(value)}" for name, value in differing.items())
    if old.name == "Adagrad" and differing.keys() == {"epsilon"}:
        cause = f"TF1's Adagrad has no epsilon, the port's has {show(port.epsilon)}"
        return Change(differing, cause, "pass `epsilon=0.0`", "adagrad-epsilon")
    catalogued = "epsilon" in differing and old.name in ("Adam", "Adadelta")
    cause = f"TF1's {old.name} uses {ours}, the port's uses {theirs}"
    slug = f"{old.name.lower()}-epsilon" if catalogued else None
    return Change(differing, cause, f"pass `{fix}`", slug)


def _clipping(old: Any, port: Any) -> Change | None:
    wanted = {name: getattr(old, name) for name in CLIPS}
    if all(_same(value, getattr(port, name)) for name, value in wanted.items()):
        return None

    def words(optimizer: Any) -> str:
        limits = {name: getattr(optimizer, name) for name in CLIPS}
        clips = [f"{CLIPS[name]} at {show(limit)}" for name, limit in limits.items() if limit]
        return f"clips {' and '.join(clips)}" if clips else "does not clip gradients"

    given = ", ".join(f"{name}={show(limit)}" for name, limit in wanted.items() if limit)
    fix = (
        f"pass `{given}` to the optimizer, and no other clipping"
        if given
        else "remove the clipping"
    )
    cause = f"TF1 {words(old)}, the port's optimizer {words(port)}"
    return Change(wanted, cause, fix, "gradient-clipping")


def _decay(ours: float, theirs: float) -> Change:
    cause = f"TF1 decays the weights as weight_decay {show(ours)} would, not {show(theirs)}"
    return Change({"weight_decay": ours or None}, cause, f"pass `weight_decay={show(ours)}`")


def estimates(evidence: Evidence, step: Step) -> Iterator[Change]:
    """What the steps themselves suggest, for an update that no idiom knows."""
    port, index = evidence.group.optimizer, evidence.failing(step, "update")[0]
    rate, given = rate_at(port, evidence.taken(step).number), port.weight_decay or 0.0
    ours, theirs = evidence.changes(step, index)
    weight = evidence.rig.setup.pairing.links[index].value(step.state)
    # Keras takes `weight_decay` times the rate off a weight. TF1's AdamW leaves the rate out.
    if rate and (surplus := factor_between(theirs - ours, weight)):
        wanted = float(f"{given + surplus / rate:.3g}")
        yield _decay(wanted if abs(wanted) > 0.01 * given else 0.0, given)
    if given:
        yield _other_spared(evidence, step)
    if not schedule_of(port) and (factor := factor_between(ours, theirs)) and factor > 0:
        for digits in (2, 4):
            wanted = float(f"{rate * factor:.{digits}g}")
            cause = f"TF1 steps as with learning rate {show(wanted)}, the port uses {show(rate)}"
            yield Change({"learning_rate": wanted}, cause, f"pass `learning_rate={show(wanted)}`")


def _other_spared(evidence: Evidence, step: Step) -> Change:
    """The weights that differ are those that only one side decays."""
    port, weights = evidence.group.optimizer, evidence.rig.port.weights
    failing = [weights[index] for index in evidence.failing(step, "update")]
    before = {id(weight): weight for weight in spared_from_decay(port)}
    odd = {id(weight): weight for weight in failing}
    spared = [(before | odd)[key] for key in before.keys() ^ odd.keys()]
    names = ", ".join(weight.path for weight in failing[:3]) + ", ..." * (len(failing) > 3)
    if id(failing[0]) in before:
        return Change({"spared": spared}, f"TF1's weight_decay also takes {names}", "decay them")
    cause = f"TF1's weight_decay spares {names}"
    return Change({"spared": spared}, cause, "exclude them from weight decay")


def guesses(evidence: Evidence) -> Iterator[Change]:
    """Each setting left out or switched on, and each with one of TF1's constants in its place."""
    port, constants = evidence.group.optimizer, update_constants(evidence)
    for name in ("amsgrad", "nesterov", "centered"):
        if getattr(port, name, None) is False:
            cause = f"TF1 steps as with {name}, which the port's optimizer does not use"
            yield Change({name: True}, cause, f"pass `{name}=True`")
    name = "gradient_accumulation_steps"
    for turn in evidence.schedule.turns(tests_only=True)[:2]:
        if turn != getattr(port, name):
            cause = f"TF1 accumulates gradients over {turn} steps, the port over "
            yield Change(
                {name: turn}, f"{cause}{getattr(port, name) or 1}", f"pass `{name}={turn}`"
            )
    for name, value in {**ABSENT, **dict.fromkeys((*CLIPS, "weight_decay"))}.items():
        if getattr(port, name, None) and name != "epsilon":
            cause = f"the port's optimizer uses {name} {show(getattr(port, name))}, TF1's does not"
            yield Change({name: value}, cause, f"remove `{name}`")
    usual = ("beta_1", "beta_2", "rho", "momentum", "epsilon", *CLIPS)
    for name in dict.fromkeys([*usual, *getattr(port, "settings", ())]):
        given: Any = getattr(port, name, None)
        if (
            type(given) in (float, int)
            and given > 0
            and not any(_same(given, c) for c in constants)
        ):
            near = sorted((c for c in constants if c > 0), key=lambda c: abs(np.log(c / given)))
            for value in near[:2]:
                cause = f"TF1's update uses {name} {show(value)}, the port's uses {show(given)}"
                yield Change({name: value}, cause, f"pass `{name}={show(value)}`")
