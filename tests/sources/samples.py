"""Small TF1 models, made and run with `tf.compat.v1` alone."""

from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
WEIGHTS = {"hidden/kernel": "W1", "hidden/bias": "b1", "out/kernel": "W2", "out/bias": "b2"}


def examples(seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(6, 4)).astype("float32"), random.integers(3, size=6, dtype="int32")


def variable(name, *shape):
    values = np.random.default_rng(shape).normal(size=shape).astype("float32")
    return v1.Variable(values, name=name, use_resource=False)


def network(x, units=5):
    hidden = tf.tanh(x @ variable("W1", 4, units) + variable("b1", units))
    return tf.add(hidden @ variable("W2", units, 3), variable("b2", 3), name="logits")


def inputs():
    return v1.placeholder(tf.float32, [None, 4], "x")


def cross_entropy(logits):
    labels = v1.placeholder(tf.int32, [None], "y")
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def port(optimizer=None, activation="tanh"):
    hidden = keras.layers.Dense(5, activation, name="hidden")
    model = keras.Sequential([keras.Input([4]), hidden, keras.layers.Dense(3, name="out")])
    if optimizer:
        model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def save(prefix, build=lambda: network(inputs()), steps=0, saver=v1.train.Saver, **options):
    """Write a checkpoint of the graph that `build` makes, after `steps` of its train op."""
    with tf.Graph().as_default(), v1.Session() as session:
        build()
        session.run(v1.global_variables_initializer())
        for step in range(steps):
            train(session, *examples(step % 7))
        prefix.parent.mkdir(exist_ok=True)
        saver().save(session, str(prefix), **options)
    return prefix


def train(session, x, y, names=("x:0", "y:0")):
    session.run(session.graph.get_collection("train_op"), dict(zip(names, (x, y), strict=True)))


@contextmanager
def restored(prefix):
    """The checkpoint in a Session, as TF1 itself would go on with it."""
    with tf.Graph().as_default():
        saver = v1.train.import_meta_graph(f"{prefix}.meta")
        session = v1.Session()
        saver.restore(session, str(prefix))
    yield session
    session.close()


def frozen(path, build):
    """Write the graph that `build` makes of an input `x` and a constant matrix's product."""
    with tf.Graph().as_default() as graph:
        build(tf.matmul(inputs(), np.arange(12, dtype="float32").reshape(4, 3) / 9, name="dense"))
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


def frozen_port():
    return keras.Sequential([keras.Input([4]), keras.layers.Dense(3, use_bias=False)])
