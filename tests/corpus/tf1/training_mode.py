"""Save graphs that have only their training mode, as slim and Estimator do. Needs TensorFlow 1.15.

    python tests/corpus/tf1/training_mode.py

The record has what the same program gives when it is built for inference and restored.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.contrib import slim

SAVED = Path(__file__).parents[1] / "saved"
RANDOM = np.random.RandomState(0)
IMAGES = (RANDOM.rand(16, 6, 6, 2) * 5 + 3).astype("float32")
LABELS = RANDOM.randint(3, size=16)


def network(training):
    """A fused norm, one that updates itself in the forward pass, and one in plain ops."""
    x = tf.placeholder(tf.float32, [None, 6, 6, 2], "x")
    with slim.arg_scope([slim.batch_norm], decay=0.9, is_training=training):
        h = slim.conv2d(x, 4, 3, normalizer_fn=slim.batch_norm)
        h = slim.batch_norm(slim.conv2d(h, 3, 1), updates_collections=None)
    h = tf.layers.dense(slim.flatten(h), 8, use_bias=False)
    h = tf.tanh(tf.layers.batch_normalization(h, momentum=0.9, training=training))
    return x, tf.layers.dense(slim.dropout(h, 0.75, is_training=training), 3)


def train(folder):
    x, logits = network(training=True)
    y = tf.placeholder(tf.int32, [None], "y")
    loss = tf.losses.sparse_softmax_cross_entropy(y, logits)
    averaged = tf.trainable_variables() + [v for v in tf.global_variables() if "moving" in v.name]
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.train.GradientDescentOptimizer(0.05).minimize(loss)
    with tf.control_dependencies([step]):
        step = tf.train.ExponentialMovingAverage(0.9).apply(averaged)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(30):
            session.run(step, {x: IMAGES, y: LABELS})
        tf.train.Saver(save_relative_paths=True).save(session, str(folder / "model.ckpt"))


def predict(folder, ema):
    x, logits = network(training=False)
    suffix = "/ExponentialMovingAverage" if ema else ""
    with tf.Session() as session:
        saver = tf.train.Saver({v.op.name + suffix: v for v in tf.global_variables()})
        saver.restore(session, str(folder / "model.ckpt"))
        return session.run(logits, {x: IMAGES})


if __name__ == "__main__":
    folder, record = SAVED / "training_mode", {"images": IMAGES}
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        train(folder)
    for name, ema in (("plain", False), ("averaged", True)):
        with tf.Graph().as_default():
            record[name] = predict(folder, ema)
    np.savez_compressed(SAVED / "training_mode.npz", **record)
