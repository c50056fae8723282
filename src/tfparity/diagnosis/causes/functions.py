"""The activations that can be recognised from their values."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfparity import compat
from tfparity.diagnosis.diff.comparison import attempt
from tfparity.graph.flow import Array
from tfparity.measure import gap, peak


class Function(NamedTuple):
    name: str
    apply: Callable[[Any], Any]
    spelling: str  # as an `activation` argument
    difference: str | None = None


def _stock(name: str, title: str = "", difference: str | None = None) -> Function:
    return Function(title or name, keras.activations.get(name), f'"{name}"', difference)


NONE = Function("no activation", keras.activations.linear, "None")
FUNCTIONS = [
    NONE,
    *map(_stock, ["relu", "tanh", "sigmoid", "softmax", "log_softmax", "relu6", "elu", "selu"]),
    *map(_stock, ["softplus", "softsign", "silu", "exponential", "mish", "hard_silu"]),
    _stock("leaky_relu", "leaky_relu with slope 0.2", "leaky-relu-slope"),
    _stock("gelu", "the exact gelu", "gelu-form"),
    _stock("hard_sigmoid", "hard_sigmoid with slope 1/6", "hard-sigmoid"),
    Function(
        "the tanh form of gelu",
        partial(keras.activations.gelu, approximate=True),
        "lambda x: keras.activations.gelu(x, approximate=True)",
        "gelu-form",
    ),
    Function(
        "hard_sigmoid with slope 0.2",
        compat.hard_sigmoid,
        "tfparity.compat.hard_sigmoid",
        "hard-sigmoid",
    ),
]


def leaky(slope: float) -> Function:
    return Function(
        f"leaky_relu with slope {slope:g}",
        partial(tf.nn.leaky_relu, alpha=slope),
        f"keras.layers.LeakyReLU({slope:g})",
        "leaky-relu-slope",
    )


def recognise(function: Callable[[Array], Any], shape: tuple[int, ...] = (4, 8)) -> Function | None:
    """Which one it is, by its values on numbers that tell them all apart."""
    x = np.resize(np.array([-8, 0.7, -1.3, 8, 2.7, -0.4, -2.7], "f"), list(shape))
    y = attempt(lambda: np.asarray(function(x), np.float32))
    if y is None or y.shape != x.shape or not np.isfinite(y).all():
        return None
    slope = round(float(y.flat[0] / x.flat[0]), 6)
    known = [*FUNCTIONS, *([leaky(slope)] if 0 < slope < 1 else [])]
    fits = (f for f in known if gap(np.asarray(f.apply(tf.constant(x))), y) <= 2e-6 * peak(y))
    return next(fits, None)


def of_setting(activation: Any) -> Function:
    """The activation that a layer holds."""
    name = getattr(activation, "__name__", type(activation).__name__)
    known = recognise(lambda x: activation(tf.constant(x)))
    return known or Function(name, activation, name)
