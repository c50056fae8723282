"""Keras 2.2's Adam and its kin. w is a weight, g its gradient, and t the step, counted from 1."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfparity.compat.keras2_optimizer import Keras2Optimizer
from tfparity.compat.slot_optimizer import LearningRate, Scalars, decayed


class _WithMoments(Keras2Optimizer):
    def __init__(
        self,
        learning_rate: LearningRate = 0.002,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        decay: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, decay, **kwargs)
        if not (0 <= beta_1 < 1 and 0 <= beta_2 < 1):
            raise ValueError(f"beta_1 and beta_2 must be in [0, 1), not {beta_1} and {beta_2}")
        self.beta_1, self.beta_2, self.epsilon = float(beta_1), float(beta_2), float(epsilon)

    def scalars(self) -> dict[str, Any]:
        step = self.steps_done() + 1
        return {
            **super().scalars(),
            "unbiased_1": 1 - tf.pow(self.beta_1, step),
            "unbiased_2": 1 - tf.pow(self.beta_2, step),
        }


@keras.saving.register_keras_serializable("tfparity")
class Keras2Adam(_WithMoments):
    """Keras 2.2's `Adam`.

        m = beta_1 * m + (1 - beta_1) * g            slot "m"
        v = beta_2 * v + (1 - beta_2) * g^2          slot "v"
        w -= rate * sqrt(1 - beta_2^t) / (1 - beta_1^t) * m / (sqrt(v) + epsilon)

    With `amsgrad`, the largest v so far (slot "vhat") stands under the root. Stock `Adam` ignores
    `decay`, and squares the repeats of an id in a sparse gradient before summing them.
    """

    settings = ("beta_1", "beta_2", "epsilon", "amsgrad")

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        decay: float = 0.0,
        amsgrad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, decay, **kwargs)
        self.amsgrad = bool(amsgrad)
        self.slot_names = ("m", "v", "vhat") if amsgrad else ("m", "v")

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, m, v, *largest = rows
        m = decayed(m, gradient, scalars["beta_1"])
        v = decayed(v, tf.square(gradient), scalars["beta_2"])
        largest = [tf.maximum(each, v) for each in largest]
        rate = scalars["lr"] * (tf.sqrt(scalars["unbiased_2"]) / scalars["unbiased_1"])
        root = tf.sqrt(largest[0] if self.amsgrad else v)
        return [weight - rate * m / (root + scalars["epsilon"]), m, v, *largest]


@keras.saving.register_keras_serializable("tfparity")
class Keras2Adamax(_WithMoments):
    """Keras 2.2's `Adamax`.

        m = beta_1 * m + (1 - beta_1) * g            slot "m"
        u = max(beta_2 * u, |g|)                     slot "u"
        w -= rate / (1 - beta_1^t) * m / (u + epsilon)

    Stock `Adamax` ignores `decay`, and has a rate of 0.001, not 0.002.
    """

    slot_names = ("m", "u")
    settings = ("beta_1", "beta_2", "epsilon")

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, m, u = rows
        m = decayed(m, gradient, scalars["beta_1"])
        u = tf.maximum(scalars["beta_2"] * u, tf.abs(gradient))
        rate = scalars["lr"] / scalars["unbiased_1"]
        return [weight - rate * m / (u + scalars["epsilon"]), m, u]


@keras.saving.register_keras_serializable("tfparity")
class Keras2Nadam(_WithMoments):
    """Keras 2.2's `Nadam`. With u(t) = beta_1 * (1 - 0.96^(t * schedule_decay) / 2), and p for
    u(1) * ... * u(t), which is kept in `m_schedule`:

        m = beta_1 * m + (1 - beta_1) * g            slot "m"
        v = beta_2 * v + (1 - beta_2) * g^2          slot "v"
        n = (1 - u(t)) * g / (1 - p) + u(t + 1) * m / (1 - p * u(t + 1))
        w -= rate * n / (sqrt(v / (1 - beta_2^t)) + epsilon)

    Stock `Nadam` has a `schedule_decay` of 1, with no argument for it, and a rate of 0.001.
    """

    slot_names = ("m", "v")
    settings = ("beta_1", "beta_2", "epsilon", "schedule_decay")

    def __init__(
        self,
        learning_rate: LearningRate = 0.002,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, **kwargs)
        self.schedule_decay = float(schedule_decay)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self.m_schedule = self.add_variable(
                (), "ones", "float32", "only_first_replica", name="m_schedule"
            )

    def scalars(self) -> dict[str, Any]:
        step = self.steps_done() + 1
        now, following = (
            self.beta_1 * (1 - 0.5 * tf.pow(0.96, t * self.schedule_decay))
            for t in (step, step + 1)
        )
        product = tf.convert_to_tensor(self.m_schedule) * now
        self.m_schedule.assign(product)
        return {**super().scalars(), "now": now, "next": following, "product": product}

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, m, v = rows
        now, following, product = scalars["now"], scalars["next"], scalars["product"]
        m = decayed(m, gradient, scalars["beta_1"])
        v = decayed(v, tf.square(gradient), scalars["beta_2"])
        ahead = (1 - now) * (gradient / (1 - product)) + following * (m / (1 - product * following))
        root = tf.sqrt(v / scalars["unbiased_2"])
        return [weight - scalars["lr"] * ahead / (root + scalars["epsilon"]), m, v]
