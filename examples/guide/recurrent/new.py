import keras
import numpy as np
from keras import layers, ops

from tfparity import compat


def build():
    words = keras.Input([12], dtype="int32", name="words")
    lengths = keras.Input([], dtype="int32", name="lengths")
    mask = ops.expand_dims(lengths, 1) > np.arange(12, dtype="int32")

    x = layers.Embedding(50, 8, "glorot_uniform")(words)
    x = layers.LSTM(16, return_sequences=True)(x, mask=mask)
    h = layers.LSTM(16)(x, mask=mask)
    logits = layers.Dense(3)(h)

    model = keras.Model([words, lengths], logits)
    model.compile(
        compat.Adam(global_clipnorm=5),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    return model


if __name__ == "__main__":
    words = np.random.randint(50, size=(3, 12))
    build().fit([words, np.array([12, 5, 9])], np.arange(3))
