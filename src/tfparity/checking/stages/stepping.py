"""One training step on both sides from a common state, and what each of them computed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.checking.rig import Rig
from tfparity.checking.trials.batches import Batch
from tfparity.checking.trials.outputs import Outputs
from tfparity.checking.verdict import Stage
from tfparity.graph.flow import Array, node_name
from tfparity.graph.penalties import penalty_terms
from tfparity.graph.runner import State
from tfparity.measure import (
    Measure,
    finite,
)
from tfparity.ports.tracing import Trace


@dataclass
class Values:
    """What one side computed. Gradients and weights are laid out as the port's, by its index."""

    outputs: list[Array]
    loss: Array
    penalty: float  # the part of the loss that reads no data
    gradients: dict[int, Array]
    weights: dict[int, Array] = field(default_factory=dict)  # after the step

    @property
    def data_loss(self) -> float:
        return float(self.loss) - self.penalty


@dataclass
class Step:
    batch: Batch
    state: State
    scale: float  # by which the gradients were multiplied before the update
    tf1: Values
    port: Values
    rows: dict[str, Array]  # the ids of each sparse gradient in TF1
    after: State = field(default_factory=dict)
    measures: dict[Stage, dict[Any, Measure]] = field(default_factory=dict)

    def failing(self, stage: Stage) -> list[Any]:
        return [key for key, measure in self.measures.get(stage, {}).items() if not measure.passes]

    def drop_agreeing_arrays(self) -> None:
        """Drop the arrays of the weights that agree. Together they are several times the model."""
        needed = {key for stage in ("gradients", "update", "state") for key in self.failing(stage)}
        for side in (self.tf1, self.port):
            side.gradients = {i: array for i, array in side.gradients.items() if i in needed}
            side.weights = {i: array for i, array in side.weights.items() if i in needed}

    def forget_arrays(self) -> None:
        """Only a step that shows a new fault needs any."""
        self.state = {}
        for side in (self.tf1, self.port):
            side.gradients, side.weights = {}, {}


