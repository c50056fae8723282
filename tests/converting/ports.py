"""Ports of `tests.sources.samples.network` that Keras saves with more or less ease."""

import keras
from keras import layers, ops

from tfparity import compat


def compiled(model, optimizer=None):
    optimizer = optimizer or keras.optimizers.Adam(0.01, epsilon=1e-8)
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def around(activation):
    return keras.Sequential([layers.Dense(5), activation, layers.Dense(3)])


class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.out, self.hidden = layers.Dense(3), layers.Dense(5, "tanh")

    def call(self, x):
        return self.out(self.hidden(x))


class Forgetful(layers.Layer):
    def __init__(self, squash=False, **kwargs):
        super().__init__(**kwargs)
        self.squash = squash

    def call(self, x):
        return ops.tanh(x) if self.squash else x

    def get_config(self):
        return {"name": self.name}


class WithoutConfig(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.01


def stock():
    return compiled(around(layers.Activation("tanh")))


def wrong():
    return compiled(around(layers.Activation("relu")))


def with_compat():
    return compiled(around(layers.Activation("tanh")), compat.Adam(0.01))


def subclassed():
    return compiled(Subclassed())


def with_lambda():
    return compiled(around(layers.Lambda(lambda x: ops.tanh(x))))


def forgetful():
    return around(Forgetful(squash=True))


def without_config():
    return compiled(Subclassed(), keras.optimizers.Adam(WithoutConfig(), epsilon=1e-8))
