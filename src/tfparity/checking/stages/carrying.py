"""Learn by their values which variables of the two optimizers stand for each other."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.checking.stages.stepping import Steering, Stepper
from tfparity.errors import InputError
from tfparity.graph.flow import Array, ops
from tfparity.graph.runner import State
from tfparity.weights import optimizer_state
from tfparity.weights.clocks import Clock, fit_clock
from tfparity.weights.optimizer_state import SlotRule, rate_at

# Enough to tell a counter from a power, and to see a few rounds of what acts every k-th step.
FEW_STEPS, MANY_STEPS = 2, 25
CHOICES = ops("Select SelectV2 Switch RefSwitch FloorMod Mod If StatelessIf")
# Not zero, which no training reaches: Keras's sparse division fails on a zero under the root.
EMPTY = 1e-30
ALIKE = 1e-3  # the misfit of a slot that is known by nothing but its values


@dataclass(frozen=True)
class Slot:
    """A variable of the port that follows one of TF1's slots."""

    variable: Any
    optimizer: Any  # None for one that `train_step` keeps by itself
    rule: SlotRule


@dataclass
class Counterparts:
    slots: dict[int, list[Slot]] = field(default_factory=dict)  # by the index of the weight
    old_clocks: dict[str, Clock] = field(default_factory=dict)
    port_clocks: list[tuple[Any, Clock]] = field(default_factory=list)
    # Numbers that follow no simple rule, but the same on both sides, as Nadam's product does.
    numbers: list[tuple[str, Any]] = field(default_factory=list)


def learn_counterparts(
    stepper: Stepper, state: State, old_slots: dict[str, list[str]], numbers: list[str]
) -> Counterparts:
    """Take some steps from a fresh `state`, with every slot empty. `numbers` are TF1's."""
    rig, candidates = stepper.rig, _port_slots(stepper)
    slots = {id(variable): variable for each in candidates.values() for variable, _ in each}
    metrics = {id(variable.value) for variable in rig.port.model.metrics_variables}
    scalars = [v for v in stepper.variables if v.shape.rank == 0 and v.dtype.is_numeric]
    scalars = [v for v in scalars if id(v) not in metrics and id(v) not in slots]
    for variable in slots.values():
        variable.assign(tf.fill(variable.shape, np.asarray(EMPTY, variable.dtype.as_numpy_dtype)))
    every = {slot: state[slot] for each in old_slots.values() for slot in each}
    state = state | {n: np.broadcast_to(v.dtype.type(EMPTY), v.shape) for n, v in every.items()}

    weights = {part: state[part] for link in rig.setup.links for part in link.parts}
    ours, theirs = [[float(state[name]) for name in numbers]], [list(map(float, scalars))]
    samples: dict[int, list[tuple[Array, Array]]] = defaultdict(list)
    for number in range(MANY_STEPS if _acts_in_rounds(stepper, numbers) else FEW_STEPS):
        # After a small gradient, the largest square so far is no longer the running one.
        steering, batch = Steering(0.01 if number % 2 else 1.0), rig.batch(number, "uniform")
        shared = stepper.reading.shares_gradients
        step = stepper.probe(batch, state, steering) if shared else stepper.step(batch, state)
        if step is None:
            raise InputError("TF1 gives NaN on generated batches: pass real ones with --data")
        state = step.after | weights
        ours.append([float(state[name]) for name in numbers])
        theirs.append(list(map(float, scalars)))
        del step  # its arrays are several times the model
        for index, pair in _samples(stepper, state, old_slots, candidates):
            samples[index].append(pair)

    found = Counterparts(_match_slots(stepper, candidates, samples))
    histories = dict(zip(numbers, zip(*ours, strict=True), strict=True))
    found.old_clocks = {name: c for name, values in histories.items() if (c := fit_clock(values))}
    irregular = {name: values for name, values in histories.items() if name not in found.old_clocks}
    for variable, values in zip(scalars, zip(*theirs, strict=True), strict=True):
        if clock := fit_clock(values):
            found.port_clocks.append((variable, clock))
        elif len(set(values)) > 1:
            twins = (name for name, old in irregular.items() if np.allclose(old, values, 1e-4, 0))
            found.numbers += [(name, variable) for name in twins][:1]
    return found


