import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input([20])
    hidden = layers.Dense(32, activation="relu")(x)
    hidden = layers.Dropout(0.2)(hidden)  # the share to drop
    logits = layers.Dense(4)(hidden)

    model = keras.Model(x, logits)
    model.compile(
        keras.optimizers.Adam(epsilon=1e-8),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    return model


if __name__ == "__main__":
    rows, labels = np.random.rand(32, 20), np.arange(32) % 4
    model = build()
    model.fit(rows, labels)  # with dropout
    print(model.predict(rows[:1]))  # without
