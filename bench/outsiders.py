"""Two models as a user would write them, from stock Keras parts alone."""

import keras
from keras import layers


def residual(images):
    def block(x, filters, strides=1):
        x = layers.Conv2D(filters, 3, strides, padding="same", use_bias=False)(x)
        return layers.BatchNormalization()(x)

    x = layers.MaxPooling2D()(layers.ReLU()(block(images, 16)))
    for filters, strides in [(16, 1), (32, 2)]:
        skip = x if strides == 1 else layers.Conv2D(filters, 1, strides)(x)
        x = block(layers.ReLU()(block(x, filters, strides)), filters)
        x = layers.ReLU()(x + skip)
    return layers.GlobalAveragePooling2D()(x)


def gelu_mlp(images):
    x = layers.Flatten()(images)
    for units in (256, 64):
        x = layers.Dense(units, "gelu", kernel_regularizer=keras.regularizers.L2(1e-4))(x)
        x = layers.Dropout(0.1)(layers.LayerNormalization()(x))
    return x


NETWORKS = {"residual": residual, "gelu_mlp": gelu_mlp}


def build(name):
    keras.utils.set_random_seed(0)
    images = keras.Input((28, 28, 1))
    model = keras.Model(images, layers.Dense(10)(NETWORKS[name](images)))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.AdamW(), loss, metrics=["accuracy"])
    return model
