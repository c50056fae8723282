"""Hold each layer of a lifted network to the ops that it claims, without the emitter."""

from operator import attrgetter

import keras
import numpy as np

from tfparity import compat
from tfparity.graph.simplify.running import run
from tfparity.graph.simplify.values import Input, Op
from tfparity.model.blocks import Layer, Unknown


def built(value):
    match value:
        case Layer(kind, settings):
            settings = {key: built(each) for key, each in settings.items()}
            if kind.startswith("ops."):
                return lambda x: getattr(keras.ops, kind[4:])(x, **settings)
            module = compat if kind.startswith("compat.") else keras.layers
            return getattr(module, kind.removeprefix("compat."))(**settings)
        case Unknown():
            return 0.5
        case str() if value.startswith("compat."):
            return getattr(compat, value.removeprefix("compat."))
        case list():
            return [built(each) for each in value]
    return value


def called(layer, tensors):
    def given(value):
        if isinstance(value, list):
            return [given(each) for each in value]
        return tensors[value] if isinstance(value, Op | Input) else value

    made, inputs = built(layer), given(list(layer.inputs))
    arguments = {key: given(value) for key, value in layer.arguments.items()}
    inputs = inputs if inputs[1:] else inputs[0]
    made(inputs, **arguments)
    for key, stored in layer.weights.items():
        attrgetter(key)(made).assign(stored.value)
    return keras.tree.flatten(made(inputs, **arguments))


def problems(network, given):
    """What the layers get wrong in inference. Those with noise or batch statistics are left out."""
    blocks = [block for block in network.blocks if block.layer]
    edges = {x: None for block in blocks for x in (*block.layer.reads, *block.outputs)}
    tensors = dict(zip(edges, run(list(edges), given, "inference"), strict=True)) if edges else {}
    for block in blocks:
        layer = block.layer
        if network.modes == ("training",) and "BatchNormalization" in layer.kind:
            continue
        if "Dropout" in layer.kind and (layer.arguments or network.modes == ("training",)):
            continue
        results = called(layer, tensors)
        for value, result in zip(layer.outputs or block.outputs, results, strict=True):
            if value is not None:
                wanted = np.asarray(tensors[value])
                bound = 1e-4 * max(np.abs(wanted).max(), 1e-3)
                if (
                    result.shape != wanted.shape
                    or not np.abs(np.float64(result) - wanted).max() <= bound
                ):
                    yield f"{block.name}: {layer.kind} {layer.settings} differs from its ops"
