"""Idioms: each is a function that says which layer an op, with the ops before it, amounts to."""

from collections.abc import Callable, Mapping

from tfparity.graph.simplify.values import Op, Value
from tfparity.model.blocks import Layer
from tfparity.model.context import Context
from tfparity.model.idioms.activations import activation, leaky
from tfparity.model.idioms.attention import attention
from tfparity.model.idioms.columns import embedding_column, indicator_column
from tfparity.model.idioms.convolutions import convolution
from tfparity.model.idioms.dense import dense, embedding
from tfparity.model.idioms.images import cropping, padding, pooling, repeating, resizing
from tfparity.model.idioms.joins import merge, reshape
from tfparity.model.idioms.noise import dropout, gaussian_noise
from tfparity.model.idioms.norms import batch_norm, group_norm, layer_norm
from tfparity.model.idioms.recurrent.layers import bidirectional, recurrent
from tfparity.model.idioms.recurrent.looped import split_loops
from tfparity.model.idioms.recurrent.unrolled import gather_steps, roll_chains, take_last_states
from tfparity.model.idle import drop_idle_states, skip_idle_tensors

type Idiom = Callable[[Op, Context], Layer | None]
# Gives values of the graph, each with an equal one that idioms can match.
type Rewrite = Callable[[Context], Mapping[Value, Value]]

REWRITES: list[Rewrite] = [
    drop_idle_states,
    roll_chains,
    split_loops,
    gather_steps,
    take_last_states,
    skip_idle_tensors,
]
# Of two idioms that can end in the same op, the larger comes first.
IDIOMS: list[Idiom] = [
    bidirectional, recurrent, attention, batch_norm, layer_norm, group_norm, indicator_column,
    embedding_column, embedding, dense, convolution, pooling, dropout, gaussian_noise, leaky,
    activation, padding, cropping, resizing, repeating, reshape, merge,
]  # fmt: skip
