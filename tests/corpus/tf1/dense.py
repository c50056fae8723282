"""Dense networks, each in another author's style."""

import numpy as np
import tensorflow as tf
from job import ROWS, Job, ids, normal, uniform


def raw_mlp(dropout=True):
    """Unnamed variables declared out of order, two of each shape, and a keep_prob placeholder."""
    x = tf.placeholder("float", [None, 8])
    y = tf.placeholder("float", [None, 3])
    keep_prob = tf.placeholder("float")
    b = {name: tf.Variable(tf.random_normal([n], stddev=0.1)) for name, n in zip("cab", [3, 8, 8])}
    w = {
        name: tf.Variable(tf.truncated_normal([8, n], stddev=0.4))
        for name, n in zip("bca", [8, 3, 8])
    }
    h = tf.nn.relu(tf.add(tf.matmul(x, w["a"]), b["a"]))
    h = tf.nn.dropout(tf.nn.tanh(tf.matmul(h, w["b"]) + b["b"]), keep_prob)
    pred = tf.matmul(h, w["c"]) + b["c"]
    cost = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(logits=pred, labels=y))
    cost += 0.02 * tf.nn.l2_loss(w["a"])
    batch = tf.Variable(0, trainable=False)
    rate = tf.train.exponential_decay(0.2, batch, 2, 0.9, staircase=True)
    step = tf.train.GradientDescentOptimizer(rate).minimize(cost, global_step=batch)
    return Job(
        {"x": x}, y, pred, cost, step,
        lambda r: [normal(r, 8), np.eye(3, dtype=np.float32)[ids(r, 3)]],
        training={keep_prob: 0.75 if dropout else 1.0}, inference={keep_prob: 1.0},
    )  # fmt: skip


def batchnorm_mlp():
    """Unfused batch norm, a learning rate that is fed, and Nesterov momentum."""
    features = tf.placeholder(tf.float32, (None, 5), name="X")
    y = tf.placeholder(tf.int64, (None,), name="y")
    training = tf.placeholder_with_default(False, (), name="training")
    rate = tf.placeholder(tf.float32, (), name="lr")
    with tf.name_scope("dnn"):
        hidden = features
        for i in (1, 2):
            hidden = tf.layers.dense(hidden, 7, name=f"hidden{i}")
            hidden = tf.layers.batch_normalization(hidden, training=training, momentum=0.9)
            hidden = tf.nn.elu(hidden)
        logits = tf.layers.dense(hidden, 4, name="outputs")
    with tf.name_scope("loss"):
        entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits)
        loss = tf.reduce_mean(entropy, name="loss")
    with tf.name_scope("eval"):
        tf.reduce_mean(tf.cast(tf.nn.in_top_k(logits, y, 1), tf.float32))
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.train.MomentumOptimizer(rate, 0.9, use_nesterov=True).minimize(loss)
    return Job(
        {"x": features}, y, logits, loss, step, lambda r: [normal(r, 5), ids(r, 4)],
        training={training: True, rate: 0.05},
    )  # fmt: skip


def queue_regressor():
    """No placeholder: rows come from a queue. The loss is summed and gradients clipped by value."""
    random = np.random.RandomState(0)
    table = [random.normal(size=(40, n)).astype(np.float32) for n in (6, 2)]
    rows = tf.train.slice_input_producer(table, seed=1)
    features, targets = tf.train.batch(rows, batch_size=ROWS)
    net = tf.contrib.layers.fully_connected(features, 10)
    net = tf.contrib.layers.layer_norm(net)
    net = tf.contrib.layers.fully_connected(net, 2, activation_fn=None)
    loss = tf.losses.mean_squared_error(targets, net, reduction=tf.losses.Reduction.SUM)
    tf.summary.scalar("loss", loss)
    optimizer = tf.train.AdagradOptimizer(0.05)
    clipped = [(tf.clip_by_value(g, -2.0, 2.0), v) for g, v in optimizer.compute_gradients(loss)]
    step = optimizer.apply_gradients(clipped, tf.train.get_or_create_global_step())
    return Job({"x": features}, targets, net, loss, step, lambda r: [normal(r, 6), normal(r, 2)])


def siamese():
    """One tower used twice through a reusing scope, trained by centred RMSProp with momentum."""

    def tower(x):
        with tf.variable_scope("tower", reuse=tf.AUTO_REUSE):
            x = tf.layers.dense(x, 6, tf.nn.leaky_relu, name="fc1")
            return tf.layers.dense(x, 6, tf.nn.sigmoid, name="fc2")

    left = tf.placeholder(tf.float32, [None, 6], "left")
    right = tf.placeholder(tf.float32, [None, 6], "right")
    same = tf.placeholder(tf.float32, [None, 1], "same")
    a, b = tower(left), tower(right)
    logit = tf.layers.dense(tf.concat([a, tf.square(a - b)], 1), 1, name="score")
    loss = tf.losses.sigmoid_cross_entropy(same, logit)
    step = tf.train.RMSPropOptimizer(0.02, 0.95, momentum=0.5, centered=True).minimize(loss)
    return Job(
        {"left": left, "right": right}, same, logit, loss, step,
        lambda r: [normal(r, 6), normal(r, 6), ids(r, 2, 1).astype(np.float32)], steps=200,
    )  # fmt: skip


def recommender():
    """Three inputs, two tables of one shape, Ftrl on sparse gradients, saved as a SavedModel."""
    user = tf.placeholder(tf.int32, [None], "user_id")
    item = tf.placeholder(tf.int32, [None], "item_id")
    context = tf.placeholder(tf.float32, [None, 4], "context")
    rating = tf.placeholder(tf.float32, [None, 1], "rating")
    items, users = (tf.get_variable(name, [20, 4]) for name in ("Q", "P"))
    joined = [tf.nn.embedding_lookup(users, user), tf.nn.embedding_lookup(items, item), context]
    hidden = tf.layers.dense(tf.concat(joined, 1), 8, tf.nn.relu)
    score = tf.identity(tf.layers.dense(hidden, 1), "score")
    loss = tf.losses.huber_loss(rating, score, delta=0.5)
    optimizer = tf.train.FtrlOptimizer(0.2, l2_regularization_strength=0.01)
    step = optimizer.minimize(loss, tf.train.get_or_create_global_step())
    return Job(
        {"user": user, "item": item, "context": context}, rating, score, loss, step,
        lambda r: [ids(r, 20), ids(r, 20), normal(r, 4), 2 * uniform(r, 1)], form="saved_model",
    )  # fmt: skip
