"""Idioms: each is a function that says which layer an op, with the ops before it, amounts to."""

from collections.abc import Callable, Mapping

from tfparity.graph.simplify.values import Op, Value
from tfparity.model.blocks import Layer
from tfparity.model.context import Context

type Idiom = Callable[[Op, Context], Layer | None]
# Gives values of the graph, each with an equal one that idioms can match.
type Rewrite = Callable[[Context], Mapping[Value, Value]]

REWRITES: list[Rewrite] = []
IDIOMS: list[Idiom] = []
