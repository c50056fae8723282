"""Layers as functions that add variables and ops to the default graph."""

from __future__ import annotations

import tensorflow.compat.v1 as tf

SEED_RANGE = 2**31 - 2  # Keras wraps its seeds into this


def flatten(x: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [-1, x.shape[1:].num_elements()])


def dense(x: tf.Tensor, units: int, name: str) -> tf.Tensor:
    with tf.variable_scope(name, dtype=x.dtype):
        kernel = tf.get_variable("kernel", [x.shape[-1], units])  # Glorot uniform by default
        bias = tf.get_variable("bias", [units], initializer=tf.zeros_initializer())
        return tf.nn.bias_add(tf.matmul(x, kernel), bias)


def conv(x: tf.Tensor, filters: int, name: str) -> tf.Tensor:
    with tf.variable_scope(name, dtype=x.dtype):
        kernel = tf.get_variable("kernel", [3, 3, x.shape[-1], filters])
        bias = tf.get_variable("bias", [filters], initializer=tf.zeros_initializer())
        return tf.nn.bias_add(tf.nn.conv2d(x, kernel, strides=1, padding="VALID"), bias)


def pool(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.max_pool(x, ksize=2, strides=2, padding="VALID")


def dropout(x: tf.Tensor, keep_prob: tf.Tensor, seed: int) -> tf.Tensor:
    """`tf.nn.dropout`, except that the seed and the step decide the mask.

    `tf.nn.dropout` keeps its random state where no Saver reaches it, so a restored run would
    draw other masks than an unbroken one.
    """
    with tf.name_scope("dropout"):
        step = tf.train.get_or_create_global_step()
        noise = tf.random.stateless_uniform(tf.shape(x), seed=[seed % SEED_RANGE, step])
        keep = tf.cast(noise, x.dtype) >= 1 - keep_prob
        return x / keep_prob * tf.cast(keep, x.dtype)


def layer_norm(x: tf.Tensor, epsilon: float, name: str) -> tf.Tensor:
    with tf.variable_scope(name, dtype=x.dtype):
        gamma = tf.get_variable("gamma", x.shape[-1:], initializer=tf.ones_initializer())
        beta = tf.get_variable("beta", x.shape[-1:], initializer=tf.zeros_initializer())
        mean, variance = tf.nn.moments(x, [-1], keep_dims=True)
        return tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)


def batch_norm(
    x: tf.Tensor, training: tf.Tensor, momentum: float, epsilon: float, name: str
) -> tf.Tensor:
    with tf.variable_scope(name, dtype=x.dtype):
        shape, zeros, ones = x.shape[-1:], tf.zeros_initializer(), tf.ones_initializer()
        gamma = tf.get_variable("gamma", shape, initializer=ones)
        beta = tf.get_variable("beta", shape, initializer=zeros)
        moving_mean = tf.get_variable("moving_mean", shape, initializer=zeros, trainable=False)
        moving_variance = tf.get_variable(
            "moving_variance", shape, initializer=ones, trainable=False
        )
        normalize = tf.nn.fused_batch_norm if x.dtype == tf.float32 else _unfused_batch_norm
        y, mean, variance = tf.cond(
            training,
            lambda: normalize(x, gamma, beta, None, None, epsilon, is_training=True),
            lambda: normalize(
                x, gamma, beta, moving_mean, moving_variance, epsilon, is_training=False
            ),
        )
        for moving, seen in [(moving_mean, mean), (moving_variance, variance)]:
            update = tf.assign_sub(moving, (moving - seen) * (1 - momentum))
            tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
        return y


def _unfused_batch_norm(
    x: tf.Tensor,
    gamma: tf.Tensor,
    beta: tf.Tensor,
    mean: tf.Tensor | None,
    variance: tf.Tensor | None,
    epsilon: float,
    is_training: bool,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """What `tf.nn.fused_batch_norm` computes, for float64, which it rejects."""
    correction = 1
    if is_training:
        mean, variance = tf.nn.moments(x, [0, 1, 2])
        count = tf.cast(tf.size(x) // tf.size(gamma), x.dtype)
        correction = count / tf.maximum(count - 1, 1)
    y = tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)
    return y, tf.identity(mean), tf.identity(variance) * correction
