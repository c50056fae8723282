"""The values of the variables in a Session."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfparity.errors import InputError
from tfparity.graph.flow import Array, Node
from tfparity.memory import page_out

# A Session copies all that it is fed before it assigns any of it, so a large model goes in parts.
NUMBERS_IN_A_PART = 2**24


class Access(NamedTuple):
    part: int
    value: Any  # a placeholder
    assign: Any
    read: Any


class Storage:
    def __init__(self, graph: tf.Graph, variables: Iterable[Node], config: Any) -> None:
        self._access: dict[str, Access] = {}
        self._loaded: dict[str, Array] = {}
        numbers = 0
        with graph.as_default():
            for node in variables:
                self._access[node.name] = _access(graph, node, numbers // NUMBERS_IN_A_PART)
                numbers += math.prod(max(size, 1) for size in node.declared_shape)
        self.session = tf.compat.v1.Session(graph=graph, config=config)

    def __contains__(self, name: str) -> bool:
        return name in self._access

    def load(self, wanted: Mapping[str, Array | None]) -> None:
        parts: dict[int, dict[str, Array]] = {}
        for name, value in wanted.items():
            if value is None:
                raise InputError(
                    f"the graph and the checkpoint are mismatched: there is no value for {name}"
                )
            if isinstance(value, Left):
                assert self._loaded.get(name) is value, f"{name} has changed since"
            else:
                parts.setdefault(self._access[name].part, {})[name] = value
        for part in parts.values():
            # One plan for any subset would need a new executor each time, so all are assigned.
            if any(self._loaded.get(name) is not value for name, value in part.items()):
                feeds = {self._access[name].value: value for name, value in part.items()}
                self.session.run([self._access[name].assign for name in part], feeds)
                self._loaded |= part
                page_out()

    def forget(self, names: Iterable[str]) -> None:
        """Note that these are about to be written."""
        for name in names:
            self._loaded.pop(name, None)

    def read(self, names: Iterable[str]) -> dict[str, Array]:
        tensors = {name: self._access[name].read for name in names}
        values = self.session.run(tensors) if tensors else {}
        return {name: np.asarray(value) for name, value in values.items()}

    def leave(self, names: Iterable[str]) -> dict[str, Array]:
        """In place of `read`, for variables of which only the next run needs the values."""
        left: dict[str, Array] = {name: Left(0) for name in names}
        self._loaded |= left
        return left

    def filled_in(self, state: Mapping[str, Array]) -> dict[str, Array]:
        """`state`, with the values of the variables that were left."""
        left = {name: value for name, value in state.items() if isinstance(value, Left)}
        self.load(left)
        return {**state, **self.read(left)}


class Left(np.ndarray[Any, Any]):
    """Stands in a state for the value that a variable has in the Session, until it is written."""


def _access(graph: tf.Graph, node: Node, part: int) -> Access:
    variable, dtype = graph.get_tensor_by_name(node.output), node.attr["dtype"].type
    value = tf.compat.v1.placeholder(tf.as_dtype(dtype))
    if node.op == "VarHandleOp":
        assign = tf.raw_ops.AssignVariableOp(resource=variable, value=value)
        read = tf.raw_ops.ReadVariableOp(resource=variable, dtype=dtype)
        return Access(part, value, assign, read)
    assign = tf.raw_ops.Assign(ref=variable, value=value, validate_shape=False).op
    return Access(part, value, assign, variable)
