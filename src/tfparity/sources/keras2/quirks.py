"""What a version did that its layers' classes do not show, and what cannot be known of it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tf_keras import layers

from tfparity.errors import InputError
from tfparity.graph.editing import Editor
from tfparity.sources.keras2.versions import Version
from tfparity.sources.keras2.weights import Listed, Pairs, Weights, stock_name

CONVOLUTIONS = ("Conv1D", "Conv2D", "Conv3D")
AUGMENTING = [kind for name, kind in vars(layers).items() if name.startswith("Random")]


class Augments(InputError):
    """The model has a layer that augments images. The message is its class."""

    @staticmethod
    def refuse(layer: Any, inputs: Any, training: Any = None) -> Any:
        raise Augments(type(layer).__name__)


class SummedActivity(tf_keras.regularizers.Regularizer):
    """`tf_keras` divides an activity penalty by the number of rows. Keras up to 2.3 did not."""

    def __init__(self, inner: Any) -> None:
        self.inner = tf_keras.regularizers.get(inner)

    def __call__(self, x: Any) -> Any:
        return self.inner(x) * tf.cast(tf.shape(x)[0], x.dtype)

    def get_config(self) -> dict[str, Any]:
        return {"inner": tf_keras.regularizers.serialize(self.inner)}


def adapted_weights(model: Any, pairs: Pairs, version: Version) -> Pairs:
    """Theano convolves with the kernel flipped, and pads strided windows otherwise."""
    if version.backend != "theano":
        return pairs
    flipped = set()
    for layer in model.submodules:
        kind, window = stock_name(layer), getattr(layer, "kernel_size", None)
        sizes = window or getattr(layer, "pool_size", ())
        uneven = sizes and (max(layer.strides) > 1 or not all(size % 2 for size in sizes))
        if (uneven and layer.padding == "same") or ("Conv" in kind and kind not in CONVOLUTIONS):
            raise InputError(
                f"the file is Theano's, whose {layer.name} TensorFlow cannot reproduce"
            )
        if kind in CONVOLUTIONS:
            flipped.add(layer.kernel.name)
    return [
        (v, np.flip(array, (*range(array.ndim - 2),)) if v.name in flipped else array)
        for v, array in pairs
    ]


def fix_adapted_statistics(graph_def: Any, model: Any, pairs: Pairs) -> None:
    """`Normalization` computes with constants, which it copies from its weights when they load."""
    arrays, fixed = {variable.name: array for variable, array in pairs}, dict[str, Any]()
    for layer in model.submodules:
        if isinstance(layer, layers.Normalization) and layer.weights:
            statistics = layer.adapt_mean, layer.adapt_variance
            layer.input_mean, layer.input_variance = (arrays[each.name] for each in statistics)
            fixed |= {each.op.name: (arrays[each.name], each.dtype) for each in statistics}
    editor = Editor(graph_def.node, in_function=False)
    for node in [x for x in graph_def.node if x.op == "ReadVariableOp" and x.input[0] in fixed]:
        array, dtype = fixed[node.input[0]]
        editor.replace(
            node, "Identity", [editor.constant(f"{node.name}/value", array, dtype)], T=dtype
        )


def freeze_as_trained(model: Any, weights: Weights) -> None:
    """Standalone Keras did not save that a nested model was frozen. Its lack of slots tells."""
    if not isinstance(weights, Listed) or weights.has_slots_for(model.trainable_weights):
        return
    nested = [layer for layer in model.submodules if isinstance(layer, tf_keras.Model)]
    for frozen in (*([each] for each in nested), nested):
        fixed = {variable.name for each in frozen for variable in each.weights}
        if weights.has_slots_for([v for v in model.trainable_weights if v.name not in fixed]):
            for each in frozen:
                each.trainable = False
            return


def version_notes(model: Any, version: Version, *, trains: bool) -> Iterator[str]:
    norms = [layer for layer in model.submodules if stock_name(layer) == "BatchNormalization"]
    if trains and norms and version.standalone and version.number >= (2, 1, 3):
        yield (
            f"Keras {version.text} updated batch norm's statistics from counters that it did not "
            "save; here they are plain moving averages of the mean and the unbiased variance"
        )
    if version.text == "2.2.4-tf" and not all(layer.trainable for layer in norms):
        yield (
            "the file may be from TensorFlow 1.13 to 2.1; as in TensorFlow 2, a frozen batch norm "
            "is taken to use its moving statistics in training too"
        )
