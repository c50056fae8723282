"""What surrounds every network: placeholders, the loss and the training op."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import tensorflow.compat.v1 as tf

TRAINING_FEEDS = "training_feeds"


class Classifier:
    """Handles to the tensors and ops of the default graph that a Session needs."""

    def __init__(
        self,
        inputs: tf.Tensor | dict[str, tf.Tensor],
        labels: tf.Tensor,
        logits: tf.Tensor,
        loss: tf.Tensor,
        optimizer: tf.train.Optimizer,
    ) -> None:
        self.graph = tf.get_default_graph()
        self.inputs, self.labels, self.logits, self.loss = inputs, labels, logits, loss
        # Cleared, since a Saver cannot write Python values into the graph's file.
        self.training_feed = dict(tf.get_collection(TRAINING_FEEDS))
        self.graph.clear_collection(TRAINING_FEEDS)

        # One logit scores the second of two classes against a first that scores zero.
        scores = tf.pad(logits, [[0, 0], [1, 0]]) if logits.shape[1] == 1 else logits
        self.probabilities = tf.nn.softmax(scores, name="probabilities")
        correct = tf.equal(tf.argmax(scores, 1, output_type=tf.int32), labels)
        self.accuracy = tf.reduce_mean(tf.cast(correct, tf.float32), name="accuracy")

        # Without this dependency, batch norm's moving statistics never move.
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            self.train_op = optimizer.minimize(loss, tf.train.get_or_create_global_step())
        self.initializer = tf.group(tf.global_variables_initializer(), tf.tables_initializer())
        self.saver = tf.train.Saver(save_relative_paths=True)


def mode_placeholder(name: str, dtype: tf.DType, training: Any, otherwise: Any) -> tf.Tensor:
    """A switch that the loop feeds while it trains."""
    placeholder = tf.placeholder_with_default(tf.constant(otherwise, dtype), [], name)
    tf.add_to_collection(TRAINING_FEEDS, (placeholder, training))
    return placeholder


def cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    return tf.reduce_mean(losses, name="loss")


def adam(rate: float = 0.001) -> tf.train.Optimizer:
    return tf.train.AdamOptimizer(rate, epsilon=1e-8)


def image_classifier(
    network: Callable[[tf.Tensor], tf.Tensor],
    input_shape: Sequence[int],
    seed: int,
    dtype: tf.DType,
    rate: float = 0.001,
) -> Classifier:
    """Put a network from images to logits in a graph of its own, trained by Adam."""
    with tf.Graph().as_default():
        tf.set_random_seed(seed)
        images = tf.placeholder(dtype, [None, *input_shape], "images")
        labels = tf.placeholder(tf.int32, [None], "labels")
        logits = network(images)
        return Classifier(images, labels, logits, cross_entropy(labels, logits), adam(rate))
