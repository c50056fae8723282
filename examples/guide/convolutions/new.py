from functools import partial

import keras
import numpy as np
from keras import layers


def build():
    shared = {
        "activation": "relu",  # slim's default
        "kernel_regularizer": keras.regularizers.L2(0.0005 / 2),
    }
    conv = partial(layers.Conv2D, padding="same", **shared)
    dense = partial(layers.Dense, **shared)

    images = keras.Input([16, 16, 3])
    net = conv(8, 3)(images)
    net = layers.MaxPooling2D(2)(net)
    net = layers.ZeroPadding2D(1)(net)
    net = conv(8, 3, strides=2, padding="valid")(net)
    net = dense(16)(layers.Flatten()(net))
    logits = dense(5, activation=None)(net)

    model = keras.Model(images, logits)
    model.compile(
        keras.optimizers.SGD(0.01, momentum=0.9),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    return model


if __name__ == "__main__":
    build().fit(np.random.rand(5, 16, 16, 3), np.arange(5))
