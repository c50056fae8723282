"""The activations that a rule can recognise from their values."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfparity import compat
from tfparity.diagnosis.divergence import Frontier
from tfparity.diagnosis.rules.evidence import constants_near


class Function(NamedTuple):
    name: str
    apply: Callable[[Any], Any]
    spelling: str  # as an `activation` argument
    difference: str | None = None


def _stock(name: str, title: str = "", difference: str | None = None) -> Function:
    return Function(title or name, keras.activations.get(name), f'"{name}"', difference)


def _tanh_gelu(x: Any) -> Any:
    return keras.activations.gelu(x, approximate=True)


FUNCTIONS = [
    *map(_stock, ["relu", "tanh", "sigmoid", "softmax", "log_softmax", "relu6", "elu", "selu"]),
    *map(_stock, ["softplus", "softsign", "silu", "exponential", "mish", "hard_silu"]),
    _stock("leaky_relu", "leaky_relu with slope 0.2", "leaky-relu-slope"),
    _stock("gelu", "the exact gelu", "gelu-form"),
    _stock("hard_sigmoid", "hard_sigmoid with slope 1/6", "hard-sigmoid"),
    Function(
        "l2_normalize", partial(tf.nn.l2_normalize, axis=-1), "keras.layers.UnitNormalization()"
    ),
    Function(
        "the tanh form of gelu",
        _tanh_gelu,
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


def candidates(side: Frontier) -> list[Function]:
    """The known functions, and a leaky ReLU for each slope that this side's next ops hold."""
    slopes = [c for c in constants_near(side.flow, side.telling(3)) if 0 < c < 1]
    return [*FUNCTIONS, *map(_leaky, slopes)]


def _leaky(slope: float) -> Function:
    return Function(
        f"leaky_relu with slope {slope:g}",
        lambda x: tf.nn.leaky_relu(x, slope),
        f"keras.layers.LeakyReLU({slope:g})",
        "leaky-relu-slope",
    )


def name_of(activation: Any) -> str:
    known = next((f.name for f in FUNCTIONS if f.apply is activation), None)
    name = known or getattr(activation, "__name__", type(activation).__name__)
    return "no activation" if name == "linear" else name
