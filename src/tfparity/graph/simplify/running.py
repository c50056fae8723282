"""Run simplified values with TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfparity.errors import InputError
from tfparity.graph.simplify import definitions
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import (
    Body,
    Input,
    Literal,
    Mode,
    Op,
    Size,
    Value,
    own_inputs,
    walk,
)


def run(values: Sequence[Value], given: Mapping[Value, Any], mode: Mode) -> list[tf.Tensor]:
    """The tensors of `values`, which a `GradientTape` can differentiate with respect to `given`.

    `given` may hold any value, such as the inputs of a block or a random op. Another `Stored` has
    its saved array. A write gives the variable's new value, and changes nothing.
    """
    keys = list(given)

    def function(*tensors: tf.Tensor) -> list[tf.Tensor]:
        return _tensors(values, dict(zip(keys, tensors, strict=True)), mode)

    tensors = [tf.convert_to_tensor(given[key], key.dtype) for key in keys]
    return list(tf.function(function, autograph=False).get_concrete_function(*tensors)(*tensors))


def _tensors(values: Sequence[Value], known: dict[Value, Any], mode: Mode) -> list[Any]:
    for value in walk(values, known, mode):
        if not isinstance(value, Input):  # a loop may capture a rate that this mode never reads
            known[value] = _tensor(value, known, mode)
    return [_known(value, known) for value in values]


def _known(value: Value, known: dict[Value, Any]) -> Any:
    if value not in known:
        raise InputError(f"there is no value for {getattr(value, 'name', value)}")
    return known[value]


def _tensor(value: Value, known: dict[Value, Any], mode: Mode) -> Any:
    match value:
        case Literal():
            return tf.constant(value.value, value.dtype)
        case Size(x, axis):
            return tf.shape(_known(x, known))[axis]
        case Stored() if value.arrays:
            with tf.init_scope():  # inside the graph, it would be copied again and again
                weight = tf.constant(value.value, value.dtype)
            return tf.convert_to_tensor(weight)
        case Stored():
            raise InputError(f"there is no value for {value.name}")
        case Op("ByMode", both):
            return _known(both[mode == "training"], known)
    assert isinstance(value, Op)
    return _op(value, [_known(each, known) for each in own_inputs(value)], known, mode)


def _op(op: Op, inputs: list[Any], known: dict[Value, Any], mode: Mode) -> Any:
    def call(body: Body, *given: Any) -> list[Any]:
        return _tensors(body.results, known | dict(zip(body.parameters, given, strict=True)), mode)

    match op.type, inputs:
        case "Item", [results]:
            return results[op.attrs["index"]]
        case "Assign", [_, new]:
            return new
        case "AssignAdd" | "AssignSub", [old, change]:
            return old + change if op.type == "AssignAdd" else old - change
        case "Lookup", [x, keys, found, default]:
            kinds = {"key_dtype": keys.dtype, "value_dtype": found.dtype}
            table = tf.raw_ops.AnonymousHashTable(**kinds)
            tf.raw_ops.LookupTableImportV2(table_handle=table, keys=keys, values=found)
            return tf.raw_ops.LookupTableFindV2(table_handle=table, keys=x, default_value=default)
        case "Cond", [flag, *_]:
            then, otherwise = op.attrs["then"], op.attrs["otherwise"]
            return tf.nest.flatten(tf.cond(flag, lambda: call(then), lambda: call(otherwise)))
        case "While", _:
            body, condition = op.attrs["body"], op.attrs["condition"]
            return _loop(
                lambda *states: call(condition, *states)[0],
                lambda *states: call(body, *states),
                inputs[: op.attrs["states"]],
            )
        case "Scan", _:
            return _scan(op, inputs, call)
    graph = tf.compat.v1.get_default_graph()
    own = [tensor if tensor.graph is graph else graph.capture(tensor) for tensor in inputs]
    kind = "AddV2" if op.type == "Add" and op.dtype != "string" else op.type
    outputs = definitions.create(graph, kind, own, op.attrs)
    return outputs if op.results else outputs[0]


def _loop(condition: Any, body: Any, initial: list[Any]) -> list[Any]:
    any_shapes = [tf.TensorShape(None)] * len(initial)
    return list(tf.while_loop(condition, body, initial, any_shapes))


def _scan(op: Op, inputs: list[Any], call: Any) -> list[Any]:
    body, count, axis = op.attrs["body"], op.attrs["states"], op.attrs["axis"]
    steps, sequences = inputs[0], inputs[1 + count : len(body.parameters)]

    def step(number: Any, *carried: Any) -> list[Any]:
        slices = [tf.gather(sequence, number, axis=axis) for sequence in sequences]
        results = call(body, number, *carried[:count], *slices)
        outputs = zip(carried[count:], results[count:], strict=True)
        return [number + 1, *results[:count], *(rows.write(number, x) for rows, x in outputs)]

    lists = [tf.TensorArray(each.dtype, steps) for each in body.results[count:]]
    initial = [tf.constant(0), *inputs[1 : 1 + count], *lists]
    last = _loop(lambda number, *_: number < steps, step, initial)[1:]
    stacked = [rows.stack() for rows in last[count:]]
    if axis:
        stacked = [
            tf.transpose(x, tf.concat([[1, 0], tf.range(2, tf.rank(x))], 0)) for x in stacked
        ]
    return [*last[:count], *stacked]
