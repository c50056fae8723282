"""Find what a training step must be fed, and trace the port's `train_step`."""

import re
from typing import Any

import keras
import numpy as np

from tfparity.checking.sides import Sides
from tfparity.errors import InputError
from tfparity.graph import inputs as sources
from tfparity.graph import modes
from tfparity.graph.endpoints import placeholders, refusals, sets_dropout
from tfparity.graph.runner import GraphRunner
from tfparity.graph.training import Training
from tfparity.ports.port import sublayers, users_code
from tfparity.ports.tracing import Trace


def prepare_training(sides: Sides) -> Trace:
    """Raises an error that names the flag to pass, where there is real doubt."""
    if sides.loss is None:
        losses = [training.loss for training in sides.trainings if training.loss]
        if len(losses) > 1:
            raise InputError(f"TF1 minimises {' and '.join(losses)}: choose one with --loss")
        refused = next(iter(refusals(sides.runner)), None)
        raise InputError(f"training needs {refused}" if refused else "found no loss: pass --loss")
    if sides.options.loss is None:
        sides.guess(f"--loss {sides.loss}")
    _bind_inputs(sides)
    _bind_labels(sides, sides.loss)
    _complete_feeds(sides, sides.loss)
    _decide_on_loose_updates(sides)
    return _trace(sides)


def _bind_inputs(sides: Sides) -> None:
    """Training may read a queue through a second copy of the network."""
    runner, ends = sides.runner, sides.ends
    bound: dict[str, int] = {}
    for tensor in (t for t in ends.loss_inputs if t not in ends.inputs):
        shape = runner.shape(tensor)
        alike = [
            i
            for i, source in enumerate(sides.sources)
            if source.tensor not in ends.loss_inputs
            and i not in bound.values()
            and runner.dtype(source.tensor) == runner.dtype(tensor)
            and (shape is None or source.shape is None or len(shape) == len(source.shape))
        ]
        if not alike:
            raise InputError(f"the loss also reads {tensor}: name it with --labels or --train-feed")
        bound[tensor] = alike[0]
        sides.guess(f"training reads {tensor} in place of {ends.inputs[alike[0]]}")
        if shape and shape[0]:
            sides.fixed_rows = shape[0]
    sides.training_inputs = bound


def _bind_labels(sides: Sides, loss: str) -> None:
    runner, inferred = sides.runner, sides.options.labels is None
    inputs = (*sides.ends.inputs, *sides.training_inputs)
    tensors = [tensor for tensor in sides.ends.labels if tensor not in inputs]
    one_each = len(tensors) == len(sides.outputs) > 1
    if inferred and one_each:
        tensors = [_label_for(sides, output, tensors) for output in sides.outputs]
    elif inferred:
        tensors.sort(key=lambda tensor: _is_sample_weight(runner, tensor))
    if not len(tensors) == len(set(tensors)) <= max(len(sides.outputs), 2):
        raise InputError(f"the loss reads {', '.join(tensors)}: name the labels with --labels")
    shapes = _output_shapes(sides)
    sides.generator.labels = [
        sources.describe_labels(
            runner, tensor, loss, shapes[i if one_each else 0], first=one_each or i == 0
        )
        for i, tensor in enumerate(tensors)
    ]
    if inferred:
        names = tensors or [f"{sides.ends.inputs[0]} (the input)"]
        sides.guess(f"--labels {' --labels '.join(names)}")


def _is_sample_weight(runner: GraphRunner, tensor: str) -> bool:
    return bool(runner.dtype(tensor).is_floating and re.search("(?i)weight|mask", tensor))


def _output_shapes(sides: Sides) -> list[tuple[int, ...]]:
    """TF1's, unless it has merged rows and steps for its loss where the port has not."""
    batch = sides.batch(0)
    tf1 = sides.run_tf1(sides.outputs, batch, sides.state, training=False)
    port = sides.run_port(sides.trace, batch, sides.state)
    shapes = []
    for ours, theirs in zip(sides.outputs, sides.trace.outputs, strict=True):
        has_rows = tf1[ours].shape[:1] == batch.inputs[0].shape[:1]
        shapes.append(tf1[ours].shape if has_rows else port[theirs].shape)
    return shapes


