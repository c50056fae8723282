"""A classifier for a table of numbers and categories."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from .classifier import Classifier, accuracy, adam, cross_entropy

Numbers = Mapping[str, Sequence[float]]  # column: (the value that replaces NaN, the divisor)
Centres = Mapping[str, float]  # column: what is subtracted before dividing, if anything
Categories = Mapping[str, Sequence[str]]  # column: vocabulary; anything else is all zeros


class Encode(layers.Layer):
    def __init__(
        self, numbers: Numbers, categories: Categories, centres: Centres, **kwargs: Any
    ) -> None:
        super().__init__(dtype="float32", **kwargs)  # feature columns know no other
        self.numbers = sorted(numbers)
        self.means = np.array([numbers[name][0] for name in self.numbers], "float32")
        self.centres = np.array([centres.get(name, 0) for name in self.numbers], "float32")
        self.scales = np.array([numbers[name][1] for name in self.numbers], "float32")
        self.categories = [(name, len(vocabulary)) for name, vocabulary in categories.items()]
        self.lookups = [
            layers.StringLookup(vocabulary=list(vocabulary), oov_token="")
            for vocabulary in categories.values()
        ]

    def call(self, columns: dict[str, tf.Tensor]) -> tf.Tensor:
        features: dict[str, tf.Tensor] = {}
        if self.numbers:
            x = tf.stack([columns[name] for name in self.numbers], axis=1)
            x = (tf.where(tf.math.is_nan(x), self.means, x) - self.centres) / self.scales
            features |= zip(self.numbers, tf.split(x, len(self.numbers), axis=1), strict=True)
        for (name, size), lookup in zip(self.categories, self.lookups, strict=True):
            ids = lookup(columns[name]) - 1  # an unknown value becomes -1, whose one-hot is zeros
            features[f"{name}_indicator"] = tf.one_hot(ids, size)
        return tf.concat([features[name] for name in sorted(features)], axis=1)  # as TF1 sorts


@keras.saving.register_keras_serializable("tfparity")
class Titanic(Classifier):
    def __init__(
        self,
        numbers: Numbers,
        categories: Categories,
        classes: int,
        centres: Centres | None = None,
        **kwargs: Any,
    ) -> None:
        arguments = {"numbers": numbers, "categories": categories, "classes": classes}
        super().__init__(arguments | {"centres": centres}, autocast=False, **kwargs)
        self.encode = Encode(numbers, categories, centres or {})
        self.hidden_1 = layers.Dense(128, "relu", name="hidden_1")
        self.hidden_2 = layers.Dense(128, "relu", name="hidden_2")
        self.logits = layers.Dense(1 if classes == 2 else classes, name="logits")

    def call(self, columns: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        x = self.hidden_1(self.encode(columns))
        x = self.hidden_2(x)
        return self.logits(x)

    def build(self, input_shape: Any = None) -> None:
        # Left to itself, Keras would build a loaded model by calling it on floats.
        row = {name: tf.zeros([1]) for name in self.arguments["numbers"]}
        self.call(row | {name: tf.constant([""]) for name in self.arguments["categories"]})


def build(
    numbers: Numbers,
    categories: Categories,
    classes: int = 2,
    seed: int = 0,
    centres: Centres | None = None,
) -> Classifier:
    keras.utils.set_random_seed(seed)
    model = Titanic(numbers, categories, classes, centres)
    model.build()
    loss = keras.losses.BinaryCrossentropy(from_logits=True) if classes == 2 else cross_entropy()
    model.compile(adam(), loss, metrics=[accuracy()])
    return model
