"""One training step on both sides from a common state, and what each of them computed."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfparity.checking.samples.batches import Batch
from tfparity.checking.setup.readings import Reading
from tfparity.checking.stages.old_step import OldStep
from tfparity.checking.trials.outputs import Outputs
from tfparity.checking.verdict import Stage
from tfparity.graph.flow import Array
from tfparity.graph.penalties import penalty_terms
from tfparity.graph.runner import State
from tfparity.measure import Measure, finite
from tfparity.ports.snapshots import Snapshot
from tfparity.ports.step_trace import Factors, Part


class Steering(NamedTuple):
    """Factors that both sides apply between the gradients and the update."""

    gradients: float = 1.0
    weights: float = 1.0
    objective: int | None = None  # the only one that gets a gradient; None for all

    def of(self, objective: int) -> Factors:
        aimed = self.objective in (None, objective)
        return Factors(self.gradients, self.weights) if aimed else Factors(0.0)


AS_IT_IS = Steering()


@dataclass
class Values:
    """What one side computed. Gradients and weights are laid out as the port's, by its index."""

    outputs: list[Array] = field(default_factory=list)
    losses: list[Array] = field(default_factory=list)  # of each objective
    penalties: list[float] = field(default_factory=list)  # the part of each that reads no data
    gradients: dict[int, Array] = field(default_factory=dict)  # summed over the objectives
    weights: dict[int, Array] = field(default_factory=dict)  # after the step
    sparse: dict[int, tuple[Array, Array]] = field(default_factory=dict)  # ids, and their rows
    focus: int = 0  # the objective that `loss` and `penalty` are of

    @property
    def loss(self) -> Array:
        return self.losses[self.focus] if self.losses else np.zeros(())

    @property
    def penalty(self) -> float:
        return self.penalties[self.focus] if self.losses else 0.0

    @property
    def data_loss(self) -> float:
        return float(self.loss) - self.penalty

    def add(self, gradients: dict[int, Array]) -> None:
        for index, gradient in gradients.items():
            known = self.gradients.get(index)
            self.gradients[index] = gradient if known is None else known + gradient


@dataclass
class Step:
    batch: Batch
    state: State  # as the update found it
    steering: Steering
    tf1: Values
    port: Values
    rows: dict[str, Array] = field(default_factory=dict)  # the ids of each sparse gradient in TF1
    seen: list[State] = field(default_factory=list)  # the state at which each loss was taken
    after: State = field(default_factory=dict)
    measures: dict[Stage, dict[Any, Measure]] = field(default_factory=dict)

    def failing(self, stage: Stage) -> list[Any]:
        return [key for key, measure in self.measures.get(stage, {}).items() if not measure.passes]

    @property
    def failing_stages(self) -> set[Stage]:
        return {stage for stage in self.measures if self.failing(stage)}

    def drop_agreeing_arrays(self) -> None:
        """Drop the arrays of the weights that agree. Together they are several times the model."""
        needed = {key for stage in ("gradients", "update", "state") for key in self.failing(stage)}
        for side in (self.tf1, self.port):
            side.gradients = {i: array for i, array in side.gradients.items() if i in needed}
            side.weights = {i: array for i, array in side.weights.items() if i in needed}

    def forget_arrays(self) -> None:
        """Only a step that shows a new fault needs any."""
        self.state, self.seen = {}, []
        for side in (self.tf1, self.port):
            side.gradients, side.weights = {}, {}


