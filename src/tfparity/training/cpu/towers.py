"""Convolutional layers as less work, spread over the cores.

A tower is a convolution or a batch norm, and the layers that follow it, as long as nothing else
reads what passes between them. That allows five things:

- Each core takes shares of the batch's rows, small enough for its cache.
- Small images lie interleaved from the first layer to the last.
- Bias and ReLU move behind pooling, which they commute with, and touch a quarter of the values.
- Border pixels that pooling would throw away are never computed.
- Batch norm and the pooling behind it share their passes over memory.
"""

import math

import tensorflow as tf

from tfparity.training import process
from tfparity.training.cpu.lanes import Lanes, suit_lanes
from tfparity.training.cpu.links import Link, Size, read_link
from tfparity.training.cpu.shard_sizes import shard_sizes
from tfparity.training.cpu.stages import stages_of
from tfparity.training.cpu.stock_norm import stock_norms
from tfparity.training.graphs.replay import Rewrite, Values
from tfparity.training.graphs.traced import Traced


def sharded_towers(step: Traced, workers: int) -> list[Rewrite]:
    links = [link for op in step.ops if (link := read_link(step, op))]
    convolutions = [link for link in links if link.kind == "conv"]
    if not convolutions:
        return []
    weights = sum(link.weights["kernel"].shape.num_elements() for link in convolutions)
    # A kernel with several threads shares out images, and interleaved there is only one.
    interleave = process.shard_limit() > 1 and suit_lanes(convolutions)
    rewrites = []
    for chain in _chains(step, sorted([*links, *stock_norms(step)], key=lambda x: step.ops[x.op])):
        sizes = shard_sizes(tuple(chain[0].y.shape), weights, workers)
        if len(sizes) > 1 or any(link.kind in ("pool", "norm") for link in chain):
            tower = Tower(chain, sizes, Lanes(math.gcd(*sizes) if interleave else 1))
            rewrites += tower.rewrites()
    return rewrites


def _chains(step: Traced, links: list[Link]) -> list[list[Link]]:
    reading: dict[str, list[Link]] = {}
    for link in links:
        reading.setdefault(link.x.name, []).append(link)
    chains: list[list[Link]] = []
    taken: set[tf.Operation] = set()
    for first in links:
        if first.kind in ("conv", "norm") and taken.isdisjoint(first.all_ops):
            chains.append(chain := [first])
            while after := [
                link for link in reading.get(chain[-1].y.name, []) if _joins(step, chain[-1], link)
            ]:
                chain.append(after[0])
            taken.update(*(link.all_ops for link in chain))
    return chains


def _joins(step: Traced, lower: Link, upper: Link) -> bool:
    """Whether what passes between two links, up and down, is theirs alone."""
    both = lower.all_ops | upper.all_ops
    if step.readers(lower.y) - both:
        return False
    if lower.backward is None or upper.backward is None:
        return lower.backward is upper.backward
    return lower.backward.dy is upper.backward.dx and step.readers(lower.backward.dy) <= both


class Tower:
    def __init__(self, links: list[Link], sizes: list[int], lanes: Lanes) -> None:
        self.links, self.sizes, self.lanes = links, sizes, lanes
        self.stages = stages_of(links, lanes)
        self.dx = links[0].backward.dx if links[0].backward else None

    def rewrites(self) -> list[Rewrite]:
        forward = {op for link in self.links for op in link.ops}
        backward = {op for link in self.links for op in link.all_ops} - forward
        return [Rewrite(forward, self._forward), Rewrite(backward, self._backward, forward)]

    def _forward(self, values: Values) -> None:
        x = values[self.links[0].x]
        if self.dx is None:  # cropping is a copy, worth it on the model's small input only
            x = tf.slice(x, [0] * 4, [-1, *_pixels_read(self.links), -1])
        shards = self._split(x)
        for stage in self.stages:
            shards = stage.forward(shards, values)
        values[self.links[-1].y] = self._joined(shards)

    def _backward(self, values: Values) -> None:
        top = self.links[-1].backward
        assert top is not None
        shards = self._split(values[top.dy])
        for stage in reversed(self.stages):
            shards = stage.backward(shards, values)
        if self.dx is not None:
            values[self.dx] = self._joined(shards)

    def _split(self, x: tf.Tensor) -> list[tf.Tensor]:
        return [self.lanes.interleave(part) for part in tf.split(x, self.sizes)]

    def _joined(self, shards: list[tf.Tensor]) -> tf.Tensor:
        return tf.concat([self.lanes.separate(shard) for shard in shards], axis=0)


def _pixels_read(links: list[Link]) -> Size:
    """How much of the first input, from the top left, the last output depends on."""
    _, height, width, _ = links[-1].y.shape
    for link in reversed(links):
        if link.kind in ("conv", "pool") and not link.padded:
            height = (height - 1) * link.strides[0] + link.window[0]
            width = (width - 1) * link.strides[1] + link.window[1]
        elif link.kind in ("conv", "pool", "norm"):  # padding and statistics depend on all of it
            _, height, width, _ = link.x.shape
    return height, width
