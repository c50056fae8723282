"""Pair the port's weights with TF1's by their place in the data flow."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import Any

from tfparity.graph.flow import Flow
from tfparity.graph.weights import Weight
from tfparity.weights.layouts import Cell, Link, cell_links, gate_orders, plain_links

SYNONYMS = {"q": "query", "k": "key", "v": "value", "fw": "forward", "bw": "backward"}


@dataclass(frozen=True)
class Choices:
    """Decisions that override the likeliest ones, by the index of the port's weight."""

    partner: Mapping[int, str] = field(default_factory=dict)
    layout: Mapping[int, int] = field(default_factory=dict)


@dataclass
class Pairing:
    ported: Sequence[Weight] = ()  # the port's weights, in the order of `model.weights`
    cells: Mapping[int, Cell] = field(default_factory=dict)  # by the index of the kernel
    choices: Choices = field(default_factory=Choices)
    links: dict[int, Link] = field(default_factory=dict)
    # Where the graph leaves doubt: TF1 weights that stand in the same place, and other layouts.
    rivals: dict[int, list[str]] = field(default_factory=dict)
    layouts: dict[int, int] = field(default_factory=dict)

    @property
    def taken(self) -> set[str]:
        return {weight.name for link in self.links.values() for weight in link.originals}


@cache
def _words(name: str) -> frozenset[str]:
    return frozenset(SYNONYMS.get(word, word) for word in re.findall(r"[a-z]+|\d+", name.lower()))


def scope_of(name: str) -> str:
    return name.rpartition("/")[0]


def last_name(name: str) -> str:
    return name.rpartition("/")[2]


def _distance(a: frozenset[str] | set[str], b: frozenset[str] | set[str]) -> float:
    return len(a ^ b) / max(len(a | b), 1)


