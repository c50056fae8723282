"""List the calls of stock layers in a traced model, from which a port's layers are proposed."""

from collections.abc import Container, Iterator
from typing import Any

import tensorflow as tf
import tf_keras

from tfparity._internals.keras2 import mask_of
from tfparity.graph.original import LayerCall
from tfparity.sources.keras2.versions import CornerUpSampling, StandaloneBatchNorm, Version
from tfparity.sources.keras2.weights import stock_name


def layer_calls(model: Any, live: Container[str], version: Version) -> Iterator[LayerCall]:
    """A nested model was also called on inputs of its own: only the `live` nodes count."""
    for layer in model.layers:
        if isinstance(layer, tf_keras.Model):
            yield from layer_calls(layer, live, version)
        elif _is_stock(layer) and not isinstance(layer, tf_keras.layers.InputLayer):
            for node in layer.inbound_nodes:
                outputs = tf.nest.flatten(node.outputs)
                if any(tensor.op.name in live for tensor in outputs):
                    yield _call(layer, node, outputs, version)


def _is_stock(layer: Any) -> bool:
    parts = [x for x in (layer, *layer.submodules) if isinstance(x, tf_keras.layers.Layer)]
    return not isinstance(layer, tf_keras.layers.Lambda) and all(
        type(part).__module__.startswith(("tf_keras.", "tfparity.sources.keras2.versions"))
        for part in parts
    )


def _call(layer: Any, node: Any, outputs: list[Any], version: Version) -> LayerCall:
    inputs = tf.nest.flatten(node.call_args)
    arguments = {key: _named(value) for key, value in node.call_kwargs.items()}
    if not all(map(tf.is_tensor, inputs)):
        arguments["constants"] = True
    masks = [mask_of(tensor) for tensor in inputs]
    return LayerCall(
        stock_name(layer),
        _config(layer, version),
        [tensor.name for tensor in inputs if tf.is_tensor(tensor)],
        [tensor.name for tensor in outputs],
        dict(_weights(layer)),
        {key: value for key, value in arguments.items() if value is not None},
        [None if mask is None else mask.name for mask in masks],
    )


def _named(value: Any) -> Any:
    tensors = tf.nest.flatten(value)
    return [x.name for x in tensors] if tensors and all(map(tf.is_tensor, tensors)) else value


def _config(layer: Any, version: Version) -> dict[str, Any]:
    """With what the class of its version did, where no setting of Keras 2 says so."""
    config = dict(layer.get_config())
    if stock_name(layer) == "BatchNormalization":
        unbiased = layer.unbiased if isinstance(layer, StandaloneBatchNorm) else bool(layer.fused)
        frozen_infers = isinstance(layer, tf_keras.layers.BatchNormalization)
        config |= {"unbiased": unbiased, "frozen_infers": frozen_infers}
    if isinstance(layer, CornerUpSampling):
        config["at_corners"] = True
    if layer.activity_regularizer is not None:
        penalty = getattr(layer.activity_regularizer, "inner", layer.activity_regularizer)
        config["activity_regularizer"] = tf_keras.regularizers.serialize(penalty)
        config["activity_summed"] = version.standalone
    return config


def _weights(layer: Any) -> Iterator[tuple[str, str]]:
    """Each weight under the shortest path of attributes that leads to it."""
    unnamed = {variable.name: variable for variable in layer.weights}
    queue = [("", layer)]
    for path, owner in queue:
        for name, value in sorted(vars(owner).items()):
            if isinstance(value, tf.Variable) and unnamed.pop(value.name, None) is not None:
                yield path + name, value.op.name
            elif isinstance(value, tf_keras.layers.Layer) and value.weights:
                queue.append((f"{path}{name}.", value))
            elif name == "cells":
                queue += [(f"{path}cells.{i}.", cell) for i, cell in enumerate(value)]
