"""The forms in which a block can be written, from the most readable down to the most literal."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tfparity.emitting import spellings
from tfparity.emitting.classes import Definition, Holder, define
from tfparity.emitting.code import Code, Name, of
from tfparity.emitting.surroundings import Surroundings
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Input, Op, Size, Value
from tfparity.model.blocks import Block, Layer

# A stock or compat layer; `keras.ops` in `build` itself; a class; a class of TensorFlow's raw ops.
type Form = Literal["layer", "inline", "class", "raw"]
MOST_INLINE_OPS = 12
LARGEST_INLINE_ARRAY = 64  # elements; Keras saves such an argument as text


@dataclass(frozen=True, eq=False)
class Piece:
    block: Block
    form: Form
    inputs: tuple[Value, ...]
    layer: Layer | None = None
    definition: Definition | None = None
    writes: tuple[Op, ...] = ()  # that it does in training

    @property
    def outputs(self) -> tuple[Value | None, ...]:
        return (*self.layer.outputs,) if self.layer and self.layer.outputs else self.block.outputs

    @property
    def weights(self) -> Mapping[str, Stored]:
        """By the path of their attribute."""
        holder = self.layer or self.definition
        return holder.weights if holder else {}


@dataclass(frozen=True)
class Forms:
    """`fed` are the model's inputs. `regularizers` are code, by the name of the variable."""

    surroundings: Surroundings
    fed: Sequence[Value]
    regularizers: Mapping[str, Any]

    def of_layer(self, block: Block, writes: Sequence[Op]) -> Iterator[Piece]:
        if block.layer and all(map(self._is_data, block.layer.reads)):
            inputs = tuple(dict.fromkeys(block.layer.reads))
            yield Piece(block, "layer", inputs, block.layer, writes=tuple(writes))

    def of_ops(
        self, block: Block, writes: Sequence[Op] = (), tied: Collection[Stored] = ()
    ) -> Iterator[Piece]:
        """The weights in `tied` belong to another layer, and come in as tensors."""
        inputs = [*filter(self._is_data, block.inputs), *(x for x in block.stored if x in tied)]
        if inputs and not writes and self._fits_inline(block, inputs):
            yield Piece(block, "inline", tuple(inputs))
        for form in ("class", "raw"):
            holder = Holder(self.surroundings, block.ops, self.regularizers)
            made = define(holder, inputs or self.fed[:1], block.outputs, writes, raw=form == "raw")
            yield Piece(block, form, (*made.inputs,), definition=made, writes=tuple(writes))

    def _is_data(self, value: Value) -> bool:
        return isinstance(value, Op) or value in self.fed

    def _fits_inline(self, block: Block, inputs: Sequence[Value]) -> bool:
        """Whether `keras.ops` can do it on symbolic tensors, whose sizes cannot be read."""
        read: list[Value] = []

        def note(value: Value, _: str) -> Code:
            read.append(value)
            return of(Name(""))

        waiting, seen = list(block.outputs), set(inputs)
        while waiting:
            value = waiting.pop()
            if value in seen:
                continue
            seen.add(value)
            match value:
                case Op("Item", [source]):
                    waiting.append(source)
                case Op() if any(way(value, note) for way in spellings.IN_KERAS):
                    waiting += read
                case Stored() if not self.surroundings.is_weight(value):
                    if math.prod(value.shape) > LARGEST_INLINE_ARRAY:
                        return False
                case Op() | Size() | Stored() | Input():
                    return False
        return sum(isinstance(value, Op) for value in seen.difference(inputs)) <= MOST_INLINE_OPS
