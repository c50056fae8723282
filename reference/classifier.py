"""What surrounds every network: the steps, the loss and the optimizer."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfparity import compat


class Classifier(keras.Model):
    """A model from inputs to logits. `fit` and the loop in `loop.py` both call these steps."""

    def __init__(self, arguments: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.arguments = arguments

    def get_config(self) -> dict[str, Any]:
        """What a `.keras` file needs to make the model again."""
        return {"name": self.name, **self.arguments}

    def train_step(self, data: Any) -> Any:
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        with tf.GradientTape() as tape:
            logits = self(inputs, training=True)  # also moves batch norm's statistics
            loss = self.compute_loss(inputs, labels, logits, weights)  # adds `self.losses`
        gradients = tape.gradient(loss, self.trainable_variables)
        self.optimizer.apply(gradients, self.trainable_variables)
        return self.measure(loss, labels, logits, weights)

    def test_step(self, data: Any) -> Any:
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        logits = self(inputs, training=False)
        loss = self.compute_loss(inputs, labels, logits, weights, training=False)
        return self.measure(loss, labels, logits, weights)

    def predict_step(self, data: Any) -> tf.Tensor:
        inputs, _, _ = keras.utils.unpack_x_y_sample_weight(data)
        return keras.ops.softmax(class_scores(self(inputs, training=False)))

    def measure(self, loss: tf.Tensor, labels: tf.Tensor, logits: tf.Tensor, weights: Any) -> Any:
        # Keras has divided the loss by the number of replicas.
        loss *= tf.distribute.get_strategy().num_replicas_in_sync
        loss_metric = next(metric for metric in self.metrics if metric.name == "loss")
        loss_metric.update_state(loss, sample_weight=tf.shape(labels)[0])
        return self.compute_metrics(None, labels, class_scores(logits), weights)


def class_scores(logits: tf.Tensor) -> tf.Tensor:
    """One logit scores the second of two classes against a first that scores zero."""
    return tf.pad(logits, [[0, 0], [1, 0]]) if logits.shape[1] == 1 else logits


def cross_entropy() -> keras.Loss:
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def accuracy() -> keras.Metric:
    return keras.metrics.SparseCategoricalAccuracy("accuracy")


def adam(rate: float = 0.001) -> keras.Optimizer:
    return compat.Adam(rate, epsilon=1e-8)


def image_classifier(
    network: Callable[[], Classifier], input_shape: Sequence[int], seed: int, rate: float = 0.001
) -> Classifier:
    """Make a network from images to logits, trained by Adam."""
    keras.utils.set_random_seed(seed)
    model = network()
    model(tf.zeros([1, *input_shape]))  # the first call creates the weights
    model.compile(adam(rate), cross_entropy(), metrics=[accuracy()])
    return model
