"""Describe a TF1 model: what a port of it has to match."""

import math
from dataclasses import dataclass, field
from typing import Any

from tfparity.errors import InputError
from tfparity.tf1 import endpoints, safety, training
from tfparity.tf1.checkpoints import is_model_variable
from tfparity.tf1.files import Tf1Model, read_model
from tfparity.tf1.flow import VARIABLES
from tfparity.tf1.layers import LayerInfo, find_layers
from tfparity.tf1.program import Program
from tfparity.tf1.weights import graph_weights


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


def inspect(tf1_model: Any) -> Summary:
    """Describe a checkpoint, frozen graph, SavedModel or live `Session`."""
    model = read_model(tf1_model)
    values = model.values
    summary = Summary(
        model.kind,
        model.path,
        model.version,
        parameters=sum(v.size for name, v in values.items() if is_model_variable(name, v)),
        variables={name: list(value.shape) for name, value in values.items()},
        moving_averages=training.shadows(values),
    )
    if model.graph_def is not None:
        program = Program(model)
        try:
            _describe_graph(summary, model, program)
        finally:
            program.close()
    return summary


def _describe_graph(summary: Summary, model: Tf1Model, program: Program) -> None:
    flow, trainings = program.flow, training.find_trainings(program)
    summary.losses = [each.loss for each in trainings if each.loss]
    summary.optimizers = [_optimizer(program, each) for each in trainings]
    ends = endpoints.find_endpoints(program, next(iter(summary.losses), None))
    data = flow.downstream(node.name for node in flow.nodes.values() if node.op == "Placeholder")
    blocking = safety.refusals_after(model.graph_def, program.refused, data)
    summary.refused = blocking if ends.outputs else blocking or endpoints.refusals(program)
    summary.inputs = _inputs(program, ends)
    summary.labels = [_info(program, tensor) for tensor in ends.labels]
    summary.outputs = [_info(program, tensor, flow.origin(tensor).op) for tensor in ends.outputs]
    fetches = [*ends.outputs, *summary.losses, *(t for each in trainings for t in each.targets)]
    summary.modes = [_mode(program, t) for t in endpoints.placeholders(program, fetches)[1]]

    weights, _ = graph_weights(flow, model.values, ends.inputs, ends.outputs)
    summary.layers = find_layers(flow, weights, ends, summary.losses)
    parts = {part for weight in weights for part in weight.parts}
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


def _info(program: Program, tensor: str, note: str = "") -> TensorInfo:
    return TensorInfo(tensor, program.dtype(tensor).name, program.shape(tensor), note)


def _inputs(program: Program, ends: endpoints.Endpoints) -> list[TensorInfo]:
    found = []
    for tensor in ends.inputs:
        found.append(_info(program, tensor))
        if decoded := endpoints.front_end(program, tensor):
            found.append(_info(program, decoded, "after decoding; pass it with --input"))
    in_training = [tensor for tensor in ends.loss_inputs if tensor not in ends.inputs]
    return found + [_info(program, tensor, "in training") for tensor in in_training]


def _mode(program: Program, tensor: str) -> TensorInfo:
    node = program.flow[tensor]
    notes = ["sets dropout"] if endpoints.sets_dropout(program.flow, node) else []
    if node.inputs and (default := program.flow.constant(node.inputs[0])) is not None:
        notes.append(f"default {default!s}")
    return _info(program, tensor, ", ".join(notes))


def _optimizer(program: Program, found: training.Training) -> OptimizerInfo:
    main, values = found.main, program.model.values
    try:
        numbers = training.read_settings(program, main, {}, values)
    except InputError:  # a rate that follows a step count which was not saved
        numbers = {}
    settings: dict[str, Any] = {**main.settings, **numbers, **main.flags}
    if "learning_rate" in numbers and program.flow.scalar(main.settings["learning_rate"]) is None:
        settings["schedule"] = main.settings["learning_rate"]
    if clipping := training.clipping(program.flow, main.gradient, main.write):
        settings[clipping[0]] = clipping[1]
    counter = training.global_step(found, values)
    powers = {n: beta for n, beta in training.adam_powers(found, numbers).items() if n in values}
    steps = training.steps_taken(values, int(values[counter]) if counter else None, powers)
    slots = [name.rpartition("/")[2] for name in main.slots]
    return OptimizerInfo(main.optimizer, settings, slots, *steps)
