"""Idioms: each is a function that says which layer an op, with the ops before it, amounts to."""

from collections.abc import Callable, Mapping

from tfparity.graph.simplify.values import Op, Value
from tfparity.model.blocks import Layer
from tfparity.model.context import Context
from tfparity.model.idioms.activations import activation, leaky
from tfparity.model.idioms.convolutions import convolution
from tfparity.model.idioms.dense import dense, embedding
from tfparity.model.idioms.images import cropping, padding, pooling, resizing
from tfparity.model.idioms.joins import merge, reshape
from tfparity.model.idioms.noise import dropout, gaussian_noise
from tfparity.model.idioms.norms import batch_norm, layer_norm

type Idiom = Callable[[Op, Context], Layer | None]
# Gives values of the graph, each with an equal one that idioms can match.
type Rewrite = Callable[[Context], Mapping[Value, Value]]

REWRITES: list[Rewrite] = []
# Of two idioms that can end in the same op, the larger comes first.
IDIOMS: list[Idiom] = [
    batch_norm, layer_norm, embedding, dense, convolution, pooling, dropout, gaussian_noise,
    leaky, activation, padding, cropping, resizing, reshape, merge,
]  # fmt: skip
