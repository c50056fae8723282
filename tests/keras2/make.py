"""Save small models with an old Keras, each with a record of how that Keras ran and trained it.

    python tests/keras2/make.py FOLDER [NAME ...]

`saved/` was made by Keras 2.2.4 on TensorFlow 1.15, and by TensorFlow 2.15, of whose three
formats it keeps one for each model.
"""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

STANDALONE = tf.__version__ < "2" and "--tf.keras" not in sys.argv
if STANDALONE:
    import keras

    tf.enable_resource_variables()  # the older kind changes under an op that is reading it
else:
    keras = tf.keras
L, optimizers, regularizers = keras.layers, keras.optimizers, keras.regularizers
random = np.random.RandomState(0)
ROWS, STEPS = 6, 3


def numbers(*shape):
    return random.randn(ROWS, *shape).astype("float32")


def ids(limit, *shape):
    return random.randint(1, limit, (ROWS, *shape))


def padded(limit, steps):
    return ids(limit, steps) * (np.arange(steps) < np.arange(ROWS)[:, None] + 1)


def one_hot(classes):
    return np.eye(classes, dtype="float32")[ids(classes)]


def stack(optimizer, loss, *layers, **settings):
    model = keras.Sequential(list(layers))
    model.compile(optimizer, loss, **settings)
    return model


def penalized():
    hidden = L.Dense(
        5,
        activation="hard_sigmoid",
        input_shape=(4,),
        kernel_regularizer=regularizers.l2(0.01),
        activity_regularizer=regularizers.l1(0.01),
        kernel_constraint=keras.constraints.MaxNorm(1.0),
    )
    optimizer = (
        optimizers.Adam(0.05, decay=0.1, clipnorm=0.2)
        if STANDALONE
        else optimizers.Adam(0.05, clipnorm=0.2)
    )
    layers = hidden, L.Dense(3, activation="softmax")
    model = stack(optimizer, "categorical_crossentropy", *layers, metrics=["accuracy"])
    return model, [numbers(4)], [one_hot(3)]


def masked():
    layers = [
        L.Embedding(9, 4, mask_zero=True, input_length=5),
        L.Bidirectional(L.LSTM(3, return_sequences=True)),
        L.GRU(3),
        L.Dense(1, activation="sigmoid"),
    ]
    return stack("rmsprop", "binary_crossentropy", *layers), [padded(9, 5)], [ids(3, 1) % 2]


def tagger():
    layers = L.Masking(input_shape=(5, 2)), L.Bidirectional(L.SimpleRNN(2, return_sequences=True))
    x = numbers(5, 2) * (padded(2, 5)[..., None] > 0)
    return stack("nadam", "mse", *layers), [x], [numbers(5, 4)]


def images():
    layers = [
        L.Conv2D(3, 3, padding="same", input_shape=(6, 6, 2), use_bias=False),
        L.BatchNormalization(),
        L.LeakyReLU(),
        L.MaxPooling2D(),
        L.UpSampling2D(interpolation="bilinear"),
        L.SeparableConv2D(2, 3),
        L.Flatten(),
        L.Dense(3, activation="softmax"),
    ]
    optimizer = optimizers.SGD(0.05, momentum=0.9, nesterov=True)
    model = stack(optimizer, "sparse_categorical_crossentropy", *layers)
    return model, [numbers(6, 6, 2)], [ids(3)]


def towers():
    tower = keras.Sequential([L.Dense(4, activation="elu", input_shape=(3,)), L.Dense(2)])
    left, right = L.Input((3,), name="left"), L.Input((3,), name="right")
    joined = L.concatenate([tower(left), tower(right)])
    outputs = L.Dense(2, name="size")(joined), L.Dense(1, activation="sigmoid", name="same")(joined)
    model = keras.Model([left, right], list(outputs))
    losses = {"same": "binary_crossentropy", "size": "mae"}
    model.compile("adadelta", losses, loss_weights={"same": 0.3, "size": 1.0})
    return model, [numbers(3), numbers(3)], [numbers(2), ids(3, 1) % 2]


def own_code():
    def bent(x):
        return x * keras.backend.tanh(x)

    layers = L.Dense(4, activation=bent, input_shape=(3,)), L.Lambda(lambda x: x / 3, name="third")
    return stack("adagrad", "mse", *layers, L.Dense(2)), [numbers(3)], [numbers(2)]


MODELS = {build.__name__: build for build in (penalized, masked, tagger, images, towers, own_code)}


def count_last(optimizer):
    """Keras 2.2 leaves it to chance whether a step reads its counters before or after it writes."""
    get_updates = optimizer.get_updates

    def ordered(loss, params):
        with mock.patch.object(keras.backend, "update_add", return_value=tf.no_op()):
            updates = get_updates(loss, params)
        with tf.control_dependencies([u for u in updates if not isinstance(u, tuple)]):
            counters = [tf.assign(*u) for u in updates if isinstance(u, tuple)]  # of Nadam
            return [*counters, tf.assign_add(optimizer.iterations, 1)]

    optimizer.get_updates = ordered


def save(build, folder, suffixes):
    keras.backend.clear_session()
    if STANDALONE:  # on several threads, its updates race with its reads
        config = tf.ConfigProto(inter_op_parallelism_threads=1)
        keras.backend.set_session(tf.Session(config=config))
    model, x, y = build()
    trains = getattr(model, "optimizer", None) is not None
    if trains and STANDALONE:
        count_last(model.optimizer)
    given, wanted = (each if each[1:] else each[0] for each in (x, y or x))
    for _ in range(2 * trains):
        model.train_on_batch(given, wanted)
    model.reset_states()
    name = build.__name__
    for suffix in suffixes:
        model.save(str(folder / (name + suffix)))
    record = {f"input_{i}": array for i, array in enumerate(x)}
    record.update({f"labels_{i}": array for i, array in enumerate(y)})
    for stage in ("output", "trained"):
        outputs = tf.nest.flatten(model.predict_on_batch(given))
        record.update({f"{stage}_{i}": array for i, array in enumerate(outputs)})
        for _ in range(STEPS * trains):
            model.train_on_batch(given, wanted)
    np.savez(folder / (name + ".npz"), **record)


if __name__ == "__main__":
    target, *names = (word for word in sys.argv[1:] if not word.startswith("--"))
    Path(target).mkdir(parents=True, exist_ok=True)
    for each in names or MODELS:
        save(MODELS[each], Path(target), [".h5"] if tf.__version__ < "2" else [".h5", ".keras", ""])
