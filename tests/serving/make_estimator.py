"""Export a canned Estimator that takes `tf.Example`s, and record its answers.

Run with TensorFlow 1.15, from the repository's root.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

HERE = Path(__file__).parent
columns = tf.feature_column
ROWS = [
    {"age": [0.3], "size": [1.0, -2.0], "town": [b"Leeds"], "tags": [b"red", b"old"]},
    {"age": [-1.2], "size": [0.5, 0.1], "town": [b"nowhere"], "tags": [b"new"]},
    {"size": [0.0, 3.0], "town": [b"York"]},
    {"age": [2.0], "size": [-1.0, 0.2], "tags": [b"old", b"old", b"tall"]},
]


def serialized(row):
    example = tf.train.Example()
    for key, values in row.items():
        feature = example.features.feature[key]
        kind = feature.bytes_list if isinstance(values[0], bytes) else feature.float_list
        kind.value.extend(values)
    return example.SerializeToString()


def main(scratch):
    towns = Path(scratch, "towns.txt")
    towns.write_text("Leeds\nYork\nHull\n")
    town = columns.categorical_column_with_vocabulary_file("town", str(towns), num_oov_buckets=1)
    features = [
        columns.numeric_column("age", default_value=0.5),
        columns.numeric_column("size", [2]),
        columns.indicator_column(town),
        columns.embedding_column(columns.categorical_column_with_hash_bucket("tags", 7), 3),
    ]
    spec = columns.make_parse_example_spec(features)
    records = [serialized(row) for row in ROWS]
    estimator = tf.estimator.DNNClassifier(
        [5], features, scratch, n_classes=3, label_vocabulary=["oak", "ash", "elm"]
    )
    labels = ["oak", "ash", "elm", "ash"]
    estimator.train(lambda: (tf.io.parse_example(records, spec), tf.constant(labels)), steps=5)
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
    shutil.rmtree(HERE / "estimator", ignore_errors=True)
    shutil.move(estimator.export_saved_model(scratch, receiver).decode(), str(HERE / "estimator"))

    answers = {}
    with tf.Session(graph=tf.Graph()) as session:
        meta = tf.saved_model.loader.load(session, ["serve"], str(HERE / "estimator"))
        for name, signature in meta.signature_def.items():
            (source,) = signature.inputs.values()
            outputs = {key: info.name for key, info in signature.outputs.items()}
            for key, value in session.run(outputs, {source.name: records}).items():
                value = value.astype(str) if value.dtype == object else value
                answers.setdefault(name, {})[key] = np.asarray(value).tolist()
    record = {"requests": [each.hex() for each in records], "answers": answers}
    (HERE / "estimator.json").write_text(json.dumps(record, sort_keys=True) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
