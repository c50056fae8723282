"""What the optimizers of Keras 2.2 share: `decay` and their clipping."""

from typing import Any

import tensorflow as tf

from tfparity.compat.slot_optimizer import LearningRate, PlainOptimizer


class Keras2Optimizer(PlainOptimizer):
    """At step t, counted from 0, the rate is `learning_rate / (1 + decay * t)`.

    As in Keras 2.2, `clipnorm` bounds the norm of all gradients together, so it is another name
    for `global_clipnorm`, and `clipvalue` may follow it.
    """

    def __init__(
        self,
        learning_rate: LearningRate,
        decay: float = 0.0,
        clipnorm: float | None = None,
        global_clipnorm: float | None = None,
        clipvalue: float | None = None,
        **kwargs: Any,
    ) -> None:
        if clipnorm is not None and global_clipnorm is not None:
            raise ValueError("clipnorm and global_clipnorm are the same setting here: give one")
        if decay < 0:
            raise ValueError(f"decay must not be negative: {decay}")
        norm = global_clipnorm if clipnorm is None else clipnorm
        super().__init__(learning_rate, global_clipnorm=norm, **kwargs)
        self.clipvalue = clipvalue  # Keras 3 takes only one kind of clipping
        self.decay = float(decay)

    def scalars(self) -> dict[str, Any]:
        return {name: float(getattr(self, name)) for name in self.settings}

    def steps_done(self) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(self.iterations), tf.float32)

    def _clip_gradients(self, grads: list[Any]) -> list[Any]:
        # The repeats of an id in a sparse gradient are summed for the norm, but clipped one by one.
        if (self.global_clipnorm or 0) > 0:
            norm = tf.linalg.global_norm([tf.convert_to_tensor(g) for g in grads])
            grads = list(tf.clip_by_global_norm(grads, self.global_clipnorm, norm)[0])
        if self.clipvalue is not None and self.clipvalue > 0:
            grads = [tf.clip_by_value(g, -self.clipvalue, self.clipvalue) for g in grads]
        return grads

    def _backend_update_step(
        self, grads: list[Any], trainable_variables: list[Any], learning_rate: Any
    ) -> None:
        rate = tf.cast(tf.convert_to_tensor(learning_rate), tf.float32)
        if self.decay:
            rate *= 1 / (1 + self.decay * self.steps_done())
        super()._backend_update_step(grads, trainable_variables, rate)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "decay": self.decay}
