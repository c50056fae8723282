"""Networks for text and time series, each in another author's style."""

import numpy as np
import tensorflow as tf
from job import Job, ids, normal
from tensorflow.contrib import rnn


def text_cnn():
    """A partitioned table, and parallel branches whose weights have one shape."""
    input_x = tf.placeholder(tf.int32, [None, 7], name="input_x")
    input_y = tf.placeholder(tf.float32, [None, 1], name="input_y")
    with tf.device("/cpu:0"):
        table = tf.get_variable("W", [21, 4], partitioner=tf.fixed_size_partitioner(3))
        embedded = tf.nn.embedding_lookup(table, input_x, partition_strategy="div")
    pooled = []
    for size, dilation in [(3, 1), (3, 2), (2, 1)]:
        with tf.variable_scope(f"conv-maxpool-{size}-{dilation}"):
            conv = tf.layers.conv1d(embedded, 5, size, dilation_rate=dilation, activation=tf.tanh)
            pooled.append(tf.reduce_max(conv, 1))
    scores = tf.layers.dense(tf.concat(pooled, 1), 1, name="output")
    loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=input_y, logits=scores))
    count = tf.Variable(0, name="global_step", trainable=False)
    optimizer = tf.train.AdagradOptimizer(0.1)
    step = optimizer.apply_gradients(optimizer.compute_gradients(loss), global_step=count)
    return Job(
        {"x": input_x}, input_y, scores, loss, step,
        lambda r: [ids(r, 21, 7), ids(r, 2, 1).astype(np.float32)],
    )  # fmt: skip


def lstm_tagger():
    """Sequence lengths, a loss that skips padding, and clipping by the global norm."""
    words = tf.placeholder(tf.int32, [None, None], "word_ids")
    lengths = tf.placeholder(tf.int32, [None], "sequence_lengths")
    tags = tf.placeholder(tf.int32, [None, None], "labels")
    embedded = tf.nn.embedding_lookup(tf.get_variable("embeddings", [15, 4]), words)
    cell = tf.nn.rnn_cell.LSTMCell(5)
    outputs, _ = tf.nn.dynamic_rnn(cell, embedded, lengths, dtype=tf.float32)
    logits = tf.layers.dense(outputs, 3, name="proj")
    mask = tf.sequence_mask(lengths, tf.shape(words)[1], tf.float32)
    loss = tf.losses.sparse_softmax_cross_entropy(tags, logits, weights=mask)
    variables = tf.trainable_variables()
    gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, variables), 0.1)
    step = tf.train.AdamOptimizer(0.02).apply_gradients(
        zip(gradients, variables), tf.train.get_or_create_global_step()
    )
    return Job(
        {"words": words, "lengths": lengths}, tags, logits, loss, step,
        lambda r: [ids(r, 15, 5), 1 + ids(r, 5), ids(r, 3, 5)],
    )  # fmt: skip


def gru_classifier():
    """Two directions of one shape, read at their final states."""
    frames = tf.placeholder(tf.float32, [None, 6, 3], "frames")
    seqlen = tf.placeholder(tf.int32, [None], "seqlen")
    target = tf.placeholder(tf.int32, [None], "target")
    _, states = tf.nn.bidirectional_dynamic_rnn(
        rnn.GRUCell(4), rnn.GRUCell(4), frames, seqlen, dtype=tf.float32
    )
    weight = tf.Variable(tf.random_normal([8, 3], stddev=0.5))
    bias = tf.Variable(tf.constant(0.1, shape=[3]))
    logits = tf.nn.xw_plus_b(tf.concat(states, 1), weight, bias, name="logits")
    loss = tf.losses.sparse_softmax_cross_entropy(target, logits)
    step = tf.train.RMSPropOptimizer(0.02, decay=0.8).minimize(loss)
    return Job(
        {"frames": frames, "lengths": seqlen}, target, logits, loss, step,
        lambda r: [normal(r, 6, 3), 1 + ids(r, 6), ids(r, 3)],
    )  # fmt: skip


