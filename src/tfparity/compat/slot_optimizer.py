"""What TF1's optimizers share: named slots, float32 settings, and sparse gradients."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

type LearningRate = (
    float | keras.optimizers.schedules.LearningRateSchedule | Callable[[], tf.Tensor]
)

# The scalars of one step, under the names that the fused kernel gives its arguments.
type Scalars = dict[str, tf.Tensor]


class SlotOptimizer(keras.optimizers.Optimizer):
    """An optimizer whose state is what a TF1 checkpoint holds."""

    tf1_name: ClassVar[str]
    settings: ClassVar[tuple[str, ...]]  # constructor arguments, kept as attributes

    def slot_starts(self) -> list[float]:
        """The value each slot starts from, in the order in which TF1 creates them."""
        raise NotImplementedError

    def scalars(self) -> dict[str, Any]:
        """The kernel's scalar arguments, the rate aside."""
        raise NotImplementedError

    def update_dense(self, handles: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars) -> None:
        """Run the fused kernel on the handles of a variable and its slots."""
        raise NotImplementedError

    def updated_rows(
        self, rows: list[tf.Tensor], gradient: tf.Tensor, scalars: Scalars
    ) -> list[tf.Tensor]:
        """The kernel's rule on some rows of a variable and its slots.

        XLA compiles none of TensorFlow's sparse kernels, so the rule is spelled out.
        """
        raise NotImplementedError

    def slots(self, variable: keras.Variable) -> dict[str, keras.Variable]:
        """A variable's slots by their suffix in a TF1 checkpoint: "Adam", "Adam_1" and so on."""
        if not self.built:
            raise ValueError("slots exist only after a step, or after `optimizer.build(variables)`")
        self._check_variables_are_known([variable])
        index = self._get_variable_index(variable)
        return {
            name: slots[index] for name, slots in zip(self._slot_names(), self._slots, strict=True)
        }

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        starts = [_filled_with(start) for start in self.slot_starts()]
        self._slots = list(self.add_optimizer_variables(variables, self._slot_names(), starts))

    def _slot_names(self) -> list[str]:
        later = range(1, len(self.slot_starts()))
        return [self.tf1_name, *(f"{self.tf1_name}_{number}" for number in later)]

    def _clip_gradients(self, grads: list[Any]) -> list[Any]:
        # Keras would make sparse gradients dense, and the step would then move every row.
        if (self.global_clipnorm or 0) > 0:
            return list(tf.clip_by_global_norm(grads, self.global_clipnorm)[0])
        if (self.clipvalue or 0) > 0:
            return [tf.clip_by_value(g, -self.clipvalue, self.clipvalue) for g in grads]
        return list(super()._clip_gradients(grads))

    def _backend_update_step(
        self, grads: list[Any], trainable_variables: list[Any], learning_rate: Any
    ) -> None:
        # Keras hands the rate on to each `update_step`. Every scalar travels in its place, so
        # that each is computed once a step. TF1 holds them in float32 whatever the variable's type.
        scalars = {
            name: tf.cast(value if tf.is_tensor(value) else np.float32(value), tf.float32)
            for name, value in {"lr": learning_rate, **self.scalars()}.items()
        }
        by_dtype = {
            dtype: {name: tf.cast(value, dtype) for name, value in scalars.items()}
            for dtype in sorted({tf.as_dtype(v.dtype).name for v in trainable_variables})
        }
        super()._backend_update_step(grads, trainable_variables, by_dtype)

    def update_step(
        self, gradient: Any, variable: tf.Variable, scalars_by_dtype: dict[str, Scalars]
    ) -> None:
        scalars = scalars_by_dtype[variable.dtype.name]
        state = [variable, *(slot.value for slot in self.slots(variable).values())]
        gradient = tf.cast(gradient, variable.dtype)
        if isinstance(gradient, tf.IndexedSlices):
            self.update_sparse(state, gradient, scalars)
        else:
            self.update_dense([each.handle for each in state], gradient, scalars)

    def update_sparse(
        self, state: list[tf.Variable], gradient: tf.IndexedSlices, scalars: Scalars
    ) -> None:
        """Step the rows that the gradient names; the other rows and their slots stay put."""
        gradient = _with_repeats_summed(gradient)
        rows = [tf.gather(each, gradient.indices) for each in state]
        updated = self.updated_rows(rows, gradient.values, scalars)
        for each, values in zip(state, updated, strict=True):
            each.scatter_update(tf.IndexedSlices(values, gradient.indices))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **{name: getattr(self, name) for name in self.settings}}


class PlainOptimizer(SlotOptimizer):
    """An optimizer that was written in plain ops, which make a sparse gradient dense."""

    slot_names: tuple[str, ...]

    def slot_starts(self) -> list[float]:
        return [0.0] * len(self.slot_names)

    def _slot_names(self) -> list[str]:
        return list(self.slot_names)

    def update_step(
        self, gradient: Any, variable: tf.Variable, scalars_by_dtype: dict[str, Scalars]
    ) -> None:
        state = [variable, *(slot.value for slot in self.slots(variable).values())]
        updated = self.updated_rows(
            [tf.convert_to_tensor(each) for each in state],
            tf.cast(tf.convert_to_tensor(gradient), variable.dtype),
            scalars_by_dtype[variable.dtype.name],
        )
        for each, value in zip(state, updated, strict=True):
            each.assign(value)


def decayed(average: tf.Tensor, value: tf.Tensor, rho: tf.Tensor) -> tf.Tensor:
    return rho * average + (1 - rho) * value


def _filled_with(value: float) -> Callable[..., tf.Tensor]:
    """Keras's `Constant` initializer, without its rounding to float32."""
    return lambda shape, dtype: tf.fill(shape, tf.constant(value, dtype))


def _with_repeats_summed(gradient: tf.IndexedSlices) -> tf.IndexedSlices:
    """Give every occurrence of an id the sum over all of them.

    The repeats stay, and later write the same row twice. Unlike `tf.unique`, that keeps every
    shape independent of the values, as XLA needs.
    """
    ids = tf.convert_to_tensor(gradient.indices)
    groups = tf.searchsorted(tf.sort(ids), ids)
    sums = tf.math.unsorted_segment_sum(gradient.values, groups, tf.size(ids))
    return tf.IndexedSlices(tf.gather(sums, groups), ids)
