"""How TF1's arrays become one Keras weight: joined, cut, reordered or transposed."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfparity.graph.flow import ADDS, Array, Flow
from tfparity.graph.weights import FUSED_CELLS, Weight
from tfparity.measure import reshapes

Arrange = Callable[[list[Array]], Array]


@dataclass
class Link:
    """A Keras weight made of TF1's elements, each moved but none mixed with another."""

    index: int  # in `model.weights`
    originals: list[Weight]
    arrange: Arrange  # of the originals, their parts joined
    transform: str = ""
    offset: Array | None = None
    interleaved: bool = False  # row i of a partitioned table is in part i % n

    @property
    def parts(self) -> list[str]:
        return [part for weight in self.originals for part in weight.parts]

    def gather(self, arrays: Mapping[str, Array]) -> Array:
        """Arrange anything that has the shapes of the originals: gradients, slots, changes."""
        return self.arrange([self._join(weight, arrays) for weight in self.originals])

    def value(self, state: Mapping[str, Array]) -> Array:
        arranged = self.gather(state)
        return arranged if self.offset is None else arranged + self.offset.astype(arranged.dtype)

    def scatter(self, array: Array, into: dict[str, Array], state: Mapping[str, Array]) -> None:
        """The reverse of `gather`."""
        if len(self.parts) == 1 and _is_reshaped(state[self.parts[0]], self.gather(state)):
            into[self.parts[0]] = array.reshape(state[self.parts[0]].shape)
            return
        numbers, start = {}, 1  # 0 marks an element that comes from no original
        for part in self.parts:
            numbers[part] = np.arange(start, start + state[part].size).reshape(state[part].shape)
            start += state[part].size
        flat, filled = np.zeros(start, array.dtype), np.zeros(start, bool)
        places = self.gather(numbers).ravel()
        flat[places], filled[places] = array.ravel(), True
        for part, number in numbers.items():
            into[part] = np.where(filled[number], flat[number], into.get(part, 0))

    def _join(self, weight: Weight, arrays: Mapping[str, Array]) -> Array:
        pieces = [arrays[part] for part in weight.parts]
        if len(pieces) == 1:
            return pieces[0]
        joined = np.concatenate(pieces, weight.axis)
        for i, piece in enumerate(pieces if self.interleaved else ()):
            joined[i :: len(pieces)] = piece
        return joined


def _is_reshaped(array: Array, other: Array) -> bool:
    in_order = array.flags.c_contiguous and other.flags.c_contiguous
    return in_order and array.size == other.size and np.may_share_memory(array, other)


def plain_links(flow: Flow, index: int, ported: Weight, original: Weight) -> list[Link]:
    """Each way in which `original` can fill a weight, the likeliest first."""
    shape, links = ported.shape, []
    if reshapes(original.shape, shape):
        note = "" if original.shape == shape else f"reshaped from {list(original.shape)}"
        links.append(Link(index, [original], lambda x: x[0].reshape(shape), note))
    if (
        len(original.shape) == 2
        and original.shape[::-1] == shape
        and original.anchor
        and min(shape) > 1
    ):
        turned = Link(index, [original], lambda x: x[0].T, "transposed")
        links.insert(0 if original.transposed != ported.transposed else len(links), turned)
    if len(original.parts) > 1 and links:
        link = links[0]
        link.transform = f"{len(original.parts)} parts joined"
        if original.role == "table" and original.axis == 0:
            mixed = Link(index, [original], link.arrange, "parts interleaved (mod)", None, True)
            links.insert(0 if _assigns_by_remainder(flow, original) else 1, mixed)
    return links


def _assigns_by_remainder(flow: Flow, table: Weight) -> bool:
    near = itertools.islice(flow.walk(table.uses[0].inputs[1:2], flow.parents), 4)
    splits = [node for node in near if node.op == "DynamicPartition"]
    return bool(splits) and flow.origin(splits[0].inputs[1]).op == "FloorMod"


