"""Find what a training step must be fed, and trace the port's `train_step`."""

from collections.abc import Callable, Sequence
from copy import replace
from typing import Any

import keras
import numpy as np

from tfparity._internals.layers import sublayers
from tfparity.checking.options import by_name
from tfparity.checking.rig import Rig
from tfparity.checking.setup.labels import bind_data
from tfparity.checking.verdict import Verdict
from tfparity.errors import InputError
from tfparity.graph import modes
from tfparity.graph.endpoints import placeholders, sets_dropout
from tfparity.graph.training import Training
from tfparity.ports.port import users_code
from tfparity.ports.step_trace import StepTrace

# From the packed inputs and the labels to what `train_step` takes.
type Packing = Callable[[Any, list[Any]], Any]


def prepare_training(rig: Rig, trainings: Sequence[Training], verdict: Verdict) -> Rig:
    """A rig for a step that runs these train ops, or for the loss alone if there are none.

    Raises an error that names the flag to pass, where there is real doubt.
    """
    losses = [each.loss for each in trainings if each.loss] if trainings else [str(rig.old.loss)]
    if rig.options.loss is not None and len(losses) < 2:
        losses = [str(rig.old.loss)]
    elif len(losses) == 1:
        verdict.guess(f"--loss {losses[0]}")
    elif losses:
        verdict.guess(f"a step minimises {' and '.join(losses)}; --loss checks one of them")
    step = _joined(trainings) if trainings else None
    rig = replace(rig, old=replace(rig.old, training=step, loss=losses[0] if losses else None))
    targets = step.targets if step else []
    rig = _complete_feeds(rig, [*losses, *targets], verdict)
    rig = bind_data(rig, losses or targets, verdict)
    _decide_on_loose_updates(rig, verdict)
    return rig


def _joined(trainings: Sequence[Training]) -> Training:
    def every(field: str) -> list[str]:
        return list(dict.fromkeys(name for each in trainings for name in getattr(each, field)))

    variables = {name: one for each in trainings for name, one in each.variables.items()}
    loose = [n for n in every("loose_updates") if all(n in t.loose_updates for t in trainings)]
    targets, counters, statistics = map(every, ("targets", "counters", "statistics"))
    return Training(trainings[0].loss, targets, variables, counters, statistics, loose)


def _complete_feeds(rig: Rig, step: list[str], verdict: Verdict) -> Rig:
    runner, fetches = rig.old.runner, [*step, *rig.setup.outputs]
    given = modes.read_feeds(runner, by_name(rig.options.feed) | by_name(rig.options.train_feed))
    guessed, unknown = modes.complete_feeds(runner, fetches, given, training=True)
    needed = placeholders(runner, step)[1]
    flags = [f"--train-feed {t}={_suggestion(rig, t)}" for t in unknown if t in needed]
    if flags:
        raise InputError(f"the graph does not record what training fed it: pass {' '.join(flags)}")
    for tensor, value in guessed.items():
        verdict.guess(f"--train-feed {tensor}={value}")
    unneeded = {t: value for t, value in rig.setup.feeds.items() if t not in needed}
    return rig.using(train_feeds=unneeded | guessed | given)


def _suggestion(rig: Rig, tensor: str) -> str:
    runner, model = rig.old.runner, rig.port.model
    if sets_dropout(runner.flow, runner.flow[tensor]):
        rates = {
            layer.rate
            for layer in sublayers(model, recursive=True)
            if isinstance(layer, keras.layers.Dropout)
        }
        if len(rates) == 1:
            rate = rates.pop()
            value = 1 - rate if modes.without_dropout(runner, tensor) else rate
            return f"VALUE (the port acts as {value:g})"
    return "VALUE"


