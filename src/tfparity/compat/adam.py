"""`tf.train.AdamOptimizer`."""

import functools
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfparity.compat.slot_optimizer import LearningRate, Scalars, SlotOptimizer

NEGLIGIBLE = 2.0**-54  # one minus a smaller power is one, even in float64
MOST_POWERS = 2**20  # reaches NEGLIGIBLE for any beta up to 0.99996


@keras.saving.register_keras_serializable("tfparity")
class Adam(SlotOptimizer):
    """`tf.train.AdamOptimizer`. At step t, counted from 1:

        m = beta_1 * m + (1 - beta_1) * g            slot "Adam"
        v = beta_2 * v + (1 - beta_2) * g^2          slot "Adam_1"
        w -= rate * sqrt(1 - beta_2^t) / (1 - beta_1^t) * m / (sqrt(v) + epsilon)

    Stock Keras has the same formula, but its epsilon is 1e-7, it squares the repeats of an id in
    a sparse gradient before summing them, and it rounds the powers differently. Here they follow
    from `iterations`, so set that to TF1's step count when you copy the slots.
    """

    tf1_name = "Adam"
    settings = ("beta_1", "beta_2", "epsilon")

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        if not all(0 <= np.float32(beta) < 1 for beta in (beta_1, beta_2)):
            raise ValueError(f"beta_1 and beta_2 must be in [0, 1), not {beta_1} and {beta_2}")
        self.beta_1, self.beta_2, self.epsilon = float(beta_1), float(beta_2), float(epsilon)

    def slot_starts(self) -> list[float]:
        return [0.0, 0.0]

    def scalars(self) -> dict[str, Any]:
        steps_done = tf.convert_to_tensor(self.iterations)
        return {
            "beta1_power": beta_power(self.beta_1, steps_done),
            "beta2_power": beta_power(self.beta_2, steps_done),
            "beta1": self.beta_1,
            "beta2": self.beta_2,
            "epsilon": self.epsilon,
        }

    def update_dense(self, handles: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars) -> None:
        weight, m, v = handles
        tf.raw_ops.ResourceApplyAdam(var=weight, m=m, v=v, grad=gradient, **scalars)

    def update_sparse(
        self, state: list[tf.Variable], gradient: tf.IndexedSlices, scalars: Scalars
    ) -> None:
        # Alone among TF1's optimizers, Adam also moves the rows that the gradient leaves out.
        dense = tf.math.unsorted_segment_sum(gradient.values, gradient.indices, state[0].shape[0])
        self.update_dense([each.handle for each in state], dense, scalars)


def beta_power(beta: float, steps_done: tf.Tensor) -> tf.Tensor:
    """What TF1's `beta1_power` or `beta2_power` holds after so many steps.

    TF1 multiplies in float32 once a step. `pow` rounds otherwise, and `1 - power` magnifies the
    difference to 1e-5 of an early step, so the same products are looked up instead.
    """
    powers = _powers(beta)
    index = tf.minimum(steps_done, len(powers) - 1)
    power = tf.gather(powers, index)
    if len(powers) == MOST_POWERS:
        power *= tf.pow(np.float32(beta), tf.cast(steps_done - index, tf.float32))
    return power


@functools.lru_cache(maxsize=16)
def _powers(beta: float) -> NDArray[np.float32]:
    factor = np.float32(beta)
    count = math.ceil(math.log(NEGLIGIBLE, max(float(factor), NEGLIGIBLE))) + 1
    return np.cumprod(np.full(min(count, MOST_POWERS), factor), dtype=np.float32)
