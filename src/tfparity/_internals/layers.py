"""What a check needs of Keras's layers beyond their public interface."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import keras
import tensorflow as tf
from keras.src.backend.tensorflow import rnn
from keras.src.backend.tensorflow.ops import nn


def sublayers(layer: Any, *, recursive: bool = False) -> list[Any]:
    return list(layer._flatten_layers(include_self=False, recursive=recursive))


@contextmanager
def on_each_layer(callback: Callable[[Any], None]) -> Iterator[None]:
    """Tell it of each layer that is made."""
    original = keras.layers.Layer.__new__

    def new(cls: Any, *args: Any, **kwargs: Any) -> Any:
        layer = original(cls, *args, **kwargs)
        callback(layer)
        return layer

    with mock.patch.object(keras.layers.Layer, "__new__", staticmethod(new)):
        yield


def on_each_gradient(callback: Callable[[Any, Any, Any], Any]) -> Any:
    """It gets a tape's target, sources and gradients, and gives the gradients to go on with."""
    differentiate = tf.GradientTape.gradient

    def gradient(tape: Any, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        return callback(target, sources, differentiate(tape, target, sources, *args, **kwargs))

    return mock.patch.object(tf.GradientTape, "gradient", gradient)


@contextmanager
def cpu_kernels() -> Iterator[None]:
    """Keras picks cuDNN's RNNs and channels-first kernels if any GPU is visible, used or not."""
    with (
        mock.patch.object(rnn, "_is_gpu_available", return_value=False),
        mock.patch.object(nn, "_cpu_only", return_value=True),
    ):
        yield
