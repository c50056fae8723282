import keras
import tensorflow as tf
from keras import layers

from tfparity import compat


def build():
    features = {
        "fare": keras.Input([], name="fare"),
        "age": keras.Input([], name="age"),
        "deck": keras.Input([], dtype="string", name="deck"),
        "town": keras.Input([], dtype="string", name="town"),
    }
    age = compat.IndicatorColumn(compat.BucketColumn([18, 65]))
    deck = compat.IndicatorColumn(compat.VocabularyColumn(["A", "B"]))
    town = compat.EmbeddingColumn(compat.HashColumn(20), 4)
    columns = {  # under the names that TF1 gave them
        "fare": features["fare"],
        "age_bucketized": age(features["age"]),
        "deck_indicator": deck(features["deck"]),
        "town_embedding": town(features["town"]),
    }
    x = compat.SortedConcatenate()(columns)
    logits = layers.Dense(1)(layers.Dense(8, "relu")(x))

    model = keras.Model(features, logits)
    model.compile(
        compat.Adagrad(0.05),
        keras.losses.BinaryCrossentropy(from_logits=True),
    )
    return model


if __name__ == "__main__":
    passengers = {
        "fare": tf.constant([0.7, 2.5]),
        "age": tf.constant([12.0, 40.0]),
        "deck": tf.constant(["B", "unknown"]),
        "town": tf.constant(["Cherbourg", ""]),
    }
    build().fit(passengers, tf.constant([[1.0], [0.0]]))
