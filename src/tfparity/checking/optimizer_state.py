"""Carry TF1's slots and step count over into a Keras optimizer."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfparity.checking.layouts import Link
from tfparity.checking.measure import norm
from tfparity.tf1.flow import Array


@dataclass(frozen=True)
class SlotRule:
    """A Keras slot is TF1's slot number `source`, times `sign` and this `power` of the rate."""

    source: int
    sign: float = 1.0
    power: int = 0


def keras_slots(optimizer: Any, weights: Sequence[Any]) -> dict[int, list[Any]]:
    """The optimizer's variables for each weight, by the weight's index."""
    index = {id(weight): i for i, weight in enumerate(weights)}
    trained = list(optimizer._trainable_variables)
    shapes = [tuple(weight.shape) for weight in trained]
    averages = set(map(id, getattr(optimizer, "_model_variables_moving_average", ())))
    own = [v for v in optimizer.variables if id(v) not in averages and "float" in v.dtype]
    own = [v for v in own if v is not optimizer._learning_rate]
    owner: dict[int, int] = {}
    # Most optimizers keep lists that run parallel to the weights.
    queue = [value for key, value in vars(optimizer).items() if key != "_variables"]
    for value in queue:
        items = list(value.values()) if isinstance(value, dict) else value
        if isinstance(items, list | tuple):
            if [tuple(getattr(item, "shape", [None])) for item in items] == shapes:
                owner |= {
                    id(item): index[id(w)]
                    for item, w in zip(items, trained, strict=True)
                    if id(w) in index
                }
            queue += [item for item in items if isinstance(item, list | tuple | dict)]
    # The others at least name a slot after its weight.
    for variable in (variable for variable in own if id(variable) not in owner):
        named = [w for w in trained if variable.name.startswith(w.path.replace("/", "_") + "_")]
        named = [w for w in named if w.shape == variable.shape and id(w) in index]
        if named:
            owner[id(variable)] = index[id(max(named, key=lambda weight: len(weight.path)))]
    slots = defaultdict(list)
    for variable in own:
        if id(variable) in owner:
            slots[owner[id(variable)]].append(variable)
    return dict(slots)


def slot_values(
    link: Link, slots: Mapping[str, Sequence[str]], state: Mapping[str, Array]
) -> list[Array]:
    """TF1's slots for one Keras weight, each arranged as the weight is."""
    count = min(len(slots.get(part, ())) for part in link.parts)
    names = [{part: slots[part][n] for part in link.parts} for n in range(count)]
    return [link.gather({part: state[slot] for part, slot in each.items()}) for each in names]


def learn_rules(tf1: list[Array], port: list[Array], rate: float) -> list[SlotRule | None]:
    """Which slot is which, from their values after one step from zero on the same gradients.

    This needs no knowledge of the optimizer, so it holds for one that the user wrote.
    """
    usable = np.logical_and.reduce([np.isfinite(slot) for slot in (*tf1, *port)])
    options = []
    for target, source in itertools.product(range(len(port)), range(len(tf1))):
        ours, theirs = (slot[usable].astype(np.float64) for slot in (tf1[source], port[target]))
        if not (ours.any() and theirs.any()):
            continue
        factor = float(ours @ theirs / (ours @ ours))
        misfit = norm(theirs - factor * ours) / norm(theirs)
        scales = {
            power: abs(np.log(abs(factor) / rate**power))
            for power in ((0, 1, -1) if rate > 0 else (0,))
        }
        power = min(scales, key=lambda power: scales[power] + 1e-3 * abs(power))
        if scales[power] > 0.01:  # a setting differs: take the usual form
            power = int(factor < 0)
        rule = SlotRule(source, float(np.sign(factor)), power)
        options.append((round(misfit, 3), min(scales.values()), target, source, rule))
    rules: list[SlotRule | None] = [None] * len(port)
    for misfit, _, target, source, rule in sorted(options, key=lambda option: option[:4]):
        taken = any(other and other.source == source for other in rules)
        if rules[target] is None and not taken and misfit < 0.9:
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


def rate_at(optimizer: Any, step: int) -> float:
    """The optimizer's learning rate once it has made `step` updates."""
    schedule = optimizer._learning_rate
    if callable(schedule) and hasattr(schedule, "get_config"):
        return float(schedule(np.int64(step)))
    return float(np.asarray(optimizer.learning_rate))
