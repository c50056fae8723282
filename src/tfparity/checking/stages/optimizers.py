"""Put the optimizers of the two sides in the same state: fresh, as saved, or at any step."""

from collections import defaultdict
from copy import copy, replace
from typing import Any

import numpy as np

from tfparity._internals.optimizers import built_for, moving_averages, step_counter
from tfparity.checking.stages.carrying import Counterparts, learn_counterparts
from tfparity.checking.stages.changes import compare_changes
from tfparity.checking.stages.stepping import Steering, Step, Stepper
from tfparity.errors import InputError
from tfparity.graph import training as tf1_training
from tfparity.graph.flow import Array
from tfparity.graph.runner import State
from tfparity.graph.training import Training
from tfparity.ports.optimizers import start_afresh
from tfparity.weights import optimizer_state
from tfparity.weights.optimizer_state import rate_at


class Optimizers:
    def __init__(self, stepper: Stepper) -> None:
        self.stepper, self.rig, self.guesses = stepper, stepper.rig, list[str]()
        self.old_slots: dict[str, list[str]] = defaultdict(list)
        for training in self.trainings:
            for name, each in training.variables.items():
                self.old_slots[name] += each.slots
        self.slots = {slot: name for name, each in self.old_slots.items() for slot in each}
        paired = {part for link in self.rig.setup.links for part in link.parts}
        others = stepper.old.written - paired - self.slots.keys() - {*self.rig.old.shadows.values()}
        flow = self.rig.old.runner.flow
        self.numbers = sorted(name for name in others if not flow[name].declared_shape)
        self.initial = self._read_initial()
        self._copies = [slot for slot in self.slots if self._starts_as_its_weight(slot)]

        start_afresh(stepper.reading.optimizers)
        self.fresh, self.pairs = stepper.save(), Counterparts()
        if self.trainings:
            state = self.start_fresh(self.rig.revealing_state)
            self.pairs = learn_counterparts(stepper, state, self.old_slots, self.numbers)
            self.fresh.restore()

    def with_stepper(self, stepper: Stepper) -> Optimizers:
        """For another trace of the same step. The port's optimizers must be fresh."""
        other = copy(self)
        other.stepper, other.rig, other.fresh = stepper, stepper.rig, stepper.save()
        return other

    @property
    def trainings(self) -> list[Training]:
        return [each for objective in self.stepper.objectives for each in objective.trainings]

    def _read_initial(self) -> State:
        """A variable that no step changes, such as a rate that the script sets, keeps its value."""
        rig, changing = self.rig, [*self.numbers, *self.slots]
        own = [*changing, *(name for each in self.trainings for name in each.counters)]
        initial = rig.old.runner.initial_values(own)
        if missing := [name for name in own if name not in rig.old.state]:
            if not initial.keys() >= set(missing):
                raise InputError(f"the checkpoint has no value for {missing[0]}")
            for state in (rig.old.state, rig.revealing_state):
                state.update({name: initial[name] for name in missing})
            self.guesses.append(f"the checkpoint lacks {missing[0]}: optimizer state starts afresh")
        return {name: _compact(initial[name]) for name in changing if name in initial}

    def _starts_as_its_weight(self, slot: str) -> bool:
        """As the slow weights of Lookahead do."""
        flow, weight = self.rig.old.runner.flow, self.slots[slot]
        if f"{slot}/Assign" not in flow:
            return False
        start = flow[f"{slot}/Assign"].inputs[1]
        own = flow[f"{weight}/Assign"].inputs[1] if f"{weight}/Assign" in flow else weight
        return weight in flow.upstream([start]) or flow.origin(start) is flow.origin(own)

    def at_step(self, state: State, step: int) -> State:
        """`state` with TF1's counters after so many steps."""
        clocks = self.pairs.old_clocks.items()
        return state | {name: np.asarray(c.at(step), state[name].dtype) for name, c in clocks}

    def start_fresh(self, state: State, step: int = 0) -> State:
        """Reset the port's optimizers, and give `state` with TF1's reset."""
        self.fresh.restore()
        for variable, clock in self.pairs.port_clocks if step else ():
            variable.assign(np.asarray(clock.at(step), variable.dtype.as_numpy_dtype))
        averages = {shadow: state[name] for name, shadow in self.rig.old.shadows.items()}
        copies = {slot: state[self.slots[slot]] for slot in self._copies}
        state = self.at_step(state | self.initial | averages | copies, step)
        self._fill_slots(state, set(copies))
        return state

    def start_faded(self, state: State) -> State:
        """As after so many small gradients that the slots have decayed to nothing."""
        state = self.start_fresh(state)
        filled = [slot for slot in self.slots if slot not in self._copies and state[slot].any()]
        if not filled or not self.stepper.reading.shares_gradients:
            return state
        after = self.stepper.probe(self.rig.batch(0), state, Steering(0.0)).after
        after = self.rig.old.runner.storage.filled_in(after)
        faded = {slot for slot in filled if (np.abs(after[slot]) < np.abs(state[slot])).any()}
        state = self.start_fresh(state) | {slot: np.zeros_like(state[slot]) for slot in faded}
        self._fill_slots(state, faded)
        return state

    def _fill_slots(self, state: State, names: set[str]) -> None:
        """Give the port's slots the values of those of TF1's."""
        for index, slots in self.pairs.slots.items() if names else ():
            link = self.rig.setup.pairing.links[index]
            values = optimizer_state.slot_values(link, self.old_slots, state)
            for slot in slots:
                if self.old_slots[link.parts[0]][slot.rule.source] in names:
                    done = int(step_counter(slot.optimizer)) if slot.optimizer else 0
                    rate = rate_at(slot.optimizer, max(done - 1, 0)) if slot.optimizer else 1.0
                    optimizer_state.assign_slots([slot.variable], values, [slot.rule], rate)

    def counter(self, training: Training) -> tuple[str | None, float]:
        """TF1's global step, and by how much a step advances it."""
        every = replace(training, counters=[*training.counters, *self.numbers])
        name = tf1_training.global_step(every, self.rig.old.state)
        clock = self.pairs.old_clocks.get(name or "")
        return name, clock.pace / clock.period if clock and not clock.cycle else 0

    def steps_taken(self, training: Training) -> tuple[int, str]:
        """How many updates this train op has made, and how that is known."""
        state, clocks = self.rig.old.state, self.pairs.old_clocks
        name, pace = self.counter(training)
        step = int((float(state[name]) - clocks[name].start) // pace) if name and pace else None
        own = [name for name in training.counters if name in clocks and clocks[name].is_power]
        return tf1_training.steps_taken(state, step, {name: clocks[name].ratio for name in own})

    def resume(self) -> State:
        """Give the port's optimizers the saved slots and step counts, and give that state."""
        state, trace = self.rig.old.state, self.stepper.trace
        self.fresh.restore()
        counts: dict[int, int] = {}
        for objective in self.stepper.objectives:
            for training in objective.trainings:
                count = self.steps_taken(training)[0]
                taped = {i for tape in objective.tapes for i in trace.tapes[tape].weights}
                for link in (k for k in self.rig.setup.links if k.parts[0] in training.variables):
                    if link.index in taped and (optimizer := trace.optimizers.get(link.index)):
                        counts |= {id(each.value): count for each in optimizer.variables}
        usual = self.steps_taken(self.trainings[0])[0] if self.trainings else 0
        for variable, clock in self.pairs.port_clocks:
            value = clock.at(counts.get(id(variable), usual))
            variable.assign(np.asarray(value, variable.dtype.as_numpy_dtype))
        for name, variable in self.pairs.numbers:
            variable.assign(np.asarray(state[name], variable.dtype.as_numpy_dtype))
        self._fill_slots(state, set(self.slots))
        for index, average in self._averages().items():
            average.assign(self._tf1_average(index, state))
        return state

    @property
    def carried(self) -> set[str]:
        """TF1's variables that `resume` gives the port."""
        links = self.rig.setup.pairing.links
        slots = {
            self.old_slots[part][slot.rule.source]
            for index, each in self.pairs.slots.items()
            for slot in each
            for part in links[index].parts
        }
        shadows = {
            self.rig.old.shadows[p] for index in self._averages() for p in links[index].parts
        }
        return {*slots, *shadows, *self.pairs.old_clocks, *(name for name, _ in self.pairs.numbers)}

    def _averages(self) -> dict[int, Any]:
        """The port's moving averages of weights that TF1 averages too."""
        index = {id(weight): i for i, weight in enumerate(self.rig.port.weights)}
        links, shadows = self.rig.setup.pairing.links, self.rig.old.shadows
        found = {
            index[id(weight)]: average
            for optimizer in self.stepper.reading.optimizers
            for weight, average in zip(
                built_for(optimizer), moving_averages(optimizer), strict=False
            )
            if index.get(id(weight)) in links
        }
        return {i: average for i, average in found.items() if set(links[i].parts) <= shadows.keys()}

    def _tf1_average(self, index: int, state: State) -> Any:
        link = self.rig.setup.pairing.links[index]
        return link.value({part: state[self.rig.old.shadows[part]] for part in link.parts})

    def compare_averages(self, step: Step) -> None:
        for index, average in self._averages().items():
            before, after = (self._tf1_average(index, state) for state in (step.state, step.after))
            measure = compare_changes(before, after, np.asarray(average), "state")
            step.measures["state"]["average", index] = measure


def _compact(array: Array) -> Array:
    """A fresh slot is as large as its weight, but holds one number."""
    uniform = array.size > 1 and array.min() == array.max()
    return np.broadcast_to(array.flat[0], array.shape) if uniform else array
