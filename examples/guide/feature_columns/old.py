import tensorflow as tf

fc = tf.feature_column

features = {
    "fare": tf.placeholder(tf.float32, [None], "fare"),
    "age": tf.placeholder(tf.float32, [None], "age"),
    "deck": tf.placeholder(tf.string, [None], "deck"),
    "town": tf.placeholder(tf.string, [None], "town"),
}
labels = tf.placeholder(tf.float32, [None, 1], "labels")

deck = fc.categorical_column_with_vocabulary_list("deck", ["A", "B"])
town = fc.categorical_column_with_hash_bucket("town", 20)
columns = [
    fc.numeric_column("fare"),
    fc.bucketized_column(fc.numeric_column("age"), [18, 65]),
    fc.indicator_column(deck),
    fc.embedding_column(town, 4),
]
x = fc.input_layer(features, columns)
logits = tf.layers.dense(tf.layers.dense(x, 8, tf.nn.relu), 1)

loss = tf.losses.sigmoid_cross_entropy(labels, logits)
train_op = tf.train.AdagradOptimizer(0.05).minimize(loss)

feed = {
    features["fare"]: [0.7, 2.5],
    features["age"]: [12, 40],
    features["deck"]: ["B", "unknown"],
    features["town"]: ["Cherbourg", ""],
    labels: [[1], [0]],
}
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    sess.run(tf.tables_initializer())
    for _ in range(10):
        sess.run(train_op, feed)
    tf.train.Saver().save(sess, "saved/model.ckpt")
