import numpy as np
import tensorflow as tf

x = tf.placeholder(tf.float32, [None, 6], name="x")
y = tf.placeholder(tf.float32, [None, 1], name="y")
body = tf.layers.dense(x, 8, tf.nn.tanh, name="body")
head = tf.layers.dense(body, 1, name="head")
loss = tf.losses.mean_squared_error(y, head)

optimizer = tf.train.GradientDescentOptimizer(0.1)
train_op = optimizer.apply_gradients(
    (0.1 * g if "body" in w.name else g, w)
    for g, w in optimizer.compute_gradients(loss)
)

rows, targets = np.random.rand(80, 6), np.random.rand(80, 1)
saver, best, waited = tf.train.Saver(), np.inf, 0
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(5):
        for at in np.split(np.random.permutation(64), 4):
            sess.run(train_op, {x: rows[at], y: targets[at]})

        score = sess.run(loss, {x: rows[64:], y: targets[64:]})
        waited += 1
        if score < best:
            best, waited = score, 0
            saver.save(sess, "saved/model.ckpt")
        if waited == 2:
            break
