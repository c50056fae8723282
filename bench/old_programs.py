"""Two TF1 programs at the sizes that people train, of families that the zoo lacks."""

import tensorflow.compat.v1 as tf


def convolve(x, name, size, filters, padding="SAME"):
    kernel = tf.get_variable(f"{name}/kernel", [*size, x.shape[3], filters])
    return tf.nn.conv2d(x, kernel, [1] * 4, padding)


def classify(features, classes):
    kernel = tf.get_variable("logits/kernel", [features.shape[1], classes])
    logits = tf.nn.xw_plus_b(features, kernel, tf.get_variable("logits/bias", [classes]))
    labels = tf.placeholder(tf.int32, [None], "labels")
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        tf.train.AdamOptimizer().minimize(tf.reduce_mean(losses))


def long_text_cnn():
    words = tf.placeholder(tf.int32, [None, 600], "words")
    embedded = tf.nn.embedding_lookup(tf.get_variable("embedding", [5000, 64]), words)
    pooled = []
    for size in (3, 5):
        x = convolve(tf.expand_dims(embedded, -1), f"conv_{size}", (size, 64), 128, "VALID")
        x = tf.nn.relu(tf.nn.bias_add(x, tf.get_variable(f"conv_{size}/bias", [128])))
        pooled.append(tf.nn.max_pool(x, [1, 601 - size, 1, 1], [1] * 4, "VALID"))
    classify(tf.reshape(tf.concat(pooled, 3), [-1, 256]), 10)


def densenet():
    training = tf.placeholder_with_default(False, (), "is_training")

    def normed(x, name):
        def variable(kind, start, **more):
            return tf.get_variable(
                f"{name}/{kind}", initializer=tf.fill(x.shape[3:], start), **more
            )

        scale = variable("gamma", 1.0), variable("beta", 0.0)
        moving = [
            variable(f"moving_{k}", v, trainable=False)
            for k, v in [("mean", 0.0), ("variance", 1.0)]
        ]
        y, *seen = tf.cond(
            training,
            lambda: tf.nn.fused_batch_norm(x, *scale),
            lambda: tf.nn.fused_batch_norm(x, *scale, *moving, is_training=False),
        )
        for average, value in zip(moving, seen, strict=True):
            update = tf.assign_sub(average, (average - value) * 0.01)
            tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
        return tf.nn.relu(y)

    x = convolve(tf.placeholder(tf.float32, [None, 32, 32, 3], "images"), "first", (3, 3), 16)
    for block in range(2):
        for name in (f"block_{block}_{layer}" for layer in range(3)):
            x = tf.concat([x, convolve(normed(x, f"{name}_norm"), name, (3, 3), 12)], 3)
        x = tf.nn.avg_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    classify(tf.reduce_mean(normed(x, "last_norm"), [1, 2]), 10)


def save(program, folder):
    """Its graph has the variables and the branches of TF1, as TensorFlow 1.15 would write it."""
    tf.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), tf.variable_scope("", use_resource=False):
            tf.set_random_seed(0)
            program()
            with tf.Session() as session:
                session.run(tf.global_variables_initializer())
                return tf.train.Saver().save(session, str(folder / "model.ckpt"))
    finally:
        tf.enable_control_flow_v2()