class Pairer:
    """`ported` describes the port's `variables`, and each one's name is its index."""

    def __init__(
        self,
        flow: Flow,
        originals: list[Weight],
        ported: list[Weight],
        variables: Sequence[Any],
        cells: list[Cell],
        fixed: Sequence[Link],
    ) -> None:
        self.flow, self.originals, self.ported = flow, originals, ported
        self.variables = variables
        self.fixed = fixed
        shapes = {weight.shape for weight in originals}
        self.cells = {cell.kernel: cell for cell in cells if cell.tf1_shapes[0] in shapes}
        self.by_size = defaultdict(list)
        for weight in originals:
            self.by_size[prod(weight.shape)].append(weight)

    def pair(self, input_order: Sequence[int], choices: Choices) -> Pairing:
        self.result, self.choices = Pairing(self.ported, self.cells, choices), choices
        self.taken: set[str] = set()
        self.known = {f"input {i}": {f"input {j}"} for i, j in enumerate(input_order)}
        self._add(self.fixed)
        floats = [w for w in self.ported if "float" in self.variables[int(w.name)].dtype]
        in_flow_order = sorted(floats, key=lambda weight: weight.position)
        # Kernels first, from the input on: every other weight is placed by the kernel before it.
        # Parallel ones keep the order of `model.weights`, since Keras traces the last one first.
        self._pair_kernels(sorted(floats, key=lambda weight: weight.depth))
        self._pair_namesakes(in_flow_order)
        self._pair_others(in_flow_order)
        return self.result

    def _is_paired(self, weight: Weight) -> bool:
        return int(weight.name) in self.result.links

    def _pair_kernels(self, weights: list[Weight]) -> None:
        in_cells = {index for cell in self.cells.values() for index in cell.indices[1:]}
        for weight in weights:
            index = int(weight.name)
            if self._is_paired(weight):
                continue
            if index in self.cells:
                self._pair_cell(weight, self.cells[index])
            elif weight.anchor and index not in in_cells:
                candidates = [other for other in self._candidates(weight) if other.anchor]
                if original := self._choose(weight, candidates):
                    self._link(weight, original)

    def _pair_namesakes(self, weights: list[Weight]) -> None:
        """Arithmetic such as batch renorm's hides what a weight does, but not what it is called."""
        named = defaultdict(list)
        for original in self.originals:
            if original.required and original.name not in self.taken and not original.anchor:
                named[last_name(original.name), original.shape].append(original)
        unpaired = [weight for weight in weights if not self._is_paired(weight)]
        scopes: dict[str, str] = {}  # of TF1, for each layer of the port
        for weight in sorted(unpaired, key=lambda weight: not weight.uses):
            variable = self.variables[int(weight.name)]
            layer, parents = scope_of(variable.path), self._parents(weight)
            for original in named[variable.name, weight.shape]:
                beside = scopes.get(layer) == scope_of(original.name)
                fits = original.parents == parents if weight.uses else beside
                if fits and original.name not in self.taken:
                    self._link(weight, original)
                    scopes[layer] = scope_of(original.name)
                    break

    def _pair_others(self, weights: list[Weight]) -> None:
        # Most have one partner in the very same place, which spares weighing every pair.
        in_place = defaultdict(list)
        for original in self.originals:
            if original.required and original.uses and original.name not in self.taken:
                in_place[original.role, original.shape, original.parents].append(original)
        for weight in (weight for weight in weights if not self._is_paired(weight)):
            if same := in_place[weight.role, weight.shape, frozenset(self._parents(weight))]:
                self._link(weight, same.pop(0))

        pairs = [
            (w, other) for w in weights if not self._is_paired(w) for other in self._candidates(w)
        ]
        pairs.sort(key=lambda pair: (self._cost(*pair), pair[0].position, pair[1].position))
        for weight, original in pairs:
            if not self._is_paired(weight) and original.name not in self.taken:
                self._link(weight, original)

    def _allowed(self, weight: Weight, original: Weight) -> bool:
        if not original.required and (weight.role != original.role or weight.trained):
            return False
        if weight.role == "unused" and original.uses and not original.only_in_training:
            return False
        return original.shape == weight.shape or bool(plain_links(self.flow, 0, weight, original))

    def _candidates(self, weight: Weight) -> list[Weight]:
        sized = self.by_size[prod(weight.shape)]
        return [w for w in sized if w.name not in self.taken and self._allowed(weight, w)]

    def _parents(self, weight: Weight) -> set[str]:
        return {name for parent in weight.parents for name in self.known.get(parent, ())}

    def _cost(self, weight: Weight, original: Weight) -> float:
        """How unlike two weights are in what they do and in what comes before them."""
        roles = {weight.role, original.role}
        alike = roles <= {"bias", "beta"} or roles <= {"kernel", "table"} or "other" in roles
        cost = 0.0 if len(roles) == 1 else 3.0 if alike else 30.0
        cost += 10 * _distance(self._parents(weight), original.parents)
        return cost + 2 * (weight.shape != original.shape) + 5 * (not original.required)

    def _kernel_cost(self, weight: Weight, original: Weight) -> float:
        """Parallel branches have the same parents. What follows them, or their names, may tell."""
        ours, theirs = original.landmarks, weight.landmarks
        cost = self._cost(weight, original) + 0.3 * len((ours - theirs) + (theirs - ours))
        cost += 0.5 * (weight.children != original.children)
        cost += 0.2 * _distance(
            _words(self.variables[int(weight.name)].path), _words(original.name)
        )
        return cost + 0.05 * min(abs(weight.depth - original.depth), 20)

    def _choose(self, weight: Weight, candidates: list[Weight]) -> Weight | None:
        index = int(weight.name)
        forced = self.choices.partner
        if index in forced:
            best = next((w for w in candidates if w.name == forced[index]), None)
        else:
            free = [w for w in candidates if w.name not in forced.values()]
            best = min(free, key=lambda w: (self._kernel_cost(weight, w), w.position), default=None)
        if best:
            self.result.rivals[index] = [
                other.name
                for other in self.by_size[prod(best.shape)]
                if other.shape == best.shape and other.anchor and _side_by_side(other, best)
            ]
        return best

    def _link(self, weight: Weight, original: Weight) -> None:
        index = int(weight.name)
        links = plain_links(self.flow, index, weight, original)
        self.result.layouts[index] = len(links)
        self._add([links[self.choices.layout.get(index, 0) % len(links)]])

    def _pair_cell(self, weight: Weight, cell: Cell) -> None:
        def free(shape: tuple[int, ...]) -> list[Weight]:
            sized = self.by_size[prod(shape)]
            return [w for w in sized if w.shape == shape and w.name not in self.taken]

        def following(kernel: Weight, shape: tuple[int, ...]) -> list[Weight]:
            found = [w for w in free(shape) if kernel.name in w.parents or w.uses == kernel.uses]
            return [w for w in found if w.position >= kernel.position][:1]

        shapes = cell.tf1_shapes
        main = self._choose(weight, [w for w in free(shapes[0]) if w.role == "kernel"])
        kernels = [main, *(following(main, shapes[2]) if shapes[2:] else [])] if main else []
        if 2 * len(kernels) == len(shapes):
            biases = [b for kernel in kernels for b in following(kernel, kernel.shape[1:])]
            orders, forget_bias = gate_orders(self.flow, cell, kernels[0])
            self.result.layouts[cell.kernel] = len(orders)
            order = orders[self.choices.layout.get(cell.kernel, 0)]
            self._add(cell_links(cell, kernels, biases, order, forget_bias))

    def _add(self, links: Sequence[Link]) -> None:
        for link in links:
            self.result.links[link.index] = link
            self.known[str(link.index)] = {weight.name for weight in link.originals}
            self.taken |= self.known[str(link.index)]


def _side_by_side(a: Weight, b: Weight) -> bool:
    """Whether two kernels read the same data, as parallel branches do."""
    return a.parents == b.parents or (a.depth == b.depth and bool(a.parents & b.parents))
