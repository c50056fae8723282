import shutil

import numpy as np
import tensorflow as tf

columns = [tf.feature_column.numeric_column("sizes", [4])]
estimator = tf.estimator.DNNClassifier(
    [10], columns, n_classes=3, label_vocabulary=["oak", "ash", "elm"]
)
rows = {"sizes": np.random.rand(3, 4)}, ["oak", "ash", "elm"]
estimator.train(lambda: tf.data.Dataset.from_tensors(rows).repeat(10))

receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(
    tf.feature_column.make_parse_example_spec(columns)
)
newest = estimator.export_saved_model("exports", receiver)
shutil.move(newest.decode(), "saved")
