"""Ports of the models that are exported."""

import keras
from keras import layers

from tfparity import compat


def estimator(head=None):
    """Of `make_estimator.py`."""
    inputs = {
        "age": keras.Input([1], name="age"),
        "size": keras.Input([2], name="size"),
        "tags": keras.Input([None], dtype="string", name="tags"),
        "town": keras.Input([None], dtype="string", name="town"),
    }
    towns = compat.VocabularyColumn(["Leeds", "York", "Hull"], num_oov_buckets=1)
    columns = {
        "age": inputs["age"],
        "size": inputs["size"],
        "tags_embedding": compat.EmbeddingColumn(compat.HashColumn(7), 3)(inputs["tags"]),
        "town_indicator": compat.IndicatorColumn(towns)(inputs["town"]),
    }
    hidden = layers.Dense(5, "relu")(compat.SortedConcatenate()(columns))
    return keras.Model(inputs, layers.Dense(3, head)(hidden))
