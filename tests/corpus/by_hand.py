"""Which TF1 variables belong in which layer of each port, written out without the checker."""

from functools import partial

import numpy as np

# In the order of a Keras layer's weights.
ROLES = """kernel weights depthwise_weights W recurrent_kernel bias biases b
gamma beta moving_mean moving_variance""".split()  # noqa: SIM905


def lstm(scope, values, forget_bias=1.0):
    def reordered(array, offset=0.0):
        i, c, f, o = np.split(array, 4, axis=-1)
        return np.concatenate([i, f + offset, c, o], axis=-1)

    kernel = reordered(values[f"{scope}/kernel"])
    units = kernel.shape[1] // 4
    return [kernel[:-units], kernel[-units:], reordered(values[f"{scope}/bias"], forget_bias)]


def gru(scope, values):
    def joined(role):
        r, z = np.split(values[f"{scope}/gates/{role}"], 2, axis=-1)
        return np.concatenate([z, r, values[f"{scope}/candidate/{role}"]], axis=-1)

    kernel = joined("kernel")
    units = kernel.shape[1] // 3
    return [kernel[:-units], kernel[-units:], joined("bias")]


def partitions(name, values):
    return [np.concatenate([values[key] for key in sorted(values) if key.startswith(f"{name}/")])]


# A layer's source is a scope, the names of its variables, or a function of all the values.
# fmt: off
SOURCES = {
    "raw_mlp": {
        "first": "Variable_5 Variable_1", "second": "Variable_3 Variable_2",
        "head": "Variable_4 Variable",
    },
    "batchnorm_mlp": {
        "linear_a": "hidden1", "norm_a": "batch_normalization",
        "linear_b": "hidden2", "norm_b": "batch_normalization_1", "head": "outputs",
    },
    "queue_regressor": {
        "wide": "fully_connected", "norm": "LayerNorm", "estimate": "fully_connected_1",
    },
    "siamese": {"encode_in": "tower/fc1", "encode_out": "tower/fc2", "match": "score"},
    "recommender": {"taste": "P", "genre": "Q", "mix": "dense", "stars": "dense_1"},
    "layers_cnn": {
        "edges": "conv2d", "norm": "batch_normalization", "shapes": "conv2d_1",
        "features": "dense", "classify": "dense_1",
    },
    "slim_resnet": {
        "stem": "conv1", "stem_norm": "conv1/BatchNorm",
        "inner": "unit_1/Conv", "inner_norm": "unit_1/Conv/BatchNorm",
        "outer": "unit_1/Conv_1", "outer_norm": "unit_1/Conv_1/BatchNorm", "head": "logits",
    },
    "mobilenet": {
        "stem": "Mobile/Conv2d_0", "stem_bn": "Mobile/Conv2d_0/BatchNorm",
        "spatial": "Mobile/Conv2d_1_dw", "spatial_bn": "Mobile/Conv2d_1_dw/BatchNorm",
        "mix": "Mobile/Conv2d_1_pw", "mix_bn": "Mobile/Conv2d_1_pw/BatchNorm",
        "head": "Mobile/Logits",
    },
    "autoencoder": {
        "down_1": "encoder/conv2d", "down_2": "encoder/conv2d_1",
        "up": "decoder/conv2d_transpose", "pixels": "decoder/conv2d",
    },
    "segmenter": {
        "encoder": "down", "middle": "up/bottom", "norm": "up/norm", "classes": "up/score",
    },
    "text_cnn": {
        "vectors": partial(partitions, "W"), "triples": "conv-maxpool-3-1/conv1d",
        "skips": "conv-maxpool-3-2/conv1d", "pairs": "conv-maxpool-2-1/conv1d", "score": "output",
    },
    "lstm_tagger": {
        "vectors": "embeddings", "reader": partial(lstm, "rnn/lstm_cell"), "tags": "proj",
    },
    "gru_classifier": {
        "forward_gru": partial(gru, "bidirectional_rnn/fw/gru_cell"),
        "backward_gru": partial(gru, "bidirectional_rnn/bw/gru_cell"),
        "word": "Variable Variable_1",
    },
    "language_model": {
        "letters": "rnnlm/embedding",
        "lower": partial(lstm, "rnn/multi_rnn_cell/cell_0/basic_lstm_cell"),
        "upper": partial(lstm, "rnn/multi_rnn_cell/cell_1/basic_lstm_cell", forget_bias=0.0),
        "next": "rnnlm/softmax_w rnnlm/softmax_b",
    },
    "transformer": {
        "tokens": "bert/word_embeddings", "positions": "bert/position_embeddings",
        "q": "bert/query", "k": "bert/key", "v": "bert/value", "norm_1": "bert/LayerNorm",
        "expand": "bert/intermediate", "project": "bert/output", "norm_2": "bert/LayerNorm_1",
        "answer": "bert/cls",
    },
    "keras_forecaster": {"memory": "model/lstm", "ahead": "model/dense"},
}
# fmt: on


def layer_weights(architecture, values):
    """From TF1's values by variable name to each Keras layer's weights by layer name."""

    def weights(source):
        if callable(source):
            return source(values)
        names = [*source.split(), *(f"{source}/{role}" for role in ROLES)]
        return [values[name] for name in names if name in values]

    return {layer: weights(source) for layer, source in SOURCES[architecture].items()}
