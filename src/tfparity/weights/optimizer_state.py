"""Carry TF1's slots and step count over into a Keras optimizer."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity._internals.optimizers import (
    built_for,
    given_rate,
    moving_averages,
    own_variables,
    step_counter,
)
from tfparity.graph.flow import Array
from tfparity.measure import norm
from tfparity.ports.port import users_code
from tfparity.weights.layouts import Link


@dataclass(frozen=True)
class SlotRule:
    """A Keras slot is TF1's slot number `source`, times `sign` and this `power` of the rate."""

    source: int
    sign: float = 1.0
    power: int = 0


def keras_slots(optimizer: Any, weights: Sequence[Any]) -> dict[int, list[Any]]:
    """The optimizer's variables for each weight, by the weight's index."""
    index = {id(weight): i for i, weight in enumerate(weights)}
    others = {id(given_rate(optimizer)), *map(id, moving_averages(optimizer))}
    owners = _owners_by_place(optimizer)
    slots = defaultdict(list)
    for variable in own_variables(optimizer):
        if id(variable) in others or "float" not in variable.dtype:
            continue
        owner = owners[id(variable)] if id(variable) in owners else _namesake(optimizer, variable)
        if id(owner) in index:
            slots[index[id(owner)]].append(variable)
    return dict(slots)


def _owners_by_place(optimizer: Any) -> dict[int, Any]:
    """Most optimizers keep lists of slots that run parallel to the weights."""
    trained = built_for(optimizer)
    shapes = [tuple(weight.shape) for weight in trained]
    owners: dict[int, Any] = {}
    counter = step_counter(optimizer)  # the list that has it is that of all variables
    queue = list(vars(optimizer).values())
    for value in queue:
        items = list(value.values()) if isinstance(value, dict) else value
        if isinstance(items, list | tuple) and not any(item is counter for item in items):
            if [tuple(getattr(item, "shape", [None])) for item in items] == shapes:
                owners |= dict(zip(map(id, items), trained, strict=True))
            queue += [item for item in items if isinstance(item, list | tuple | dict)]
    return owners


def _namesake(optimizer: Any, slot: Any) -> Any:
    """The others at least name a slot after its weight."""
    named = [
        weight
        for weight in built_for(optimizer)
        if weight.shape == slot.shape and slot.name.startswith(weight.path.replace("/", "_") + "_")
    ]
    return max(named, key=lambda weight: len(weight.path), default=None)


def slot_values(
    link: Link, slots: Mapping[str, Sequence[str]], state: Mapping[str, Array]
) -> list[Array]:
    """TF1's slots for one Keras weight, each arranged as the weight is."""
    count = min(len(slots.get(part, ())) for part in link.parts)
    names = [{part: slots[part][n] for part in link.parts} for n in range(count)]
    return [link.gather({part: state[slot] for part, slot in each.items()}) for each in names]


def learn_rules(
    tf1: list[Array], port: list[Array], rates: list[float], worst: float
) -> list[SlotRule | None]:
    """Which slot is which, from their values in a few steps from zero on the same gradients.

    This needs no knowledge of the optimizer, so it holds for one that the user wrote. `rates` has
    the learning rate that goes with each of the port's slots, and `worst` is the misfit
    from which a slot has no partner.
    """
    usable = np.logical_and.reduce([np.isfinite(slot) for slot in (*tf1, *port)])
    options = []
    for target, source in itertools.product(range(len(port)), range(len(tf1))):
        ours, theirs = (slot[usable].astype(np.float64) for slot in (tf1[source], port[target]))
        if not (ours.any() and theirs.any()):
            continue
        factor = float(ours @ theirs / (ours @ ours))
        misfit = norm(theirs - factor * ours) / norm(theirs)
        rate = rates[target]
        powers = (0, 1, -1) if rate > 0 else (0,)
        scales = {power: abs(np.log(abs(factor) / rate**power)) for power in powers}
        power = min(scales, key=lambda power: scales[power] + 1e-3 * abs(power))
        if scales[power] > 0.01:  # a setting differs: take the usual form
            power = int(factor < 0)
        rule = SlotRule(source, float(np.sign(factor)), power)
        options.append((round(misfit, 4), min(scales.values()), target, source, rule))
    rules: list[SlotRule | None] = [None] * len(port)
    for misfit, _, target, source, rule in sorted(options, key=lambda option: option[:4]):
        taken = any(other and other.source == source for other in rules)
        if rules[target] is None and not taken and misfit < worst:
            rules[target] = rule
    return rules


def assign_slots(
    variables: Sequence[Any], values: list[Array], rules: Sequence[SlotRule | None], rate: float
) -> None:
    for variable, rule in zip(variables, rules, strict=False):
        if rule and rule.source < len(values):
            value = values[rule.source]
            factor = rule.sign * rate**rule.power if rate or not rule.power else 0.0
            variable.assign(value if factor == 1 else value * factor)


def schedule_of(optimizer: Any) -> Any:
    """The optimizer's `LearningRateSchedule`, or None."""
    rate = given_rate(optimizer)
    return rate if isinstance(rate, keras.optimizers.schedules.LearningRateSchedule) else None


def rate_at(optimizer: Any, step: int) -> float:
    """The optimizer's learning rate once it has made `step` updates."""
    if schedule := schedule_of(optimizer):
        with users_code("the port's learning rate schedule"):
            return float(schedule(tf.constant(step, optimizer.iterations.dtype)))
    rate = given_rate(optimizer)
    return float(np.asarray(rate() if callable(rate) else rate))
