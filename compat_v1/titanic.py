"""A classifier for a table of numbers and categories."""

from __future__ import annotations

from typing import Mapping, Sequence

import tensorflow.compat.v1 as tf

from .classifier import Classifier, adam, cross_entropy
from .layers import dense

Numbers = Mapping[str, Sequence[float]]  # column: (the value that replaces NaN, the divisor)
Centres = Mapping[str, float]  # column: what is subtracted before dividing, if anything
Categories = Mapping[str, Sequence[str]]  # column: vocabulary; anything else is all zeros


def encode(
    columns: dict[str, tf.Tensor], numbers: Numbers, categories: Categories, centres: Centres
) -> tf.Tensor:
    def number(name: str, mean: float, scale: float) -> object:
        centre = centres.get(name, 0.0)
        return tf.feature_column.numeric_column(
            name, normalizer_fn=lambda x: (tf.where_v2(tf.is_nan(x), mean, x) - centre) / scale
        )

    def category(name: str, vocabulary: Sequence[str]) -> object:
        ids = tf.feature_column.categorical_column_with_vocabulary_list(name, vocabulary)
        return tf.feature_column.indicator_column(ids)

    features = [number(name, mean, scale) for name, (mean, scale) in numbers.items()]
    features += [category(name, vocabulary) for name, vocabulary in categories.items()]
    return tf.feature_column.input_layer(columns, features)  # sorts them by name


def network(features: tf.Tensor, classes: int) -> tf.Tensor:
    x = tf.nn.relu(dense(features, 128, "hidden_1"))
    x = tf.nn.relu(dense(x, 128, "hidden_2"))
    return dense(x, 1 if classes == 2 else classes, "logits")


def binary_cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    targets = tf.cast(labels[:, None], logits.dtype)
    losses = tf.nn.sigmoid_cross_entropy_with_logits(labels=targets, logits=logits)
    return tf.reduce_mean(losses, name="loss")


def build(
    numbers: Numbers,
    categories: Categories,
    classes: int = 2,
    seed: int = 0,
    dtype: tf.DType = tf.float32,
    centres: Centres | None = None,
) -> Classifier:
    with tf.Graph().as_default():
        tf.set_random_seed(seed)
        columns = {name: tf.placeholder(tf.float32, [None], name) for name in numbers}
        columns.update({name: tf.placeholder(tf.string, [None], name) for name in categories})
        labels = tf.placeholder(tf.int32, [None], "labels")
        logits = network(
            tf.cast(encode(columns, numbers, categories, centres or {}), dtype), classes
        )
        loss = binary_cross_entropy if classes == 2 else cross_entropy
        return Classifier(columns, labels, logits, loss(labels, logits), adam())
