"""One training step on both sides from a common state, and the errors in each of its stages."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.checking.batches import Batch
from tfparity.checking.measure import (
    ROUNDING,
    SLACK,
    Measure,
    compare,
    finite,
    gap,
    jitter,
    noise_floor,
    norm,
    peak,
)
from tfparity.checking.outputs import Outputs
from tfparity.checking.report import Stage
from tfparity.checking.sides import Sides
from tfparity.checking.tracing import Trace
from tfparity.tf1.flow import Array
from tfparity.tf1.program import State

ULPS = 8 * 2.0**-24  # a stored weight rounds to its own size, however small the step


@dataclass
class Values:
    """What one side computed. Gradients and weights are laid out as the port's, by its index."""

    outputs: list[Array]
    loss: Array
    gradients: dict[int, Array]
    weights: dict[int, Array] = field(default_factory=dict)  # after the step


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

    def forget_arrays(self) -> None:
        """Only a step that shows a new fault needs them, and they are as large as the model."""
        self.state, self.after = {}, {}
        for side in (self.tf1, self.port):
            side.gradients, side.weights = {}, {}


class Stepper:
    def __init__(self, sides: Sides, trace: Trace) -> None:
        self.sides, self.trace, flow = sides, trace, sides.program.flow
        assert sides.loss is not None
        self.loss = sides.loss
        self.trained = sides.training.variables if sides.training else {}
        # The output may come from a second copy of the network, which training does not run.
        in_loss, in_output = flow.upstream([self.loss]), flow.upstream(sides.outputs)
        uses = {use.name for weight in sides.originals for use in weight.uses if weight.anchor}
        shared = uses & in_output <= in_loss and len(trace.outputs) == len(sides.outputs)
        self.outputs = Outputs(sides, trace) if shared else None
        updates = (
            [*sides.training.statistics, *sides.training.loose_updates] if sides.training else []
        )
        written = {
            v for n in flow.needed([self.loss, *updates]) for v in sides.program.written_by(flow[n])
        }
        self.statistics = (
            written & (in_loss | in_output)
        ) - self.trained.keys()  # untrained weights that move
        weights = {id(weight.value) for weight in sides.weights}
        model = sides.port.model
        known = [variable.value for variable in (*model.variables, *model.optimizer.variables)]
        every = {id(variable): variable for variable in (*known, *trace.variables)}
        self.variables = [variable for key, variable in every.items() if key not in weights]

    def save(self) -> list[Any]:
        """All that the port's step changes besides the weights."""
        return [variable.read_value() for variable in self.variables]

    def restore(self, saved: list[Any]) -> None:
        for variable, value in zip(self.variables, saved, strict=True):
            variable.assign(value, read_value=False)

    def run_port(self, batch: Batch, state: State, scale: float = 1.0) -> Values:
        sides = self.sides
        result = sides.run_port(self.trace, batch, state, scale)
        gradients = {i: np.asarray(tf.convert_to_tensor(g)) for i, g in result.gradients.items()}
        weights = {
            link.index: np.asarray(sides.weights[link.index].value.read_value())
            for link in sides.links
        }
        outputs = self.outputs.of(result, 1) if self.outputs else []
        return Values(outputs, result[str(self.trace.loss)], gradients, weights)

    def run_tf1(self, batch: Batch, state: State) -> tuple[Values, dict[str, Array]]:
        fetches = [self.loss, *(self.outputs.fetches if self.outputs else [])]
        fetches += [t for each in self.trained.values() for t in (each.gradient, each.indices) if t]
        values = self.sides.run_tf1(list(dict.fromkeys(fetches)), batch, state, training=True)
        dense = {name: self._dense(name, values, state) for name in self.trained}
        gradients = {
            link.index: link.gather(dense)
            for link in self.sides.links
            if all(part in dense for part in link.parts)
        }
        outputs = self.outputs.of(values, 0) if self.outputs else []
        return Values(outputs, np.asarray(values[self.loss].sum()), gradients), values

    def _dense(self, name: str, values: Mapping[str, Array], state: State) -> Array:
        trained = self.trained[name]
        if trained.indices is None:
            return values[trained.gradient]
        dense = np.zeros_like(state[name])
        np.add.at(dense, values[trained.indices], values[trained.gradient])
        return dense

    def step(
        self, batch: Batch, state: State, scale: float = 1.0, *, judged: bool = True
    ) -> Step | None:
        """None where TF1 itself gives NaN. The port's optimizer is left as the step leaves it."""
        tf1, raw = self.run_tf1(batch, state)
        if not finite([tf1.loss, *tf1.outputs, *tf1.gradients.values()]):
            return None
        before = self.save()
        port = self.run_port(batch, state, scale)
        rows = {name: raw[t.indices] for name, t in self.trained.items() if t.indices}
        step = Step(batch, state, scale, tf1, port, rows)
        self._update_tf1(step, raw)
        if not judged:
            return step
        self._measure(step)
        noisy: tuple[Stage, ...] = ("forward", "loss", "gradients", "state")
        if not self.sides.large or any(map(step.failing, noisy)):
            after = self.save()
            self.restore(before)
            self._measure_noise(step)
            self.restore(after)
        return step

    def _update_tf1(self, step: Step, raw: Mapping[str, Array]) -> None:
        """TF1's train op, on the port's gradients.

        Where a gradient is all rounding, as for a bias before batch norm, Adam turns each side's
        own noise into a full step. The update rule can only be judged on the same gradients.
        """
        sides, training, state = self.sides, self.sides.training, step.state
        if training is None:
            return
        given: dict[str, Array] = {}
        for link in sides.links:
            if link.index in step.tf1.gradients:
                gradient = step.port.gradients.get(link.index, step.tf1.gradients[link.index])
                link.scatter(gradient, given, state)
        feeds = sides.tf1_feeds(step.batch, training=True)
        for name, trained in self.trained.items():
            value = given.get(name, raw[trained.gradient]).astype(state[name].dtype, copy=False)
            if trained.indices and name in given:  # repeated ids stay apart, as clipping sees them
                ids, rest = raw[trained.indices], value - self._dense(name, raw, state)
                counts = np.bincount(ids)[ids].reshape(-1, *[1] * (value.ndim - 1))
                value = (raw[trained.gradient] + rest[ids] / counts).astype(value.dtype)
            feeds[trained.gradient] = value if step.scale == 1 else value * np.float32(step.scale)
        changed = sides.program.run([], feeds, state, training.targets)
        step.after = state | changed
        if self.statistics:
            # Run apart: with its gradients fed, the train op no longer waits for the forward pass.
            targets = [self.loss.partition(":")[0], *training.statistics, *training.loose_updates]
            moved = sides.program.run([], feeds, state, targets)
            step.after |= {name: moved[name] for name in self.statistics}
        step.tf1.weights = {link.index: link.value(step.after) for link in sides.links}

    def _measure(self, step: Step) -> None:
        tf1, port, measures = step.tf1, step.port, step.measures
        measures["forward"] = dict(enumerate(map(compare, tf1.outputs, port.outputs)))
        measures["loss"] = {0: compare(tf1.loss, port.loss, "loss")}
        measures["loss"][0].slack += 1e-7  # a cross-entropy near zero is the logarithm of near one
        if not tf1.weights:
            return
        measures["gradients"], measures["update"], measures["state"] = {}, {}, {}
        sizes = {index: norm(gradient) for index, gradient in tf1.gradients.items()}
        typical = math.sqrt(
            sum(s**2 for s in sizes.values()) / max(sum(g.size for g in tf1.gradients.values()), 1)
        )
        for link in self.sides.links:
            index = link.index
            ours, theirs = tf1.gradients.get(index), port.gradients.get(index)
            if ours is not None and theirs is not None:
                # The norm of the whole tensor, in which one ReLU that changes sides counts least.
                difference = ours - theirs
                slack = SLACK["gradients"] * (sizes[index] + 0.01 * typical * math.sqrt(ours.size))
                measures["gradients"][index] = Measure(
                    norm(difference), sizes[index], slack, 0, peak(difference)
                )
                measures["update"][index] = self._change(step, index, "update")
            elif ours is None and theirs is None:
                measures["state"][index] = self._change(step, index, "state")
            elif (alone := theirs if ours is None else ours) is not None and alone.any():
                measures["gradients"][index] = Measure(norm(alone), norm(alone), 0, 0, peak(alone))

    def _change(self, step: Step, index: int, stage: Stage) -> Measure:
        link = self.sides.pairing.links[index]
        before, ours, theirs = (
            link.value(step.state),
            step.tf1.weights[index],
            step.port.weights[index],
        )
        size, error = peak(ours - before), np.abs(ours - theirs)
        rounding = ULPS * (np.abs(before) + (0 if link.offset is None else np.abs(link.offset)))
        beyond = float(np.max(error - rounding, initial=0))
        return Measure(beyond, size, SLACK[stage] * size, 0, peak(error))

    def _measure_noise(self, step: Step) -> None:
        moved = jitter(step.state, self.sides.links, ROUNDING, step.batch.seed)
        tf1, port = self.run_tf1(step.batch, moved)[0], self.run_port(step.batch, moved, step.scale)
        for i, measure in step.measures["forward"].items():
            outputs = (side.outputs[i] for side in (step.tf1, tf1, step.port, port))
            measure.floor = noise_floor(*outputs)
        step.measures["loss"][0].floor = noise_floor(
            step.tf1.loss, tf1.loss, step.port.loss, port.loss
        )
        for i, measure in step.measures.get("gradients", {}).items():
            if i in tf1.gradients and i in port.gradients:
                ours = norm(tf1.gradients[i] - step.tf1.gradients[i])
                theirs = norm(port.gradients[i] - step.port.gradients[i])
                measure.floor = ours + min(theirs, 100 * ours + measure.slack)
        for i, measure in step.measures.get("state", {}).items():
            link = self.sides.pairing.links[i]
            changes = (
                step.port.weights[i] - link.value(step.state),
                port.weights[i] - link.value(moved),
            )
            measure.floor = gap(*changes)
