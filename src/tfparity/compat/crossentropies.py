"""Keras 2.2's cross-entropies, which take probabilities and clip them.

Keras 3 looks for the logits behind a softmax or a sigmoid and uses those, so a very wrong
prediction has a large loss and a full gradient. Here it costs about 16, and teaches nothing.
"""

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("tfparity")
def clipped_categorical_crossentropy(y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """`-sum(y * log(clip(p / sum(p))))` over the last axis. The clip is to [1e-7, 1 - 1e-7]."""
    shares = _clipped(y_pred / tf.reduce_sum(y_pred, -1, keepdims=True))
    return -tf.reduce_sum(tf.cast(y_true, shares.dtype) * tf.math.log(shares), -1)


@keras.saving.register_keras_serializable("tfparity")
def clipped_sparse_categorical_crossentropy(y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """The cross-entropy of class numbers with the logits `log(clip(p))`."""
    logits = tf.math.log(_clipped(y_pred))
    labels = tf.reshape(tf.cast(y_true, tf.int64), tf.shape(logits)[:-1])
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)


@keras.saving.register_keras_serializable("tfparity")
def clipped_binary_crossentropy(y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """The cross-entropy with the logits of `clip(p)`, averaged over the last axis."""
    shares = _clipped(y_pred)
    logits = tf.math.log(shares / (1 - shares))
    losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(y_true, logits.dtype), logits)
    return tf.reduce_mean(losses, -1)


def _clipped(probabilities: tf.Tensor) -> tf.Tensor:
    probabilities = tf.convert_to_tensor(probabilities)
    epsilon = tf.constant(keras.config.epsilon(), probabilities.dtype)
    return tf.clip_by_value(probabilities, epsilon, 1 - epsilon)
