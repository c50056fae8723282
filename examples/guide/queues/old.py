import numpy as np
import tensorflow as tf

np.savetxt("rows.csv", np.random.rand(40, 4), delimiter=",")

files = tf.train.string_input_producer(["rows.csv"])
_, line = tf.TextLineReader().read(files)
row = tf.stack(tf.decode_csv(line, [[0.0]] * 4))
x, y = tf.train.shuffle_batch(
    [row[:3], row[3:]], 8, capacity=40, min_after_dequeue=20
)

loss = tf.losses.mean_squared_error(y, tf.layers.dense(x, 1))
train_op = tf.train.GradientDescentOptimizer(0.1).minimize(loss)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    coord = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(sess, coord)
    for _ in range(10):
        sess.run(train_op)
    coord.request_stop()
    coord.join(threads)
    tf.train.Saver().save(sess, "saved/model.ckpt")
