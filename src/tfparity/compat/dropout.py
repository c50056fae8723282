"""Dropout whose masks depend on the seed and the step alone."""

from typing import Any

import keras
import tensorflow as tf

FRACTIONS = 2**23  # a float32 uniform draw is 23 random bits over this


def keep_mask(shape: Any, rate: float, seed: tf.Tensor) -> tf.Tensor:
    """`tf.random.stateless_uniform(shape, seed) >= rate` in float32, the same under XLA.

    XLA turns bits into floats in its own way, but it draws the same Philox bits. `seed` is the
    [seed, step] of a Keras seed generator, and wraps into int32 as Keras wraps it.
    """
    seed = tf.cast(tf.math.floormod(seed, tf.int32.max - 1), tf.int32)
    size = [tf.reduce_prod(shape)]
    bits = tf.random.stateless_uniform(size, seed, None, None, tf.uint32, alg="philox")
    numerators = tf.cast(tf.bitwise.bitwise_and(bits, FRACTIONS - 1), tf.float32)
    return tf.reshape(numerators >= rate * FRACTIONS, shape)


@keras.saving.register_keras_serializable("tfparity")
class Dropout(keras.layers.Dropout):
    """Dropout that a TF1 graph can reproduce. In its call number `step`, counted from 0:

        y = x / (1 - rate) where stateless_uniform(shape, [seed, step]) >= rate, else 0

    Stock `Dropout` draws these masks too, but only in float32, outside XLA and on one device, and
    a saved model starts again from step 0. Here the masks are the same in every mode and type,
    replicas share out the mask of the whole batch, and the step is saved.
    """

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or self.rate == 0:
            return inputs
        if self.rate == 1:
            return tf.zeros_like(inputs)
        wanted = self.noise_shape or [None] * inputs.shape.rank
        sizes = keras.ops.shape(inputs)
        shape = [sizes[axis] if size is None else size for axis, size in enumerate(wanted)]
        seed = self.seed_generator.next()

        replicas = tf.distribute.get_replica_context()
        by_row = len(wanted) == inputs.shape.rank > 0 and wanted[0] is None
        if by_row and replicas and replicas.num_replicas_in_sync > 1:
            start, total = _place_in_batch(shape[0], replicas)
            keep = keep_mask([total, *shape[1:]], self.rate, seed)[start : start + shape[0]]
        else:
            keep = keep_mask(shape, self.rate, seed)
        outputs = tf.where(keep, inputs * (1 / (1 - self.rate)), tf.zeros([], inputs.dtype))
        outputs.set_shape(inputs.shape)
        return outputs

    def save_own_variables(self, store: Any) -> None:
        if self.rate > 0:
            store["seed_and_step"] = self.seed_generator.state.numpy()

    def load_own_variables(self, store: Any) -> None:
        # The file of a stock Dropout has no such entry, and the store has no `in` of its own.
        if self.rate > 0 and "seed_and_step" in list(store.keys()):
            self.seed_generator.state.assign(store["seed_and_step"])

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        children = dict(super()._trackable_children(save_type, **kwargs))
        if self.rate > 0 and save_type == "checkpoint":  # for `tf.train.Checkpoint`
            children["seed_and_step"] = self.seed_generator.state
        return children


def _place_in_batch(rows: Any, replicas: tf.distribute.ReplicaContext) -> tuple[Any, Any]:
    """Where this replica's rows start in the whole batch, and the size of that batch."""
    replica = replicas.replica_id_in_sync_group
    own = tf.one_hot(replica, replicas.num_replicas_in_sync) * tf.cast(rows, tf.float32)
    shards = tf.cast(replicas.all_reduce("SUM", own), tf.int32)  # NCCL sums no int32
    return tf.reduce_sum(shards[:replica]), tf.reduce_sum(shards)
