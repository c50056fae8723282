"""The port of `resnet_tf1.py`. One convolution can be given a wrong activation."""

import itertools

import keras
from keras import layers

from tfparity import compat


def build(size=224, width=64, blocks=(3, 4, 6, 3), wrong=None, norm=compat.BatchNormalization):
    numbers = itertools.count()

    def conv(x, filters, size, stride=1, relu=True):
        name, penalty = f"conv_{next(numbers)}", keras.regularizers.L2(5e-5)
        x = layers.Conv2D(
            filters, size, stride, "same", use_bias=False, kernel_regularizer=penalty, name=name
        )(x)
        x = norm(momentum=0.9, name=f"{name}_norm")(x)
        activation = "elu" if name == wrong else "relu"
        return layers.Activation(activation, name=f"{name}_relu")(x) if relu else x

    images = keras.Input([size, size, 3])
    x = layers.MaxPooling2D(3, 2, "same")(conv(images, width, 7, 2))
    for stage, count in enumerate(blocks):
        filters = width * 2**stage
        for block in range(count):
            stride = 2 if stage and not block else 1
            branch = conv(conv(conv(x, filters, 1), filters, 3, stride), 4 * filters, 1, relu=False)
            skip = x if block else conv(x, 4 * filters, 1, stride, relu=False)
            x = layers.ReLU()(layers.Add()([skip, branch]))
    model = keras.Model(images, layers.Dense(1000)(layers.GlobalAveragePooling2D()(x)))
    model.compile(
        keras.optimizers.Adam(1e-4, epsilon=1e-8),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    return model
