"""Trains on shards under a strategy, and fails unless that equals one device.

The arguments name the optimizers. A process of its own, since logical devices and clusters
must precede any other use of TensorFlow.
"""

import os
import sys

import tensorflow as tf

from tests.compat.everything import batch, build, state
from tests.properties.bounds import UPDATES, assert_close

SHARDS = [(0, 3, 6), (0, 1, 6), (0, 0, 6), (0, 6, 6)]  # even, uneven, and empty on either side


def step(model, inputs, labels, weights):
    with tf.GradientTape() as tape:
        loss = model.loss(labels, model(inputs, training=True), weights)
    model.optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)


def assert_equals_one_device(strategy, kind):
    # Keras clips each replica's gradients before it sums them, which is another step by design.
    alone = build(kind, clipped=False)
    with strategy.scope():
        together = build(kind, clipped=False)

    def on_a_shard(data, ends):
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        step(together, *(part[ends[replica] : ends[replica + 1]] for part in data))

    distributed = tf.function(lambda *args: strategy.run(on_a_shard, args), autograph=False)
    for seed, ends in enumerate(SHARDS):
        data = tuple(map(tf.constant, batch(seed)))
        step(alone, *data)
        distributed(data, tf.constant(ends))

    variables = [*together.variables, *together.optimizer.variables]
    copies = [strategy.experimental_local_results(variable.value) for variable in variables]
    for replica in zip(*copies, strict=True):
        actual = dict(zip(state(alone), (copy.numpy() for copy in replica), strict=True))
        assert_close(actual, state(alone), UPDATES)


def main():
    tf.config.set_visible_devices([], "GPU")
    if "TF_CONFIG" in os.environ:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    else:
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
        strategy = tf.distribute.MirroredStrategy(["/CPU:0", "/CPU:1"])
    assert strategy.num_replicas_in_sync == 2
    for kind in sys.argv[1:]:
        assert_equals_one_device(strategy, kind)


if __name__ == "__main__":
    main()
