import numpy as np
import tensorflow as tf

bce = tf.losses.sigmoid_cross_entropy


def generator(z):
    with tf.variable_scope("generator"):
        return tf.layers.dense(tf.layers.dense(z, 16, tf.nn.relu), 2)


def discriminator(x, reuse=False):
    with tf.variable_scope("discriminator", reuse=reuse):
        hidden = tf.layers.dense(x, 16, tf.nn.leaky_relu)
        return tf.layers.dense(hidden, 1)


z = tf.placeholder(tf.float32, [None, 4], "z")
real = tf.placeholder(tf.float32, [None, 2], "real")
fake = tf.identity(generator(z), "fake")
on_real = discriminator(real)
on_fake = discriminator(fake, reuse=True)

d_loss = bce(tf.ones_like(on_real), on_real)
d_loss += bce(tf.zeros_like(on_fake), on_fake)
g_loss = bce(tf.ones_like(on_fake), on_fake)

d_step = tf.train.AdamOptimizer(4e-4, beta1=0.5).minimize(
    d_loss, var_list=tf.trainable_variables("discriminator")
)
g_step = tf.train.AdamOptimizer(1e-4, beta1=0.5).minimize(
    g_loss, var_list=tf.trainable_variables("generator")
)

feed = {z: np.random.randn(32, 4), real: np.random.rand(32, 2)}
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(10):
        sess.run([d_step, g_step], feed)
    tf.train.Saver().save(sess, "saved/model.ckpt")
