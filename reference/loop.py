"""Training and inference by a plain loop over `tf.data`, without `fit`."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from .classifier import Classifier


def batches(inputs: Any, labels: Any, order: Any, batch_size: int) -> tf.data.Dataset:
    """The rows in the given order, a batch at a time, the last one possibly short."""
    data = tf.nest.map_structure(tf.constant, (inputs, labels))
    return (
        tf.data.Dataset.from_tensor_slices(order)
        .batch(batch_size)
        .map(lambda rows: tf.nest.map_structure(lambda column: tf.gather(column, rows), data))
        .prefetch(tf.data.AUTOTUNE)
    )


def run_epoch(
    model: Classifier, step: Callable[[Any], Any], batches: Iterable[Any]
) -> dict[str, float]:
    """Run a step on every batch; return the mean loss and accuracy over rows.

    `step` is `model.train_step` or `model.test_step`. As it is, it runs eagerly. Wrapped once in
    `tf.function`, it runs as a graph.
    """
    model.reset_metrics()  # or each epoch's figures would include all the earlier ones
    for batch in batches:
        step(batch)
    return {name: float(value) for name, value in model.get_metrics_result().items()}
