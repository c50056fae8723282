import keras
import numpy as np
from keras import layers

from tfparity import compat


@keras.saving.register_keras_serializable()
class Residual(keras.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.conv = layers.Conv2D(8, 3, padding="same", use_bias=False)
        self.norm = compat.BatchNormalization(momentum=0.9)

    def call(self, x, training=False):
        y = self.norm(self.conv(x), training=training)
        return keras.ops.relu(x + y)


def build():
    images = keras.Input([8, 8, 3])
    net = layers.Conv2D(8, 3)(images)
    net = Residual(name="block1")(net)
    net = Residual(name="block2")(net)
    logits = layers.Dense(4)(layers.GlobalAveragePooling2D()(net))

    model = keras.Model(images, logits)
    model.compile(
        keras.optimizers.Adam(epsilon=1e-8),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    return model


if __name__ == "__main__":
    build().fit(np.random.rand(4, 8, 8, 3), np.arange(4))
