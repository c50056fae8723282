import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops
from keras.optimizers import Adam

bce = keras.losses.BinaryCrossentropy(from_logits=True)


@keras.saving.register_keras_serializable()
class Gan(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.generator = keras.Sequential(
            [
                keras.Input([4]),
                layers.Dense(16, "relu"),
                layers.Dense(2),
            ]
        )
        self.discriminator = keras.Sequential(
            [
                keras.Input([2]),
                layers.Dense(16),
                layers.LeakyReLU(0.2),
                layers.Dense(1),
            ]
        )
        self.d_optimizer = Adam(4e-4, beta_1=0.5, epsilon=1e-8)
        self.d_optimizer.build(self.discriminator.trainable_weights)
        self.g_optimizer = Adam(1e-4, beta_1=0.5, epsilon=1e-8)
        self.g_optimizer.build(self.generator.trainable_weights)

    def call(self, z, training=False):
        return self.generator(z, training=training)

    def train_step(self, data):
        z, real = data
        with tf.GradientTape(persistent=True) as tape:
            fake = self(z, training=True)
            on_real = self.discriminator(real, training=True)
            on_fake = self.discriminator(fake, training=True)
            d_loss = bce(ops.ones_like(on_real), on_real)
            d_loss += bce(ops.zeros_like(on_fake), on_fake)
            g_loss = bce(ops.ones_like(on_fake), on_fake)

        d_weights = self.discriminator.trainable_weights
        g_weights = self.generator.trainable_weights
        d_grads = tape.gradient(d_loss, d_weights)
        g_grads = tape.gradient(g_loss, g_weights)
        self.d_optimizer.apply(d_grads, d_weights)
        self.g_optimizer.apply(g_grads, g_weights)
        return {"d_loss": d_loss, "g_loss": g_loss}


def build():
    model = Gan()
    model.compile(model.d_optimizer)  # `fit` asks for one
    return model


if __name__ == "__main__":
    build().fit(np.random.randn(32, 4), np.random.rand(32, 2))
