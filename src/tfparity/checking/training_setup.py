"""Find what a training step must be fed, and trace the port's `train_step`."""

from typing import Any

import keras
import numpy as np

from tfparity.checking import modes, sources
from tfparity.checking.port import sublayers, users_code
from tfparity.checking.sides import Sides
from tfparity.checking.tracing import Trace
from tfparity.errors import InputError
from tfparity.tf1.endpoints import placeholders, refusals, sets_dropout


def prepare_training(sides: Sides) -> Trace:
    """Raises an error that names the flag to pass, where there is real doubt."""
    if sides.loss is None:
        losses = [training.loss for training in sides.trainings if training.loss]
        if len(losses) > 1:
            raise InputError(f"TF1 minimises {' and '.join(losses)}: choose one with --loss")
        refused = next(iter(refusals(sides.program)), None)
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
    program, ends = sides.program, sides.ends
    bound: dict[str, int] = {}
    for tensor in (t for t in ends.loss_inputs if t not in ends.inputs):
        shape = program.shape(tensor)
        alike = [
            i
            for i, source in enumerate(sides.sources)
            if source.tensor not in ends.loss_inputs
            and i not in bound.values()
            and program.dtype(source.tensor) == program.dtype(tensor)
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
    program, batch = sides.program, sides.batch(0)
    tensors = [
        t for t in sides.ends.labels if t not in (*sides.ends.inputs, *sides.training_inputs)
    ]
    values = sides.run_tf1(sides.outputs, batch, sides.state, training=False)
    one_each = len(tensors) == len(sides.outputs) > 1
    if one_each and sides.options.labels is None:
        tensors = [_label_for(sides, output, tensors) for output in sides.outputs]
    elif sides.options.labels is None:
        tensors.sort(
            key=lambda t: (
                program.dtype(t).is_floating and any(w in t.lower() for w in ("weight", "mask"))
            )
        )
    if len(set(tensors)) > max(len(sides.outputs), 2) or len(set(tensors)) < len(tensors):
        raise InputError(f"the loss reads {', '.join(tensors)}: name the labels with --labels")
    sides.generator.labels = [
        sources.describe_labels(
            program,
            tensor,
            loss,
            values[sides.outputs[i * one_each]].shape,
            first=one_each or not i,
        )
        for i, tensor in enumerate(tensors)
    ]
    if sides.options.labels is None:
        sides.guess(
            f"--labels {' --labels '.join(tensors) or f'{sides.ends.inputs[0]} (the input)'}"
        )


def _label_for(sides: Sides, output: str, labels: list[str]) -> str:
    """The label that first meets the output, or its logits."""
    flow = sides.program.flow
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
    program, training = sides.program, sides.training
    fetches = [loss, *sides.outputs, *(training.targets if training else ())]
    given = sides.given_feeds | sides.train_feeds
    guessed, unknown = modes.complete_feeds(program, fetches, given, training=True)
    needed = placeholders(program, [loss, *(training.targets if training else ())])[1]
    flags = [f"--train-feed {t}={_suggestion(sides, t)}" for t in unknown if t in needed]
    if flags:
        raise InputError(f"the graph does not record what training fed it: pass {' '.join(flags)}")
    sides.train_feeds = {t: v for t, v in sides.feeds.items() if t not in needed} | guessed | given
    for tensor, value in guessed.items():
        sides.guess(f"--train-feed {tensor}={value}")


def _suggestion(sides: Sides, tensor: str) -> str:
    program, model = sides.program, sides.port.model
    if sets_dropout(program.flow, program.flow[tensor]):
        rates = {
            layer.rate
            for layer in sublayers(model, recursive=True)
            if isinstance(layer, keras.layers.Dropout)
        }
        if len(rates) == 1:
            rate = rates.pop()
            value = 1 - rate if modes.without_dropout(program, tensor) else rate
            return f"VALUE (the port acts as {value:g})"
    return "VALUE"


def _decide_on_loose_updates(sides: Sides) -> None:
    """A script may run UPDATE_OPS beside its train op, or forget to. The statistics tell."""
    training, program = sides.training, sides.program
    if not training or not training.loose_updates:
        return
    flow = program.flow
    reads = set(placeholders(program, [str(sides.loss)])[0])
    training.loose_updates = [
        n for n in training.loose_updates if set(placeholders(program, [n])[0]) <= reads
    ]
    moving = {
        v for name in flow.needed(training.loose_updates) for v in program.written_by(flow[name])
    }
    state = sides.state
    untouched = all(np.isin(state[name], (0, 1)).all() for name in moving)
    own = [
        *training.counters,
        *(slot for each in training.variables.values() for slot in each.slots),
    ]
    starts = program.initial_values(
        [*own[:4], *(n for n in training.variables if state[n].ndim < 2)]
    )
    has_trained = any(
        not np.ptp(start) and not np.array_equal(start, state.get(name, start))
        for name, start in starts.items()
    )
    if untouched and has_trained:
        training.loose_updates = []
        sides.guess("TF1 never ran UPDATE_OPS: its moving statistics are at their initial values")
    else:
        sides.guess("TF1 ran UPDATE_OPS beside its train op, which does not depend on them")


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
