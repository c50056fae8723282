"""Add nodes to a `GraphDef`, at its top level or inside one of its functions."""

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfparity._internals.ops import op_definition
from tfparity.graph.flow import node_name


class Editor:
    def __init__(self, nodes: Any, *, in_function: bool) -> None:
        self.nodes, self.in_function = nodes, in_function

    def add(self, name: str, op: str, inputs: Sequence[str], **attrs: Any) -> str:
        """Gives the node's first output. An attribute is an `AttrValue` or a `DType`."""
        return self.replace(self.nodes.add(name=name), op, inputs, **attrs)

    def replace(self, node: Any, op: str, inputs: Sequence[str], **attrs: Any) -> str:
        """Make another op of a node, whose readers stay."""
        values = {key: _attribute(value) for key, value in attrs.items()}
        node.op, node.input[:] = op, list(inputs)
        node.ClearField("attr")
        for key, value in values.items():
            node.attr[key].CopyFrom(value)
        return self.output(node)

    def displace(self, node: Any, suffix: str) -> Any:
        """A copy of the node under a longer name, so that another op can take its place."""
        moved = self.nodes.add()
        moved.CopyFrom(node)
        moved.name = f"{node.name}/{suffix}"
        return moved

    def constant(self, name: str, value: Any, dtype: Any, beside: str | None = None) -> str:
        """Inside a v1 loop, a constant must wait for a tensor of that loop: the one `beside` it."""
        waits = [f"^{node_name(beside)}"] if beside and not self.in_function else []
        tensor = tf.compat.v1.AttrValue(tensor=tf.make_tensor_proto(value, dtype))
        return self.add(name, "Const", waits, dtype=dtype, value=tensor)

    def output(self, node: Any) -> str:
        outputs = op_definition(node.op).output_arg
        inner = f":{outputs[0].name}" if self.in_function else ""
        return f"{node.name}{inner}:0"


def editors(graph_def: Any) -> Iterator[Editor]:
    yield Editor(graph_def.node, in_function=False)
    for function in graph_def.library.function:
        yield Editor(function.node_def, in_function=True)


def data_inputs(node: Any) -> list[str]:
    return [name for name in node.input if not name.startswith("^")]


def input_types(node: Any) -> list[Any]:
    """Of the inputs that are no list."""
    definition = op_definition(node.op)
    attrs = {attr.name: attr.default_value for attr in definition.attr} | dict(node.attr)
    single = (arg for arg in definition.input_arg if not arg.type_list_attr)
    return [tf.as_dtype(arg.type or attrs[arg.type_attr].type) for arg in single]


def _attribute(value: Any) -> Any:
    if isinstance(value, tf.DType):
        return tf.compat.v1.AttrValue(type=value.as_datatype_enum)
    copy = tf.compat.v1.AttrValue()
    copy.CopyFrom(value)
    return copy
