"""The program that wrote `checkpoint/`. It runs on TensorFlow 1.15, and on no TensorFlow 2."""

from pathlib import Path

import tensorflow as tf


def network(signal):
    decay = tf.contrib.layers.l2_regularizer(0.01)
    net = tf.nn.leaky_relu(tf.layers.conv1d(signal, 8, 7))
    net = tf.reduce_mean(net, axis=1)
    net = tf.layers.dense(net, 16, tf.nn.relu, kernel_regularizer=decay)
    return tf.layers.dense(net, 3)


def training(labels, logits):
    tf.losses.sparse_softmax_cross_entropy(labels, logits)
    step = tf.train.get_or_create_global_step()
    return tf.train.AdamOptimizer(0.01).minimize(tf.losses.get_total_loss(), step)


if __name__ == "__main__":
    from old_data import readings

    tf.set_random_seed(0)
    signal = tf.placeholder(tf.float32, [None, 32, 2], "signal")
    labels = tf.placeholder(tf.int32, [None], "labels")
    train_op = training(labels, network(signal))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for seed in range(200):
            windows, states = readings(32, seed)
            session.run(train_op, {signal: windows, labels: states})
        prefix = Path(__file__).parent / "checkpoint" / "pump.ckpt"
        tf.train.Saver(save_relative_paths=True).save(session, str(prefix))
