"""Ports of other people's published models, which tests find under `$TFPARITY_SHARED/tf1`."""

import keras
from keras import layers, losses, optimizers


def mnist_cnn():
    model = keras.Sequential(
        [
            keras.Input([784]),
            layers.Reshape([28, 28, 1]),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.Conv2D(64, 3, strides=2, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dense(64, "relu"),
            layers.Dense(10),
        ]
    )
    model.compile(optimizers.Adam(epsilon=1e-8), losses.SparseCategoricalCrossentropy(True))
    return model


def mnist_mlp():
    # The script ran its max-norm ops after each step: no saved row of a kernel is longer than 1.
    limit = keras.constraints.MaxNorm(1.0, axis=1)
    hidden = [layers.Dense(units, "relu", kernel_constraint=limit) for units in (300, 50)]
    model = keras.Sequential([keras.Input([784]), *hidden, layers.Dense(10)])
    model.compile(optimizers.SGD(0.01, momentum=0.9), losses.SparseCategoricalCrossentropy(True))
    return model


def mnist_softmax():
    return keras.Sequential([keras.Input([784]), layers.Dense(10, "softmax", name="digits")])


def cancer_mlp():
    hidden = [layers.Dense(units, "relu") for units in (128, 32, 8)]
    model = keras.Sequential([keras.Input([9]), *hidden, layers.Dense(2)])
    model.compile(optimizers.Adagrad(0.01, epsilon=0.0), losses.SparseCategoricalCrossentropy(True))
    return model


def keywords_dscnn():
    def normalized(conv, x):
        return layers.ReLU()(layers.BatchNormalization(scale=False)(conv(x)))

    mfcc = keras.Input([49, 10])
    x = normalized(layers.Conv2D(64, (10, 4), 2, "same"), layers.Reshape([49, 10, 1])(mfcc))
    for _ in range(4):
        x = normalized(layers.DepthwiseConv2D(3, padding="same"), x)
        x = normalized(layers.Conv2D(64, 1), x)
    return keras.Model(mfcc, layers.Dense(12, "softmax")(layers.GlobalAveragePooling2D()(x)))


def keywords_gru():
    return keras.Sequential(
        [keras.Input([25, 10]), layers.GRU(154, reset_after=False), layers.Dense(12, "softmax")]
    )
