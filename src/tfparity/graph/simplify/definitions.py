"""What TensorFlow's op definitions say: an op's attributes, arguments and result types."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.errors import InputError

# These choose a kernel or an order of work, and never change a result.
HINTS = frozenset(
    {"use_cudnn_on_gpu", "use_locking", "validate_shape", "grad_a", "grad_b", "grad_x", "grad_y"}
)


@cache
def definition(kind: str) -> Any:
    try:
        return tf.Graph().op_def_for_type(kind)
    except tf.errors.NotFoundError:
        raise InputError(f"{kind} is not an op of this TensorFlow") from None


def dtype_name(enum: int) -> str:
    return str(tf.as_dtype(enum).base_dtype.name)


def shape_of(proto: Any) -> tuple[int | None, ...] | None:
    return None if proto.unknown_rank else tuple(d.size if d.size >= 0 else None for d in proto.dim)


def decode(attr: Any, kind: str) -> Any:
    """An attribute as plain data. `kind` is its type in the op's definition."""
    readers: dict[str, tuple[str, Any]] = {
        "string": ("s", lambda text: text.decode(errors="surrogateescape")),
        "int": ("i", int),
        "float": ("f", lambda number: float(str(np.float32(number)))),
        "bool": ("b", bool),
        "type": ("type", dtype_name),
        "shape": ("shape", shape_of),
        "func": ("func", lambda function: function.name),
        "tensor": ("tensor", lambda tensor: tensor.SerializeToString()),
    }
    field, read = readers[kind.removeprefix("list(").removesuffix(")")]
    if kind.startswith("list"):
        return tuple(map(read, getattr(attr.list, field)))
    return read(getattr(attr, field))


def _encode(value: Any, kind: str) -> Any:
    writers: dict[str, tuple[str, Any]] = {
        "string": ("s", lambda text: text.encode(errors="surrogateescape")),
        "int": ("i", int),
        "float": ("f", float),
        "bool": ("b", bool),
        "type": ("type", lambda name: tf.as_dtype(name).as_datatype_enum),
        "shape": ("shape", lambda shape: tf.TensorShape(shape).as_proto()),
        "func": ("func", lambda name: tf.compat.v1.NameAttrList(name=name)),
        "tensor": ("tensor", tf.compat.v1.AttrValue().tensor.FromString),
    }
    field, write = writers[kind.removeprefix("list(").removesuffix(")")]
    attr = tf.compat.v1.AttrValue
    if kind.startswith("list"):
        return attr(list=attr.ListValue(**{field: [write(each) for each in value]}))
    return attr(**{field: write(value)})


@cache
def _implied(kind: str) -> frozenset[str]:
    """The attributes that follow from the inputs. The lengths of several lists do not."""
    arguments = definition(kind).input_arg
    lists = {arg.number_attr or arg.type_list_attr for arg in arguments} - {""}
    if len(lists) > 1:
        return frozenset(arg.type_attr for arg in arguments if not arg.number_attr)
    return frozenset(lists | {arg.type_attr for arg in arguments})


@cache
def defaults(kind: str) -> Mapping[str, Any]:
    return {
        attr.name: decode(attr.default_value, attr.type)
        for attr in definition(kind).attr
        if attr.HasField("default_value") and attr.name not in _implied(kind) | HINTS
    }


def read_attributes(node: Any) -> dict[str, Any]:
    return {**defaults(node.op)} | {
        attr.name: decode(node.attr[attr.name], attr.type)
        for attr in definition(node.op).attr
        if attr.name in node.attr and attr.name not in _implied(node.op) | HINTS
    }


def arguments[T](kind: str, inputs: Sequence[T], attrs: Mapping[str, Any]) -> dict[str, Any]:
    """An op's inputs by the name of the argument, with a list for each argument that takes one."""
    declared = definition(kind).input_arg
    lists = sum(bool(arg.number_attr or arg.type_list_attr) for arg in declared)
    rest, found = list(inputs), dict[str, Any]()
    for arg in declared:
        if key := arg.number_attr or arg.type_list_attr:
            count = attrs.get(key, (len(inputs) - len(declared) + lists) // lists)
            count = count if isinstance(count, int) else len(count)
            found[arg.name], rest = rest[:count], rest[count:]
        else:
            found[arg.name] = rest.pop(0)
    return found


def _completed(kind: str, dtypes: Sequence[str], attrs: Mapping[str, Any]) -> dict[str, Any]:
    complete, given = dict(attrs), arguments(kind, dtypes, attrs)
    for arg in definition(kind).input_arg:
        if arg.type_list_attr:
            complete[arg.type_list_attr] = tuple(given[arg.name])
        elif arg.number_attr:
            complete[arg.number_attr] = len(given[arg.name])
            if arg.type_attr and given[arg.name]:
                complete.setdefault(arg.type_attr, given[arg.name][0])
        elif arg.type_attr:
            complete.setdefault(arg.type_attr, given[arg.name])
    return complete


def result_types(kind: str, dtypes: Sequence[str], attrs: Mapping[str, Any]) -> list[str]:
    complete, found = _completed(kind, dtypes, attrs), list[str]()
    for arg in definition(kind).output_arg:
        if arg.type_list_attr:
            found += complete[arg.type_list_attr]
        else:
            dtype = complete[arg.type_attr] if arg.type_attr else dtype_name(arg.type)
            found += [dtype] * (complete[arg.number_attr] if arg.number_attr else 1)
    return found


def has_items(kind: str) -> bool:
    results = definition(kind).output_arg
    return len(results) > 1 or any(arg.number_attr or arg.type_list_attr for arg in results)


def first_index(node: Any, result: str) -> int:
    """Where the result of this name starts among a raw node's outputs."""
    index = 0
    for arg in definition(node.op).output_arg:
        if arg.name == result:
            break
        if arg.type_list_attr:
            index += len(node.attr[arg.type_list_attr].list.type)
        else:
            index += node.attr[arg.number_attr].i if arg.number_attr else 1
    return index


def create(graph: tf.Graph, kind: str, tensors: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    """Add an op to a TensorFlow graph, and return its outputs."""
    complete = _completed(kind, [tensor.dtype.name for tensor in tensors], attrs)
    encoded = {
        attr.name: _encode(complete[attr.name], attr.type)
        for attr in definition(kind).attr
        if attr.name in complete
    }
    return graph.create_op(kind, list(tensors), attrs=encoded, op_def=definition(kind)).outputs
