"""Small models as people wrote them. Run this in its folder with TensorFlow 1.15 to save them."""

import numpy as np
import tensorflow as tf

rnn = tf.nn.rnn_cell


def words_and_lengths():
    words = tf.placeholder(tf.int32, [None, 7], "words")
    lengths = tf.placeholder(tf.int32, [None], "lengths")
    return tf.nn.embedding_lookup(tf.get_variable("table", [20, 4]), words), lengths


def sentiment():
    x, lengths = words_and_lengths()
    cells = rnn.BasicLSTMCell(5), rnn.BasicLSTMCell(5)
    outputs, _ = tf.nn.bidirectional_dynamic_rnn(*cells, x, lengths, dtype=tf.float32)
    return tf.layers.dense(tf.reduce_max(tf.concat(outputs, 2), 1), 2, tf.sigmoid)


def sensor():
    x = tf.placeholder(tf.float32, [None, 6, 3], "readings")
    cell = rnn.GRUCell(5, activation=tf.nn.relu)
    outputs, _ = tf.nn.dynamic_rnn(cell, (x - 2.0) / 4.0, dtype=tf.float32)
    shares = tf.nn.softmax(tf.layers.dense(outputs, 1, tf.tanh), axis=1)
    return tf.layers.dense(tf.reduce_sum(shares * outputs, 1), 3)


def translator():
    source = tf.placeholder(tf.float32, [None, 5, 3], "source")
    target = tf.placeholder(tf.float32, [None, 4, 2], "target")
    _, state = tf.nn.dynamic_rnn(rnn.LSTMCell(6), source[:, ::-1], dtype=tf.float32, scope="in")
    outputs, _ = tf.nn.dynamic_rnn(rnn.LSTMCell(6), target, initial_state=state, scope="out")
    return tf.nn.softmax(tf.layers.dense(tf.reduce_mean(outputs, 1), 3))


def topics():
    x, lengths = words_and_lengths()
    mask = tf.sequence_mask(lengths, 7, tf.float32)[:, :, None]
    found = [tf.layers.conv1d(x, 3, size, padding="same", activation=tf.tanh) for size in (2, 3)]
    return tf.layers.dense(tf.concat([tf.reduce_max(y * mask, 1) for y in found], 1), 4)


def waves():
    x = tf.layers.conv1d(tf.placeholder(tf.float32, [None, 12, 2], "sound"), 4, 1)
    for rate in (1, 2):
        past = tf.pad(x, [[0, 0], [rate, 0], [0, 0]])
        signal = tf.layers.conv1d(past, 4, 2, dilation_rate=rate, activation=tf.tanh)
        gate = tf.layers.conv1d(past, 4, 2, dilation_rate=rate, activation=tf.sigmoid)
        x = (x + signal * gate) * 0.5**0.5
    return tf.layers.dense(x[:, -1], 3)


def painter():
    x = tf.placeholder(tf.float32, [None, 8, 8, 3], "images") / 127.5 - 1
    padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    fine = tf.nn.leaky_relu(tf.layers.batch_normalization(tf.layers.conv2d(padded, 4, 3)), 0.1)
    coarse = tf.layers.max_pooling2d(fine, 3, 2, "same")
    coarse = tf.layers.separable_conv2d(coarse, 4, 3, padding="same", activation=tf.nn.relu)
    coarse *= tf.layers.dense(tf.reduce_mean(coarse, [1, 2]), 4, tf.sigmoid)[:, None, None]
    up = tf.image.resize_nearest_neighbor(coarse, [8, 8])
    return tf.layers.conv2d(tf.concat([up, fine], 3), 3, 1, activation=tf.tanh)


def writer():
    words = tf.placeholder(tf.int32, [None, 6], "words")
    table = tf.get_variable("table", [20, 8])
    x = tf.gather(table, words) * 8**0.5
    y = tf.contrib.layers.layer_norm(x, begin_norm_axis=-1)
    q, k, v = (tf.layers.dense(y, 8, name=name) for name in ("query", "key", "value"))
    scores = tf.matmul(q, k, transpose_b=True) / 8**0.5
    scores -= 1e9 * np.triu(np.ones([6, 6], "f"), 1)
    x += tf.matmul(tf.nn.softmax(scores), v)
    return tf.nn.log_softmax(tf.layers.dense(x, 20))


def reviewer():
    x, lengths = words_and_lengths()
    mask = tf.sequence_mask(lengths, 7, tf.float32)[:, :, None]
    x = tf.reduce_sum(x * mask, 1) / tf.reduce_sum(mask, 1)
    gate, new = tf.layers.dense(x, 4, tf.sigmoid), tf.layers.dense(x, 4, tf.nn.elu)
    x = tf.nn.l2_normalize(gate * new + (1 - gate) * x, 1)
    return tf.layers.dense(x, 3) / 0.1


def tagger():
    x = tf.placeholder(tf.float32, [None, 5, 3], "letters")
    both, _ = tf.nn.bidirectional_dynamic_rnn(rnn.GRUCell(4), rnn.GRUCell(4), x, dtype=tf.float32)
    x, _ = tf.nn.dynamic_rnn(rnn.BasicRNNCell(4), both[0] + both[1], dtype=tf.float32, scope="a")
    y, _ = tf.nn.dynamic_rnn(rnn.BasicRNNCell(4, tf.nn.relu), x, dtype=tf.float32, scope="b")
    return tf.layers.dense(x + y, 3)


def digits():
    x = tf.placeholder(tf.float32, [None, 7, 7, 3], "images")[..., ::-1] - [0.4, 0.5, 0.6]
    x = tf.layers.average_pooling2d(tf.layers.conv2d(x, 4, 3, activation=tf.nn.relu), 2, 2, "same")
    x = tf.nn.lrn(x, 2, 1.0, 0.5, 0.75)
    for _ in range(2):
        x = tf.layers.conv2d(x, 4, 3, padding="same", activation=tf.nn.relu)
    return tf.layers.dense(tf.layers.flatten(tf.reduce_max(x, [1, 2], keepdims=True)), 3)


def matcher():
    question, passage = (
        tf.layers.dense(tf.placeholder(tf.float32, [None, 4, 3], name), 4, tf.tanh)
        for name in ("asked", "read")
    )
    found = tf.nn.softmax(tf.matmul(question, passage, transpose_b=True)) @ passage
    a, b = tf.reduce_max(question, 1), tf.reduce_max(found, 1)
    return tf.layers.dense(tf.concat([a * b, tf.abs(a - b)], 1), 2)


MODELS = sentiment, sensor, translator, topics, waves, painter, writer
for build in (*MODELS, reviewer, tagger, digits, matcher):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        tf.identity(build(), "output")
        session.run(tf.global_variables_initializer())
        session.run(
            [w.assign_add(tf.random_uniform(w.shape, 0, 0.2)) for w in tf.global_variables()]
        )
        frozen = tf.graph_util.convert_variables_to_constants(
            session, session.graph_def, ["output"]
        )
        tf.io.write_graph(frozen, "saved", build.__name__ + ".pb", as_text=False)