class Stepper:
    def __init__(self, reading: Reading) -> None:
        self.reading, self.rig, self.trace = reading, reading.rig, reading.trace
        self.objectives, self.old = reading.objectives, OldStep(reading)
        rig = self.rig
        self.losses = [loss for objective in self.objectives for loss in objective.losses]
        self.loss = self.losses[0] if self.losses else rig.setup.outputs[0]
        self.trained = rig.old.training.variables if rig.old.training else {}
        self.outputs = Outputs(rig, self.trace) if self._shares_outputs() else None
        self._penalties = [self._find_penalties(number) for number in range(len(self.objectives))]

        known = [variable.value for variable in (*rig.port.model.variables, *reading.variables)]
        every = {id(variable): variable for variable in (*known, *self.trace.variables)}
        paired = {id(rig.port.weights[link.index].value) for link in rig.setup.links}
        self.variables = [variable for key, variable in every.items() if key not in paired]

    def _shares_outputs(self) -> bool:
        """The output may come from a second copy of the network, which training does not run."""
        rig, trace, flow = self.rig, self.trace, self.rig.old.runner.flow
        if self.reading.in_turn or len(trace.outputs) != len(rig.setup.outputs):
            return False
        uses = {use.name for weight in rig.old.weights if weight.anchor for use in weight.uses}
        uses &= flow.upstream(rig.setup.outputs)
        # The port's first call may be for other data, such as the next state in Q-learning.
        labels = trace.inputs[len(rig.setup.signature.order) :]
        own = trace.flow.downstream(labels).isdisjoint(trace.flow[t].name for t in trace.outputs)
        return own and uses <= flow.upstream(self.losses[:1] or [self.loss])

    def _find_penalties(self, number: int) -> tuple[list[str], list[str]]:
        """TF1's terms and the port's. They are of use only if both sides have theirs apart."""
        rig, trace, objective = self.rig, self.trace, self.objectives[number]
        if len(objective.losses) != 1 or not objective.tapes:
            return [], []
        data = [*rig.old.ends.inputs, *rig.old.ends.loss_inputs, *rig.old.ends.labels]
        parts = [part for link in rig.setup.links for part in link.parts]
        flow, loss = rig.old.runner.flow, trace.losses[objective.tapes[0]]
        ours = penalty_terms(flow, objective.losses[0], rig.setup.outputs, data, parts)
        weights = trace.weight_nodes.values()
        theirs = penalty_terms(trace.flow, loss, trace.outputs, trace.inputs, weights)
        if ours is None or theirs is None or not trace.watched.issuperset(theirs):
            return [], []
        return ours, theirs

    def _part(self, *, update: bool) -> Part:
        tensors = [*self.trace.losses, *(term for _, terms in self._penalties for term in terms)]
        tensors += self.outputs.ported if self.outputs else []
        return self.trace.part(tensors, update=update)

    @cached_property
    def _with_update(self) -> Part:
        return self._part(update=True)

    @cached_property
    def _without_update(self) -> Part:
        return self._part(update=False) if self.old.updates_apart else self._with_update

    @cached_property
    def _forward(self) -> Part:
        if not (self.rig.old.large and self.old.updates_apart):  # it would not repay its making
            return self._without_update
        return self.trace.part(self.trace.losses, gradients=False, update=False)

    def save(self, *, update: bool = True) -> Snapshot:
        """All that such a step of the port depends on or changes, besides the paired weights."""
        return Snapshot(v for v in self.variables if update or self._without_update.ops.uses(v))

    def port_loss(self, batch: Batch, state: State) -> Array:
        """Of the first objective. It takes a third of the time of `run_port`."""
        tapes = self.objectives[0].tapes if self.objectives[0].losses else []
        result = self.rig.run_port(self.trace, batch, state, self._forward)
        return result[self.trace.losses[tapes[0]]] if tapes else np.zeros(())

    def run_port(self, batch: Batch, state: State, steering: Steering = AS_IT_IS) -> Values:
        """The new values of the weights that got a gradient are left out."""
        return self._run_port(batch, state, steering, update=False)[0]

    def _run_port(
        self, batch: Batch, state: State, steering: Steering, *, update: bool
    ) -> tuple[Values, list[dict[int, Array]]]:
        """Also gives the gradients of each objective."""
        rig, trace = self.rig, self.trace
        owners = {tape: n for n, each in enumerate(self.objectives) for tape in each.tapes}
        with trace.steered({tape: steering.of(number) for tape, number in owners.items()}):
            part = self._with_update if update else self._without_update
            result = rig.run_port(trace, batch, state, part)
        values = Values(self.outputs.of_port(result) if self.outputs else [])
        parts: dict[int, dict[int, Array]] = defaultdict(dict)
        taped: Any = result.gradients if self.reading.shares_gradients else {}
        for (tape, index), gradient in taped.items():
            parts[owners[tape]][index] = np.asarray(tf.convert_to_tensor(gradient))
            if isinstance(gradient, tf.IndexedSlices):
                values.sparse[index] = np.asarray(gradient.indices), np.asarray(gradient.values)
        for number, objective in enumerate(self.objectives):
            values.add(parts[number])
            if objective.losses and objective.tapes:
                values.losses.append(result[trace.losses[objective.tapes[0]]])
                terms = self._penalties[number][1]
                values.penalties.append(sum(float(result[term].sum()) for term in terms))
        values.weights = {
            link.index: np.asarray(rig.port.weights[link.index].value.read_value())
            for link in rig.setup.links
            if update or link.index not in values.gradients
        }
        return values, [parts[number] for number in range(len(self.objectives))]

    def run_old(self, batch: Batch, states: list[State]) -> Values:
        """`states` has one for each phase of the step."""
        values = Values()
        for phase, state in zip(self.reading.phases, states, strict=True):
            self._evaluate(phase, batch, state, values)
        return values

    def _evaluate(self, phase: list[int], batch: Batch, state: State, into: Values) -> State:
        """Enter what TF1 computes for these objectives, and give all that was fetched."""
        fetches = [t for n in phase for t in (*self.old.fetches(n), *self._penalties[n][0])]
        fetches += self.outputs.fetches if self.outputs else []
        raw = self.rig.run_old(list(dict.fromkeys(fetches)), batch, state, training=True)
        into.outputs = self.outputs.of_tf1(raw) if self.outputs else []
        for number in phase:
            objective = self.objectives[number]
            into.add(self.old.gradients(number, raw, state))
            if objective.losses and objective.tapes:
                into.losses.append(np.asarray(sum(raw[loss].sum() for loss in objective.losses)))
                into.penalties.append(sum(float(raw[t].sum()) for t in self._penalties[number][0]))
        return raw

    def step(
        self, batch: Batch, state: State, steering: Steering = AS_IT_IS, *, update: bool = True
    ) -> Step | None:
        """None where TF1 itself gives NaN. The port's optimizer is left as the step leaves it.

        Without `update`, only untrained weights are followed through the step.
        """
        phases, tf1 = self.reading.phases, Values()
        steering = steering if self.reading.shares_gradients else AS_IT_IS
        update |= not self.old.updates_apart
        raw = self._evaluate(phases[0], batch, state, tf1)
        if not finite([*tf1.losses, *tf1.outputs, *tf1.gradients.values()]):
            return None
        port, gradients = self._run_port(batch, state, steering, update=update)
        step = Step(batch, state, steering, tf1, port, after=dict(state))
        for phase in phases:
            before = dict(step.after)
            step.seen.append(before)
            if phase is not phases[0]:
                raw = self._evaluate(phase, batch, before, tf1)
            step.rows |= self.old.rows(phase, raw)
            if update:
                factors = {number: steering.of(number) for number in phase}
                step.after |= self.old.update(factors, batch, before, raw, gradients)
            step.after |= self.old.statistics(phase, batch, before)
        return self._finished(step, update=update)

    def probe(self, batch: Batch, state: State, steering: Steering) -> Step:
        """A step of which only the update is of use. TF1 mostly need not run its network for it."""
        with self.trace.probe():
            port, gradients = self._run_port(batch, state, steering, update=True)
            step = Step(batch, state, steering, Values(), port, after=dict(state))
            for phase in self.reading.phases:
                fetches = [t for n in phase for t in self.old.own_part(n, gradients[n])]
                raw = self.old.sparse_from_port(port.sparse, batch, state)
                if fetches := [tensor for tensor in fetches if tensor not in raw]:
                    raw |= self.rig.run_old(fetches, batch, state, training=True)
                step.rows |= self.old.rows(phase, raw)
                factors = {number: steering.of(number) for number in phase}
                step.after |= self.old.update(factors, batch, step.after, raw, gradients)
            for number in range(len(self.objectives)):
                step.state = self.old.inflated(number, steering.of(number).weights, step.state)
            return self._finished(step, update=True)

    def _finished(self, step: Step, *, update: bool) -> Step:
        if update:
            step.after |= self.old.afterwards(step.batch, step.after)
        if self.rig.old.training:
            links = self.rig.setup.pairing.links
            step.tf1.weights = {i: links[i].value(step.after) for i in step.port.weights}
        return step
