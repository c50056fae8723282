"""The private names of `tf_keras` that tracing a Keras 2 model needs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import tensorflow as tf
import tf_keras
from tensorflow.python.util.tf_export import get_symbol_from_name
from tf_keras.protobuf.saved_metadata_pb2 import SavedMetadata
from tf_keras.src import backend
from tf_keras.src.engine import training_v1
from tf_keras.src.layers.normalization.batch_normalization_v1 import (
    BatchNormalization as BatchNormalizationV1,
)
from tf_keras.src.layers.preprocessing.index_lookup import IndexLookup
from tf_keras.src.optimizers import optimizer_v1 as standalone_optimizers
from tf_keras.src.saving.legacy.hdf5_format import preprocess_weights_for_loading
from tf_keras.src.utils import version_utils

__all__ = [
    "BatchNormalizationV1",
    "SavedMetadata",
    "is_op_function",
    "mask_of",
    "noting_compile",
    "optimizer_config",
    "plain_tracing",
    "preprocess_weights_for_loading",
    "standalone_optimizers",
]


@contextmanager
def plain_tracing(phase: Any) -> Iterator[None]:
    """Hand every layer this learning phase, and keep RNNs from choosing a kernel."""
    never = property(lambda _: False, lambda _, __: None)
    loop = backend.rnn

    def whole_loop(*arguments: Any, **named: Any) -> Any:
        """TF1's `TensorArray` cannot be written twice at one place, as the last output would be."""
        return loop(*arguments, **named | {"return_all_outputs": True})

    with ExitStack() as undo:
        undo.enter_context(_swapping_back())
        undo.enter_context(patch.object(IndexLookup, "vocabulary_size", _vocabulary_size))
        undo.enter_context(patch.object(backend, "rnn", whole_loop))
        undo.enter_context(patch.object(backend, "global_learning_phase_is_set", lambda: True))
        undo.enter_context(patch.object(backend, "learning_phase", lambda: phase))
        for layer in (tf_keras.layers.LSTM, tf_keras.layers.GRU):
            undo.enter_context(patch.object(layer, "_could_use_gpu_kernel", never, create=True))
        yield


def _vocabulary_size(layer: Any) -> int:
    """As a number. In a graph it would be a tensor, which cannot be the width of an encoding."""
    words = getattr(layer.lookup_table._initializer, "_keys", None)
    return int(0 if words is None else words.shape[0]) + int(layer._token_start_index())


@contextmanager
def _swapping_back() -> Iterator[None]:
    """In a graph, `tf_keras` gives each class TF1's base class, which breaks its eager objects."""
    swap, bases = version_utils.swap_class, dict[type, tuple[type, ...]]()

    def noting_swap(cls: type, *others: Any) -> Any:
        bases.setdefault(cls, cls.__bases__)
        return swap(cls, *others)

    try:
        with patch.object(version_utils, "swap_class", noting_swap):
            yield
    finally:
        for cls, before in reversed(bases.items()):
            if cls.__bases__ != before:
                cls.__bases__ = before


def noting_compile(note: Callable[..., None]) -> Any:
    """Within it, `compile` only passes the model and its arguments to `note`."""
    return patch.object(training_v1.Model, "compile", note)


def optimizer_config(optimizer: Any) -> dict[str, Any]:
    """As `get_config`, which cannot read a variable of a graph that has not been run."""

    def first_value(value: Any) -> Any:
        if isinstance(value, str):  # the older optimizers pass a name
            value = optimizer._hyper[value]
        if isinstance(value, tf_keras.optimizers.schedules.LearningRateSchedule):
            return {"class_name": type(value).__name__, "config": value.get_config()}
        is_variable = isinstance(value, tf.Variable)
        return tf.get_static_value(value.initial_value).item() if is_variable else value

    with patch.dict(vars(optimizer), _serialize_hyperparameter=first_value):
        return dict(optimizer.get_config())


def mask_of(tensor: Any) -> Any:
    return getattr(tensor, "_keras_mask", None)


def is_op_function(name: str) -> bool:
    """Whether Keras can have recorded `tf.NAME` as a layer. Such a function only adds ops."""
    function = get_symbol_from_name(name)
    return hasattr(function, "_tf_fallback_dispatchers") and function not in (
        tf.print,
        tf.py_function,
        tf.numpy_function,
    )
