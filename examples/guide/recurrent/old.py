import numpy as np
import tensorflow as tf

rnn = tf.nn.rnn_cell

words = tf.placeholder(tf.int32, [None, 12], "words")
lengths = tf.placeholder(tf.int32, [None], "lengths")
labels = tf.placeholder(tf.int32, [None], "labels")

table = tf.get_variable("embedding", [50, 8])
x = tf.nn.embedding_lookup(table, words)
cell = rnn.MultiRNNCell([rnn.LSTMCell(16), rnn.LSTMCell(16)])
outputs, state = tf.nn.dynamic_rnn(
    cell, x, sequence_length=lengths, dtype=tf.float32
)
logits = tf.layers.dense(state[-1].h, 3)

loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
weights = tf.trainable_variables()
grads, _ = tf.clip_by_global_norm(tf.gradients(loss, weights), 5)
optimizer = tf.train.AdamOptimizer()
train_op = optimizer.apply_gradients(zip(grads, weights))

feed = {
    words: np.random.randint(50, size=(3, 12)),
    lengths: [12, 5, 9],
    labels: [0, 1, 2],
}
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(10):
        sess.run(train_op, feed)
    tf.train.Saver().save(sess, "saved/model.ckpt")
