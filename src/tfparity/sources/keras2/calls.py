"""List the calls of stock layers in a traced model, from which a port's layers are proposed."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

import tensorflow as tf
import tf_keras

from tfparity._internals.keras2 import mask_of
from tfparity.graph.original import LayerCall
from tfparity.sources.keras2.versions import (
    CornerUpSampling,
    RepeatingBidirectional,
    StandaloneBatchNorm,
)
from tfparity.sources.keras2.weights import stock_name

LIBRARIES = ("tf_keras.", "tensorflow.", "tfparity.sources.keras2.versions")
FUNCTIONS = ("activation", "recurrent_activation")


def layer_calls(layers: Iterable[Any], live: Container[str]) -> Iterator[LayerCall]:
    """A nested model was also called on inputs of its own: only the `live` nodes count."""
    for layer in layers:
        if isinstance(layer, tf_keras.Model):
            yield from layer_calls(layer.layers, live)
        elif _repeats_masked_steps(layer):  # Keras 3's wrapper cannot, but its two layers can
            yield from layer_calls([layer.forward_layer, layer.backward_layer], live)
        elif _is_stock(layer) and not isinstance(layer, tf_keras.layers.InputLayer):
            for node in layer.inbound_nodes:
                if any(tensor.op.name in live for tensor in tf.nest.flatten(node.outputs)):
                    yield _call(layer, node, live)


def _repeats_masked_steps(layer: Any) -> bool:
    if not isinstance(layer, RepeatingBidirectional) or not layer.return_sequences:
        return False
    inputs = (tf.nest.flatten(node.call_args)[0] for node in layer.inbound_nodes)
    return any(mask_of(tensor) is not None for tensor in inputs)


def _is_stock(layer: Any) -> bool:
    parts = [x for x in (layer, *layer.submodules) if isinstance(x, tf_keras.layers.Layer)]
    functions = [getattr(x, name) for x in parts for name in FUNCTIONS if hasattr(x, name)]
    things = [*map(type, parts), *filter(None, functions)]
    return not any(isinstance(x, tf_keras.layers.Lambda | tf_keras.Model) for x in parts) and all(
        getattr(thing, "__module__", "").startswith(LIBRARIES) for thing in things
    )


def _call(layer: Any, node: Any, live: Container[str]) -> LayerCall:
    def name(tensor: Any) -> str | None:
        return tensor.name if tensor is not None and tensor.op.name in live else None

    inputs = tf.nest.flatten(node.call_args)
    arguments = {key: _named(value) for key, value in node.call_kwargs.items()}
    if not all(map(tf.is_tensor, inputs)):
        arguments["constants"] = True
    return LayerCall(
        stock_name(layer),
        _config(layer, live),
        [tensor.name for tensor in inputs if tf.is_tensor(tensor)],
        list(map(name, tf.nest.flatten(node.outputs))),
        {path: variable for path, variable in _weights(layer) if variable in live},
        {key: value for key, value in arguments.items() if value is not None},
        [name(mask_of(tensor)) for tensor in inputs],
    )


def _named(value: Any) -> Any:
    tensors = tf.nest.flatten(value)
    return [x.name for x in tensors] if tensors and all(map(tf.is_tensor, tensors)) else value


def _config(layer: Any, live: Container[str]) -> dict[str, Any]:
    """With what the class of its version did, where no setting of Keras 2 says so."""
    config = dict(layer.get_config())
    if isinstance(layer, StandaloneBatchNorm):
        readers = [*layer.moving_mean.handle.consumers(), *layer.moving_variance.handle.consumers()]
        writes = [op.name for op in readers if op.type == "AssignSubVariableOp" and op.name in live]
        is_last = layer.axis == [layer.input_spec.ndim - 1]
        config |= {"unbiased": layer.unbiased, "writes": writes, "is_last": is_last}
    if isinstance(layer, CornerUpSampling) and layer.interpolation == "bilinear":
        config["at_corners"] = True
    if summed := getattr(layer.activity_regularizer, "inner", None):
        config["activity_regularizer"] = tf_keras.regularizers.serialize(summed)
        config["activity_summed"] = True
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
