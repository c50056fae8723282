"""Convolutional networks, each in another author's style."""

import numpy as np
import tensorflow as tf
from job import Job, ids, uniform
from tensorflow.contrib import slim


def layers_cnn(dropout=True):
    """Pinned to a GPU, with no global step, and trained until `beta1_power` is zero."""
    pixels = tf.placeholder(tf.float32, [None, 64], name="x")
    labels = tf.placeholder(tf.int32, [None], name="y_")
    is_training = tf.placeholder(tf.bool, name="is_training")
    with tf.device("/gpu:0"):
        net = tf.reshape(pixels, [-1, 8, 8, 1])
        net = tf.layers.conv2d(net, 4, 3, padding="same", use_bias=False)
        net = tf.nn.relu(tf.layers.batch_normalization(net, training=is_training, momentum=0.9))
        net = tf.layers.max_pooling2d(net, 2, 2)
        net = tf.layers.conv2d(net, 4, 2, activation=tf.nn.relu)
        net = tf.layers.dense(tf.layers.flatten(net), 12, tf.nn.relu)
        net = tf.layers.dropout(net, 0.3 if dropout else 0.0, training=is_training)
        logits = tf.layers.dense(net, 3)
    tf.nn.softmax(logits, name="softmax_tensor")
    tf.argmax(logits, 1, name="classes")
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.train.AdamOptimizer(0.002).minimize(loss)

    def batch(random):
        images = uniform(random, 64)
        return [images, images[:, :48].reshape(-1, 3, 16).sum(2).argmax(1).astype(np.int32)]

    return Job(
        {"x": pixels}, labels, logits, loss, step, batch,
        training={is_training: True}, inference={is_training: False}, steps=1000,
    )  # fmt: skip


def slim_resnet():
    """Slim's defaults, weight decay, a skip, a stepped rate and averaged weights."""
    images = tf.placeholder(tf.float32, [None, 6, 6, 3], "images")
    labels = tf.placeholder(tf.int64, [None], "labels")
    phase = tf.placeholder(tf.bool, [], "phase_train")
    with slim.arg_scope(
        [slim.conv2d],
        normalizer_fn=slim.batch_norm,
        normalizer_params={"is_training": phase, "decay": 0.95, "epsilon": 1e-5},
        weights_regularizer=slim.l2_regularizer(0.01),
    ):
        net = slim.conv2d(images, 4, 3, scope="conv1")
        with tf.variable_scope("unit_1"):
            residual = slim.conv2d(net, 4, 3)
            residual = slim.conv2d(residual, 4, 3, activation_fn=None)
        net = tf.nn.relu(net + residual)
    net = tf.reduce_mean(net, [1, 2], name="global_pool")
    logits = slim.fully_connected(net, 5, activation_fn=None, scope="logits")
    tf.losses.softmax_cross_entropy(tf.one_hot(labels, 5), logits, label_smoothing=0.1)
    loss = tf.losses.get_total_loss()
    count = tf.train.get_or_create_global_step()
    rate = tf.train.piecewise_constant(count, [1, 31], [0.1, 0.05, 0.005])
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        descend = tf.train.MomentumOptimizer(rate, 0.9).minimize(loss, count)
    with tf.control_dependencies([descend]):
        step = tf.train.ExponentialMovingAverage(0.9).apply(tf.trainable_variables())
    return Job(
        {"x": images}, labels, logits, loss, step, lambda r: [uniform(r, 6, 6, 3), ids(r, 5)],
        training={phase: True}, inference={phase: False},
    )  # fmt: skip


def mobilenet():
    """Depthwise convolutions, frozen for inference from a second tower."""

    def network(images, training):
        with tf.variable_scope("Mobile", reuse=tf.AUTO_REUSE), slim.arg_scope(
            [slim.conv2d, slim.separable_conv2d],
            activation_fn=tf.nn.relu6,
            normalizer_fn=slim.batch_norm,
            normalizer_params={"is_training": training, "decay": 0.8, "scale": True},
        ):
            net = slim.conv2d(2 * images - 1, 4, 3, stride=2, scope="Conv2d_0")
            net = slim.separable_conv2d(net, None, 3, depth_multiplier=2, scope="Conv2d_1_dw")
            net = slim.conv2d(net, 6, 1, scope="Conv2d_1_pw")
            net = slim.avg_pool2d(net, 2, scope="AvgPool")
            return slim.fully_connected(slim.flatten(net), 4, activation_fn=None, scope="Logits")

    images = tf.placeholder(tf.float32, [None, 8, 8, 3], "input")
    labels = tf.placeholder(tf.int32, [None])
    loss = tf.losses.sparse_softmax_cross_entropy(labels, network(images, True))
    step = slim.learning.create_train_op(loss, tf.train.AdamOptimizer(0.02))
    output = tf.nn.softmax(network(images, False), name="Predictions")
    return Job(
        {"x": images}, labels, output, loss, step, lambda r: [uniform(r, 8, 8, 3), ids(r, 4)],
        form="pb",
    )  # fmt: skip


def autoencoder():
    """The input is the label. It grows by a transposed convolution, then a bilinear resize."""
    inputs_ = tf.placeholder(tf.float32, (None, 8, 8, 1), name="inputs")
    with tf.variable_scope("encoder"):
        net = tf.layers.conv2d(inputs_, 3, 3, 2, "same", activation=tf.nn.leaky_relu)
        net = tf.layers.conv2d(net, 3, 3, 2, "same", activation=tf.nn.leaky_relu)
    with tf.variable_scope("decoder"):
        net = tf.layers.conv2d_transpose(net, 3, 3, 2, "same", activation=tf.nn.tanh)
        net = tf.image.resize_bilinear(net, (8, 8))
        decoded = tf.layers.conv2d(net, 1, 3, padding="same", activation=tf.nn.sigmoid)
    cost = tf.reduce_mean(tf.pow(inputs_ - decoded, 2))
    step = tf.train.AdadeltaOptimizer(1.0).minimize(cost)
    return Job(
        {"x": inputs_}, inputs_, decoded, cost, step, lambda r: [uniform(r, 8, 8, 1)] * 2, steps=200
    )


def segmenter():
    """A small U-Net with a label for each pixel. Only the decoder is trained."""
    image = tf.placeholder(tf.float32, [None, 6, 6, 2], name="input_image")
    annotation = tf.placeholder(tf.int32, [None, 6, 6], name="annotation")

    def conv(name, x, width, size=3):
        with tf.variable_scope(name):
            w = tf.get_variable("W", [size, size, x.shape[-1], width])
            b = tf.get_variable("b", [width], initializer=tf.random_normal_initializer(0, 0.1))
            return tf.nn.conv2d(x, w, [1, 1, 1, 1], "SAME") + b

    fine = tf.nn.relu(conv("down", image, 4))
    coarse = conv("up/bottom", tf.nn.max_pool(fine, [1, 2, 2, 1], [1, 2, 2, 1], "SAME"), 4)
    coarse = tf.contrib.layers.layer_norm(coarse, activation_fn=tf.nn.relu, scope="up/norm")
    both = tf.concat([tf.image.resize_nearest_neighbor(coarse, [6, 6]), fine], 3)
    logits = conv("up/score", both, 3, size=1)
    entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=annotation, logits=logits)
    loss = tf.reduce_mean(entropy)
    step = tf.train.RMSPropOptimizer(0.01).minimize(loss, var_list=tf.trainable_variables("up"))
    return Job(
        {"x": image}, annotation, logits, loss, step,
        lambda r: [uniform(r, 6, 6, 2), ids(r, 3, 6, 6)],
    )  # fmt: skip
