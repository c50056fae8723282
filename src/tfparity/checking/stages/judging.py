"""Measure each stage of a training step against the noise of that very tensor."""

import math
from collections.abc import Collection

from tfparity.checking.samples.batches import Batch
from tfparity.checking.samples.states import jitter
from tfparity.checking.stages.cancellation import summation_floors
from tfparity.checking.stages.changes import compare_changes, compare_inflated
from tfparity.checking.stages.stepping import AS_IT_IS, Steering, Step, Stepper, Values
from tfparity.checking.verdict import Stage
from tfparity.graph.runner import State
from tfparity.measure import (
    ATTEMPTS,
    NUDGE,
    ROUNDING,
    SLACK,
    UNIT,
    Measure,
    compare,
    distances,
    finite,
    gap,
    noise_floor,
    norm,
    peak,
)
from tfparity.weights.layouts import Link

PENALTY = 1e-4  # of itself: a float32 sum over millions of weights


def judged_step(
    stepper: Stepper, batch: Batch, state: State, steering: Steering, doubted: Collection[Stage]
) -> Step | None:
    """A step with its measures. A failure in a `doubted` stage must recur at states nearby."""
    start = stepper.save(update=False)
    step = measured_step(stepper, batch, state, steering)
    if step is None:
        return None
    step.drop_agreeing_arrays()
    if not any(map(step.failing, doubted)):
        return step
    saved = stepper.save(update=False)
    for attempt in range(1, ATTEMPTS):
        start.restore()
        nearby = jitter(state, stepper.rig.setup.links, NUDGE, attempt)
        if again := measured_step(stepper, batch, nearby, steering, update=False):
            _accept_agreeing(step, again, doubted)
        del again, nearby
        if not any(map(step.failing, doubted)):
            break
    saved.restore()
    return step


def judged_probe(stepper: Stepper, batch: Batch, state: State, steering: Steering) -> Step | None:
    """A step of which only the update is measured. None where TF1 itself gives NaN."""
    if not stepper.reading.shares_gradients:
        return judged_step(stepper, batch, state, AS_IT_IS, noisy_stages(stepper))
    step = stepper.probe(batch, state, steering)
    step.measures = {"update": {}, "state": {}}
    for link in stepper.rig.setup.links if finite(step.tf1.weights.values()) else ():
        if link.index in step.port.gradients and link.parts[0] in stepper.trained:
            step.measures["update"][link.index] = _measure_update(stepper, step, link)
        elif not stepper.old.reads_data and stepper.old.moving.isdisjoint(link.parts):
            step.measures["state"][link.index] = _measure_change(step, link, "state")
    step.drop_agreeing_arrays()
    return step


def noisy_stages(stepper: Stepper) -> set[Stage]:
    """An update that is judged on shared gradients is out of reach of the network's noise."""
    stages: set[Stage] = {"forward", "loss", "gradients", "state"}
    return stages if stepper.reading.shares_gradients else stages | {"update"}


def _accept_agreeing(step: Step, again: Step, stages: Collection[Stage]) -> None:
    """A tensor that agrees at a state nearby had met a kink, and no fault."""
    for stage in stages:
        for key in step.failing(stage):
            other = again.measures[stage].get(key)
            if other and other.passes:
                step.measures[stage][key] = other


def measured_step(
    stepper: Stepper, batch: Batch, state: State, steering: Steering, *, update: bool = True
) -> Step | None:
    start = stepper.save(update=False)
    step = stepper.step(batch, state, steering, update=update)
    if step is None:
        return None
    tf1, port = step.tf1, step.port
    step.measures["forward"] = dict(
        enumerate(map(compare, tf1.outputs, port.outputs, strict=False))
    )
    _measure_losses(step)
    if stepper.rig.old.training:
        _measure_weights(stepper, step)
    if stepper.rig.old.large:
        step.drop_agreeing_arrays()
    if _wants_floors(stepper, step):
        saved = stepper.save(update=False)
        start.restore()
        _measure_noise(stepper, step)
        saved.restore()
        _allow_for_sums(stepper, step)
    step.seen = []
    tf1.focus = port.focus = next((number for number, _ in step.failing("loss")), 0)
    return step


def _wants_floors(stepper: Stepper, step: Step) -> bool:
    """Without a floor a limit is only stricter, so a large model that passes is spared the runs."""
    return not stepper.rig.old.large or any(map(step.failing, noisy_stages(stepper)))