def _decide_on_loose_updates(rig: Rig, verdict: Verdict) -> None:
    """A script may run UPDATE_OPS beside its train op, or forget to. The statistics tell."""
    training, runner, state = rig.old.training, rig.old.runner, rig.old.state
    if not training or not training.loose_updates:
        return
    data = set(placeholders(runner, training.targets)[0])
    others = [
        tensor for tensor in placeholders(runner, training.loose_updates)[0] if tensor not in data
    ]
    of_other_networks = {node.name for node in runner.flow.walk(others, runner.flow.dependants)}
    training.loose_updates = [n for n in training.loose_updates if n not in of_other_networks]
    moving = runner.written_when(training.loose_updates)
    untouched = all(np.isin(state[name], (0, 1)).all() for name in moving)
    if untouched and has_trained(rig, training):
        training.loose_updates = []
        verdict.guess("TF1 never ran UPDATE_OPS: its moving statistics are at their initial values")
    else:
        verdict.guess("TF1 ran UPDATE_OPS beside its train op, which does not depend on them")


def has_trained(rig: Rig, training: Training) -> bool:
    """Whether a counter, a slot or a bias has left the constant that it started from."""
    slots = [slot for each in training.variables.values() for slot in each.slots]
    biases = [name for name in training.variables if rig.old.state[name].ndim < 2]
    starts = rig.old.runner.initial_values([*training.counters, *slots[:4], *biases])
    return any(
        not np.ptp(start) and not np.array_equal(start, rig.old.state.get(name, start))
        for name, start in starts.items()
    )


def packings(rig: Rig) -> list[Packing]:
    """The ways in which the port's `train_step` may take a batch, the likeliest first."""
    model, outputs, count = rig.port.model, len(rig.setup.outputs), len(rig.setup.generator.labels)
    order, ends = rig.setup.signature.order, rig.old.ends
    named = [ends.inputs.index(tensor) for tensor in ends.labels if tensor in ends.inputs]
    echoed = next((order.index(i) for i in named if i in order), 0)

    def as_fit_does(x: Any, labels: list[Any]) -> Any:
        groups = [labels[start : start + outputs] for start in range(0, count, outputs)]
        if outputs == 1:
            return x, *labels
        return x, *(keras.tree.pack_sequence_as(rig.trace.structure, group) for group in groups)

    def as_its_own_label(x: Any, _: list[Any]) -> Any:
        return x, keras.tree.flatten(x)[echoed]

    if not count:
        unsupervised = not named and model.loss is None
        return [*([lambda x, _: x] if unsupervised else []), as_its_own_label]
    found: list[Packing] = [as_fit_does] if count in (outputs, 2 * outputs) else []
    if not found or (count > 1 and _has_own_step(model)):
        found.append(lambda x, labels: (x, tuple(labels) if count > 1 else labels[0]))
    if outputs > 1 and count == 2 and as_fit_does not in found:
        found.append(lambda x, labels: (x, *labels))
    return found


def _has_own_step(model: Any) -> bool:
    methods = ("train_step", "compute_loss")
    return any(getattr(type(model), name) is not getattr(keras.Model, name) for name in methods)


def steerable(rig: Rig) -> set[int]:
    """The weights that scale on both sides alike."""
    return {link.index for link in rig.setup.links if link.offset is None}


def trace_step(rig: Rig, packing: Packing) -> StepTrace:
    model, signature, batch = rig.port.model, rig.setup.signature, rig.batch(0)
    count = len(signature.order)

    def step(tensors: list[Any]) -> None:
        model.train_step(packing(signature.pack(tensors[:count]), tensors[count:]))

    metrics = [(v, v.value.read_value()) for v in model.metrics_variables]
    rig.port.undo.callback(
        lambda: (model.reset_metrics(), [v.assign(value) for v, value in metrics])
    )
    if not model.optimizer.built:
        with users_code("building the port's optimizer"):
            model.optimizer.build(model.trainable_variables)
    arrays = signature.select(batch.inputs) + batch.labels
    trace = StepTrace(rig.port.code, step, arrays, steerable(rig))
    returns_all = len(trace.returned) == len(rig.setup.outputs)
    return trace.before_heads(rig.setup.headless) if returns_all else trace
