"""Put the two optimizers in the same state: fresh, as saved, or at any step."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from tfparity.checking.rig import Rig
from tfparity.checking.stages.judging import compare_changes
from tfparity.checking.stages.schedule import Schedule
from tfparity.checking.stages.stepping import Step, Stepper
from tfparity.checking.verdict import Verdict
from tfparity.errors import InputError
from tfparity.graph import training as tf1_training
from tfparity.graph.flow import Array
from tfparity.graph.runner import State
from tfparity.weights import optimizer_state
from tfparity.weights.optimizer_state import SlotRule, rate_at


class Optimizers:
    def __init__(self, rig: Rig, stepper: Stepper, verdict: Verdict) -> None:
        self.rig, self.stepper, self.training = rig, stepper, rig.old.training
        self.optimizer = rig.port.model.optimizer
        self.slots = optimizer_state.keras_slots(self.optimizer, rig.port.weights)
        self.rules: dict[int, list[SlotRule | None]] = {}
        self.settings: dict[str, float] = {}
        self.powers: dict[str, float] = {}
        self.counter: str | None = None
        self.count, self.count_basis, self.pace = 0, "", 1
        self.initial: State = {}
        self.feeds = rig.feeds(rig.batch(0), training=True)
        self._reset_port()
        self.fresh = stepper.save()
        if self.training:
            self._read_old(self.training, verdict)
            self._learn_slots()
        state_at = partial(self._at_step, rig.old.state)
        self.schedule = Schedule(rig, self.feeds, self.counter, self.pace, state_at)

    def _reset_port(self) -> None:
        """A model that has trained no longer shows how its optimizer starts. A copy does."""
        if int(self.optimizer.iterations):
            twin = type(self.optimizer).from_config(self.optimizer.get_config())
            twin.build(self.optimizer._trainable_variables)
            for variable, fresh in zip(self.optimizer.variables, twin.variables, strict=True):
                variable.assign(fresh)

    def _read_old(self, training: tf1_training.Training, verdict: Verdict) -> None:
        rig, runner = self.rig, self.rig.old.runner
        self.tf1_slots = {name: each.slots for name, each in training.variables.items()}
        own = [*training.counters, *(slot for slots in self.tf1_slots.values() for slot in slots)]
        initial = runner.initial_values(own)
        if missing := [name for name in own if name not in rig.old.state]:
            if not initial.keys() >= set(missing):
                raise InputError(f"the checkpoint has no value for {missing[0]}")
            for state in (rig.old.state, rig.revealing_state):
                state.update({name: initial[name] for name in missing})
            verdict.guess(f"the checkpoint lacks {missing[0]}: optimizer state starts afresh")
        # A variable that no step changes, such as a rate that the script assigns, keeps its value.
        written = runner.written_when(training.targets)
        self.initial = {name: _compact(value) for name, value in initial.items() if name in written}

        self.settings = tf1_training.read_settings(runner, training.main, self.feeds, rig.old.state)
        self.powers = tf1_training.adam_powers(training, self.settings)
        self.counter = tf1_training.global_step(training, rig.old.state)
        runs = runner.flow.walk(training.targets, runner.flow.prerequisites)
        self.pace = sum(self.counter in runner.written_by(node) for node in runs)
        step = int(rig.old.state[self.counter]) // self.pace if self.counter and self.pace else None
        self.count, self.count_basis = tf1_training.steps_taken(rig.old.state, step, self.powers)

    def _learn_slots(self) -> None:
        """Take one step with every slot at zero, and see which slots come out alike."""
        rig = self.rig
        if not self.slots:
            return
        state = self.start_fresh(rig.revealing_state)
        for slot in (slot for slots in self.tf1_slots.values() for slot in slots):
            state[slot] = _compact(np.zeros_like(state[slot]))
        for variable in (variable for slots in self.slots.values() for variable in slots):
            variable.assign(np.zeros(variable.shape, variable.dtype))
        step = self.stepper.step(rig.batch(0, "uniform"), state)
        if step is None:
            raise InputError("TF1 gives NaN on generated batches: pass real ones with --data")

        # Weights with as many slots share an optimizer, and so a layout.
        groups = defaultdict(list)
        for link in rig.setup.links:
            ours = optimizer_state.slot_values(link, self.tf1_slots, step.after)
            theirs = [
                np.asarray(slot.value.read_value()) for slot in self.slots.get(link.index, ())
            ]
            if ours and theirs:
                groups[len(ours), len(theirs)].append((link.index, _sample(ours), _sample(theirs)))
        for members in groups.values():
            indices, *samples = zip(*members, strict=True)
            tf1, port = (list(np.concatenate(side, axis=1)) for side in samples)
            learnt = optimizer_state.learn_rules(tf1, port, rate_at(self.optimizer, 0))
            self.rules |= dict.fromkeys(indices, learnt)

    def _at_step(self, state: State, step: int) -> State:
        changed = {
            name: np.asarray(np.float32(beta) ** (step + 1), state[name].dtype)
            for name, beta in self.powers.items()
        }
        if self.counter and self.pace:
            changed[self.counter] = np.asarray(step * self.pace, state[self.counter].dtype)
        return state | changed

    def start_fresh(self, state: State, step: int = 0) -> State:
        """Reset the port's optimizer, and give `state` with TF1's reset."""
        self.stepper.restore(self.fresh)
        self.optimizer._iterations.assign(step)
        averages = {shadow: state[name] for name, shadow in self.rig.old.shadows.items()}
        return self._at_step(state | self.initial | averages, step)

    def resume(self, state: State) -> State:
        """Give the port's optimizer the slots and the step count of `state`."""
        self.stepper.restore(self.fresh)
        self.optimizer._iterations.assign(self.count)
        rate = rate_at(self.optimizer, max(self.count - 1, 0))
        for index, rules in self.rules.items():
            values = optimizer_state.slot_values(
                self.rig.setup.pairing.links[index], self.tf1_slots, state
            )
            optimizer_state.assign_slots(self.slots[index], values, rules, rate)
        for index, average in self._averages().items():
            average.assign(self._tf1_average(index, state))
        return state

    def _averages(self) -> dict[int, Any]:
        """The port's moving averages of weights that TF1 averages too."""
        if not self.optimizer.use_ema:
            return {}
        index = {id(weight): i for i, weight in enumerate(self.rig.port.weights)}
        pairs = zip(
            self.optimizer._trainable_variables,
            self.optimizer._model_variables_moving_average,
            strict=True,
        )
        links, shadows = self.rig.setup.pairing.links, self.rig.old.shadows
        found = {
            index[id(weight)]: average
            for weight, average in pairs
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


def _sample(slots: list[Array]) -> Array:
    """One row for each slot, of at most 500 elements."""
    return np.stack([slot.ravel()[:: slot.size // 500 + 1] for slot in slots])


def _compact(array: Array) -> Array:
    """A fresh slot is as large as its weight, but holds one number."""
    uniform = array.size > 1 and array.min() == array.max()
    return np.broadcast_to(array.flat[0], array.shape) if uniform else array
