"""Measure each stage of a training step against the noise of that very tensor."""

import math
from collections.abc import Collection

import numpy as np

from tfparity.checking.stages.cancellation import summation_floors
from tfparity.checking.stages.stepping import Step, Stepper
from tfparity.checking.trials.batches import Batch
from tfparity.checking.trials.states import jitter
from tfparity.checking.verdict import Stage
from tfparity.graph.flow import Array
from tfparity.graph.runner import State
from tfparity.measure import (
    ATTEMPTS,
    NUDGE,
    ROUNDING,
    SLACK,
    UNIT,
    Measure,
    compare,
    gap,
    noise_floor,
    norm,
    peak,
)
from tfparity.weights.layouts import Link

# The update is judged on shared gradients, so the noise of the network does not reach it.
NOISY: tuple[Stage, ...] = ("forward", "loss", "gradients", "state")
PENALTY = 1e-4  # of itself: a float32 sum over millions of weights


def judged_step(
    stepper: Stepper, batch: Batch, state: State, scale: float, doubted: Collection[Stage]
) -> Step | None:
    """A step with its measures. A failure in a `doubted` stage must recur at states nearby."""
    step = _measured_step(stepper, batch, state, scale)
    if step is None:
        return None
    step.drop_agreeing_arrays()
    if not any(map(step.failing, doubted)):
        return step
    saved = stepper.save()
    for attempt in range(1, ATTEMPTS):
        nearby = jitter(state, stepper.rig.setup.links, NUDGE, attempt)
        if again := _measured_step(stepper, batch, nearby, scale, update=False):
            _accept_agreeing(step, again, doubted)
        del again, nearby
        stepper.restore(saved)
        if not any(map(step.failing, doubted)):
            break
    return step


def _accept_agreeing(step: Step, again: Step, stages: Collection[Stage]) -> None:
    """A tensor that agrees at a state nearby had met a kink, and no fault."""
    for stage in stages:
        for key in step.failing(stage):
            other = again.measures[stage].get(key)
            if other and other.passes:
                step.measures[stage][key] = other


def _measured_step(
    stepper: Stepper, batch: Batch, state: State, scale: float, *, update: bool = True
) -> Step | None:
    step = stepper.step(batch, state, scale, update=update)
    if step is None:
        return None
    tf1, port = step.tf1, step.port
    step.measures["forward"] = dict(
        enumerate(map(compare, tf1.outputs, port.outputs, strict=False))
    )
    loss = compare(tf1.loss, port.loss, "loss")
    loss.slack += 2 * UNIT  # a cross-entropy near zero is the logarithm of near one
    step.measures["loss"] = {0: loss}
    hidden = abs(tf1.penalty - port.penalty)
    if hidden <= 100 * loss.slack:  # a larger difference is for the total to confirm
        step.measures["loss"][1] = Measure(hidden, abs(tf1.penalty), PENALTY * abs(tf1.penalty))
    if stepper.rig.old.training:
        _measure_weights(step, stepper.rig.setup.links)
    # Without a floor the limit is only stricter, so a large model that passes is spared the run.
    if not stepper.rig.old.large or any(map(step.failing, NOISY)):
        saved = stepper.save()
        _measure_noise(stepper, step)
        stepper.restore(saved)
        _allow_for_sums(stepper, step)
    return step


def _measure_weights(step: Step, links: list[Link]) -> None:
    gradients, updates, states = {}, {}, {}
    sizes = {index: norm(gradient) for index, gradient in step.tf1.gradients.items()}
    count = sum(gradient.size for gradient in step.tf1.gradients.values())
    typical = math.hypot(*sizes.values()) / math.sqrt(max(count, 1))  # of one element
    for link in links:
        index = link.index
        ours, theirs = step.tf1.gradients.get(index), step.port.gradients.get(index)
        alone = theirs if ours is None else ours
        if ours is not None and theirs is not None:
            # By the norm of the whole tensor, in which one ReLU that changes sides counts least.
            difference = ours - theirs
            slack = SLACK["gradients"] * (sizes[index] + 0.01 * typical * math.sqrt(ours.size))
            gradients[index] = Measure(norm(difference), sizes[index], slack, 0, peak(difference))
        elif alone is None:
            states[index] = _measure_change(step, link, "state")
            continue
        elif alone.any():
            gradients[index] = Measure(norm(alone), norm(alone), 0, 0, peak(alone))
            continue
        if index in step.port.weights:
            updates[index] = _measure_change(step, link, "update")
    step.measures |= {"gradients": gradients, "update": updates, "state": states}


def _measure_change(step: Step, link: Link, stage: Stage) -> Measure:
    before = link.value(step.state)
    ours, theirs = step.tf1.weights[link.index], step.port.weights[link.index]
    return compare_changes(before, ours, theirs, stage, link.offset)


def compare_changes(
    before: Array, tf1: Array, port: Array, stage: Stage, offset: Array | None = None
) -> Measure:
    """Hold the error to the size of the change, though a weight rounds to its own size."""
    size, errors = peak(tf1 - before), np.abs(tf1 - port)
    largest = peak(errors)
    error = largest
    if largest:
        magnitude = np.abs(before) if offset is None else np.abs(before) + np.abs(offset)
        error = float(np.max(errors - 8 * UNIT * magnitude, initial=0))
    return Measure(error, size, SLACK[stage] * size, 0, largest)


def _measure_noise(stepper: Stepper, step: Step) -> None:
    """Run both sides again with the weights moved by rounding, and see how far the results move."""
    links, measures = stepper.rig.setup.pairing.links, step.measures
    moved = jitter(step.state, links.values(), ROUNDING, step.batch.seed)
    tf1, _ = stepper.run_old(step.batch, moved)
    port = stepper.run_port(step.batch, moved, step.scale)
    runs = step.tf1, tf1, step.port, port
    for i, measure in measures["forward"].items():
        measure.floor = noise_floor(*(run.outputs[i] for run in runs))
    measures["loss"][0].floor = noise_floor(*(run.loss for run in runs))
    for i, measure in measures.get("gradients", {}).items():
        if i in tf1.gradients and i in port.gradients:
            ours = norm(tf1.gradients[i] - step.tf1.gradients[i])
            theirs = norm(port.gradients[i] - step.port.gradients[i])
            measure.floor = ours + min(theirs, 100 * ours + measure.slack)
    for i, measure in measures.get("state", {}).items():
        change = step.port.weights[i] - links[i].value(step.state)
        measure.floor = gap(change, port.weights[i] - links[i].value(moved))


def _allow_for_sums(stepper: Stepper, step: Step) -> None:
    measures = step.measures.get("gradients", {})
    doubtful = [
        index
        for index, measure in measures.items()
        if index in step.tf1.gradients and index in step.port.gradients
        if not (measure.passes and measure.is_sharp("gradients"))
    ]
    if doubtful:
        floors = summation_floors(stepper.rig, doubtful, step.batch, step.state)
        for index, floor in floors.items():
            measures[index].floor += floor
            measures[index].vanishes = measures[index].size <= 10 * floor
