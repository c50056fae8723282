"""The work of a tower on the shards of a batch, forward and back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import tensorflow as tf

from tfparity.training.cpu.lanes import Lanes
from tfparity.training.cpu.links import Link
from tfparity.training.cpu.sharded_norm import ShardedNorm, Shards
from tfparity.training.graphs.replay import Values


@dataclass
class EachShard:
    """A function of one shard, and perhaps of one weight of its link."""

    kind: str
    link: Link
    function: Callable[..., tf.Tensor]  # of the values, the shard and the weight
    weight_name: str | None = None

    def forward(self, shards: Shards, values: Values) -> Shards:
        self.weights = [values[self.link.weights[self.weight_name]]] if self.weight_name else []
        self.inputs = shards
        self.outputs = [self.function(values, shard, *self.weights) for shard in shards]
        return self.outputs

    def backward(self, upstream: Shards, values: Values) -> Shards:
        gradients = tf.gradients(self.outputs, [*self.inputs, *self.weights], upstream)
        if self.weight_name:
            _set_gradient(values, self.link, self.weight_name, gradients.pop())
        return list(gradients)


@dataclass
class Norm:
    """Batch norm in training. It takes over the bias before it, and the pooling behind it."""

    link: Link
    lanes: Lanes
    biased: Link | None = None
    pool: Link | None = None
    kind: str = "norm"

    def forward(self, shards: Shards, values: Values) -> Shards:
        gamma, beta = (values[self.link.weights[name]] for name in ("gamma", "beta"))
        window = self.pool.window if self.pool else None
        self.norm = norm = ShardedNorm(shards, gamma, beta, self.link.epsilon, window, self.lanes)
        statistics = {
            "mean": norm.mean + values[self.biased.weights["bias"]] if self.biased else norm.mean,
            "variance": norm.variance,
            "unbiased": norm.variance * (norm.count / max(norm.count - 1, 1)),
        }
        for name, tensor in self.link.statistics.items():
            values[tensor] = statistics[name]
        return norm.outputs

    def backward(self, upstream: Shards, values: Values) -> Shards:
        of_shards, of_gamma, of_beta = self.norm.gradients(upstream)
        _set_gradient(values, self.link, "gamma", of_gamma)
        _set_gradient(values, self.link, "beta", of_beta)
        if self.biased:  # subtracting the mean cancels it
            _set_gradient(values, self.biased, "bias", tf.zeros_like(of_beta))
        return of_shards


def _set_gradient(values: Values, link: Link, name: str, gradient: tf.Tensor) -> None:
    if link.backward and name in link.backward.of_weights:
        values[link.backward.of_weights[name]] = gradient


def stages_of(links: list[Link], lanes: Lanes) -> list[EachShard | Norm]:
    stages: list[EachShard | Norm] = []
    for link in links:
        match link.kind:
            case "conv":
                stages.append(EachShard("conv", link, partial(_convolve, link, lanes), "kernel"))
                if "bias" in link.weights:
                    stages.append(EachShard("bias", link, _add_bias, "bias"))
            case "norm":
                biased = stages.pop().link if stages and stages[-1].kind == "bias" else None
                stages.append(Norm(link, lanes, biased))
            case "pool":
                _insert_pool(stages, link, lanes)
            case _:
                stages.append(EachShard(link.kind, link, partial(_same_op, link)))
    return stages


def _insert_pool(stages: list[EachShard | Norm], pool: Link, lanes: Lanes) -> None:
    place = len(stages)
    while stages[place - 1].kind in ("bias", "relu"):
        place -= 1
    before = stages[place - 1]
    tiles = not pool.padded and pool.strides == pool.window
    if isinstance(before, Norm) and tiles and before.pool is None:
        stages[place - 1] = replace(before, pool=pool)
    else:
        stages.insert(place, EachShard("pool", pool, partial(_pool, pool, lanes)))


def _convolve(link: Link, lanes: Lanes, _: Values, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return lanes.convolve(x, kernel, link.strides, "SAME" if link.padded else "VALID")


def _add_bias(_: Values, x: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(x, bias)


def _same_op(link: Link, values: Values, x: tf.Tensor) -> tf.Tensor:
    others = [values[tensor] for tensor in link.op.inputs[1:]]
    return values.like(link.op, [x, *others]).outputs[0]


def _pool(link: Link, lanes: Lanes, values: Values, x: tf.Tensor) -> tf.Tensor:
    return lanes.from_channels(_same_op(link, values, lanes.as_channels(x)))
