"""Small random training jobs: layers, losses, optimizers, custom steps and forms of data."""

import random
from dataclasses import dataclass

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import layers, optimizers

from tfparity import compat

CLASSES = 3


def dense(pick):
    middle = pick([
        lambda: layers.Dropout(0.3, seed=1),
        lambda: compat.Dropout(0.2, seed=2),
        lambda: layers.GaussianNoise(0.3, seed=3),
        lambda: layers.BatchNormalization(momentum=0.5),
        lambda: layers.ActivityRegularization(l2=0.01),
        layers.LayerNormalization,
        layers.PReLU,
    ])  # fmt: skip
    first = layers.Dense(
        pick([2, 17]),
        pick(["relu", "tanh", "gelu", "selu", "softplus"]),
        kernel_regularizer=pick([None, "l1", "l2"]),
        kernel_constraint=pick([None, None, keras.constraints.MaxNorm(0.7)]),
        trainable=pick([True, True, False]),
    )
    return (5,), [first, middle()]


def convolutional(pick):
    convolution = layers.Conv2D(
        pick([2, 3]), pick([1, 2, (3, 2), (2, 6)]), pick([1, 1, 2]), pick(["valid", "same"]),
        activation=pick([None, "relu", "elu"]), use_bias=pick([True, False]),
    )  # fmt: skip
    norm = pick([layers.Identity, layers.BatchNormalization, compat.BatchNormalization])()
    pool = pick([layers.MaxPooling2D, layers.MaxPooling2D, layers.AveragePooling2D])
    last = pick([layers.Identity(), layers.Conv2D(2, 1), layers.DepthwiseConv2D(1)])
    padding = "same" if convolution.kernel_size[1] == 6 else pick(["valid", "same"])
    pooling = pool(2, pick([1, 2]), padding)
    activation = pick([layers.ReLU, layers.LeakyReLU, layers.Identity])()
    return (7, 6, 2), [convolution, norm, activation, pooling, last]


def recurrent(pick):
    layer = pick([layers.SimpleRNN, layers.SimpleRNN, layers.GRU, layers.LSTM])(
        3,
        return_sequences=pick([False, True]),
        go_backwards=pick([False, True]),
        use_bias=pick([True, False]),
        dropout=pick([0, 0, 0.3]),
        seed=4,
    )
    return (4,), [layers.Embedding(9, 3, mask_zero=pick([False, True])), layer]


def text(pick):
    convolution = layers.Conv1D(2, pick([1, 2, 3]), padding=pick(["valid", "same", "causal"]))
    pool = pick(
        [layers.GlobalMaxPooling1D, layers.GlobalMaxPooling1D, layers.GlobalAveragePooling1D]
    )
    return (40,), [layers.Embedding(9, 3), convolution, pool()]


class Penalized(keras.Model):
    """Takes a second derivative."""

    def train_step(self, data):
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        variables = self.trainable_weights
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                predicted = self(x, training=True)
                loss = self.compute_loss(x, y, predicted, weights)
            loss += 0.1 * tf.reduce_sum(inner.gradient(loss, variables[-2]) ** 2)
        self.optimizer.apply(outer.gradient(loss, variables), variables)
        return {"own": loss, **self.compute_metrics(x, y, predicted, weights)}


class Twice(keras.Model):
    def train_step(self, data):
        super().train_step(data)
        return super().train_step(data)


class Decorated(keras.Model):
    @tf.function
    def train_step(self, data):
        return super().train_step(data)


class Squared(keras.losses.Loss):
    """Goes wrong unless its labels are a column."""

    def call(self, y_true, y_pred):
        return keras.ops.mean(keras.ops.square(y_true - y_pred), -1)


class Batches(keras.utils.PyDataset):
    def __init__(self, batches):
        super().__init__()
        self.batches = batches

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]


