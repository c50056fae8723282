"""Write a block that no idiom claims as a small layer class."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from tfparity.emitting import spellings
from tfparity.emitting.bodies import Speller, hint
from tfparity.emitting.code import (
    Code,
    Hole,
    Line,
    Name,
    Namespace,
    call,
    code,
    flat,
    joined,
    mentions,
    of,
    snake,
    statement,
    symbol,
)
from tfparity.emitting.copies import differences, parts_of, required, skeleton, with_parameters
from tfparity.emitting.surroundings import Surroundings
from tfparity.graph.simplify.literals import array_of
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Input, Literal, Op, Value, with_bodies
from tfparity.model.blocks import Unknown

MOST_PARAMETERS = 5


@dataclass(eq=False)
class Definition:
    """A layer class for one block: the statements of its `build`, and its `call`."""

    making: list[Line]
    calling: Line
    inputs: list[Value]
    weights: dict[str, Stored]
    attributes: Namespace

    @property
    def lines(self) -> list[Line]:
        return [*self.making, self.calling]

    @property
    def raw(self) -> bool:
        return any(spellings.is_raw(line.code) for line in flat(self.lines))


@dataclass
class Holder:
    """Gives the code for what a body reads from outside, and notes what its layer must hold."""

    surroundings: Surroundings
    ops: Sequence[Op]
    regularizers: Mapping[str, Any] = field(default_factory=dict)  # by the variable's name
    making: list[Line] = field(default_factory=list)
    weights: dict[str, Stored] = field(default_factory=dict)
    attributes: Namespace = field(default_factory=lambda: Namespace(_layer_attributes()))
    _held: dict[Value, Code] = field(default_factory=dict)

    def __call__(self, value: Value) -> Code:
        if value not in self._held:
            self._held[value] = self._code(value)
        return self._held[value]

    def _code(self, value: Value) -> Code:
        match value:
            case Input(name):
                return of(self.surroundings.argument(Unknown(name)))
            case Stored() if self.surroundings.is_weight(value):
                return self._weight(value)
            case Op("Lookup", [_, keys, values, Literal(default)]):
                pairs = call("tf.lookup.KeyValueTensorInitializer", self(keys), self(values))
                return self._attribute("table", call("tf.lookup.StaticHashTable", pairs, default))
            case Literal():
                return self.surroundings.array(array_of(value), "vocabulary", value.dtype)
            case Stored() if (array := value.value) is not None:
                return self.surroundings.array(np.asarray(array), value.name, value.dtype)
        raise ValueError(f"{value} has no value that a layer could hold")

    def _attribute(self, wish: str, made: Code) -> Code:
        attribute = symbol(f"self.{self.attributes.claim(wish)}")
        self.making.append(statement(t"{attribute} = {made}"))
        return attribute

    def _weight(self, stored: Stored) -> Code:
        readers = {op.type for op in with_bodies(self.ops) if stored in op.inputs}
        scales = bool(readers & {"Mul", "RealDiv"})
        wish = re.sub(r"_?\d+$", "", snake(stored.name.rpartition("/")[2], "w"))
        if not self.ops:  # it only hands the weight on
            wish = "weight"
        elif wish in ("variable", "const") or wish in self.attributes.taken:
            role = "table" if "GatherV2" in readers else "kernel"
            wish = role if len(stored.shape) > 1 else "scale" if scales else "bias"
        name = self.attributes.claim(wish)
        self.weights[name] = stored
        settings: dict[str, Any] = {}
        if len(stored.shape) < 2:
            settings["initializer"] = "ones" if scales else "zeros"
        if stored.dtype != "float32":
            settings["dtype"] = stored.dtype
        if not self.surroundings.trains(stored):
            settings["trainable"] = False
        if stored.name in self.regularizers:
            settings["regularizer"] = self.regularizers[stored.name]
        made = call(
            "self.add_weight",
            of(stored.shape, f"{name}_shape" if self.ops else "shape"),
            **settings,
            name=name,
        )
        self.making.append(statement(t"{symbol(f'self.{name}')} = {made}"))
        return symbol(f"self.{name}")


def _layer_attributes() -> set[str]:
    return {*dir(keras.layers.Layer(name="layer")), *Namespace().taken, "seed_generator"}


def define(
    holder: Holder,
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    writes: Sequence[Op] = (),
    *,
    raw: bool = False,
) -> Definition:
    """The layer takes those of `inputs` that it reads, or the first one. It writes in training."""
    names = {
        value: Name(_parameter(holder, value, len(inputs)), fixed=len(inputs) > 1)
        for value in inputs
    }
    known: dict[Value, Code] = {value: of(name) for value, name in names.items()}
    body = Speller(holder.surroundings, holder, raw=raw).body(outputs, known, writes)
    read = set(mentions(body))
    taken = [value for value in inputs if names[value] in read] or list(inputs[:1])
    parameters = [of(names[value]) for value in taken]
    if any("training" in text for text in parts_of(body, str)):
        parameters.append(code(t"training=False"))
    if any(map(spellings.draws, with_bodies(holder.ops))):
        holder.making.append(statement(t"{spellings.SEEDS} = keras.random.SeedGenerator()"))
    calling = statement(t"def call(self, {joined(parameters)}):", *body)
    return Definition(holder.making, calling, taken, holder.weights, holder.attributes)


def _parameter(holder: Holder, value: Value, count: int) -> str:
    """Keras hands masks to a parameter whose name ends in "mask"."""
    given = holder.surroundings.inputs.get(value.name) if isinstance(value, Input) else None
    if isinstance(value, Op) and (layer := re.search(r"([^/]+?)(_\d+)?/BiasAdd$", value.name)):
        given = snake(layer[1])
    name = (given != "x" and given) or hint(value) if count > 1 else "inputs"
    return f"{name}s" if name.endswith("mask") else name


@dataclass
class Class:
    """One class for several definitions, and the arguments that make it each of them."""

    methods: list[Line]
    arguments: dict[Definition, dict[str, Hole]]


def shared_classes(definitions: Sequence[Definition]) -> list[Class]:
    alike, classes = defaultdict(list), []
    for definition in definitions:
        alike[skeleton(definition.lines)].append(definition)
    for group in alike.values():
        if len(differences([each.lines for each in group])) <= MOST_PARAMETERS:
            classes.append(_class(group))
            continue
        same = defaultdict(list)
        for definition in group:
            same[tuple(parts_of(definition.lines, Hole))].append(definition)
        classes += map(_class, same.values())
    return classes


def _class(group: list[Definition]) -> Class:
    space, parameters = Namespace(set(group[0].attributes.taken)), dict[int, Code]()
    arguments: dict[Definition, dict[str, Hole]] = {definition: {} for definition in group}
    for holes, places in differences([each.lines for each in group]).items():
        name = space.claim(holes[0].label)
        parameters |= dict.fromkeys(places, symbol(f"self.{name}"))
        for definition, hole in zip(group, holes, strict=True):
            arguments[definition][name] = required(hole)
    *making, calling = with_parameters(group[0].lines, parameters)
    methods = [statement(t"def build(self, input_shape):", *making)] if making else []
    if names := [symbol(name) for name in arguments[group[0]]]:
        kept = [statement(t"self.{name} = {name}") for name in names]
        head = t"def __init__(self, {joined(names)}, **kwargs):"
        methods.insert(0, statement(head, statement(t"super().__init__(**kwargs)"), *kept))
    return Class([*methods, calling], arguments)
