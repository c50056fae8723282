"""Cut a graph open behind its parser of `tf.Example`s, so that each feature is an input."""

import re
from typing import Any

import tensorflow as tf

from tfparity.graph.features import Feature, features_of
from tfparity.graph.flow import Flow
from tfparity.graph.parts import free_name, rewire


def open_parser(graph_def: Any, served: Any, tensor: str) -> dict[str, str] | None:
    """Give `graph_def` a placeholder for each feature in `tensor`, and return them by key.

    A feature of varying length is padded, as one would feed it to a feature column. `served`, the
    graph as it was saved, gets a tensor of the same name that holds the parsed feature.
    """
    if (features := features_of(Flow(graph_def), tensor)) is None:
        return None
    taken, inputs = {node.name for node in (*graph_def.node, *served.node)}, {}
    for feature in features:
        name = free_name(re.sub(r"[^A-Za-z0-9_.]", "_", feature.key).lstrip("_") or "x", taken)
        inputs[feature.key] = f"{name}:0"
        with tf.Graph().as_default() as graph:
            parts = _parts(tf.compat.v1.placeholder(feature.dtype, feature.shape, name), feature)
        rewire(graph_def, dict(zip(feature.tensors, [part.name for part in parts], strict=True)))
        graph_def.node.extend(graph.as_graph_def().node)
        _add_parsed(served, feature, name)
    return inputs


def _parts(padded: Any, feature: Feature) -> list[Any]:
    if not feature.sparse:
        return [padded]
    with tf.name_scope(f"{padded.op.name}/to_sparse_input/"):
        indices = tf.where(tf.not_equal(padded, feature.padding), name="indices")
        values = tf.gather_nd(padded, indices, name="values")
        return [indices, values, tf.shape(padded, tf.int64, name="dense_shape")]


def _add_parsed(served: Any, feature: Feature, name: str) -> None:
    with tf.Graph().as_default() as graph, tf.name_scope(f"{name}/parsed/"):
        types = [tf.int64, feature.dtype, tf.int64] if feature.sparse else [feature.dtype]
        parts = [tf.compat.v1.placeholder(dtype) for dtype in types]
        whole = parts[0]
        if feature.sparse:
            padding = tf.constant(feature.padding, feature.dtype, name="padding")
            shape = tf.maximum(parts[2], [0, 1])  # even if no row has the feature
            whole = tf.sparse.to_dense(tf.SparseTensor(parts[0], parts[1], shape), padding)
        tf.ensure_shape(whole, feature.shape)
    piece = graph.as_graph_def()
    piece.node[-1].name = name
    rewire(piece, {part.name: tensor for part, tensor in zip(parts, feature.tensors, strict=True)})
    served.node.extend(piece.node[len(parts) :])
