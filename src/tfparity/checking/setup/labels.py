"""Find the data that training reads besides the inputs, and say what each tensor expects."""

import re
from copy import replace

import numpy as np

from tfparity.checking.rig import Rig
from tfparity.checking.verdict import Verdict
from tfparity.errors import InputError
from tfparity.graph.endpoints import placeholders
from tfparity.graph.flow import COPIES, RESHAPES, node_name, ops
from tfparity.graph.inputs import InputSpec, describe_input, describe_labels
from tfparity.graph.predictions import HEADS
from tfparity.graph.runner import GraphRunner
from tfparity.graph.weights import LOOKUPS, PRODUCTS

KERAS_WEIGHTS = re.compile(r"_sample_weights(_\d+)?:0$")
WEIGHING = ops("Mul NotEqual Equal Sum Mean Greater")


def bind_data(rig: Rig, ends: list[str], verdict: Verdict) -> Rig:
    """`ends` are the losses of the step, or its writes if it has no loss."""
    runner, known = rig.old.runner, rig.old.ends
    fed = {*rig.setup.train_feeds}
    read = [tensor for tensor in placeholders(runner, ends)[0] if tensor not in fed]
    named = known.labels if rig.options.labels is not None else []
    others = [tensor for tensor in read if tensor not in (*known.inputs, *named)]
    rig, others = _bind_ones(rig, others, verdict)
    entering = _entering_the_network(rig, read, ends)
    rig = _bind_copies(rig, [tensor for tensor in others if tensor in entering], read, verdict)
    others = [tensor for tensor in others if tensor not in rig.setup.training_inputs]
    if named and others:
        raise InputError(f"the loss also reads {others[0]}: name it with --labels or --train-feed")

    tensors = [t for t in named if t not in known.inputs] if named else _in_order(rig, others)
    labels = _describe(rig, tensors, ends, entering)
    if not named:
        names = tensors or [f"{known.inputs[0]} (the input)"]
        verdict.guess(f"--labels {' --labels '.join(names)}")
    known = replace(
        known, labels=named or tensors, loss_inputs=[t for t in read if t not in tensors]
    )
    rig = replace(rig, old=replace(rig.old, ends=known))
    return rig.using(generator=replace(rig.setup.generator, labels=labels))


def _bind_ones(rig: Rig, tensors: list[str], verdict: Verdict) -> tuple[Rig, list[str]]:
    """Keras 2.2 has a placeholder for the weights of the rows, whether or not `fit` got any."""
    runner, ones = rig.old.runner, {}
    for tensor in filter(KERAS_WEIGHTS.search, tensors):
        shape = [size or 1 for size in runner.shape(tensor) or [1]]
        ones[tensor] = np.ones(shape, runner.dtype(tensor).as_numpy_dtype)
        verdict.guess(f"{tensor} is 1, as in a `fit` without weights; else name it in --labels")
    rig = rig.using(train_feeds=rig.setup.train_feeds | ones)
    return rig, [tensor for tensor in tensors if tensor not in ones]


def _bind_copies(rig: Rig, tensors: list[str], read: list[str], verdict: Verdict) -> Rig:
    """Training may read a queue through a second copy of the network."""
    runner, bound = rig.old.runner, dict[str, int]()
    for tensor in tensors:
        shape = runner.shape(tensor)
        alike = [
            i
            for i, source in enumerate(rig.setup.generator.inputs)
            if source.tensor not in read
            and i not in bound.values()
            and runner.dtype(source.tensor) == runner.dtype(tensor)
            and (shape is None or source.shape is None or len(shape) == len(source.shape))
        ]
        if alike:
            bound[tensor] = alike[0]
            verdict.guess(f"training reads {tensor} in place of {rig.old.ends.inputs[alike[0]]}")
            if shape and shape[0]:
                rig = rig.using(rows=shape[0])
    return rig.using(training_inputs=bound)


def _entering_the_network(rig: Rig, data: list[str], ends: list[str]) -> set[str]:
    """The data that goes through a kernel or a table, as a GAN's real examples do."""
    flow = rig.old.runner.flow
    forward = flow.upstream(ends) if rig.old.loss else flow.upstream(rig.setup.outputs)
    parts = [part for weight in rig.old.weights if weight.anchor for part in weight.parts]
    of_weights = (flow.downstream(parts) & forward) - flow.downstream(data)
    readers = [child for name in of_weights for child in flow.children(flow[name])]
    before = flow.upstream(
        n.name for n in readers if n.op in PRODUCTS | LOOKUPS and n.name in forward
    )
    return {tensor for tensor in data if node_name(tensor) in before}


def _in_order(rig: Rig, tensors: list[str]) -> list[str]:
    """As `fit` takes them: a label for each output, and then the weights."""
    weights = [tensor for tensor in tensors if _is_named_as_weight(rig.old.runner, tensor)]
    labels, outputs = [tensor for tensor in tensors if tensor not in weights], rig.setup.outputs
    if len(tensors) > 2 and len(labels) != len(outputs):
        return tensors
    if len(tensors) == len(outputs):
        labels, weights = tensors, []
    for group in (labels, weights):
        if len(group) == len(outputs) > 1:
            met = [_label_for(rig, output, group) for output in outputs]
            group[:] = met if len(set(met)) == len(met) else group
    return labels + weights


def _is_named_as_weight(runner: GraphRunner, tensor: str) -> bool:
    return bool(runner.dtype(tensor).is_floating and re.search("(?i)weight|mask", tensor))


def _only_weighs(rig: Rig, tensor: str, ends: list[str]) -> bool:
    flow = rig.old.runner.flow
    forward, passing = flow.upstream(ends), COPIES | RESHAPES
    moved = flow.walk([tensor], lambda n: [c for c in flow.children(n) if c.op in passing])
    readers = {c.op for node in moved for c in flow.children(node) if c.name in forward}
    return bool(readers - passing) and readers - passing <= WEIGHING


def _describe(rig: Rig, tensors: list[str], ends: list[str], entering: set[str]) -> list[InputSpec]:
    runner, outputs = rig.old.runner, rig.setup.outputs
    shapes = _output_shapes(rig) if tensors else []
    paired = len(outputs) if len(tensors) in (len(outputs), 2 * len(outputs)) else 1
    specs = []
    for i, tensor in enumerate(tensors):
        if tensor in entering and runner.shape(tensor) is not None:
            specs.append(describe_input(runner, tensor))
            continue
        weighs = i >= paired and (
            _is_named_as_weight(runner, tensor) or _only_weighs(rig, tensor, ends)
        )
        reached = runner.flow.downstream([tensor])
        end = next((end for end in ends if node_name(end) in reached), ends[0])
        specs.append(describe_labels(runner, tensor, end, shapes[i % paired], first=not weighs))
    return specs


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
    last = flow.origin(output, COPIES | RESHAPES)
    start = [last.name, *(last.inputs[:1] if last.op in HEADS else ())]
    meetings = (
        label
        for node in flow.walk(start, flow.children)
        for label in labels
        if node.name in reach[label]
    )
    return next(meetings, labels[0])
