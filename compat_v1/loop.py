"""Training and inference by `Session.run` and `feed_dict`."""

from __future__ import annotations

from typing import Any, Iterable

import numpy as np
import tensorflow.compat.v1 as tf

from .classifier import Classifier


def start(model: Classifier, config: tf.ConfigProto | None = None) -> tf.Session:
    # A plain object: inside `with tf.Session():` eager code elsewhere would stop working.
    session = tf.Session(graph=model.graph, config=config)
    session.run(model.initializer)
    return session


def feed(
    model: Classifier, inputs: Any, labels: Any = None, training: bool = False
) -> dict[tf.Tensor, Any]:
    if isinstance(model.inputs, dict):
        values = {tensor: inputs[name] for name, tensor in model.inputs.items()}
    else:
        values = {model.inputs: inputs}
    if labels is not None:
        values[model.labels] = labels
    if training:
        values.update(model.training_feed)
    return values


def run_epoch(
    session: tf.Session, model: Classifier, batches: Iterable[tuple[Any, Any]], training: bool
) -> dict[str, float]:
    """Train on every batch, or only score it; return the mean loss and accuracy over rows."""
    fetches = [model.loss, model.accuracy] + ([model.train_op] if training else [])
    scores, sizes = [], []
    for inputs, labels in batches:
        scores.append(session.run(fetches, feed(model, inputs, labels, training))[:2])
        sizes.append(len(labels))
    loss, accuracy = np.average(scores, axis=0, weights=sizes)
    return {"loss": float(loss), "accuracy": float(accuracy)}


def predict(session: tf.Session, model: Classifier, inputs: Any) -> Any:
    return session.run(model.probabilities, feed(model, inputs))
