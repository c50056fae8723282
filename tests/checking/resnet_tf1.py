"""A bottleneck ResNet of any depth, with batch norm, weight decay and Adam. It runs on TF 1.15 too.

python tests/checking/resnet_tf1.py PREFIX SIZE WIDTH BLOCKS...
"""

import sys

import numpy as np
import tensorflow.compat.v1 as tf

CLASSES = 1000


def batch_norm(x, training):
    def variable(name, value, trainable):
        start = tf.constant_initializer(value)
        return tf.get_variable(name, [x.shape[-1]], initializer=start, trainable=trainable)

    gamma, beta = variable("gamma", 1.0, True), variable("beta", 0.0, True)
    moving = variable("moving_mean", 0.0, False), variable("moving_variance", 1.0, False)
    y, *batch = tf.cond(
        training,
        lambda: tf.nn.fused_batch_norm(x, gamma, beta)[:3],
        lambda: tf.nn.fused_batch_norm(x, gamma, beta, *moving, is_training=False)[:3],
    )
    for average, value in zip(moving, batch):  # noqa: B905
        update = tf.assign_sub(average, 0.1 * (average - value))
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
    return y


def conv(x, training, filters, size, stride=1):
    with tf.variable_scope(None, "conv"):
        kernel = tf.get_variable("kernel", [size, size, x.shape[-1], filters])
        tf.losses.add_loss(1e-4 * tf.nn.l2_loss(kernel))
        return batch_norm(tf.nn.conv2d(x, kernel, stride, "SAME"), training)


def save(prefix, size=224, width=64, blocks=(3, 4, 6, 3)):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        images = tf.placeholder(tf.float32, [None, size, size, 3], "images")
        labels = tf.placeholder(tf.int32, [None], "labels")
        training = tf.placeholder(tf.bool, [], "training")
        x = tf.nn.max_pool(tf.nn.relu(conv(images, training, width, 7, 2)), 3, 2, "SAME")
        for stage, count in enumerate(blocks):
            filters = width * 2**stage
            for block in range(count):
                stride = 2 if stage and not block else 1
                skip = x if block else conv(x, training, 4 * filters, 1, stride)
                x = tf.nn.relu(conv(x, training, filters, 1))
                x = tf.nn.relu(conv(x, training, filters, 3, stride))
                x = tf.nn.relu(skip + conv(x, training, 4 * filters, 1))
        kernel = tf.get_variable("kernel", [x.shape[-1], CLASSES])
        logits = tf.reduce_mean(x, [1, 2]) @ kernel + tf.get_variable("bias", [CLASSES])
        tf.losses.sparse_softmax_cross_entropy(labels, logits)
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            step = tf.train.AdamOptimizer(1e-4).minimize(tf.losses.get_total_loss())
        session.run(tf.global_variables_initializer())
        random = np.random.RandomState(0)
        for _ in range(3):
            batch = {images: random.rand(2, size, size, 3), labels: random.randint(CLASSES, size=2)}
            session.run(step, {**batch, training: True})
        tf.train.Saver().save(session, prefix)


if __name__ == "__main__":
    size, width, *blocks = map(int, sys.argv[2:])
    save(sys.argv[1], size, width, blocks)
