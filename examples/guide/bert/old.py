import numpy as np
import tensorflow as tf

WORDS, LENGTH, WIDTH, HEADS = 50, 8, 16, 2


def gelu(x):
    inner = np.sqrt(2 / np.pi) * (x + 0.044715 * tf.pow(x, 3))
    return x * (0.5 * (1.0 + tf.tanh(inner)))


def norm(x):
    return tf.contrib.layers.layer_norm(x, begin_norm_axis=-1)


def attention(x, mask):
    size = WIDTH // HEADS

    def heads(name):
        y = tf.layers.dense(x, WIDTH, name=name)
        y = tf.reshape(y, [-1, LENGTH, HEADS, size])
        return tf.transpose(y, [0, 2, 1, 3])

    q, k, v = heads("query"), heads("key"), heads("value")
    scores = tf.matmul(q, k, transpose_b=True) * size**-0.5
    scores += (1.0 - tf.to_float(mask[:, None, None])) * -10000.0
    y = tf.matmul(tf.nn.softmax(scores), v)
    y = tf.reshape(tf.transpose(y, [0, 2, 1, 3]), [-1, WIDTH])
    return tf.layers.dense(y, WIDTH, name="output")


def network(ids, mask):
    words = tf.get_variable("word_embeddings", [WORDS, WIDTH])
    places = tf.get_variable("position_embeddings", [LENGTH, WIDTH])
    x = norm(tf.gather(words, ids) + places)
    x = tf.reshape(x, [-1, WIDTH])
    with tf.variable_scope("layer_0"):
        x = norm(x + tf.nn.dropout(attention(x, mask), 0.9))
        y = tf.layers.dense(x, 4 * WIDTH, gelu)
        x = norm(x + tf.nn.dropout(tf.layers.dense(y, WIDTH), 0.9))
    first = tf.reshape(x, [-1, LENGTH, WIDTH])[:, 0]
    return tf.layers.dense(tf.layers.dense(first, WIDTH, tf.tanh), 3)


def training(loss, peak=1e-3, warmup=100, total=1000):
    step = tf.train.get_or_create_global_step()
    falling = tf.train.polynomial_decay(peak, step, total, 0.0)
    rising = peak * (tf.to_float(step) / warmup)
    early = tf.to_float(step < warmup)
    rate = (1.0 - early) * falling + early * rising

    weights = tf.trainable_variables()
    grads, _ = tf.clip_by_global_norm(tf.gradients(loss, weights), 1.0)
    writes = [step.assign(step + 1)]
    for w, g in zip(weights, map(tf.convert_to_tensor, grads)):
        m, v = (
            tf.Variable(tf.zeros(w.shape), False, name=w.op.name + slot)
            for slot in ("/adam_m", "/adam_v")
        )
        new_m = 0.9 * m + 0.1 * g
        new_v = 0.999 * v + 0.001 * tf.square(g)
        change = new_m / (tf.sqrt(new_v) + 1e-6)
        if "LayerNorm" not in w.name and "bias" not in w.name:
            change += 0.01 * w
        writes += [m.assign(new_m), v.assign(new_v)]
        writes.append(w.assign(w - rate * change))
    return tf.group(writes)


ids = tf.placeholder(tf.int32, [None, LENGTH], "input_ids")
mask = tf.placeholder(tf.int32, [None, LENGTH], "input_mask")
labels = tf.placeholder(tf.int32, [None], "labels")
logits = network(ids, mask)
train_op = training(
    tf.losses.sparse_softmax_cross_entropy(labels, logits)
)

feed = {
    ids: np.random.randint(WORDS, size=(3, LENGTH)),
    mask: np.arange(LENGTH) < [[8], [3], [5]],
    labels: [0, 1, 2],
}
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(10):
        sess.run(train_op, feed)
    tf.train.Saver().save(sess, "saved/model.ckpt")
