"""Ports of `tf1/dense.py`. The defaults are right; `mistakes.py` overrides them one at a time."""

import keras
import tensorflow as tf
from keras import layers, losses, ops, optimizers

from tfparity import compat


def raw_mlp(
    activation="tanh",
    drop=0.25,
    l2=0.01,
    last=None,
    staircase=True,
    rate=0.2,
    reduction="sum_over_batch_size",
    use_bias=True,
):
    penalty = keras.regularizers.L2(l2) if l2 else None
    model = keras.Sequential(
        [
            keras.Input([8]),
            layers.Dense(8, "relu", kernel_regularizer=penalty, name="first"),
            layers.Dense(8, activation, use_bias=use_bias, name="second"),
            layers.Dropout(drop, name="drop"),
            layers.Dense(3, last, name="head"),
        ]
    )
    schedule = optimizers.schedules.ExponentialDecay(rate, 2, 0.9, staircase)
    loss = losses.CategoricalCrossentropy(from_logits=True, reduction=reduction)
    model.compile(optimizers.SGD(schedule), loss)
    return model


class BatchnormMlp(keras.Model):
    def __init__(self, norm, momentum, epsilon, norm_first, pass_training):
        super().__init__()
        self.head = layers.Dense(4, name="head")
        self.norms = [
            norm(momentum=momentum, epsilon=0.001, name="norm_a"),
            norm(momentum=0.9, epsilon=epsilon, name="norm_b"),
        ]
        self.linears = [layers.Dense(7, name=name) for name in ("linear_a", "linear_b")]
        self.norm_first, self.pass_training = norm_first, pass_training

    def call(self, x, training=False):
        for linear, norm in zip(self.linears, self.norms, strict=True):
            if self.norm_first:
                x = ops.elu(norm(linear(x), training=training))
            else:
                x = norm(ops.elu(linear(x)), training=training)
        return self.head(x)

    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = self.compute_loss(x, y, self(x, training=self.pass_training))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


def batchnorm_mlp(
    norm=layers.BatchNormalization,
    momentum=0.9,
    epsilon=0.001,
    norm_first=True,
    pass_training=True,
    nesterov=True,
):
    model = BatchnormMlp(norm, momentum, epsilon, norm_first, pass_training)
    model.compile(
        optimizers.SGD(0.05, 0.9, nesterov), losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    return model


@keras.saving.register_keras_serializable("corpus")
class SquaredDistance(keras.Loss):
    def call(self, targets, predictions):
        return ops.sum(ops.square(targets - predictions), axis=-1)


def queue_regressor(
    activation="relu",
    epsilon=1e-12,
    loss=SquaredDistance,
    reduction="sum",
    clip=2.0,
    accumulator=0.1,
):
    features = keras.Input([6])
    x = layers.Dense(10, activation, name="wide")(features)
    x = layers.LayerNormalization(epsilon=epsilon, name="norm")(x)
    model = keras.Model(features, layers.Dense(2, name="estimate")(x))
    optimizer = optimizers.Adagrad(0.05, accumulator, epsilon=0.0, clipvalue=clip)
    model.compile(optimizer, loss(reduction=reduction))
    return model


def siamese(slope=0.2, shared=True, optimizer=compat.RMSProp, centered=True, from_logits=True):
    def tower(name):
        return keras.Sequential(
            [
                layers.Dense(6, name=f"{name}_in"),
                layers.LeakyReLU(slope, name=f"{name}_leak"),
                layers.Dense(6, "sigmoid", name=f"{name}_out"),
            ],
            name=name,
        )

    left, right = keras.Input([6], name="left"), keras.Input([6], name="right")
    encode = tower("encode")
    a, b = encode(left), (encode if shared else tower("twin"))(right)
    joined = layers.Concatenate(name="join")([a, ops.square(a - b)])
    model = keras.Model([left, right], layers.Dense(1, name="match")(joined))
    model.compile(
        optimizer(0.02, rho=0.95, momentum=0.5, epsilon=1e-10, centered=centered),
        losses.BinaryCrossentropy(from_logits=from_logits),
    )
    return model


def recommender(context_first=False, delta=0.5, optimizer=compat.Ftrl, l2=0.01):
    user = keras.Input([], dtype="int32", name="user")
    item = keras.Input([], dtype="int32", name="item")
    context = keras.Input([4], name="context")
    taste = layers.Embedding(20, 4, name="taste")(user)
    genre = layers.Embedding(20, 4, name="genre")(item)
    parts = [context, taste, genre] if context_first else [taste, genre, context]
    x = layers.Dense(8, "relu", name="mix")(layers.Concatenate(name="join")(parts))
    model = keras.Model([user, item, context], layers.Dense(1, name="stars")(x))
    model.compile(optimizer(0.2, l2_regularization_strength=l2), losses.Huber(delta))
    return model
