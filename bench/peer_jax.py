"""JAX, with a compiled step and with a compiled loop."""

import os
from functools import partial

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
from jax import lax

from bench import networks


def as_sequence(images):
    rows = images.reshape(*images.shape[:2], -1)
    numbers = jnp.arange(rows.shape[1])
    return rows, numbers <= jnp.max((rows != 0).any(2) * numbers, axis=1, keepdims=True)


def lstm(w, rows, mask):
    def turn(state, given):
        (memory, output), (gates, counts) = state, given
        write, keep, new, show = jnp.split(gates + output @ w["recurrent_kernel"], 4, axis=1)
        memory = jax.nn.sigmoid(keep) * memory + jax.nn.sigmoid(write) * jnp.tanh(new)
        after = memory, jax.nn.sigmoid(show) * jnp.tanh(memory)
        return jax.tree.map(partial(jnp.where, counts[:, None]), after, state), None

    zeros = jnp.zeros((len(rows), len(w["recurrent_kernel"])))
    gates = rows.swapaxes(0, 1) @ w["kernel"] + w["bias"]
    return lax.scan(turn, (zeros, zeros), (gates, mask.T))[0][1]


def attention_block(weights, rows, mask):
    def affine(x, scope, axes=1):
        return jnp.tensordot(x, weights[f"{scope}/kernel"], axes) + weights[f"{scope}/bias"]

    def normed(x, scope):
        x = jax.nn.standardize(x, epsilon=networks.LAYER_NORM_EPSILON)
        return x * weights[f"{scope}/gamma"] + weights[f"{scope}/beta"]

    x = affine(rows, "embed") + weights["positions/embeddings"]
    heads = (affine(normed(x, "norm_1"), f"attention/{part}") for part in ("query", "key", "value"))
    attended = jax.nn.dot_product_attention(*heads, mask=mask[:, None, None, :])
    x += affine(attended, "attention/attention_output", 2)
    x += affine(jax.nn.relu(affine(normed(x, "norm_2"), "hidden")), "narrow")
    return x * mask[:, :, None]


def forward(model, weights, x, labels, key):
    """The loss, and the moving statistics after this batch. It trains if it has a key."""
    moved = {}
    for kind, scope in networks.NETWORKS[model]:
        w = {
            name.rpartition("/")[2]: v
            for name, v in weights.items()
            if name.startswith(f"{scope}/")
        }
        if kind == "dense":
            x = x @ w["kernel"] + w["bias"]
        elif kind == "conv":
            layout = ("NHWC", "HWIO", "NHWC")
            x = lax.conv_general_dilated(x, w["kernel"], (1, 1), "VALID", dimension_numbers=layout)
            x += w["bias"]
        elif kind == "norm":
            mean, variance = w["moving_mean"], w["moving_variance"]
            if key is not None:
                mean, variance, count = x.mean((0, 1, 2)), x.var((0, 1, 2)), x[..., 0].size
                seen = {"moving_mean": mean, "moving_variance": variance * count / (count - 1)}
                for name, value in seen.items():
                    moved[f"{scope}/{name}"] = value + (w[name] - value) * networks.NORM_MOMENTUM
            x = (x - mean) * (w["gamma"] * lax.rsqrt(variance + networks.NORM_EPSILON)) + w["beta"]
        elif kind == "lstm":
            x = lstm(w, *as_sequence(x))
        elif kind == "block":
            x = attention_block(weights, *as_sequence(x))
        elif kind == "flatten":
            x = x.reshape(len(x), -1)
        elif kind == "pool":
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        elif kind == "dropout" and key is not None:
            keep = 1 - networks.DROPOUT_RATE
            x = jnp.where(jax.random.bernoulli(key, keep, x.shape), x / keep, 0)
        elif kind != "dropout":
            x = getattr(jax.nn, kind)(x)
    if x.shape[1] == 1:
        return jnp.mean(jax.nn.softplus(x[:, 0]) - labels * x[:, 0]), moved
    return -jnp.mean(jnp.sum(jax.nn.log_softmax(x) * jax.nn.one_hot(labels, x.shape[1]), 1)), moved


def step(model, data, state, rows):
    weights, moving, slots, count = state
    key = jax.random.fold_in(jax.random.key(0), count)
    batch = [column[rows] for column in data]
    (loss, moving), gradients = jax.value_and_grad(
        lambda weights: forward(model, weights | moving, *batch, key), has_aux=True
    )(weights)
    count += 1
    if networks.uses_sgd(model):
        weights = {name: w - networks.SGD_RATE * gradients[name] for name, w in weights.items()}
        return (weights, moving, slots, count), loss
    beta_1, beta_2 = networks.ADAM_BETAS
    rate = networks.adam_rate(model) * jnp.sqrt(1 - beta_2**count) / (1 - beta_1**count)
    weights, slots = dict(weights), dict(slots)
    for name, gradient in gradients.items():
        m, v = slots[name]
        m, v = m + (gradient - m) * (1 - beta_1), v + (gradient**2 - v) * (1 - beta_2)
        slots[name] = m, v
        weights[name] -= rate * m / (jnp.sqrt(v) + networks.ADAM_EPSILON)
    return (weights, moving, slots, count), loss


class Jit:
    def __init__(self, job, threads):  # JAX has no thread option; it follows the worker's affinity
        jax.config.update("jax_default_matmul_precision", "highest")  # no TF32
        kind, index = job.device[1:].lower().split(":")
        self.job, self.device = job, jax.devices(kind)[int(index)]
        moving = {name: value for name, value in job.weights.items() if "moving" in name}
        weights = {name: value for name, value in job.weights.items() if name not in moving}
        slots = {name: (value * 0, value * 0) for name, value in weights.items()}
        state = (weights, moving, {} if networks.uses_sgd(job.model) else slots, jnp.int32(0))
        self.state, self.data = jax.device_put((state, job.data(encoded=True)), self.device)
        self.forward = jax.jit(partial(forward, job.model))
        self.compiled = jax.jit(self.function(), donate_argnums=1)

    def function(self):
        return partial(step, self.job.model)

    def train(self, batches):
        for rows in batches:
            self.state, _ = self.compiled(self.data, self.state, rows)
        jax.block_until_ready(self.state)

    def loss(self, training):
        weights, probe = self.state[0] | self.state[1], self.job.probe(encoded=True)
        key = jax.random.key(0) if training else None
        return float(self.forward(weights, *probe, key)[0])

    def placement(self):
        return str(self.device), (self.device.memory_stats() or {}).get("peak_bytes_in_use")


class Scan(Jit):
    def function(self):
        model = self.job.model
        return lambda data, state, batches: lax.scan(partial(step, model, data), state, batches)

    def train(self, batches):
        super().train([batches])
