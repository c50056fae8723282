import numpy as np
import tensorflow as tf


def residual(x, is_training, name):
    with tf.variable_scope(name):
        y = tf.layers.conv2d(x, 8, 3, padding="same", use_bias=False)
        y = tf.layers.batch_normalization(
            y, momentum=0.9, training=is_training
        )
        return tf.nn.relu(x + y)


images = tf.placeholder(tf.float32, [None, 8, 8, 3], "images")
labels = tf.placeholder(tf.int32, [None], "labels")
is_training = tf.placeholder(tf.bool, [], "is_training")

net = tf.layers.conv2d(images, 8, 3)
net = residual(net, is_training, "block1")
net = residual(net, is_training, "block2")
logits = tf.layers.dense(tf.reduce_mean(net, [1, 2]), 4)

loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
with tf.control_dependencies(updates):
    train_op = tf.train.AdamOptimizer().minimize(loss)

feed = {images: np.random.rand(4, 8, 8, 3), labels: range(4)}
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(10):
        sess.run(train_op, {**feed, is_training: True})
    tf.train.Saver().save(sess, "saved/model.ckpt")
