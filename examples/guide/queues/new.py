import keras
import numpy as np
import tensorflow as tf


def parse(line):
    row = tf.stack(tf.io.decode_csv(line, [[0.0]] * 4))
    return row[:3], row[3:]


def dataset(files):
    rows = tf.data.TextLineDataset(files).map(parse)
    batches = rows.repeat().shuffle(20).batch(8, drop_remainder=True)
    return batches.prefetch(tf.data.AUTOTUNE)


def build():
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.1), "mean_squared_error")
    return model


if __name__ == "__main__":
    np.savetxt("rows.csv", np.random.rand(40, 4), delimiter=",")
    batches = dataset(["rows.csv"])
    build().fit(batches, steps_per_epoch=10, shuffle=False)
