"""Small TF1 models in a live Session, and ports of them, for tests of one mechanism each."""

import keras
import tensorflow.compat.v1 as tf

from tfparity import check


def checked(graph, port, **options):
    """`graph` is a function that builds the TF1 model."""
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        graph()
        session.run(tf.global_variables_initializer())
        return check(session, port, **options)


def data(*shape, name="x", dtype=tf.float32):
    return tf.placeholder(dtype, [None, *shape], name)


def dense(x, units):
    with tf.variable_scope(None, "dense"):
        return x @ tf.get_variable("kernel", [x.shape[-1], units]) + tf.get_variable(
            "bias", [units]
        )


def entropy(logits):
    return tf.losses.sparse_softmax_cross_entropy(data(name="y", dtype=tf.int32), logits)


def logits():
    return dense(tf.tanh(dense(data(4), 6)), 3)


def descend(loss, rate=0.1):
    return tf.train.GradientDescentOptimizer(rate).minimize(loss)


def classifier():
    descend(entropy(logits()))


def batch_norm(x, training, epsilon=1e-3, trainable=True, updates=True):
    """As `tf.layers` writes it for an input that it does not fuse."""
    size = [x.shape[-1]]
    gamma = tf.get_variable("gamma", size, initializer=tf.ones_initializer, trainable=trainable)
    beta = tf.get_variable("beta", size, initializer=tf.zeros_initializer, trainable=trainable)
    mean = tf.Variable(tf.zeros(size), trainable=False, name="moving_mean")
    variance = tf.Variable(tf.ones(size), trainable=False, name="moving_variance")
    share = tf.cast(training, tf.float32)
    batch = tf.nn.moments(x, list(range(x.shape.rank - 1)))
    for moving, value in zip((mean, variance), batch * (trainable and updates), strict=False):
        update = tf.assign_sub(moving, 0.01 * share * (moving - value))
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
    used = tf.cond(training, lambda: list(batch), lambda: [mean.value(), variance.value()])
    return tf.nn.batch_normalization(x, *used, beta, gamma, epsilon)


def compiled(model, optimizer=None, loss=None):
    """By default for `classifier`'s loss and optimizer."""
    loss = loss or keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer or keras.optimizers.SGD(0.1), loss)
    return model


def network(*between, last=None, **hidden):
    """The port of `logits`, with more layers or other arguments."""
    first = keras.layers.Dense(6, **{"activation": "tanh", "name": "hidden", **hidden})
    head = keras.layers.Dense(3, last, name="head")
    return keras.Sequential([keras.Input([4]), first, *between, head])


def first_finding(report):
    assert report.status == 1, report
    return report.findings[0]
