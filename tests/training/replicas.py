"""Run as a process of its own: devices and clusters are fixed once TensorFlow has started.

Usage: python replicas.py mirrored|workers OUT.npz
"""

import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tfparity import InputError, Trainer, compat
from tfparity.training.distribute import default_strategy, is_chief

# The last batch of 7 splits into 3 and 4; a last batch of 1 leaves a replica with nothing.
EPOCHS = [23, 17]


def build(*extra):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((6, 6, 1)),
            layers.Conv2D(3, 3, kernel_regularizer="l2"),
            compat.BatchNormalization(momentum=0.5),
            layers.Dropout(0.3, seed=1),
            layers.Conv2D(2, 2, activation="tanh"),
            layers.BatchNormalization(momentum=0.5),
            *extra,
            layers.Flatten(),
            layers.Dense(3),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(compat.Momentum(0.1, 0.9, global_clipnorm=0.5), loss, metrics=["accuracy"])
    return model


def train(model):
    random = np.random.default_rng(0)
    data = random.normal(size=(23, 6, 6, 1)), random.integers(0, 3, 23)
    trainer = Trainer(model)
    logs = [trainer.train(data, np.arange(rows), 8) for rows in EPOCHS] + [trainer.evaluate(data)]
    scores = [[log["loss"], log["accuracy"]] for log in logs]
    return np.concatenate([np.ravel(part) for part in [*model.get_weights(), scores]])


def on_two_logical_cpus():
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["/CPU:0", "/CPU:1"])
    with strategy.scope():
        model, noisy = build(), build(layers.GaussianNoise(1.0))
    results = {"weights": train(model)}
    try:
        train(noisy)
    except InputError as error:
        results["refusal"] = str(error)
    with tf.device("/CPU:1"):
        placed = build()
        results |= {"placed": train(placed), "device": placed.weights[0].value.device}
    return results


def as_a_worker():
    with default_strategy().scope():
        model = build()
    return {"weights": train(model), "chief": is_chief()}


if __name__ == "__main__":
    np.savez(
        sys.argv[2], **{"mirrored": on_two_logical_cpus, "workers": as_a_worker}[sys.argv[1]]()
    )
