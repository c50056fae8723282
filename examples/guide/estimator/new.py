import keras
import numpy as np
import tensorflow as tf
from keras import layers


def dataset():
    sizes = np.random.rand(64, 4).astype("float32")
    kinds = np.arange(64, dtype="int32") % 3
    rows = tf.data.Dataset.from_tensor_slices(({"sizes": sizes}, kinds))
    return rows.shuffle(64).repeat().batch(16)


def build(units=10):
    features = {"sizes": keras.Input([4], name="sizes")}
    net = layers.Dense(units, "relu")(features["sizes"])
    net = layers.Dropout(0.1)(net)
    logits = layers.Dense(3)(net)

    model = keras.Model(features, logits)
    model.compile(
        keras.optimizers.Adagrad(0.1, epsilon=0.0),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    return model


if __name__ == "__main__":
    model = build()
    model.fit(
        dataset(),
        steps_per_epoch=20,
        shuffle=False,  # the data set does that
        callbacks=[keras.callbacks.BackupAndRestore("backup")],
    )
    model.save("model.keras")
