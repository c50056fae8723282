"""Find what a training step must be fed, and trace the port's `train_step`."""

import re
from copy import replace
from typing import Any

import keras
import numpy as np

from tfparity._internals.layers import sublayers
from tfparity.checking.options import by_name
from tfparity.checking.rig import Rig
from tfparity.checking.verdict import Verdict
from tfparity.errors import InputError
from tfparity.graph import modes
from tfparity.graph.endpoints import placeholders, refusals, sets_dropout
from tfparity.graph.inputs import describe_labels
from tfparity.graph.runner import GraphRunner
from tfparity.graph.training import Training
from tfparity.ports.port import users_code
from tfparity.ports.tracing import Trace


def prepare_training(rig: Rig, verdict: Verdict) -> tuple[Rig, Trace]:
    """Raises an error that names the flag to pass, where there is real doubt."""
    loss = rig.old.loss
    if loss is None:
        losses = [training.loss for training in rig.old.trainings if training.loss]
        if len(losses) > 1:
            raise InputError(f"TF1 minimises {' and '.join(losses)}: choose one with --loss")
        refused = next(iter(refusals(rig.old.runner)), None)
        raise InputError(f"training needs {refused}" if refused else "found no loss: pass --loss")
    if rig.options.loss is None:
        verdict.guess(f"--loss {loss}")
    rig = _bind_labels(_bind_inputs(rig, verdict), loss, verdict)
    rig = _complete_feeds(rig, loss, verdict)
    _decide_on_loose_updates(rig, verdict)
    trace = trace_step(rig)
    return rig.using(any_rows=rig.setup.any_rows and trace.any_rows), trace


def _bind_inputs(rig: Rig, verdict: Verdict) -> Rig:
    """Training may read a queue through a second copy of the network."""
    runner, ends = rig.old.runner, rig.old.ends
    bound: dict[str, int] = {}
    for tensor in (t for t in ends.loss_inputs if t not in ends.inputs):
        shape = runner.shape(tensor)
        alike = [
            i
            for i, source in enumerate(rig.setup.generator.inputs)
            if source.tensor not in ends.loss_inputs
            and i not in bound.values()
            and runner.dtype(source.tensor) == runner.dtype(tensor)
            and (shape is None or source.shape is None or len(shape) == len(source.shape))
        ]
        if not alike:
            raise InputError(f"the loss also reads {tensor}: name it with --labels or --train-feed")
        bound[tensor] = alike[0]
        verdict.guess(f"training reads {tensor} in place of {ends.inputs[alike[0]]}")
        if shape and shape[0]:
            rig = rig.using(rows=shape[0])
    return rig.using(training_inputs=bound)


def _bind_labels(rig: Rig, loss: str, verdict: Verdict) -> Rig:
    runner, inferred = rig.old.runner, rig.options.labels is None
    inputs = (*rig.old.ends.inputs, *rig.setup.training_inputs)
    tensors = [tensor for tensor in rig.old.ends.labels if tensor not in inputs]
    one_each = len(tensors) == len(rig.setup.outputs) > 1
    if inferred and one_each:
        tensors = [_label_for(rig, output, tensors) for output in rig.setup.outputs]
    elif inferred:
        tensors.sort(key=lambda tensor: _is_sample_weight(runner, tensor))
    if not len(tensors) == len(set(tensors)) <= max(len(rig.setup.outputs), 2):
        raise InputError(f"the loss reads {', '.join(tensors)}: name the labels with --labels")
    shapes = _output_shapes(rig)
    labels = [
        describe_labels(
            runner, tensor, loss, shapes[i if one_each else 0], first=one_each or i == 0
        )
        for i, tensor in enumerate(tensors)
    ]
    if inferred:
        names = tensors or [f"{rig.old.ends.inputs[0]} (the input)"]
        verdict.guess(f"--labels {' --labels '.join(names)}")
    return rig.using(generator=replace(rig.setup.generator, labels=labels))


def _is_sample_weight(runner: GraphRunner, tensor: str) -> bool:
    return bool(runner.dtype(tensor).is_floating and re.search("(?i)weight|mask", tensor))


def _output_shapes(rig: Rig) -> list[tuple[int, ...]]:
    """TF1's, unless it has merged rows and steps for its loss where the port has not."""
    batch = rig.batch(0)
    tf1 = rig.run_old(rig.setup.outputs, batch, rig.old.state, training=False)
    port = rig.run_port(rig.trace, batch, rig.old.state)
    shapes = []
    for ours, theirs in zip(rig.setup.outputs, rig.trace.outputs, strict=True):
        has_rows = tf1[ours].shape[:1] == batch.inputs[0].shape[:1]
        shapes.append(tf1[ours].shape if has_rows else port[theirs].shape)
    return shapes


def _label_for(rig: Rig, output: str, labels: list[str]) -> str:
    """The label that first meets the output, or its logits."""
    flow = rig.old.runner.flow
    reach = {label: flow.downstream([label]) for label in labels}
    start = [output, *flow[output].inputs[:1]]
    meetings = (
        label
        for node in flow.walk(start, flow.children)
        for label in labels
        if node.name in reach[label]
    )
    return next(meetings, labels[0])


def _complete_feeds(rig: Rig, loss: str, verdict: Verdict) -> Rig:
    runner, training = rig.old.runner, rig.old.training
    fetches = [loss, *rig.setup.outputs, *(training.targets if training else ())]
    given = modes.read_feeds(runner, by_name(rig.options.feed) | by_name(rig.options.train_feed))
    guessed, unknown = modes.complete_feeds(runner, fetches, given, training=True)
    needed = placeholders(runner, [loss, *(training.targets if training else ())])[1]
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
    data = set(placeholders(runner, [str(rig.old.loss)])[0])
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


def trace_step(rig: Rig) -> Trace:
    model, signature, batch = rig.port.model, rig.setup.signature, rig.batch(0)
    count, outputs = len(signature.order), len(rig.setup.outputs)
    named = [rig.old.ends.inputs.index(t) for t in rig.old.ends.labels if t in rig.old.ends.inputs]
    echoed = next((signature.order.index(i) for i in named if i in signature.order), 0)

    def step(tensors: list[Any]) -> Any:
        x, labels = signature.pack(tensors[:count]), tensors[count:]
        if len(labels) == outputs > 1:
            return model.train_step((x, keras.tree.pack_sequence_as(rig.trace.structure, labels)))
        return model.train_step((x, *(labels or [tensors[echoed]])))

    def step_without_labels(tensors: list[Any]) -> Any:
        return model.train_step(signature.pack(tensors[:count]))

    metrics = [(v, v.value.read_value()) for v in model.metrics_variables]
    rig.port.undo.callback(
        lambda: (model.reset_metrics(), [v.assign(value) for v, value in metrics])
    )
    if not model.optimizer.built:
        with users_code("building the port's optimizer"):
            model.optimizer.build(model.trainable_variables)
    arrays, doing = signature.select(batch.inputs) + batch.labels, "the port's train_step"
    unsupervised = not batch.labels and not named and model.loss is None
    try:
        trace = Trace(rig.port.code, step_without_labels if unsupervised else step, arrays, doing)
    except InputError:
        if not unsupervised:
            raise
        trace = Trace(rig.port.code, step, arrays, doing)
    if len(trace.returned) == outputs:
        trace = trace.before_heads(rig.setup.headless)
    if trace.loss is None:
        raise InputError("the port's train_step takes no gradient of a weight from a GradientTape")
    return trace
