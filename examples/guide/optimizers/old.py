import numpy as np
import tensorflow as tf

x = tf.placeholder(tf.float32, [None, 12], name="x")
y = tf.placeholder(tf.float32, [None, 1], name="y")
hidden = tf.layers.dense(x, 16, activation=tf.nn.tanh)
loss = tf.losses.mean_squared_error(y, tf.layers.dense(hidden, 1))

step = tf.train.get_or_create_global_step()
rate = tf.train.exponential_decay(
    0.01, step, 1000, 0.96, staircase=True
)
optimizer = tf.train.RMSPropOptimizer(rate, decay=0.95)
grads, weights = zip(*optimizer.compute_gradients(loss))
grads, _ = tf.clip_by_global_norm(grads, 5.0)
train_op = optimizer.apply_gradients(zip(grads, weights), step)

feed = {x: np.random.rand(32, 12), y: np.random.rand(32, 1)}
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(10):
        sess.run(train_op, feed)
    tf.train.Saver().save(sess, "saved/model.ckpt")