def _port_slots(stepper: Stepper) -> dict[int, list[tuple[Any, Any]]]:
    """The variables that may be a slot of each weight, each with its optimizer."""
    port, used = stepper.rig.port, {id(v) for v in stepper.variables if stepper.trace.node_of(v)}
    slots, known = defaultdict[int, list[tuple[Any, Any]]](list), set[int]()
    for optimizer in stepper.reading.optimizers:
        known |= {id(variable.value) for variable in optimizer.variables}
        for index, variables in optimizer_state.keras_slots(optimizer, port.weights).items():
            slots[index] += [
                (each.value, optimizer) for each in variables if id(each.value) in used
            ]
    strays = [
        v for v in stepper.variables if id(v) in used and id(v) not in known and v.dtype.is_floating
    ]
    for link in (link for link in stepper.rig.setup.links if link.parts[0] in stepper.trained):
        shape = tuple(port.weights[link.index].shape)
        slots[link.index] += [(v, None) for v in strays if shape and tuple(v.shape) == shape]
    return {index: each for index, each in slots.items() if each}


def _acts_in_rounds(stepper: Stepper, numbers: list[str]) -> bool:
    """Whether a slot or a counter may change at some steps only."""
    runner, flow, trained = stepper.rig.old.runner, stepper.rig.old.runner.flow, stepper.trained
    training = stepper.rig.old.training
    assert training is not None
    gradients = {flow[each.gradient].name for each in trained.values() if each.gradient}
    writes = [name for name in flow.needed(training.targets) if runner.written_by(flow[name])]
    timed = flow.downstream(numbers) & flow.upstream(writes, gradients)
    rates = filter(None, (each.settings.get("learning_rate") for each in trained.values()))
    chooses = any(flow[name].op in CHOICES for name in timed - flow.upstream(rates))
    optimizers = stepper.reading.optimizers
    wrapped = any(each.gradient_accumulation_steps for each in optimizers)
    in_branch = any(node.caller for node, _ in stepper.trace.writes)
    return chooses or wrapped or in_branch


def _match_slots(
    stepper: Stepper,
    candidates: dict[int, list[tuple[Any, Any]]],
    samples: dict[int, list[tuple[Array, Array]]],
) -> dict[int, list[Slot]]:
    """Weights with the same optimizers share a layout, so one that got no gradient has it too."""
    groups = defaultdict(list)
    for index, steps in samples.items():
        name = stepper.rig.setup.pairing.links[index].parts[0]
        owners = tuple(id(optimizer) for _, optimizer in candidates[index])
        alone = index if id(None) in owners else None
        groups[stepper.trained[name].optimizer, len(steps[0][0]), owners, alone].append(index)
    slots = {}
    for (*_, alone), indices in groups.items():
        pairs = [pair for index in indices for pair in samples[index]]
        tf1, port = (list(np.concatenate(side, axis=1)) for side in zip(*pairs, strict=True))
        rates = [rate_at(each, 0) if each else 1.0 for _, each in candidates[indices[0]]]
        rules = optimizer_state.learn_rules(tf1, port, rates, 0.9 if alone is None else ALIKE)
        for index in indices:
            ruled = zip(candidates[index], rules, strict=True)
            slots[index] = [Slot(*candidate, rule) for candidate, rule in ruled if rule]
    return slots


def _samples(
    stepper: Stepper,
    state: State,
    old_slots: dict[str, list[str]],
    candidates: dict[int, list[tuple[Any, Any]]],
) -> Iterator[tuple[int, tuple[Array, Array]]]:
    """Of both sides' slots, for each weight."""
    state = stepper.rig.old.runner.storage.filled_in(state)
    for link in (link for link in stepper.rig.setup.links if link.index in candidates):
        if old := optimizer_state.slot_values(link, old_slots, state):
            port = [np.asarray(variable.read_value()) for variable, _ in candidates[link.index]]
            yield link.index, (_sample(old), _sample(port))


def _sample(slots: list[Array]) -> Array:
    """One row for each slot, of at most 500 elements."""
    rows = np.stack([slot.ravel()[:: slot.size // 500 + 1] for slot in slots])
    return np.where(np.abs(rows) < 10 * EMPTY, 0, rows)
