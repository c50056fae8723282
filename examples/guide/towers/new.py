import keras
import numpy as np
import tensorflow as tf
from keras import layers, losses


def build():
    x = keras.Input([5])
    hidden = layers.Dense(8, "relu", name="hidden")(x)
    return keras.Model(x, layers.Dense(3, name="logits")(hidden))


if __name__ == "__main__":
    with tf.distribute.MirroredStrategy().scope():  # every GPU
        model = build()
        model.compile(
            keras.optimizers.SGD(0.1),
            losses.SparseCategoricalCrossentropy(from_logits=True),
        )
    model.fit(np.random.rand(16, 5), np.arange(16) % 3, batch_size=16)
