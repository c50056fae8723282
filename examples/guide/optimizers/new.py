import keras
import numpy as np
from keras import layers

from tfparity import compat


def build():
    x = keras.Input([12])
    hidden = layers.Dense(16, activation="tanh")(x)
    model = keras.Model(x, layers.Dense(1)(hidden))

    rate = keras.optimizers.schedules.ExponentialDecay(
        0.01, 1000, 0.96, staircase=True
    )
    optimizer = compat.RMSProp(rate, rho=0.95, global_clipnorm=5.0)
    model.compile(optimizer, "mean_squared_error")
    return model


if __name__ == "__main__":
    build().fit(np.random.rand(32, 12), np.random.rand(32, 1))
