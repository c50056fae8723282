"""The optimizer and the warm-up of BERT's `optimization.py`, which many models copied."""

import re
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.optimizers.schedules import LearningRateSchedule

from tfparity.compat.slot_optimizer import LearningRate, PlainOptimizer, Scalars


@keras.saving.register_keras_serializable("tfparity")
class AdamWeightDecay(PlainOptimizer):
    """BERT's `AdamWeightDecayOptimizer`.

        m = beta_1 * m + (1 - beta_1) * g            slot "adam_m"
        v = beta_2 * v + (1 - beta_2) * g^2          slot "adam_v"
        w -= rate * (m / (sqrt(v) + epsilon) + weight_decay * w)

    A weight is not decayed if its `path` holds one of the regular expressions in `exclude`.

    Stock `AdamW` corrects the bias of m and v, so its first step is a third as long, and a saved
    one forgets which weights it spared.
    """

    slot_names = ("adam_m", "adam_v")
    settings = ("beta_1", "beta_2", "epsilon", "exclude")

    def __init__(
        self,
        learning_rate: LearningRate,
        weight_decay: float | None = None,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-6,
        exclude: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, weight_decay=weight_decay, **kwargs)
        self.beta_1, self.beta_2, self.epsilon = float(beta_1), float(beta_2), float(epsilon)
        self.exclude = (exclude,) if isinstance(exclude, str) else tuple(exclude)

    def scalars(self) -> dict[str, Any]:
        # BERT subtracts in Python, before the rounding to float32.
        return {
            "beta_1": self.beta_1,
            "rest_1": 1 - self.beta_1,
            "beta_2": self.beta_2,
            "rest_2": 1 - self.beta_2,
            "epsilon": self.epsilon,
        }

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, m, v = rows  # Keras has already decayed the weight
        m = scalars["beta_1"] * m + scalars["rest_1"] * gradient
        v = scalars["beta_2"] * v + scalars["rest_2"] * tf.square(gradient)
        return [weight - scalars["lr"] * (m / (tf.sqrt(v) + scalars["epsilon"])), m, v]

    def _is_excluded_from_weight_decay(self, variable: Any) -> bool:
        path = getattr(variable, "path", variable.name)
        spared = any(re.search(pattern, path) for pattern in self.exclude)
        return spared or bool(super()._is_excluded_from_weight_decay(variable))

    # Loading may give a weight another path, so the choice itself is saved with the slots.
    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self.built:
            store["decayed"] = np.array(list(self._weight_decay_by_var_key.values()), bool)

    def load_own_variables(self, store: Any) -> None:
        saved = {key: store[key] for key in list(store.keys())}
        decayed = saved.pop("decayed", None)
        super().load_own_variables(saved)
        if decayed is not None and len(saved) == len(self.variables):
            choices = self._weight_decay_by_var_key
            choices.update(zip(list(choices), np.asarray(decayed).tolist(), strict=True))


@keras.saving.register_keras_serializable("tfparity")
class WarmUp(LearningRateSchedule):
    """BERT's warm-up. At step t, counted from 0:

        learning_rate * t / warmup_steps             while t < warmup_steps
        after(t), or else learning_rate              from then on

    So the first step moves nothing, and the clock of `after` runs during the warm-up too. Of the
    stock schedules only `CosineDecay` warms up, and it starts its clock afterwards.
    """

    def __init__(
        self, learning_rate: float, warmup_steps: int, after: LearningRateSchedule | None = None
    ) -> None:
        if warmup_steps < 0:
            raise ValueError(f"warmup_steps must not be negative: {warmup_steps}")
        self.learning_rate, self.warmup_steps = float(learning_rate), int(warmup_steps)
        self.after = after

    def __call__(self, step: Any) -> tf.Tensor:
        step = keras.ops.convert_to_tensor(step)
        later = self.learning_rate if self.after is None else self.after(step)
        share = tf.cast(step, tf.float32) / max(self.warmup_steps, 1)
        warming = tf.cast(step, tf.int64) < self.warmup_steps
        return tf.where(warming, self.learning_rate * share, tf.cast(later, tf.float32))

    def get_config(self) -> dict[str, Any]:
        return {
            "learning_rate": self.learning_rate,
            "warmup_steps": self.warmup_steps,
            "after": keras.saving.serialize_keras_object(self.after),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "WarmUp":
        return cls(**{**config, "after": keras.saving.deserialize_keras_object(config["after"])})
