"""Layers and blocks: the forward part of a lifted model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Input, Mode, Op, Value, stored_in


@dataclass(frozen=True)
class Unknown:
    """A setting that the file does not hold: what is fed to `tensor` in training, or 1 minus it."""

    tensor: str
    complement: bool = False


@dataclass(frozen=True, eq=False)
class Layer:
    """A call of a Keras or compat class, as data: `kind(**settings)(inputs, **arguments)`.

    - `kind` is a class of `keras.layers`, such as "Dense", or else "compat.Resizing". One such
      as "ops.gelu" is a function of `keras.ops`, and is called as `kind(x, **settings)`.
    - `settings` may repeat defaults. A value is plain data, an `Unknown`, or a `Layer` without
      inputs, as for a wrapper. An activation is a name of Keras's, or "compat.hard_sigmoid".
    - One input is passed as it is, and several as a list.
    - `weights` are keyed by attribute, such as "kernel" or "cell.bias", and have Keras's shapes.
      Two layers with equal weights are two calls of one layer.
    - `arguments` are plain data (`training=True`), values (`mask`) or lists of values.
    - `outputs` are for a call that gives several results: the value that each is, or None if the
      graph has no use for it. Otherwise the one result is the op that the idiom matched.
    - `writes` names the raw writes that the layer does by itself, as batch norm's updates.
    """

    kind: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    inputs: Sequence[Value] = ()
    weights: Mapping[str, Stored] = field(default_factory=dict)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    outputs: Sequence[Value | None] = ()
    writes: frozenset[str] = frozenset()

    @property
    def reads(self) -> list[Value]:
        """Its inputs, and the values among its arguments."""
        given = [
            x for each in self.arguments.values() for x in (each if type(each) is list else [each])
        ]
        return [*self.inputs, *(x for x in given if isinstance(x, Op | Input))]


@dataclass(frozen=True, eq=False)
class Block:
    """Some ops, in running order, and the layer that they amount to. Without one, it is generic.

    `inputs` are the `Op`s and `Input`s from outside that the ops read, if only for a `Size`, and
    `outputs` the ops that are read from outside. So blocks are joined where one's output is
    another's input. A layer may need fewer inputs than its ops. An `Input` that is not one of the
    network's is a setting that the file does not hold, such as a dropout rate.

    An op is the output of one block at most. One that several blocks need, but that is no edge
    between them, is among the `ops` of each: a shape, a rate, an array's reshape, a mask's cast.
    """

    name: str  # the old scope, not cleaned; no two blocks have the same
    ops: tuple[Op, ...]
    layer: Layer | None
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]

    @property
    def stored(self) -> list[Stored]:
        """The arrays that its ops read. Other blocks may read them too, as with tied weights."""
        return stored_in(self.ops)


@dataclass(frozen=True, eq=False)
class Network:
    """The way from the inputs to the outputs, with the blocks in running order.

    `modes` are those in which the ops say what the layers do. A graph that trains and has no switch
    has only "training", and its layers have the usual inference as well. One that neither trains
    nor has a switch has only "inference", and noise in it is called with `training=True`.
    """

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    blocks: tuple[Block, ...]
    modes: tuple[Mode, ...]
