"""The classifiers a third time, in NumPy and float64, from their description alone.

A mistake made in both `compat_v1/` and `reference/` would pass every comparison of the two.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Forward:
    """One forward pass. `noise(shape)` supplies dropout's uniform draws."""

    def __init__(self, name, arguments, state, inputs, training, noise):
        self.weights = {name: np.asarray(value, np.float64) for name, value in state.items()}
        self.training, self.noise = training, noise
        self.statistics = {}  # the moving statistics after this batch
        self.margin = (
            np.inf
        )  # how near a ReLU or a pooling comes to switching, relative to its input
        x = encode(inputs, arguments) if isinstance(inputs, dict) else inputs.astype(np.float64)
        self.logits = NETWORKS[name](self, x)

    def dense(self, x, name):
        rows = x.reshape(len(x), -1)
        return rows @ self.weights[f"{name}/kernel"] + self.weights[f"{name}/bias"]

    def affine(self, x, name, axes=1):
        kernel, bias = self.weights[f"{name}/kernel"], self.weights[f"{name}/bias"]
        return np.tensordot(x, kernel, axes) + bias

    def layer_norm(self, x, name):
        normed = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return normed * self.weights[f"{name}/gamma"] + self.weights[f"{name}/beta"]

    def conv(self, x, name):
        patches = sliding_window_view(x, (3, 3), axis=(1, 2))  # batch, y, x, channel, dy, dx
        kernel, bias = self.weights[f"{name}/kernel"], self.weights[f"{name}/bias"]
        return np.tensordot(patches, kernel, axes=([4, 5, 3], [0, 1, 2])) + bias

    def relu(self, x):
        self._note_gaps(np.abs(x), x)
        return np.maximum(x, 0)

    def pool(self, x):
        windows = sliding_window_view(x, (2, 2), axis=(1, 2))[:, ::2, ::2]
        ranked = np.sort(windows.reshape(*windows.shape[:4], 4))
        self._note_gaps(ranked[..., 3:] - ranked[..., :3], x)
        return ranked[..., 3]

    def dropout(self, x):
        return x * (self.noise(x.shape) >= 0.2) / 0.8 if self.training else x

    def norm(self, x, name):
        gamma, beta, mean, variance = (
            self.weights[f"{name}/{part}"]
            for part in ("gamma", "beta", "moving_mean", "moving_variance")
        )
        if self.training:
            rows = x.reshape(-1, x.shape[-1])
            unbiased = rows.var(0, ddof=min(len(rows) - 1, 1))
            self.statistics[f"{name}/moving_mean"] = 0.99 * mean + 0.01 * rows.mean(0)
            self.statistics[f"{name}/moving_variance"] = 0.99 * variance + 0.01 * unbiased
            mean, variance = rows.mean(0), rows.var(0)
        return gamma * (x - mean) / np.sqrt(variance + 0.001) + beta

    def loss(self, labels):
        scores = self.logits
        if scores.shape[1] == 1:
            scores = np.hstack([0 * scores, scores])
        return np.mean(np.logaddexp.reduce(scores, 1) - scores[np.arange(len(labels)), labels])

    def _note_gaps(self, gaps, x):
        scale = np.abs(x).max()
        real = gaps[gaps > 1e-13 * scale]  # a true tie is decided alike in any precision
        self.margin = min(self.margin, real.min() / scale) if real.size else self.margin


def encode(columns, arguments):
    features = {}
    for name, (mean, scale) in arguments["numbers"].items():
        features[name] = np.where(np.isnan(columns[name]), np.float32(mean), columns[name])[:, None]
        features[name] = features[name].astype(np.float64) / scale
    for name, vocabulary in arguments["categories"].items():
        features[f"{name}_indicator"] = columns[name][:, None] == np.array(vocabulary, object)
    return np.hstack([features[name] for name in sorted(features)]).astype(np.float64)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def _mlp_sigmoid(f, x):
    return f.dense(sigmoid(f.dense(sigmoid(f.dense(x, "hidden_1")), "hidden_2")), "logits")


def _two_relu_layers(f, x):
    return f.dense(f.relu(f.dense(f.relu(f.dense(x, "hidden_1")), "hidden_2")), "logits")


def _cnn(f, x):
    x = f.pool(f.relu(f.conv(x, "conv_1")))
    x = f.pool(f.relu(f.conv(x, "conv_2")))
    x = f.relu(f.conv(x, "conv_3"))
    return f.dense(f.relu(f.dense(x, "hidden")), "logits")