def language_model():
    """Two stacked cells of one shape, unrolled, with momentum on a sparse table."""
    data = tf.placeholder(tf.int32, [None, 3], "input_data")
    following = tf.placeholder(tf.int32, [None], "targets")
    with tf.variable_scope("rnnlm"):
        softmax_w = tf.get_variable("softmax_w", [4, 30])
        softmax_b = tf.get_variable("softmax_b", [30])
        embedding = tf.get_variable("embedding", [30, 4], initializer=tf.initializers.random_normal)
    cell = rnn.MultiRNNCell([rnn.BasicLSTMCell(4, forget_bias=bias) for bias in (1.0, 0.0)])
    steps = tf.unstack(tf.nn.embedding_lookup(embedding, data), axis=1)
    outputs, _ = rnn.static_rnn(cell, steps, dtype=tf.float32)
    logits = tf.matmul(outputs[-1], softmax_w) + softmax_b
    entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=following, logits=logits)
    cost = tf.reduce_mean(entropy)
    step = tf.train.MomentumOptimizer(0.3, 0.8).minimize(cost)
    return Job(
        {"x": data}, following, logits, cost, step, lambda r: [ids(r, 30, 3), ids(r, 30)], steps=60
    )


def transformer():
    """One encoder block in the manner of BERT, on resource variables."""

    def gelu(x):
        return 0.5 * x * (1 + tf.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * tf.pow(x, 3))))

    def norm(x):
        return tf.contrib.layers.layer_norm(x, begin_norm_axis=-1, begin_params_axis=-1)

    input_ids = tf.placeholder(tf.int32, [None, 4], "input_ids")
    label_ids = tf.placeholder(tf.int32, [None], "label_ids")
    with tf.variable_scope("bert", use_resource=True):
        x = tf.gather(tf.get_variable("word_embeddings", [12, 6]), input_ids)
        x += tf.get_variable("position_embeddings", [4, 6])
        query, key, value = (
            tf.layers.dense(x, 6, use_bias=False, name=name) for name in ("query", "key", "value")
        )
        attention = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / np.sqrt(6))
        x = norm(x + tf.matmul(attention, value))
        inner = tf.layers.dense(x, 10, gelu, name="intermediate")
        x = norm(x + tf.layers.dense(inner, 6, name="output"))
        logits = tf.layers.dense(x[:, 0], 2, name="cls")
    picked = tf.one_hot(label_ids, 2) * tf.nn.log_softmax(logits)
    loss = tf.reduce_mean(-tf.reduce_sum(picked, -1))
    count = tf.train.get_or_create_global_step()
    rate = tf.train.polynomial_decay(0.01, count, 50, end_learning_rate=0.0)
    step = tf.train.AdamOptimizer(rate, beta2=0.98, epsilon=1e-6).minimize(loss, count)
    return Job(
        {"x": input_ids}, label_ids, logits, loss, step, lambda r: [ids(r, 12, 4), ids(r, 2)]
    )


def keras_forecaster():
    """The `tf.keras` LSTM of the time, with its hard sigmoid, frozen as text."""
    series = tf.placeholder(tf.float32, [None, 3, 2], "lstm_input")
    target = tf.placeholder(tf.float32, [None, 1])
    with tf.variable_scope("model"):
        state = tf.keras.layers.LSTM(3, unroll=True, implementation=2)(series)
        forecast = tf.identity(tf.keras.layers.Dense(1)(state), "forecast")
    loss = tf.losses.mean_squared_error(target, forecast)
    step = tf.train.AdamOptimizer(0.05).minimize(loss)
    return Job(
        {"x": series}, target, forecast, loss, step, lambda r: [normal(r, 3, 2), normal(r, 1)],
        form="pbtxt",
    )  # fmt: skip
