"""The optimizers of Keras 2.2 that do not count steps. w is a weight and g its gradient."""

from typing import Any

import keras
import tensorflow as tf

from tfparity.compat.keras2_optimizer import Keras2Optimizer
from tfparity.compat.slot_optimizer import LearningRate, Scalars, decayed


@keras.saving.register_keras_serializable("tfparity")
class Keras2SGD(Keras2Optimizer):
    """Keras 2.2's `SGD`.

        v = momentum * v - rate * g                  slot "velocity"
        w += v                                       or, with `nesterov`:
        w += momentum * v - rate * g

    Stock `SGD` ignores `decay`, and its `clipnorm` clips each gradient alone.
    """

    slot_names = ("velocity",)
    settings = ("momentum", "nesterov")

    def __init__(
        self,
        learning_rate: LearningRate = 0.01,
        momentum: float = 0.0,
        decay: float = 0.0,
        nesterov: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, decay, **kwargs)
        self.momentum, self.nesterov = float(momentum), bool(nesterov)

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, velocity = rows
        momentum, step = scalars["momentum"], scalars["lr"] * gradient
        velocity = momentum * velocity - step
        weight = weight + momentum * velocity - step if self.nesterov else weight + velocity
        return [weight, velocity]


@keras.saving.register_keras_serializable("tfparity")
class Keras2RMSprop(Keras2Optimizer):
    """Keras 2.2's `RMSprop`.

        s = rho * s + (1 - rho) * g^2                slot "square"
        w -= rate * g / (sqrt(s) + epsilon)

    Stock `RMSprop` adds epsilon under the root, which shortens the steps of small gradients.
    """

    slot_names = ("square",)
    settings = ("rho", "epsilon")

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        rho: float = 0.9,
        epsilon: float = 1e-7,
        decay: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, decay, **kwargs)
        self.rho, self.epsilon = float(rho), float(epsilon)

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, square = rows
        square = decayed(square, tf.square(gradient), scalars["rho"])
        return [weight - scalars["lr"] * gradient / (tf.sqrt(square) + scalars["epsilon"]), square]


@keras.saving.register_keras_serializable("tfparity")
class Keras2Adagrad(Keras2Optimizer):
    """Keras 2.2's `Adagrad`, and with `initial_accumulator_value=0.1` that of `tf.keras` 2.10.

        a += g^2                                     slot "squares", from 0
        w -= rate * g / (sqrt(a) + epsilon)

    Stock `Adagrad` starts a from 0.1, adds epsilon under the root, and has a rate of 0.001.
    """

    slot_names = ("squares",)
    settings = ("epsilon", "initial_accumulator_value")

    def __init__(
        self,
        learning_rate: LearningRate = 0.01,
        epsilon: float = 1e-7,
        decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, decay, **kwargs)
        self.epsilon = float(epsilon)
        self.initial_accumulator_value = float(initial_accumulator_value)

    def slot_starts(self) -> list[float]:
        return [self.initial_accumulator_value]

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, squares = rows
        squares += tf.square(gradient)
        step = scalars["lr"] * gradient / (tf.sqrt(squares) + scalars["epsilon"])
        return [weight - step, squares]


@keras.saving.register_keras_serializable("tfparity")
class Keras2Adadelta(Keras2Optimizer):
    """Keras 2.2's `Adadelta`.

        s = rho * s + (1 - rho) * g^2                slot "square"
        u = g * sqrt(d + epsilon) / sqrt(s + epsilon)
        d = rho * d + (1 - rho) * u^2                slot "step_square"
        w -= rate * u

    Stock `Adadelta` has a rate of 0.001, not 1.
    """

    slot_names = ("square", "step_square")
    settings = ("rho", "epsilon")

    def __init__(
        self,
        learning_rate: LearningRate = 1.0,
        rho: float = 0.95,
        epsilon: float = 1e-7,
        decay: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, decay, **kwargs)
        self.rho, self.epsilon = float(rho), float(epsilon)

    def scalars(self) -> dict[str, Any]:
        # Here alone, Keras 2.2 subtracts in Python, before the rounding to float32.
        return {**super().scalars(), "rest": 1 - self.rho}

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, square, step_square = rows
        rho, rest, epsilon = scalars["rho"], scalars["rest"], scalars["epsilon"]
        square = rho * square + rest * tf.square(gradient)
        step = gradient * tf.sqrt(step_square + epsilon) / tf.sqrt(square + epsilon)
        return [weight - scalars["lr"] * step, square, rho * step_square + rest * tf.square(step)]