def _cnn_batchnorm(f, x):
    for block in ("block_1", "block_2", "block_3"):
        x = f.relu(f.norm(f.conv(x, f"{block}/conv"), f"{block}/norm"))
        x = x if block == "block_3" else f.pool(x)
    return f.dense(f.relu(f.dense(x, "head/hidden")), "head/logits")


def _sequences(images):
    """Each image's rows, cut after the last one with ink. So the oracle needs no mask."""
    for image in images:
        rows = image.reshape(len(image), -1)
        yield rows[: max(np.flatnonzero(rows.any(1)), default=0) + 1]


def _lstm(f, x):
    def last_output(rows):
        memory = output = np.zeros(64)
        for row in rows:
            recurrent = output @ f.weights["rnn/lstm_cell/recurrent_kernel"]
            write, keep, new, show = (f.affine(row, "rnn/lstm_cell") + recurrent).reshape(4, 64)
            memory = sigmoid(keep) * memory + sigmoid(write) * np.tanh(new)
            output = sigmoid(show) * np.tanh(memory)
        return output

    return f.dense(np.array([last_output(rows) for rows in _sequences(x)]), "logits")


def _attention(f, x):
    height = x.shape[1]

    def outputs(rows):
        x = f.affine(rows, "embed") + f.weights["positions/embeddings"][: len(rows)]
        normed = f.layer_norm(x, "norm_1")
        q, k, v = (f.affine(normed, f"attention/{part}") for part in ("query", "key", "value"))
        scores = np.einsum("ihd,jhd->hij", q, k) / 4
        shares = np.exp(scores - np.logaddexp.reduce(scores, 2, keepdims=True))
        x = x + f.affine(np.einsum("hij,jhd->ihd", shares, v), "attention/attention_output", 2)
        x = x + f.affine(f.relu(f.affine(f.layer_norm(x, "norm_2"), "hidden")), "narrow")
        return np.pad(x, [(0, height - len(x)), (0, 0)])

    return f.dense(np.array([outputs(rows) for rows in _sequences(x)]), "logits")


NETWORKS = {
    "softmax": lambda f, x: f.dense(x, "logits"),
    "mlp_sigmoid": _mlp_sigmoid,
    "mlp_dropout": lambda f, x: f.dense(f.dropout(f.relu(f.dense(x, "hidden"))), "logits"),
    "mlp_shallow": lambda f, x: f.dense(f.relu(f.dense(x, "hidden")), "logits"),
    "mlp_deep": _two_relu_layers,
    "cnn": _cnn,
    "cnn_batchnorm": _cnn_batchnorm,
    "lstm": _lstm,
    "attention": _attention,
    "titanic": _two_relu_layers,
}

# The width of each layer before the logits.
WIDTHS = {
    "softmax": [],
    "mlp_sigmoid": [100, 50],
    "mlp_dropout": [128],
    "mlp_shallow": [128],
    "mlp_deep": [128, 128],
    "cnn": [16, 32, 64, 32],
    "cnn_batchnorm": [32, 64, 64, 64],
    "lstm": [4 * 64],
    "attention": [32, 16, 16, 16, 32, 64, 32],
    "titanic": [128, 128],
}


def first_step(name, state, gradients):
    """The weights and slots after step 1. TF1 rounds an optimizer's settings to float32."""
    rate = {"lstm": 0.005, "attention": 0.002}.get(name, 0.001)
    rate, beta_1, beta_2, epsilon = np.float32([rate, 0.9, 0.999, 1e-8]).tolist()
    after = {}
    for weight in state.keys() & gradients.keys():
        gradient = gradients[weight]
        if name == "softmax":
            after[weight] = state[weight] - 0.5 * gradient
            continue
        m = beta_1 * state[f"{weight}/Adam"] + (1 - beta_1) * gradient
        v = beta_2 * state[f"{weight}/Adam_1"] + (1 - beta_2) * gradient**2
        step = rate * np.sqrt(1 - beta_2) / (1 - beta_1) * m / (np.sqrt(v) + epsilon)
        after |= {weight: state[weight] - step, f"{weight}/Adam": m, f"{weight}/Adam_1": v}
    return after


def initial_range(name, variable, shape):
    """The ends of the uniform distribution that a variable starts from."""
    kind = variable.rpartition("/")[2]
    if kind == "kernel" and len(shape) == 3:
        shape = (32, 32)  # attention's heads count as one axis
    if kind in ("kernel", "recurrent_kernel", "embeddings") and name != "softmax":
        limit = np.sqrt(6 / (np.prod(shape[:-2]) * (shape[-2] + shape[-1])))  # Glorot's
        return -limit, limit
    return (1, 1) if kind in ("gamma", "moving_variance") else (0, 0)
