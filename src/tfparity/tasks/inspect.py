"""Describe a TF1 model: what a port of it has to match."""

import math
from dataclasses import dataclass, field
from typing import Any

from tfparity._internals.ops import eagerly
from tfparity.errors import InputError
from tfparity.graph import endpoints, safety, training
from tfparity.graph.flow import VARIABLES
from tfparity.graph.original import Original
from tfparity.graph.runner import GraphRunner
from tfparity.graph.variables import is_model_variable
from tfparity.sources.files import read_model
from tfparity.tasks.inspecting.blocks import BlockInfo
from tfparity.tasks.inspecting.layers import LayerInfo
from tfparity.tasks.inspecting.network import lift_all


@dataclass
class TensorInfo:
    name: str
    dtype: str
    shape: list[int | None] | None
    note: str = ""


@dataclass
class OptimizerInfo:
    name: str
    settings: dict[str, Any]
    slots: list[str]
    steps: int
    steps_basis: str


@dataclass
class Summary:
    kind: str
    path: str | None
    tensorflow: str  # the version that wrote it, if recorded
    parameters: int
    variables: dict[str, list[int]]
    moving_averages: dict[str, str]  # each averaged variable's shadow
    inputs: list[TensorInfo] = field(default_factory=list)
    labels: list[TensorInfo] = field(default_factory=list)
    outputs: list[TensorInfo] = field(default_factory=list)  # the likeliest first
    modes: list[TensorInfo] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    layers: list[LayerInfo] = field(default_factory=list)
    optimizers: list[OptimizerInfo] = field(default_factory=list)
    other_weights: list[str] = field(default_factory=list)  # saved, but in none of the layers
    missing: list[str] = field(default_factory=list)  # weights that the checkpoint lacks
    refused: list[str] = field(default_factory=list)  # ops of the network that will never be run
    blocks: list[BlockInfo] = field(default_factory=list)  # in running order
    results: list[str] = field(default_factory=list)  # the outputs that the blocks lead to
    training: list[str] = field(default_factory=list)  # objectives and optimizers, in words
    # The other nodes on the way to the results: worked out beforehand, or of no effect on them.
    folded: list[str] = field(default_factory=list)
    dead: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what had to be assumed or left out


def inspect(tf1_model: Any, *, objects: Any = None, old_model: Any = None) -> Summary:
    """Describe a checkpoint, frozen graph, SavedModel, Keras 2 file or live `Session`.

    `objects` and `old_model` are those of `check`.
    """
    model = read_model(tf1_model, objects, old_model)
    values = model.values
    summary = Summary(
        model.kind,
        model.path,
        model.version,
        parameters=sum(v.size for name, v in values.items() if is_model_variable(name, v)),
        variables={name: list(value.shape) for name, value in values.items()},
        moving_averages=training.shadows(values),
        notes=list(model.notes),
    )
    if model.graph_def is not None:
        runner = GraphRunner(model)
        try:
            with eagerly():
                _describe_graph(summary, model, runner)
        finally:
            runner.close()
    return summary


def _describe_graph(summary: Summary, model: Original, runner: GraphRunner) -> None:
    flow, trainings = runner.flow, training.find_trainings(runner)
    summary.losses = [each.loss for each in trainings if each.loss]
    summary.optimizers = [_optimizer(runner, each) for each in trainings]
    ends = endpoints.find_endpoints(runner, next(iter(summary.losses), None))
    data = flow.downstream(node.name for node in flow.nodes.values() if node.op == "Placeholder")
    blocking = list(map(str, safety.refusals_after(model.graph_def, runner.refused, data)))
    summary.refused = blocking if ends.outputs else blocking or endpoints.refusals(runner)
    summary.inputs = _inputs(runner, ends)
    summary.labels = [_info(runner, tensor) for tensor in ends.labels]
    summary.outputs = [_info(runner, tensor, flow.origin(tensor).op) for tensor in ends.outputs]
    fetches = [*ends.outputs, *summary.losses, *(t for each in trainings for t in each.targets)]
    summary.modes = [_mode(runner, t) for t in endpoints.placeholders(runner, fetches)[1]]

    try:
        lifted = lift_all(runner, ends, trainings)
    except InputError as error:  # the rest is still worth knowing
        summary.notes.append(f"the graph cannot be told as blocks: {error}")
    else:
        summary.blocks, summary.layers, summary.results = lifted.blocks, lifted.layers, ends.chosen
        summary.training, summary.folded, summary.dead = lifted.training, lifted.folded, lifted.dead
    parts = {name for layer in summary.layers for name in layer.weights}
    summary.missing = sorted(p for p in parts if flow[p].op in VARIABLES and p not in model.values)
    slots = {s for each in trainings for trained in each.variables.values() for s in trained.slots}
    summary.other_weights = [
        name
        for name, value in model.values.items()
        if name not in parts and name not in slots and value.ndim and is_model_variable(name, value)
    ]
    if summary.layers:
        shapes = [shape for layer in summary.layers for shape in layer.weights.values()]
        others = sum(model.values[name].size for name in summary.other_weights)
        summary.parameters = sum(map(math.prod, shapes)) + others


def _info(runner: GraphRunner, tensor: str, note: str = "") -> TensorInfo:
    return TensorInfo(tensor, runner.dtype(tensor).name, runner.shape(tensor), note)


def _inputs(runner: GraphRunner, ends: endpoints.Endpoints) -> list[TensorInfo]:
    found = []
    for tensor in ends.inputs:
        found.append(_info(runner, tensor))
        if decoded := endpoints.front_end(runner, tensor):
            found.append(_info(runner, decoded, "after decoding; pass it with --input"))
    in_training = [tensor for tensor in ends.loss_inputs if tensor not in ends.inputs]
    return found + [_info(runner, tensor, "in training") for tensor in in_training]


def _mode(runner: GraphRunner, tensor: str) -> TensorInfo:
    node = runner.flow[tensor]
    notes = ["sets dropout"] if endpoints.sets_dropout(runner.flow, node) else []
    if node.inputs and (default := runner.flow.constant(node.inputs[0])) is not None:
        notes.append(f"default {default!s}")
    return _info(runner, tensor, ", ".join(notes))


def _optimizer(runner: GraphRunner, found: training.Training) -> OptimizerInfo:
    main, values = found.main, runner.model.values
    try:
        numbers = training.read_settings(runner, main, {}, values)
    except InputError:  # a rate that follows a step count which was not saved
        numbers = {}
    settings: dict[str, Any] = {**main.settings, **numbers, **main.flags}
    if "learning_rate" in numbers and runner.flow.scalar(main.settings["learning_rate"]) is None:
        settings["schedule"] = main.settings["learning_rate"]
    if clipping := training.clipping(runner.flow, main.gradient, main.write):
        settings[clipping[0]] = clipping[1]
    counter = training.global_step(found, values)
    powers = {n: beta for n, beta in training.adam_powers(found, numbers).items() if n in values}
    steps = training.steps_taken(values, int(values[counter]) if counter else None, powers)
    slots = [name.rpartition("/")[2] for name in main.slots]
    return OptimizerInfo(main.optimizer, settings, slots, *steps)
