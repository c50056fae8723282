"""These need two logical CPUs, which must be asked for before TensorFlow starts.

So they run in one process of their own, which runs this file as a program.
"""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tests.guide.experiments.registry import experiment
from tfparity import compat

ON_TWO_REPLICAS = []


@cache
def results():
    root = Path(__file__).parents[3]
    command = [sys.executable, "-m", "tests.guide.experiments.replicas"]
    return json.loads(subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=True).stdout)


def on_two_replicas(function):
    def look_up(fix):
        return results()[function.__name__][fix]

    ON_TWO_REPLICAS.append(function)
    look_up.__name__ = function.__name__
    return experiment(look_up)


def run(step, *shards):
    strategy = tf.distribute.get_strategy()
    values = strategy.experimental_distribute_values_from_function(
        lambda replica: tf.constant(shards[replica.replica_id_in_sync_group])
    )
    return strategy.experimental_local_results(strategy.run(step, [values]))


@on_two_replicas
def uneven_shards(fix):
    def loss(errors):
        if fix:
            return tf.nn.compute_average_loss(errors[:, 0] ** 2, global_batch_size=3)
        return keras.losses.MeanSquaredError()(0 * errors, errors)

    return sum(run(loss, [[1.0], [1.0]], [[2.0]]))


@on_two_replicas
def clipping_on_replicas(fix):
    weight = keras.Variable(0.0)
    optimizer = keras.optimizers.SGD(1.0, global_clipnorm=None if fix else 1.0)
    optimizer.build([weight])

    def step(gradient):
        if fix:
            total = tf.distribute.get_replica_context().all_reduce("SUM", gradient)
            gradient = tf.clip_by_global_norm([total], 1.0)[0][0] / 2
        optimizer.apply([gradient], [weight])

    run(step, 1.0, 1.0)
    return -weight.numpy()


@on_two_replicas
def dropout_on_replicas(fix):
    dropout = (compat if fix else keras.layers).Dropout(0.5)
    return len(np.unique(run(lambda x: dropout(x, training=True), *[[[1.0] * 64]] * 2), axis=0))


@on_two_replicas
def batch_norm_on_replicas(fix):
    norm = keras.layers.BatchNormalization(synchronized=fix)
    norm.build([None, 1])
    return np.max(run(lambda x: norm(x, training=True), [[0.0], [1.0]], [[2.0], [3.0]]))


if __name__ == "__main__":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        found = {f.__name__: [float(f(fix)) for fix in (False, True)] for f in ON_TWO_REPLICAS}
    print(json.dumps(found))
