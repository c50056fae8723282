"""Put the two optimizers in the same state: fresh, as saved, or at any step."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from tfparity.checking import optimizer_state
from tfparity.checking.measure import SLACK, Measure, gap, peak, revealing
from tfparity.checking.optimizer_state import SlotRule, rate_at
from tfparity.checking.sides import Sides
from tfparity.checking.stepping import ULPS, Step, Stepper
from tfparity.errors import InputError
from tfparity.tf1 import training as tf1_training
from tfparity.tf1.program import State

HORIZON = 10_000_000  # steps up to which the learning rates are compared


class Optimizers:
    def __init__(self, sides: Sides, stepper: Stepper) -> None:
        self.sides, self.stepper, self.training = sides, stepper, sides.training
        self.optimizer = sides.port.model.optimizer
        self.slots = optimizer_state.keras_slots(self.optimizer, sides.weights)
        self.rules: dict[int, list[SlotRule | None]] = {}
        self.settings: dict[str, float] = {}
        self.powers: dict[str, float] = {}
        self.counter: str | None = None
        self.count, self.count_basis, self.pace = 0, "", 1
        self.initial: State = {}
        self._reset_port()
        self.fresh = stepper.save()
        if self.training:
            self._read_tf1(self.training)
            self._learn_slots()

    def _reset_port(self) -> None:
        """A model that has trained no longer shows how its optimizer starts. A copy does."""
        if int(self.optimizer.iterations):
            twin = type(self.optimizer).from_config(self.optimizer.get_config())
            twin.build(self.optimizer._trainable_variables)
            for variable, fresh in zip(self.optimizer.variables, twin.variables, strict=True):
                variable.assign(fresh)

    def _read_tf1(self, training: tf1_training.Training) -> None:
        sides, program = self.sides, self.sides.program
        self.tf1_slots = {name: each.slots for name, each in training.variables.items()}
        own = [*training.counters, *(slot for slots in self.tf1_slots.values() for slot in slots)]
        self.initial = program.initial_values(own)
        if missing := [name for name in own if name not in sides.state]:
            if not self.initial.keys() >= set(missing):
                raise InputError(f"the checkpoint has no value for {missing[0]}")
            sides.state |= {name: self.initial[name] for name in missing}
            sides.guess(f"the checkpoint lacks {missing[0]}: optimizer state starts afresh")
        self.feeds = sides.tf1_feeds(sides.batch(0), training=True)
        self.settings = tf1_training.read_settings(program, training.main, self.feeds, sides.state)
        self.powers = tf1_training.adam_powers(training, self.settings)
        self.counter = tf1_training.global_step(training, sides.state)
        flow = program.flow
        runs = [flow[name] for name in flow.needed(training.targets)]
        self.pace = sum(self.counter in program.written_by(node) for node in runs)
        step = int(sides.state[self.counter]) // self.pace if self.counter and self.pace else None
        self.count, self.count_basis = tf1_training.steps_taken(sides.state, step, self.powers)

    def _learn_slots(self) -> None:
        sides = self.sides
        if not self.slots:
            return
        state = self.start_fresh(revealing(sides.state, sides.links))
        state |= {s: np.zeros_like(state[s]) for slots in self.tf1_slots.values() for s in slots}
        for variable in (variable for slots in self.slots.values() for variable in slots):
            variable.assign(np.zeros(variable.shape, variable.dtype))
        step = self.stepper.step(sides.batch(0, "uniform"), state, judged=False)
        if step is None:
            raise InputError("TF1 gives NaN on generated batches: pass real ones with --data")
        # Weights that share an optimizer share its layout. Sparse updates are the less typical.
        groups: dict[tuple[int, int], list[tuple[Any, ...]]] = {}
        for link in sorted(sides.links, key=lambda link: link.parts[0] in step.rows):
            ours = optimizer_state.slot_values(link, self.tf1_slots, step.after)
            theirs = [
                np.asarray(variable.value.read_value())
                for variable in self.slots.get(link.index, ())
            ]
            if ours and theirs:
                arrays = [
                    [a.ravel()[:: a.size // 500 + 1] for a in side] for side in (ours, theirs)
                ]
                groups.setdefault((len(ours), len(theirs)), []).append((link.index, *arrays))
        for members in groups.values():
            indices, *both = zip(*members, strict=True)
            ours, theirs = (
                [np.concatenate(slot) for slot in zip(*side, strict=True)] for side in both
            )
            learnt = optimizer_state.learn_rules(ours, theirs, rate_at(self.optimizer, 0))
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
        averages = {shadow: state[name] for name, shadow in self.sides.shadows.items()}
        kept = {self.counter: state[self.counter]} if self.counter and not self.pace else {}
        return self._at_step(state | self.initial | averages | kept, step)

    def resume(self, state: State) -> State:
        """Give the port's optimizer the slots and the step count of `state`."""
        self.stepper.restore(self.fresh)
        self.optimizer._iterations.assign(self.count)
        rate = rate_at(self.optimizer, max(self.count - 1, 0))
        for index, rules in self.rules.items():
            values = optimizer_state.slot_values(
                self.sides.pairing.links[index], self.tf1_slots, state
            )
            optimizer_state.assign_slots(self.slots[index], values, rules, rate)
        for index, average in self._averages().items():
            average.assign(self._tf1_average(index, state))
        return state

    def _averages(self) -> dict[int, Any]:
        """The port's moving averages of weights that TF1 averages too."""
        if not self.optimizer.use_ema:
            return {}
        index = {id(weight): i for i, weight in enumerate(self.sides.weights)}
        pairs = zip(
            self.optimizer._trainable_variables,
            self.optimizer._model_variables_moving_average,
            strict=True,
        )
        links, shadows = self.sides.pairing.links, self.sides.shadows
        found = {
            index[id(weight)]: average
            for weight, average in pairs
            if index.get(id(weight)) in links
        }
        return {i: average for i, average in found.items() if set(links[i].parts) <= shadows.keys()}

    def _tf1_average(self, index: int, state: State) -> Any:
        link = self.sides.pairing.links[index]
        return link.value({part: state[self.sides.shadows[part]] for part in link.parts})

    def compare_averages(self, step: Step) -> None:
        for index, average in self._averages().items():
            before, after = (self._tf1_average(index, state) for state in (step.state, step.after))
            error, size = gap(after, np.asarray(average)), peak(after - before)
            slack = SLACK["state"] * size + 4 * ULPS * peak(after)
            step.measures["state"]["average", index] = Measure(error, size, slack, 0, error)

    def tf1_rate(self, step: int) -> float:
        assert self.training is not None
        tensor, sides = self.training.main.settings["learning_rate"], self.sides
        return float(
            sides.program.run([tensor], self.feeds, self._at_step(sides.state, step))[tensor]
        )

    @cached_property
    def rates(self) -> dict[int, tuple[float, float]]:
        """TF1's and the port's learning rate at steps spread over a long training."""
        if self.training is None or "learning_rate" not in self.settings:
            return {}
        flow = self.sides.program.flow
        inputs = [
            flow[name] for name in flow.upstream([self.training.main.settings["learning_rate"]])
        ]
        schedule = getattr(self.optimizer._learning_rate, "get_config", dict)()
        if not schedule and not any(node.name == self.counter for node in inputs):
            return {0: (self.settings["learning_rate"], rate_at(self.optimizer, 0))}
        # A schedule turns at the numbers that it is made of.
        numbers = [
            n
            for node in inputs
            if (value := flow.constant(node.output)) is not None and value.dtype.kind in "if"
            for n in value.flat[:50]
        ]
        numbers += [
            n for value in schedule.values() for n in np.ravel(value) if isinstance(n, np.number)
        ]
        turns = {
            int(n) // max(self.pace, 1) + d
            for n in numbers
            if 1 <= n < HORIZON
            for d in (-1, 0, 1, 2)
        }
        steps = {*range(8), self.count, *turns, *np.geomspace(8, HORIZON, 30).astype(int).tolist()}
        return {
            step: (self.tf1_rate(step), rate_at(self.optimizer, step))
            for step in sorted(steps)
            if step >= 0
        }

    @cached_property
    def rate_mismatch(self) -> int | None:
        """The first step at which the two schedules have another shape."""
        tops = [
            max((pair[side] for pair in self.rates.values()), default=0) or 1 for side in (0, 1)
        ]
        for step, (ours, theirs) in self.rates.items():
            if not math.isclose(ours / tops[0], theirs / tops[1], rel_tol=1e-3, abs_tol=1e-6):
                return step
        return None

    @cached_property
    def steepest_change(self) -> int | None:
        """The step after which TF1's rate changes most."""
        changes = {
            step: abs(rate - self.rates[step + 1][0])
            for step, (rate, _) in self.rates.items()
            if step + 1 in self.rates and rate != self.rates[step + 1][0]
        }
        return max(changes, key=lambda step: changes[step], default=None)
