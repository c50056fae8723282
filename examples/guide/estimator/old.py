import numpy as np
import tensorflow as tf

Modes = tf.estimator.ModeKeys


def input_fn():
    sizes = np.random.rand(64, 4).astype("float32")
    kinds = np.arange(64, dtype="int32") % 3
    rows = tf.data.Dataset.from_tensor_slices(({"sizes": sizes}, kinds))
    return rows.shuffle(64).repeat().batch(16)


def model_fn(features, labels, mode, params):
    net = tf.layers.dense(
        features["sizes"], params["units"], tf.nn.relu
    )
    net = tf.layers.dropout(net, 0.1, training=mode == Modes.TRAIN)
    logits = tf.layers.dense(net, 3)
    if mode == Modes.PREDICT:
        predictions = {
            "class_ids": tf.argmax(logits, 1),
            "probabilities": tf.nn.softmax(logits),
        }
        return tf.estimator.EstimatorSpec(mode, predictions)

    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    accuracy = tf.metrics.accuracy(labels, tf.argmax(logits, 1))
    train_op = tf.train.AdagradOptimizer(0.1).minimize(
        loss, tf.train.get_global_step()
    )
    return tf.estimator.EstimatorSpec(
        mode,
        loss=loss,
        train_op=train_op,
        eval_metric_ops={"accuracy": accuracy},
    )


estimator = tf.estimator.Estimator(
    model_fn, model_dir="saved", params={"units": 10}
)
estimator.train(input_fn, steps=20)
