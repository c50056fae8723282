import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input([64])
    logits = layers.Dense(10, kernel_initializer="zeros")(x)

    model = keras.Model(x, logits)
    model.compile(
        keras.optimizers.SGD(0.5),
        keras.losses.CategoricalCrossentropy(from_logits=True),
    )
    return model


if __name__ == "__main__":
    pixels = np.random.rand(100, 64)
    labels = np.eye(10)[np.random.randint(10, size=100)]
    model = build()
    model.fit(pixels, labels, batch_size=100, epochs=10)
    model.save("model.keras")
