"""Right ports of the models in old.py. The tests plant faults in this text."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops


def words_and_lengths():
    words = keras.Input([7], dtype="int32", name="words")
    lengths = keras.Input([], dtype="int32", name="lengths")
    mask = ops.expand_dims(lengths, 1) > np.arange(7, dtype="int32")
    return [words, lengths], layers.Embedding(20, 4)(words), mask


def sentiment():
    inputs, x, mask = words_and_lengths()
    x = layers.Bidirectional(layers.LSTM(5, return_sequences=True), name="both")(x, mask=mask)
    x = layers.GlobalMaxPooling1D(name="pool")(x)
    return keras.Model(inputs, layers.Dense(2, "sigmoid", name="head")(x))


def sensor():
    readings = keras.Input([6, 3])
    x = layers.Rescaling(0.25, -0.5, name="scale")(readings)
    x = layers.GRU(5, "relu", reset_after=False, return_sequences=True, name="memory")(x)
    shares = layers.Softmax(axis=1, name="shares")(layers.Dense(1, "tanh", name="score")(x))
    x = layers.Lambda(lambda both: ops.sum(both[0] * both[1], 1), name="mix")([shares, x])
    return keras.Model(readings, layers.Dense(3, name="head")(x))


def translator():
    source, target = keras.Input([5, 3], name="source"), keras.Input([4, 2], name="target")
    _, h, c = layers.LSTM(6, return_state=True, go_backwards=True, name="encoder")(source)
    x = layers.LSTM(6, return_sequences=True, name="decoder")(target, initial_state=[h, c])
    x = layers.GlobalAveragePooling1D(name="pool")(x)
    return keras.Model([source, target], layers.Dense(3, "softmax", name="head")(x))


def topics():
    inputs, x, mask = words_and_lengths()
    mask, found = ops.expand_dims(ops.cast(mask, "float32"), 2), []
    for size in (2, 3):
        y = layers.Conv1D(3, size, padding="same", activation="tanh", name=f"grams{size}")(x)
        found.append(layers.GlobalMaxPooling1D(name=f"pool{size}")(y * mask))
    x = layers.Concatenate(name="join")(found)
    return keras.Model(inputs, layers.Dense(4, name="head")(x))


def waves():
    sound = keras.Input([12, 2])
    x = layers.Conv1D(4, 1)(sound)
    for rate in (1, 2):
        window = {"padding": "causal", "dilation_rate": rate}
        signal = layers.Conv1D(4, 2, activation="tanh", name=f"signal{rate}", **window)(x)
        gate = layers.Conv1D(4, 2, activation="sigmoid", name=f"gate{rate}", **window)(x)
        gated = layers.Multiply(name=f"gated{rate}")([signal, gate])
        x = layers.Add(name=f"sum{rate}")([x, gated]) * 0.5**0.5
    return keras.Model(sound, layers.Dense(3, name="head")(x[:, -1]))


def painter():
    images = keras.Input([8, 8, 3])
    x = layers.Rescaling(1 / 127.5, -1, name="scale")(images)
    x = layers.Lambda(
        lambda x: ops.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "reflect"), name="pad"
    )(x)
    x = layers.Conv2D(4, 3, name="stem")(x)
    fine = layers.LeakyReLU(0.1, name="leak")(layers.BatchNormalization(name="norm")(x))
    x = layers.MaxPooling2D(3, 2, "same", name="shrink")(fine)
    x = layers.SeparableConv2D(4, 3, padding="same", activation="relu", name="coarse")(x)
    means = layers.GlobalAveragePooling2D(name="squeeze")(x)
    gates = layers.Reshape([1, 1, 4])(layers.Dense(4, "sigmoid", name="excite")(means))
    x = layers.UpSampling2D(name="up")(layers.Multiply(name="gated")([x, gates]))
    x = layers.Concatenate(name="join")([x, fine])
    return keras.Model(images, layers.Conv2D(3, 1, activation="tanh", name="head")(x))


class Attention(keras.Layer):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.query, self.key, self.value = (
            layers.Dense(8, name=name) for name in ("query", "key", "value")
        )

    def call(self, x):
        scores = self.query(x) @ ops.swapaxes(self.key(x), 1, 2) / 8**0.5
        scores = ops.where(np.tri(6, dtype=bool), scores, -1e9)
        return ops.softmax(scores) @ self.value(x)


def writer():
    words = keras.Input([6], dtype="int32")
    x = layers.Embedding(20, 8, name="table")(words) * 8**0.5
    y = layers.LayerNormalization(epsilon=1e-12, name="norm")(x)
    x = layers.Add(name="sum")([x, Attention(name="attention")(y)])
    return keras.Model(words, layers.Dense(20, "log_softmax", name="head")(x))


class Highway(keras.Layer):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.gate = layers.Dense(4, "sigmoid", name="gate")
        self.new = layers.Dense(4, "elu", name="new")

    def call(self, x):
        gate, new = self.gate(x), self.new(x)
        return gate * new + (1 - gate) * x


def reviewer():
    inputs, x, mask = words_and_lengths()
    x = layers.GlobalAveragePooling1D(name="pool")(x, mask=mask)
    x = Highway(name="highway")(x)
    x = layers.UnitNormalization(name="unit")(x)
    return keras.Model(inputs, layers.Dense(3, name="head")(x) / 0.1)


def tagger():
    letters = keras.Input([5, 3])
    reader = layers.GRU(4, reset_after=False, return_sequences=True)
    x = layers.Bidirectional(reader, merge_mode="sum", name="both")(letters)
    x = layers.SimpleRNN(4, return_sequences=True, name="lower")(x)
    y = layers.SimpleRNN(4, "relu", return_sequences=True, name="upper")(x)
    return keras.Model(letters, layers.Dense(3, name="head")(layers.Add(name="sum")([x, y])))


def digits():
    images = keras.Input([7, 7, 3])
    x = layers.Conv2D(4, 3, name="stem")(images[..., ::-1] - np.array([0.4, 0.5, 0.6], "f"))
    shrink = layers.AveragePooling2D(2, padding="same", name="shrink")
    x = shrink(layers.ReLU(name="relu")(x))
    x = layers.Lambda(lambda x: tf.nn.lrn(x, 2, 1.0, 0.5, 0.75), name="lrn")(x)
    for name in ("first", "second"):
        x = layers.Conv2D(4, 3, padding="same", activation="relu", name=name)(x)
    x = layers.GlobalMaxPooling2D(keepdims=True)(x)
    return keras.Model(images, layers.Dense(3, name="head")(layers.Flatten(name="flat")(x)))


def matcher():
    asked, read = keras.Input([4, 3], name="asked"), keras.Input([4, 3], name="read")
    question = layers.Dense(4, "tanh", name="question")(asked)
    passage = layers.Dense(4, "tanh", name="passage")(read)
    found = layers.Attention(name="attend")([question, passage])
    a = layers.GlobalMaxPooling1D(name="pool_a")(question)
    b = layers.GlobalMaxPooling1D(name="pool_b")(found)
    x = layers.Concatenate(name="join")([a * b, ops.abs(a - b)])
    return keras.Model([asked, read], layers.Dense(2, name="head")(x))
