import numpy as np
import tensorflow as tf

x = tf.placeholder(tf.float32, [None, 20], name="x")
y = tf.placeholder(tf.int32, [None], name="y")
keep_prob = tf.placeholder(tf.float32, name="keep_prob")

hidden = tf.layers.dense(x, 32, activation=tf.nn.relu)
hidden = tf.nn.dropout(hidden, keep_prob)
logits = tf.layers.dense(hidden, 4)

loss = tf.losses.sparse_softmax_cross_entropy(y, logits)
train_op = tf.train.AdamOptimizer().minimize(loss)

rows, labels = np.random.rand(32, 20), np.arange(32) % 4
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(10):
        sess.run(train_op, {x: rows, y: labels, keep_prob: 0.8})
    print(sess.run(logits, {x: rows[:1], keep_prob: 1.0}))
    tf.train.Saver().save(sess, "saved/model.ckpt")
