"""TF1's optimizers that leave alone the rows a sparse gradient does not name.

In the formulas, w is a weight and g its gradient. All of them sum the repeats of an id in a sparse
gradient before the step, which stock Keras does not.
"""

from typing import Any

import keras
import tensorflow as tf

from tfparity.compat.slot_optimizer import LearningRate, Scalars, SlotOptimizer, decayed


@keras.saving.register_keras_serializable("tfparity")
class Momentum(SlotOptimizer):
    """`tf.train.MomentumOptimizer`.

        a = momentum * a + g                         slot "Momentum"
        w -= rate * a                                or, with `nesterov`:
        w -= rate * (g + momentum * a)

    Stock `SGD` accumulates `rate * g`, so a change of rate reaches its steps only gradually. It
    also keeps moving the rows that a sparse gradient leaves out.
    """

    tf1_name = "Momentum"
    settings = ("momentum", "nesterov")

    def __init__(
        self, learning_rate: LearningRate, momentum: float, nesterov: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum, self.nesterov = float(momentum), bool(nesterov)

    def slot_starts(self) -> list[float]:
        return [0.0]

    def scalars(self) -> dict[str, Any]:
        return {"momentum": self.momentum}

    def update_dense(self, handles: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars) -> None:
        weight, velocity = handles
        tf.raw_ops.ResourceApplyMomentum(
            var=weight, accum=velocity, grad=gradient, use_nesterov=self.nesterov, **scalars
        )

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, velocity = rows
        velocity = scalars["momentum"] * velocity + gradient
        step = gradient + scalars["momentum"] * velocity if self.nesterov else velocity
        return [weight - scalars["lr"] * step, velocity]


@keras.saving.register_keras_serializable("tfparity")
class RMSProp(SlotOptimizer):
    """`tf.train.RMSPropOptimizer`, whose `decay` is `rho` here.

        s = rho * s + (1 - rho) * g^2                slot "RMSProp", from 1
        m = rho * m + (1 - rho) * g                  slot "RMSProp_1" if `centered`; else 0
        u = momentum * u + rate * g / sqrt(s - m^2 + epsilon)          the last slot
        w -= u

    Stock `RMSprop` starts s from 0, so its first steps can be hundreds of times larger. Its epsilon
    is 1e-7, and it decays the slots of rows that a sparse gradient leaves out.
    """

    tf1_name = "RMSProp"
    settings = ("rho", "momentum", "epsilon", "centered")

    def __init__(
        self,
        learning_rate: LearningRate,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        centered: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.momentum, self.epsilon = float(rho), float(momentum), float(epsilon)
        self.centered = bool(centered)

    def slot_starts(self) -> list[float]:
        return [1.0, 0.0, 0.0] if self.centered else [1.0, 0.0]

    def scalars(self) -> dict[str, Any]:
        return {"rho": self.rho, "momentum": self.momentum, "epsilon": self.epsilon}

    def update_dense(self, handles: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars) -> None:
        state = {"var": handles[0], "ms": handles[1], "mom": handles[-1]}
        if self.centered:
            tf.raw_ops.ResourceApplyCenteredRMSProp(
                mg=handles[2], grad=gradient, **state, **scalars
            )
        else:
            tf.raw_ops.ResourceApplyRMSProp(grad=gradient, **state, **scalars)

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, square, *means, step = rows
        square = decayed(square, tf.square(gradient), scalars["rho"])
        means = [decayed(mean, gradient, scalars["rho"]) for mean in means]
        variance = square - tf.square(means[0]) if self.centered else square
        scaled = scalars["lr"] * gradient * tf.math.rsqrt(variance + scalars["epsilon"])
        step = scalars["momentum"] * step + scaled
        return [weight - step, square, *means, step]


@keras.saving.register_keras_serializable("tfparity")
class Adagrad(SlotOptimizer):
    """`tf.train.AdagradOptimizer`.

        a += g^2                                     slot "Adagrad"
        w -= rate * g / sqrt(a)

    Stock `Adagrad` adds an epsilon of 1e-7 under the root.
    """

    tf1_name = "Adagrad"
    settings = ("initial_accumulator_value",)

    def __init__(
        self, learning_rate: LearningRate, initial_accumulator_value: float = 0.1, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        if initial_accumulator_value <= 0:
            raise ValueError(
                f"initial_accumulator_value must be positive, not {initial_accumulator_value}"
            )
        self.initial_accumulator_value = float(initial_accumulator_value)

    def slot_starts(self) -> list[float]:
        return [self.initial_accumulator_value]

    def scalars(self) -> dict[str, Any]:
        return {}

    def update_dense(self, handles: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars) -> None:
        weight, squares = handles
        tf.raw_ops.ResourceApplyAdagrad(var=weight, accum=squares, grad=gradient, **scalars)

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, squares = rows
        squares += tf.square(gradient)
        return [weight - scalars["lr"] * gradient * tf.math.rsqrt(squares), squares]


@keras.saving.register_keras_serializable("tfparity")
class Adadelta(SlotOptimizer):
    """`tf.train.AdadeltaOptimizer`.

        s = rho * s + (1 - rho) * g^2                slot "Adadelta"
        u = g * sqrt(d + epsilon) / sqrt(s + epsilon)
        d = rho * d + (1 - rho) * u^2                slot "Adadelta_1"
        w -= rate * u

    Stock `Adadelta` has an epsilon of 1e-7, which makes the first step three times larger, and it
    decays the slots of rows that a sparse gradient leaves out.
    """

    tf1_name = "Adadelta"
    settings = ("rho", "epsilon")

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        rho: float = 0.95,
        epsilon: float = 1e-8,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.epsilon = float(rho), float(epsilon)

    def slot_starts(self) -> list[float]:
        return [0.0, 0.0]

    def scalars(self) -> dict[str, Any]:
        return {"rho": self.rho, "epsilon": self.epsilon}

    def update_dense(self, handles: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars) -> None:
        weight, square, step_square = handles
        tf.raw_ops.ResourceApplyAdadelta(
            var=weight, accum=square, accum_update=step_square, grad=gradient, **scalars
        )

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, square, step_square = rows
        rho, epsilon = scalars["rho"], scalars["epsilon"]
        square = decayed(square, tf.square(gradient), rho)
        step = tf.sqrt(step_square + epsilon) * tf.math.rsqrt(square + epsilon) * gradient
        return [weight - scalars["lr"] * step, square, decayed(step_square, tf.square(step), rho)]


@keras.saving.register_keras_serializable("tfparity")
class Ftrl(SlotOptimizer):
    """`tf.train.FtrlOptimizer`. With p for minus `learning_rate_power`:

        n' = n + g^2                                             slot "Ftrl"
        z += g + 2 * shrinkage * w - (n'^p - n^p) / rate * w     slot "Ftrl_1"
        w = (clip(z, -l1, l1) - z) / (n'^p / rate + 2 * l2)

    Stock `Ftrl` agrees on dense gradients, but sets to zero the rows that a sparse gradient
    leaves out.
    """

    tf1_name = "Ftrl"
    settings = (
        "learning_rate_power",
        "initial_accumulator_value",
        "l1_regularization_strength",
        "l2_regularization_strength",
        "l2_shrinkage_regularization_strength",
    )

    def __init__(
        self,
        learning_rate: LearningRate,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        l2_shrinkage_regularization_strength: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.learning_rate_power = float(learning_rate_power)
        self.initial_accumulator_value = float(initial_accumulator_value)
        self.l1_regularization_strength = float(l1_regularization_strength)
        self.l2_regularization_strength = float(l2_regularization_strength)
        self.l2_shrinkage_regularization_strength = float(l2_shrinkage_regularization_strength)
        if learning_rate_power > 0:
            raise ValueError(f"learning_rate_power must not be positive: {learning_rate_power}")
        for name in self.settings[1:]:
            if getattr(self, name) < 0:
                raise ValueError(f"{name} must not be negative: {getattr(self, name)}")

    def slot_starts(self) -> list[float]:
        return [self.initial_accumulator_value, 0.0]

    def scalars(self) -> dict[str, Any]:
        return {
            "l1": self.l1_regularization_strength,
            "l2": self.l2_regularization_strength,
            "l2_shrinkage": self.l2_shrinkage_regularization_strength,
            "lr_power": self.learning_rate_power,
        }

    def update_dense(self, handles: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars) -> None:
        weight, squares, linear = handles
        tf.raw_ops.ResourceApplyFtrlV2(
            var=weight, accum=squares, linear=linear, grad=gradient, **scalars
        )

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        weight, old_squares, linear = rows
        rate, l1, power = scalars["lr"], scalars["l1"], -scalars["lr_power"]
        squares = old_squares + tf.square(gradient)
        shrunk = gradient + 2 * scalars["l2_shrinkage"] * weight
        linear += shrunk - (squares**power - old_squares**power) / rate * weight
        quadratic = squares**power / rate + 2 * scalars["l2"]
        weight = tf.where(tf.abs(linear) <= l1, 0 * l1, (l1 * tf.sign(linear) - linear) / quadratic)
        return [weight, squares, linear]
