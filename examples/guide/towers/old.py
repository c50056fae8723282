import numpy as np
import tensorflow as tf


def tower(x, y):
    with tf.variable_scope("model", reuse=tf.AUTO_REUSE):
        hidden = tf.layers.dense(x, 8, tf.nn.relu, name="hidden")
        logits = tf.layers.dense(hidden, 3, name="logits")
    return logits, tf.losses.sparse_softmax_cross_entropy(y, logits)


x = tf.placeholder(tf.float32, [16, 5], name="x")
y = tf.placeholder(tf.int32, [16], name="y")
optimizer = tf.train.GradientDescentOptimizer(0.1)

parts, tower_grads = [], []
for i, shard in enumerate(zip(tf.split(x, 2), tf.split(y, 2))):
    with tf.device(f"/gpu:{i}"), tf.name_scope(f"tower_{i}"):
        logits, loss = tower(*shard)
        parts.append(logits)
        tower_grads.append(optimizer.compute_gradients(loss))
logits = tf.concat(parts, 0, name="all_logits")

train_op = optimizer.apply_gradients(
    (tf.reduce_mean([g for g, _ in pairs], 0), pairs[0][1])
    for pairs in zip(*tower_grads)
)

feed = {x: np.random.rand(16, 5), y: np.arange(16) % 3}
config = tf.ConfigProto(allow_soft_placement=True)
with tf.Session(config=config) as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(10):
        sess.run(train_op, feed)
    tf.train.Saver().save(sess, "saved/model.ckpt")
