import keras
import numpy as np
from keras import layers, ops

from tfparity import compat

WORDS, LENGTH, WIDTH, HEADS = 50, 8, 16, 2


@keras.saving.register_keras_serializable()
def gelu_tanh(x):
    return ops.gelu(x, approximate=True)


def norm(x):
    return layers.LayerNormalization(epsilon=1e-12)(x)


def attention(x, mask):
    layer = layers.MultiHeadAttention(HEADS, WIDTH // HEADS)
    return layer(x, x, attention_mask=ops.expand_dims(mask, 1))


@keras.saving.register_keras_serializable()
class AddPositions(keras.Layer):
    def build(self, shape):
        self.places = self.add_weight(shape[1:], name="places")

    def call(self, x):
        return x + self.places


def network(ids, mask):
    x = norm(AddPositions()(layers.Embedding(WORDS, WIDTH)(ids)))
    x = norm(x + layers.Dropout(0.1)(attention(x, mask)))
    y = layers.Dense(4 * WIDTH, gelu_tanh)(x)
    x = norm(x + layers.Dropout(0.1)(layers.Dense(WIDTH)(y)))
    return layers.Dense(3)(layers.Dense(WIDTH, "tanh")(x[:, 0]))


def optimizer(peak=1e-3, warmup=100, total=1000):
    falling = keras.optimizers.schedules.PolynomialDecay(
        peak, total, end_learning_rate=0.0
    )
    return compat.AdamWeightDecay(
        compat.WarmUp(peak, warmup_steps=warmup, after=falling),
        weight_decay=0.01,
        exclude=["layer_normalization", "bias"],
        global_clipnorm=1.0,
    )


def build():
    ids = keras.Input([LENGTH], dtype="int32", name="input_ids")
    mask = keras.Input([LENGTH], dtype="int32", name="input_mask")
    model = keras.Model([ids, mask], network(ids, mask))
    model.compile(
        optimizer(),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    return model


if __name__ == "__main__":
    ids = np.random.randint(WORDS, size=(3, LENGTH))
    mask = np.arange(LENGTH) < [[8], [3], [5]]
    build().fit([ids, mask.astype("int32")], np.arange(3))
