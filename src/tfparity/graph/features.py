"""The features that a graph parses from serialized `tf.Example`s."""

import math
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfparity.graph.flow import COPIES, Flow, Node


@dataclass(frozen=True)
class Feature:
    key: str
    dtype: Any
    shape: list[int | None]  # of a batch; padded, if its length varies
    tensors: list[str]  # the parser's: one, or a sparse tensor's indices, values and shape
    optional: bool  # whether an example may lack it

    @property
    def sparse(self) -> bool:
        return len(self.tensors) > 1

    @property
    def padding(self) -> Any:
        """What stands for no value. Feature columns read "" and -1 so."""
        if self.dtype.is_floating:
            return float(tf.float32.min)
        return b"" if self.dtype == tf.string else -1


def features_of(flow: Flow, tensor: str) -> list[Feature] | None:
    """None unless one parser, and nothing else, reads `tensor`."""
    copies = flow.walk([tensor], lambda n: [c for c in flow.children(n) if c.op in COPIES])
    readers = [reader for node in copies for reader in flow.children(node)]
    match [reader for reader in readers if reader.op not in COPIES]:
        case [Node(op="ParseExample" | "ParseExampleV2") as parser]:
            return _features(flow, parser)
    return None


def _features(flow: Flow, parser: Node) -> list[Feature] | None:
    def types(name: str) -> list[Any]:
        return list(map(tf.as_dtype, parser.attr[name].list.type)) if name in parser.attr else []

    sparse, dense = types("sparse_types"), types("Tdense")
    count = len(sparse) + len(dense)
    key_inputs = parser.inputs[2 : 4 if parser.op.endswith("V2") else 2 + count]
    constants = [flow.constant(name) for name in key_inputs]
    keys = [key.decode() for each in constants if each is not None for key in each.flat]
    if len(keys) != count or types("ragged_value_types"):
        return None
    found = []
    for i, dtype in enumerate(sparse):
        parts = [f"{parser.name}:{part * len(sparse) + i}" for part in range(3)]
        found.append(Feature(keys[i], dtype, [None, None], parts, optional=True))
    defaults = parser.inputs[len(parser.inputs) - len(dense) :]
    for i, (dtype, default) in enumerate(zip(dense, defaults, strict=True)):
        shape = [None, *tf.TensorShape(parser.attr["dense_shapes"].list.shape[i]).as_list()]
        value, tensor = flow.constant(default), f"{parser.name}:{3 * len(sparse) + i}"
        optional = value is None or math.prod(value.shape) > 0  # a default is reshaped
        found.append(Feature(keys[len(sparse) + i], dtype, shape, [tensor], optional))
    return sorted(found, key=lambda feature: feature.key)
