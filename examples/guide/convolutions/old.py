import numpy as np
import tensorflow as tf

slim = tf.contrib.slim

images = tf.placeholder(tf.float32, [None, 16, 16, 3], "images")
labels = tf.placeholder(tf.int32, [None], "labels")

with slim.arg_scope(
    [slim.conv2d, slim.fully_connected],
    weights_regularizer=slim.l2_regularizer(0.0005),
):
    net = slim.conv2d(images, 8, [3, 3])
    net = slim.max_pool2d(net, [2, 2])
    net = tf.pad(net, [[0, 0], [1, 1], [1, 1], [0, 0]])
    net = slim.conv2d(net, 8, [3, 3], stride=2, padding="VALID")
    net = slim.fully_connected(slim.flatten(net), 16)
    logits = slim.fully_connected(net, 5, activation_fn=None)

tf.losses.sparse_softmax_cross_entropy(labels, logits)
train_op = slim.learning.create_train_op(
    tf.losses.get_total_loss(),
    tf.train.MomentumOptimizer(0.01, 0.9),
)

feed = {images: np.random.rand(5, 16, 16, 3), labels: range(5)}
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(10):
        sess.run(train_op, feed)
    tf.train.Saver().save(sess, "saved/model.ckpt")