def optimizer(pick):
    """Each epsilon is large enough that no gradient of mere rounding becomes a whole step."""
    options = pick([
        {}, {}, {"clipnorm": 0.5}, {"global_clipnorm": 0.5}, {"clipvalue": 0.1},
        {"weight_decay": 0.1}, {"use_ema": True, "ema_momentum": 0.5},
        {"gradient_accumulation_steps": 2},
    ])  # fmt: skip
    rate = pick([0.02, 0.02, optimizers.schedules.ExponentialDecay(0.05, 2, 0.5, staircase=True)])
    return pick([
        *[lambda: optimizers.SGD(rate, **options)] * 4,  # the quickest to trace
        lambda: optimizers.SGD(rate, momentum=0.9, nesterov=True, **options),
        lambda: optimizers.Adam(rate, epsilon=1e-2, **options),
        lambda: optimizers.RMSprop(rate, epsilon=1e-2, **options),
        lambda: optimizers.Adagrad(rate, **options),
        lambda: compat.Adam(rate, epsilon=1e-2),
        lambda: compat.Momentum(rate, 0.9),
    ])()  # fmt: skip


@dataclass
class Job:
    model: keras.Model
    arguments: dict
    inputs: object  # to predict on


def make_job(seed):
    """Each call with one seed gives the same job, with a model of its own."""
    keras.utils.set_random_seed(seed)
    pick, numbers = random.Random(seed).choice, np.random.default_rng(seed)
    family = pick([*[dense] * 5, *[convolutional] * 3, recurrent, text])
    (shape, middle), rows = family(pick), pick([32, 32, 37])
    has_ids = isinstance(middle[0], layers.Embedding)
    x = numbers.integers(0, 9, (rows, *shape)) if has_ids else numbers.normal(size=(rows, *shape))
    loss, outputs, y, metrics = objective(pick, numbers.integers(0, CLASSES, rows))

    features = inputs = keras.Input(shape, dtype="int32" if has_ids else "float32", name="x")
    for layer in [*middle, layers.Flatten(), layers.Dense(outputs)]:
        features = layer(features)
    custom = [Decorated] if family is recurrent else [Decorated, Penalized, Twice]
    kind = pick([keras.Model] * 9 + custom)
    named = pick([False, False, True])
    model = kind({"x": inputs} if named else inputs, features)
    model.compile(optimizer(pick), loss, metrics=metrics, steps_per_execution=pick([1] * 7 + [2]))
    x = {"x": x} if named else x
    arguments = data_arguments(pick, x, y, numbers.random(rows))
    return Job(model, arguments | {"epochs": 2, "shuffle": False, "verbose": 0}, x)


def objective(pick, labels):
    losses = keras.losses
    return pick([
        (losses.SparseCategoricalCrossentropy(from_logits=True), CLASSES, labels, ["accuracy"]),
        (losses.SparseCategoricalCrossentropy(True, ignore_class=-1), CLASSES, labels - 1, []),
        (losses.CategoricalCrossentropy(True, 0.1), CLASSES, np.eye(CLASSES)[labels], []),
        (losses.BinaryCrossentropy(from_logits=True), 1, labels % 2, ["mae"]),
        (losses.Huber(), 1, labels / 2, []),
        (Squared(), 1, labels[:, None] / 2, []),
    ])  # fmt: skip


def data_arguments(pick, x, y, weights):
    def cut(data, rows):
        return keras.tree.map_structure(lambda array: array[rows], data)

    size, held_out = pick([8, 16]), cut((x, y), slice(9))
    data = pick([(x, y), (x, y, weights)])
    batches = [cut(data, slice(start, start + size)) for start in range(0, len(y), size)]
    form = pick(
        ["arrays", "arrays", "arrays", "pandas", "tensors", "dataset", "batches", "generator"]
    )
    more = pick([{}, {}, {}, {"validation_data": held_out}, {"initial_epoch": 1}])
    match form:
        case "dataset":
            return {"x": tf.data.Dataset.from_tensor_slices(data).batch(size)} | more
        case "batches":
            return {"x": Batches(batches)} | more
        case "generator":
            return {"x": (batch for batch in batches * 4), "steps_per_epoch": 2} | more
        case "pandas":
            y = pd.Series(y.ravel()) if y.size == len(y) else pd.DataFrame(y)
        case "tensors":
            x, y = keras.tree.map_structure(tf.constant, (x, y))
    options = [
        more,
        more,
        {"validation_split": 0.2},
        {"sample_weight": weights},
        {"steps_per_epoch": 2},
    ]
    if form == "arrays" and y.dtype.kind == "i" and y.min() >= 0:
        options.append({"class_weight": {0: 2.0, 1: 0.5}})
    return {"x": x, "y": y, "batch_size": size} | pick(options)
