"""The port as steps. Stock layers are read from their configs, and other ops are lifted."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity.diagnosis.diff.calls import Edits, Replayer, arguments_of, parts_of
from tfparity.diagnosis.diff.old_side import draws
from tfparity.diagnosis.diff.steps import Side, Step, Values, evaluate, steps_of
from tfparity.graph.flow import Array
from tfparity.graph.noise import RANDOM
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.values import Input, Mode, Op, Value, ops_of, with_bodies
from tfparity.model.blocks import Layer
from tfparity.model.lifting import lift
from tfparity.ports.port import is_library_object, is_stock
from tfparity.ports.tracing import Call, Trace


def read_port(replay: Replayer, ends: Sequence[str], mode: Mode, opened: Sequence[str]) -> Side:
    trace, tensors = replay.trace, replay.result.tensors
    stock = _stock_calls(trace, opened)
    idle = [call for call in stock if set(call.outputs) <= set(_read_by(call))]
    calls = [call for call in stock if call not in idle and tensors.keys() & set(call.outputs)]
    cuts = [*trace.inputs, *(name for call in calls for name in call.outputs)]
    fed = {name: tensors[name] for name in cuts if name in tensors}
    # A call in training has written to the weights, so they are read now.
    variables = {id(variable.handle): variable for variable in trace.variables}
    handles = trace.handles
    weights = {n: variables[id(h)].numpy() for n, h in handles.items() if id(h) in variables}
    specs = {name: tf.TensorSpec(trace.shape(name), x.dtype) for name, x in fed.items()}
    graph = Simplified(_with_own_draws(trace.graph_def), weights, specs)
    wanted = [*ends, *(name for call in calls for name in _read_by(call))]
    network = lift(graph, list(fed), wanted, trains=mode == "training")

    sites = {site.partition("/")[2]: site for site in trace.drawers}
    random = [op for op in with_bodies(ops_of(network.outputs)) if op.type in RANDOM]
    constants = draws(trace.noise, {op: sites[op.name] for op in random if op.name in sites})
    steps = steps_of(network, constants, mode, ["MultiHeadAttention"])
    values = {graph.value(name): np.asarray(tensor) for name, tensor in fed.items()}
    edges = [edge for step in steps for edge in step.outputs]
    tables = {graph.value(f"{n}:0"): h for n, h in handles.items() if n not in weights}
    values |= dict(zip(edges, evaluate(edges, values | constants | tables, mode), strict=True))
    for step in steps:
        if step.ops[-1].name in trace.flow:
            step.call = trace.maker(trace.flow[step.ops[-1].name])
    for call in calls:
        steps += _steps_of_call(call, replay, graph.value, values)

    outputs = [graph.value(name) for name in ends]
    inputs = [graph.value(name) for name in trace.inputs if name in fed]
    passed = {graph.value(call.outputs[0]): call for call in idle if call.outputs}
    return Side(_in_order(steps, outputs), inputs, outputs, values, weights, passed)


def _stock_calls(trace: Trace, opened: Sequence[str]) -> list[Call]:
    """Those that run none of the user's code, and no other call."""
    called = {id(call.layer) for call in trace.calls}
    return [
        call
        for call in trace.calls
        if is_library_object(call.layer)
        and not isinstance(call.layer, keras.Model | keras.layers.Lambda)
        and type(call.layer).__name__ not in opened
        and called.isdisjoint(map(id, parts_of(call.layer)[1:]))
    ]


def _read_by(call: Call) -> list[str]:
    given = keras.tree.flatten([call.args, call.kwargs])
    return [x.name for x in given if tf.is_symbolic_tensor(x)]


def _with_own_draws(traced: Any) -> Any:
    """The trace has put shared noise in place of each random op, which no idiom would know."""
    graph_def = tf.compat.v1.GraphDef()
    graph_def.CopyFrom(traced)
    random = {tuple(node.input): node.name for node in graph_def.node if node.op in RANDOM}
    for node in graph_def.node:
        if node.op == "PyFuncStateless" and (own := random.get(tuple(node.input[1:]))):
            node.op, node.input[:] = "Identity", [own]
    return graph_def


def _steps_of_call(
    call: Call, replay: Replayer, value_of: Callable[[str], Value], values: dict[Value, Array]
) -> list[Step]:
    """An activation is a step of its own, as it is in a lifted model."""
    layer, linear = call.layer, keras.activations.linear
    edges = {name: value_of(name) for name in _read_by(call) if value_of(name) in values}
    places = [i for i, name in enumerate(call.outputs) if name in replay.result.tensors]
    outputs = [value_of(call.outputs[i]) for i in places]
    activation = layer.activation if _has_activation(layer) else linear
    edits = [(layer, "activation", linear)] * (activation is not linear)

    def run(given: Values, more: Edits = (), arguments: Any = None) -> list[Array]:
        tensors = {name: given[edge] for name, edge in edges.items()}
        results = replay(call, tensors, [*edits, *more], arguments)
        return [results[i] for i in places]

    anchors = any(len(weight.shape) > 1 for weight in layer.weights)
    inputs = list(dict.fromkeys(edges.values()))
    step = Step(inputs, outputs, run, _described(call, edges), (), call, anchors)
    if not edits:
        return [step]
    before = Input(call.outputs[0], outputs[0].dtype, outputs[0].shape)
    (values[before],), step.outputs = run(values), [before]
    named = Layer("Activation", {"activation": getattr(activation, "__name__", "?")}, [before])
    return [step, Step([before], outputs, partial(_activate, activation, before), named, (), call)]


def _has_activation(layer: Any) -> bool:
    """After its own work. That of a recurrent layer is inside its cell."""
    return bool(layer.weights) and "activation" in vars(layer)


def _activate(activation: Callable[[Any], Any], edge: Value, given: Values) -> list[Array]:
    return [np.asarray(activation(tf.constant(given[edge])))]


def _described(call: Call, edges: Mapping[str, Value]) -> Layer:
    def edge(x: Any) -> Any:
        return edges.get(x.name) if tf.is_symbolic_tensor(x) else x

    (_, first), *others = arguments_of(call).items()
    kind, config = type(call.layer).__name__, call.layer.get_config()
    return Layer(
        kind if is_stock(call.layer) else f"compat.{kind}",
        {
            key: x
            for key, x in config.items()
            if key != "activation" or not _has_activation(call.layer)
        },
        [x for x in map(edge, keras.tree.flatten(first)) if isinstance(x, Op | Input)],
        arguments={key: keras.tree.map_structure(edge, x) for key, x in others},
    )


def _in_order(steps: list[Step], outputs: Sequence[Value]) -> list[Step]:
    """Those that the outputs need, each after those that it reads."""
    makers = {edge: step for step in steps for edge in step.outputs}
    done: dict[Step, None] = {}
    stack = [makers[edge] for edge in reversed(outputs) if edge in makers]
    while stack:
        needed = (makers.get(edge) for edge in (*stack[-1].inputs, *stack[-1].measured))
        if missing := [step for step in needed if step and step not in done]:
            stack += reversed(missing)
        else:
            done[stack.pop()] = None
    return list(done)