def _measure_losses(step: Step) -> None:
    tf1, port = step.tf1, step.port
    measures = step.measures["loss"] = {}
    for number, (ours, theirs) in enumerate(zip(tf1.losses, port.losses, strict=True)):
        loss = measures[number, "total"] = compare(ours, theirs, "loss")
        loss.slack += 2 * UNIT  # a cross-entropy near zero is the logarithm of near one
        penalty = abs(tf1.penalties[number])
        hidden = abs(tf1.penalties[number] - port.penalties[number])
        if hidden <= 100 * loss.slack:  # a larger difference is for the total to confirm
            measures[number, "penalty"] = Measure(hidden, penalty, PENALTY * penalty)


def _measure_weights(stepper: Stepper, step: Step) -> None:
    gradients, updates, states = {}, {}, {}
    sizes = {index: norm(gradient) for index, gradient in step.tf1.gradients.items()}
    count = sum(gradient.size for gradient in step.tf1.gradients.values())
    typical = math.hypot(*sizes.values()) / math.sqrt(max(count, 1))  # of one element
    for link in stepper.rig.setup.links:
        index = link.index
        ours, theirs = step.tf1.gradients.get(index), step.port.gradients.get(index)
        alone = theirs if ours is None else ours
        if ours is not None and theirs is not None:
            # By the norm of the whole tensor, in which one ReLU that changes sides counts least.
            error, largest = distances(ours, theirs)
            slack = SLACK["gradients"] * (sizes[index] + 0.01 * typical * math.sqrt(ours.size))
            gradients[index] = Measure(error, sizes[index], slack, 0, largest)
        elif alone is None and link.parts[0] not in stepper.trained:
            states[index] = _measure_change(step, link, "state")
            continue
        elif alone is not None and alone.any():
            gradients[index] = Measure(norm(alone), norm(alone), 0, 0, peak(alone))
            continue
        if index in step.port.weights and finite([step.tf1.weights[index]]):
            updates[index] = _measure_change(step, link, "update")
    step.measures |= {"gradients": gradients, "update": updates, "state": states}


def _measure_change(step: Step, link: Link, stage: Stage) -> Measure:
    before = link.value(step.state)
    ours, theirs = step.tf1.weights[link.index], step.port.weights[link.index]
    return compare_changes(before, ours, theirs, stage, link.offset)


def _measure_update(stepper: Stepper, step: Step, link: Link) -> Measure:
    before, factor = link.value(step.state), abs(step.steering.weights)
    ours, theirs = step.tf1.weights[link.index], step.port.weights[link.index]
    if factor > 1:
        return compare_inflated(before, ours, theirs, link.offset)
    # Keras's constraints add an epsilon to a norm, which shows only in weights as small as these.
    constrained = stepper.rig.port.weights[link.index].constraint is not None
    larger = before / factor if constrained and link.offset is None else link.offset
    return compare_changes(before, ours, theirs, "update", larger)


def _measure_noise(stepper: Stepper, step: Step) -> None:
    """Run both sides again with the weights moved by rounding, and see how far the results move."""
    links, measures = stepper.rig.setup.pairing.links, step.measures
    moved = [jitter(state, links.values(), ROUNDING, step.batch.seed) for state in step.seen]
    tf1 = stepper.run_old(step.batch, moved)
    tf1.gradients = {i: array for i, array in tf1.gradients.items() if i in step.tf1.gradients}
    _set_floors(step, tf1, step.port)  # TF1's share alone
    if not _wants_floors(stepper, step):
        return
    port = stepper.run_port(step.batch, moved[0], step.steering)
    _set_floors(step, tf1, port)
    for i, measure in (measures.get("state", {}) | measures.get("update", {})).items():
        if i in port.weights and i in step.port.weights:
            change = step.port.weights[i] - links[i].value(step.state)
            measure.floor = gap(change, port.weights[i] - links[i].value(moved[0]))


def _set_floors(step: Step, tf1: Values, port: Values) -> None:
    measures, runs = step.measures, (step.tf1, tf1, step.port, port)
    for i, measure in measures["forward"].items():
        measure.floor = noise_floor(*(run.outputs[i] for run in runs))
    for number in range(len(tf1.losses)):
        measures["loss"][number, "total"].floor = noise_floor(*(r.losses[number] for r in runs))
    for i, measure in measures.get("gradients", {}).items():
        if i in tf1.gradients and i in port.gradients:
            ours = norm(tf1.gradients[i] - step.tf1.gradients[i])
            theirs = norm(port.gradients[i] - step.port.gradients[i])
            measure.floor = ours + min(theirs, 100 * ours + measure.slack)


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