@dataclass
class Cell:
    """A Keras recurrent cell, whose weights TF1's cells keep stacked in another way."""

    kernel: int
    recurrent: int
    bias: int | None
    width: int  # of the input
    units: int
    gates: int  # 4: LSTM, 3: GRU, 1: simple
    two_biases: bool

    @property
    def indices(self) -> list[int]:
        return [i for i in (self.kernel, self.recurrent, self.bias) if i is not None]

    @property
    def tf1_shapes(self) -> list[tuple[int, ...]]:
        """A kernel and a bias, and for a GRU those of the candidate after those of the gates."""
        sizes = [2 * self.units, self.units] if self.gates == 3 else [self.gates * self.units]
        return [shape for size in sizes for shape in [(self.width + self.units, size), (size,)]]


def find_cells(layers: Sequence[Any], weights: Sequence[Any]) -> list[tuple[Any, Cell]]:
    index, cells = {id(weight): i for i, weight in enumerate(weights)}, []
    for layer in layers:
        kernel, recurrent, bias = map(vars(layer).get, ("kernel", "recurrent_kernel", "bias"))
        if id(kernel) not in index or id(recurrent) not in index or len(layer.kernel.shape) != 2:
            continue
        units, columns = layer.recurrent_kernel.shape
        if columns in (units, 3 * units, 4 * units):
            cell = Cell(
                kernel=index[id(kernel)],
                recurrent=index[id(recurrent)],
                bias=index.get(id(bias)),
                width=layer.kernel.shape[0],
                units=units,
                gates=columns // units,
                two_biases=bias is not None and len(bias.shape) == 2,
            )
            cells.append((layer, cell))
    return cells


def cell_links(
    cell: Cell, kernels: list[Weight], biases: list[Weight], order: str, forget_bias: float = 0.0
) -> list[Link]:
    """`order` spells TF1's gates in Keras's letters: "ifco" for an LSTM, "zrh" for a GRU."""
    wanted = {4: "ifco", 3: "zrh", 1: "h"}[cell.gates]

    def columns(arrays: list[Array]) -> Array:
        gates = dict(zip(order, np.split(np.concatenate(arrays, -1), cell.gates, -1), strict=True))
        return np.concatenate([gates[gate] for gate in wanted], -1)

    def bias(arrays: list[Array]) -> Array:
        joined = columns(arrays)
        return np.stack([joined, np.zeros_like(joined)]) if cell.two_biases else joined

    moved = f"gates {order} to {wanted}" if cell.gates > 1 else "copied"
    links = [
        Link(cell.kernel, kernels, lambda x: columns(x)[: cell.width], f"input rows, {moved}"),
        Link(cell.recurrent, kernels, lambda x: columns(x)[cell.width :], f"state rows, {moved}"),
    ]
    if cell.bias is not None and len(biases) == len(kernels):
        links.append(Link(cell.bias, biases, bias, moved))
        if forget_bias:
            links[-1].offset = np.repeat([0, forget_bias, 0, 0], cell.units)
            links[-1].transform += f", forget bias {forget_bias:g} added"
    return links


def gate_orders(flow: Flow, cell: Cell, kernel: Weight) -> tuple[list[str], float]:
    """The possible orders of the gates, the likeliest first, and TF1's forget bias."""
    if cell.gates < 4:
        return (["rzh", "zrh"] if cell.gates == 3 else ["h"]), 0.0
    use, usual, forget_bias = kernel.uses[0], "icfo", 0.0
    if use.op in FUSED_CELLS:
        forget_bias = use.attr["forget_bias"].f if "forget_bias" in use.attr else 0.0
    near = itertools.islice(flow.walk([use.name], flow.children), 8)
    split = next((node for node in near if node.op == "Split"), None)
    for node, index in flow.readers(split) if split else ():
        if node.op in ADDS:
            forget_bias = flow.scalar(node.inputs[1 - index]) or forget_bias
        elif node.op == "Tanh":
            usual = {"2": "ifco", "3": "ifoc"}.get(node.inputs[0][-1], usual)
    others = ["".join(order) for order in itertools.permutations("icfo")]
    return [usual, *(order for order in others if order != usual)], forget_bias
