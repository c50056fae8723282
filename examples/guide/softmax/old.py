import numpy as np
import tensorflow as tf

x = tf.placeholder(tf.float32, [None, 64], name="x")
y_ = tf.placeholder(tf.float32, [None, 10], name="y_")

W = tf.Variable(tf.zeros([64, 10]))
b = tf.Variable(tf.zeros([10]))
logits = tf.matmul(x, W) + b

loss = tf.reduce_mean(
    tf.nn.softmax_cross_entropy_with_logits_v2(y_, logits)
)
train_step = tf.train.GradientDescentOptimizer(0.5).minimize(loss)

pixels = np.random.rand(100, 64)
labels = np.eye(10)[np.random.randint(10, size=100)]
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(10):
        sess.run(train_step, feed_dict={x: pixels, y_: labels})
    tf.train.Saver().save(sess, "saved/model.ckpt")