class Stepper:
    def __init__(self, rig: Rig, trace: Trace) -> None:
        assert rig.old.loss is not None
        self.rig, self.trace, self.loss = rig, trace, rig.old.loss
        flow, training = rig.old.runner.flow, rig.old.training
        self.trained = training.variables if training else {}

        # The output may come from a second copy of the network, which training does not run.
        in_loss, in_output = flow.upstream([self.loss]), flow.upstream(rig.setup.outputs)
        uses = {use.name for weight in rig.old.weights if weight.anchor for use in weight.uses}
        shared = uses & in_output <= in_loss and len(trace.outputs) == len(rig.setup.outputs)
        self.outputs = Outputs(rig, trace) if shared else None

        self._updates = [*training.statistics, *training.loose_updates] if training else []
        written = rig.old.runner.written_when([self.loss, *self._updates])
        self.statistics = (written & (in_loss | in_output)) - self.trained.keys()

        self._penalties = self._find_penalties()

        model = rig.port.model
        known = [variable.value for variable in (*model.variables, *model.optimizer.variables)]
        every = {id(variable): variable for variable in (*known, *trace.variables)}
        weights = {id(weight.value) for weight in rig.port.weights}
        self.variables = [variable for key, variable in every.items() if key not in weights]

    def _find_penalties(self) -> tuple[list[str], list[str]]:
        """TF1's terms and the port's. They are of use only if both sides have theirs apart."""
        rig, trace = self.rig, self.trace
        data = [*rig.old.ends.inputs, *rig.old.ends.loss_inputs, *rig.old.ends.labels]
        parts = [part for link in rig.setup.links for part in link.parts]
        ours = penalty_terms(rig.old.runner.flow, self.loss, rig.setup.outputs, data, parts)
        weights = trace.weight_nodes.values()
        theirs = penalty_terms(trace.flow, str(trace.loss), trace.outputs, trace.inputs, weights)
        if ours is None or theirs is None or not trace.watched.issuperset(theirs):
            return [], []
        return ours, theirs

    def save(self) -> list[Any]:
        """All that the port's step changes besides the weights."""
        return [variable.read_value() for variable in self.variables]

    def restore(self, saved: list[Any]) -> None:
        for variable, value in zip(self.variables, saved, strict=True):
            variable.assign(value, read_value=False)

    def run_port(
        self, batch: Batch, state: State, scale: float = 1.0, *, update: bool = False
    ) -> Values:
        """Without `update`, the new values of the trained weights are left out."""
        rig = self.rig
        result = rig.run_port(self.trace, batch, state, scale)
        gradients = {i: np.asarray(tf.convert_to_tensor(g)) for i, g in result.gradients.items()}
        weights = {
            link.index: np.asarray(rig.port.weights[link.index].value.read_value())
            for link in rig.setup.links
            if update or link.index not in gradients
        }
        outputs = self.outputs.of_port(result) if self.outputs else []
        penalty = sum(float(result[term].sum()) for term in self._penalties[1])
        return Values(outputs, result[str(self.trace.loss)], penalty, gradients, weights)

    def run_old(self, batch: Batch, state: State) -> tuple[Values, dict[str, Array]]:
        fetches = [self.loss, *self._penalties[0], *(self.outputs.fetches if self.outputs else [])]
        fetches += [t for each in self.trained.values() for t in (each.gradient, each.indices) if t]
        values = self.rig.run_old(list(dict.fromkeys(fetches)), batch, state, training=True)
        dense = {name: self._dense(name, values, state) for name in self.trained}
        gradients = {
            link.index: link.gather(dense)
            for link in self.rig.setup.links
            if all(part in dense for part in link.parts)
        }
        outputs = self.outputs.of_tf1(values) if self.outputs else []
        penalty = sum(float(values[term].sum()) for term in self._penalties[0])
        return Values(outputs, np.asarray(values[self.loss].sum()), penalty, gradients), values

    def _dense(self, name: str, values: Mapping[str, Array], state: State) -> Array:
        trained = self.trained[name]
        if trained.indices is None:
            return values[trained.gradient]
        dense = np.zeros_like(state[name])
        np.add.at(dense, values[trained.indices], values[trained.gradient])
        return dense

    def step(
        self, batch: Batch, state: State, scale: float = 1.0, *, update: bool = True
    ) -> Step | None:
        """None where TF1 itself gives NaN. The port's optimizer is left as the step leaves it.

        Without `update`, only untrained weights are followed through the step.
        """
        tf1, raw = self.run_old(batch, state)
        if not finite([tf1.loss, *tf1.outputs, *tf1.gradients.values()]):
            return None
        port = self.run_port(batch, state, scale, update=update)
        rows = {name: raw[each.indices] for name, each in self.trained.items() if each.indices}
        step = Step(batch, state, scale, tf1, port, rows, dict(state))
        if self.rig.old.training:
            if update:
                self._update_tf1(step, raw, self.rig.old.training.targets)
            self._update_statistics(step)
            links = self.rig.setup.pairing.links
            tf1.weights = {index: links[index].value(step.after) for index in port.weights}
        return step

    def _update_tf1(self, step: Step, raw: Mapping[str, Array], targets: list[str]) -> None:
        """TF1's train op, on the port's gradients.

        Where a gradient is all rounding, as for a bias before batch norm, Adam turns each side's
        own noise into a full step. The update rule can only be judged on the same gradients.
        """
        feeds = self.rig.feeds(step.batch, training=True) | self._gradient_feeds(step, raw)
        step.after |= self.rig.old.runner.run([], feeds, step.state, targets)

    def _update_statistics(self, step: Step) -> None:
        """Run apart: with its gradients fed, the train op no longer waits for the forward pass."""
        if self.statistics:
            feeds = self.rig.feeds(step.batch, training=True)
            targets = [node_name(self.loss), *self._updates]
            moved = self.rig.old.runner.run([], feeds, step.state, targets)
            step.after |= {name: moved[name] for name in self.statistics}

    def _gradient_feeds(self, step: Step, raw: Mapping[str, Array]) -> dict[str, Array]:
        """The port's gradients, in the layout of TF1's."""
        ported: dict[str, Array] = {}
        for link in self.rig.setup.links:
            if link.index in step.tf1.gradients:
                gradient = step.port.gradients.get(link.index, step.tf1.gradients[link.index])
                link.scatter(gradient, ported, step.state)
        feeds = {}
        for name, trained in self.trained.items():
            own = raw[trained.gradient]
            value = ported.get(name, own)
            if trained.indices and name in ported:
                # Repeated ids stay apart, as clipping sees them, and share what the port has more.
                ids, surplus = raw[trained.indices], value - self._dense(name, raw, step.state)
                repeats = np.bincount(ids)[ids].reshape(-1, *[1] * (value.ndim - 1))
                value = own + surplus[ids] / repeats
            value = value.astype(own.dtype, copy=False)
            feeds[trained.gradient] = value if step.scale == 1 else value * np.float32(step.scale)
        return feeds
