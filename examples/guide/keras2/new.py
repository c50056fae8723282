import keras
import numpy as np
from keras.layers import GRU, Dense, Dropout

from tfparity import compat


def build():
    model = keras.Sequential([keras.Input((12, 3))])
    model.add(
        GRU(
            8,
            recurrent_activation=compat.hard_sigmoid,
            reset_after=False,
        )
    )
    model.add(Dropout(0.2))
    model.add(Dense(4, activation="softmax"))
    model.compile(
        compat.Keras2Adam(learning_rate=0.01, decay=1e-3),
        compat.clipped_categorical_crossentropy,
        metrics=["categorical_accuracy"],
    )
    return model


if __name__ == "__main__":
    model = build()
    model.fit(np.random.rand(4, 12, 3), np.eye(4))
    model.save("model.keras")