def _label_for(sides: Sides, output: str, labels: list[str]) -> str:
    """The label that first meets the output, or its logits."""
    flow = sides.runner.flow
    reach = {label: flow.downstream([label]) for label in labels}
    start = [output, *flow[output].inputs[:1]]
    meetings = (
        label
        for node in flow.walk(start, flow.children)
        for label in labels
        if node.name in reach[label]
    )
    return next(meetings, labels[0])


def _complete_feeds(sides: Sides, loss: str) -> None:
    runner, training = sides.runner, sides.training
    fetches = [loss, *sides.outputs, *(training.targets if training else ())]
    given = sides.given_feeds | sides.train_feeds
    guessed, unknown = modes.complete_feeds(runner, fetches, given, training=True)
    needed = placeholders(runner, [loss, *(training.targets if training else ())])[1]
    flags = [f"--train-feed {t}={_suggestion(sides, t)}" for t in unknown if t in needed]
    if flags:
        raise InputError(f"the graph does not record what training fed it: pass {' '.join(flags)}")
    sides.train_feeds = {t: v for t, v in sides.feeds.items() if t not in needed} | guessed | given
    for tensor, value in guessed.items():
        sides.guess(f"--train-feed {tensor}={value}")


def _suggestion(sides: Sides, tensor: str) -> str:
    runner, model = sides.runner, sides.port.model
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


def _decide_on_loose_updates(sides: Sides) -> None:
    """A script may run UPDATE_OPS beside its train op, or forget to. The statistics tell."""
    training, runner, state = sides.training, sides.runner, sides.state
    if not training or not training.loose_updates:
        return
    data = set(placeholders(runner, [str(sides.loss)])[0])
    others = [
        tensor for tensor in placeholders(runner, training.loose_updates)[0] if tensor not in data
    ]
    of_other_networks = {node.name for node in runner.flow.walk(others, runner.flow.dependants)}
    training.loose_updates = [n for n in training.loose_updates if n not in of_other_networks]
    moving = runner.written_when(training.loose_updates)
    untouched = all(np.isin(state[name], (0, 1)).all() for name in moving)
    if untouched and _has_trained(sides, training):
        training.loose_updates = []
        sides.guess("TF1 never ran UPDATE_OPS: its moving statistics are at their initial values")
    else:
        sides.guess("TF1 ran UPDATE_OPS beside its train op, which does not depend on them")


def _has_trained(sides: Sides, training: Training) -> bool:
    """Whether a counter, a slot or a bias has left the constant that it started from."""
    slots = [slot for each in training.variables.values() for slot in each.slots]
    biases = [name for name in training.variables if sides.state[name].ndim < 2]
    starts = sides.runner.initial_values([*training.counters, *slots[:4], *biases])
    return any(
        not np.ptp(start) and not np.array_equal(start, sides.state.get(name, start))
        for name, start in starts.items()
    )


def _trace(sides: Sides) -> Trace:
    model, signature, batch = sides.port.model, sides.signature, sides.batch(0)
    count, outputs = len(signature.order), len(sides.outputs)
    named = [sides.ends.inputs.index(t) for t in sides.ends.labels if t in sides.ends.inputs]
    echoed = next((signature.order.index(i) for i in named if i in signature.order), 0)

    def step(tensors: list[Any]) -> Any:
        x, labels = signature.pack(tensors[:count]), tensors[count:]
        if len(labels) == outputs > 1:
            return model.train_step((x, keras.tree.pack_sequence_as(sides.trace.structure, labels)))
        return model.train_step((x, *(labels or [tensors[echoed]])))

    def step_without_labels(tensors: list[Any]) -> Any:
        return model.train_step(signature.pack(tensors[:count]))

    metrics = [(v, v.value.read_value()) for v in model.metrics_variables]
    sides.undo.callback(lambda: (model.reset_metrics(), [v.assign(value) for v, value in metrics]))
    if not model.optimizer.built:
        with users_code("building the port's optimizer"):
            model.optimizer.build(model.trainable_variables)
    arrays, doing = signature.select(batch.inputs) + batch.labels, "the port's train_step"
    unsupervised = not batch.labels and not named and model.loss is None
    try:
        trace = Trace(sides.port, step_without_labels if unsupervised else step, arrays, doing)
    except InputError:
        if not unsupervised:
            raise
        trace = Trace(sides.port, step, arrays, doing)
    sides.any_rows &= trace.any_rows
    if len(trace.returned) == outputs:
        trace.stop_before_heads(sides.headless)
    if trace.loss is None:
        raise InputError("the port's train_step takes no gradient of a weight from a GradientTape")
    return trace
