"""Join pieces into the statements of a Functional model."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from copy import replace
from typing import Any

from tfparity.emitting import naming, recipes
from tfparity.emitting.bodies import Speller, hint
from tfparity.emitting.classes import Definition, Holder, shared_classes
from tfparity.emitting.code import (
    APART,
    Code,
    Hole,
    LayerName,
    Line,
    Name,
    Namespace,
    call,
    code,
    docstring,
    joined,
    of,
    statement,
    symbol,
)
from tfparity.emitting.copies import parts_of, skeleton
from tfparity.emitting.pieces import Piece
from tfparity.emitting.surroundings import Surroundings
from tfparity.graph.simplify.values import Input, Op, Value


def identity(piece: Piece) -> Hashable:
    """Equal for two pieces that can be calls of one layer."""
    if not piece.weights:
        return piece
    if piece.definition:
        lines = piece.definition.lines
        return *piece.weights.items(), skeleton(lines), *parts_of(lines, Hole)
    assert piece.layer
    return (
        *piece.weights.items(),
        piece.layer.kind,
        repr(piece.layer.settings),
        piece.layer.arguments.get("training"),
    )


def _is_function(piece: Piece) -> bool:
    return piece.form == "inline" or bool(piece.layer and piece.layer.kind.startswith("ops."))


def registered(package: str, head: Line) -> list[Line]:
    return [statement(t"@keras.saving.register_keras_serializable({package})"), head]


class Wiring:
    """`module` hands out the names of classes. They are registered under `package`."""

    def __init__(self, surroundings: Surroundings, module: Namespace, package: str) -> None:
        self.surroundings, self.module, self.package = surroundings, module, package
        self.names: dict[Value, Name] = {}
        self.layers: dict[Piece, LayerName] = {}  # of the first call of each that has a name
        self.classes: list[list[Line]] = []
        self._space = Namespace(set())
        self._modes: dict[tuple[str, bool], Code] = {}
        self._makers: dict[Definition, Code] = {}

    def input(self, value: Value, name: str, *, batch: bool = True) -> Line:
        """Without `batch`, the first size is left open even where the graph fixed it."""
        self.names[value] = Name("inputs" if name == "x" else name, fixed=True)
        settings: dict[str, Any] = {}
        if value.dtype != "float32":
            settings["dtype"] = value.dtype
        if value.shape and value.shape[0] and batch:
            settings["batch_size"] = value.shape[0]
        settings["name"] = self._space.claim(name)
        if value.shape == ():
            return Line(
                (self.names[value],), call("keras.Input", batch_shape=(), **settings), kind=APART
            )
        return Line(
            (self.names[value],),
            call("keras.Input", (value.shape or ())[1:], **settings),
            kind=APART,
        )

    def lines(self, pieces: Sequence[Piece], named: Iterable[Value] = ()) -> list[Line]:
        """Layers with weights get a name, and so do those that give a value in `named`."""
        calls, named = defaultdict(list), set(named)
        for piece in pieces:
            calls[identity(piece)].append(piece)
        firsts = [group[0] for group in calls.values()]
        self._define([piece for piece in firsts if piece.definition])
        chosen = [p for p in firsts if p.weights or (named & {*p.outputs} and not _is_function(p))]
        automatic = naming.automatic_names([piece for piece in firsts if piece not in chosen])
        for piece, name in naming.layer_names(chosen, self._space, automatic).items():
            self.layers[piece] = LayerName(name, naming.stem(piece))

        lines, shared = list[Line](), dict[Piece, Name]()
        for piece in pieces:
            scope = naming.scope_of(piece.block)
            if piece.form == "inline":
                lines += [replace(line, scope=scope) for line in self._inline(piece)]
                continue
            first, *others = calls[identity(piece)]
            layer, comments = self._layer(first)
            if others and piece is first:
                shared[first] = Name(self.layers[first].text, fixed=True)
                lines.append(Line((shared[first],), layer, comments=comments, kind=APART))
            called = self._call(of(shared[first]) if others else layer, piece)
            comments = () if others else comments
            lines.append(
                Line(self._targets(piece), called, (), comments, naming.stem(piece), scope)
            )
        return lines

    def _define(self, pieces: list[Piece]) -> None:
        owners = {piece.definition: piece for piece in pieces}
        for each in shared_classes([piece.definition for piece in pieces if piece.definition]):
            wish = naming.class_wish(owners[next(iter(each.arguments))].block)
            name = symbol(self.module.claim(wish))
            head = statement(t"class {name}(layers.Layer):", *each.methods)
            self.classes.append(registered(self.package, head))
            for definition, arguments in each.arguments.items():
                given = [code(t"{symbol(key)}={hole}, ") for key, hole in arguments.items()]
                self._makers[definition] = code(t"{name}({joined(given, '')}")

    def _layer(self, piece: Piece) -> tuple[Code, tuple[str, ...]]:
        name = self.layers.get(piece)
        floats = {x.dtype for x in (*piece.inputs, *piece.block.outputs) if "float" in x.dtype}
        precision = {"dtype": max(floats)} if floats - {"float32"} else {}
        if piece.definition:
            rest = [code(t"{symbol(key)}={value}") for key, value in precision.items()]
            rest += [code(t"name={name}")] if name else []
            return code(t"{self._makers[piece.definition]}{joined(rest)})"), ()
        assert piece.layer
        if _is_function(piece):
            return symbol(piece.layer.kind), ()
        recipe = recipes.recipe_of(
            replace(piece.layer, settings=precision | {**piece.layer.settings})
        )
        maker = recipes.made(recipe, self.surroundings, name)
        if "training" in piece.layer.arguments:
            stuck = self._stuck(recipe.kind, training=piece.layer.arguments["training"])
            maker = Code((*stuck.parts, *maker.parts[1:]))
        return maker, recipes.comments(recipe, self.surroundings.era)

    def _stuck(self, kind: str, *, training: bool) -> Code:
        """A Functional model overrides the mode that a call is given, so it takes a class."""
        if (kind, training) not in self._modes:
            wish = f"{'Training' if training else 'Inference'}{kind.rpartition('.')[2]}"
            name = self._modes[kind, training] = symbol(self.module.claim(wish))
            mode = "training" if training else "inference"
            method = statement(
                t"def call(self, inputs):",
                statement(t"return super().call(inputs, training={training})"),
            )
            why = docstring(f"The old graph ran this layer in {mode} mode, whatever it was doing.")
            head = statement(t"class {name}({symbol(kind)}):", why, method)
            self.classes.append(registered(self.package, head))
        return self._modes[kind, training]

    def _call(self, layer: Code, piece: Piece) -> Code:
        if piece.layer is None:
            return call(layer, *(self.names[value] for value in piece.inputs))
        inputs = [self.names[value] for value in piece.layer.inputs]
        arguments = {key: self._argument(value) for key, value in piece.layer.arguments.items()}
        arguments.pop("training", None)
        arguments |= piece.layer.settings if _is_function(piece) else {}
        return call(layer, inputs if inputs[1:] else inputs[0], **arguments)

    def _argument(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._argument(each) for each in value]
        return self.names[value] if isinstance(value, Op | Input) else value

    def _targets(self, piece: Piece) -> tuple[Name, ...]:
        several, targets = len(piece.outputs) > 1, []
        for place, value in enumerate(piece.outputs):
            wish = naming.variable_hint(piece)
            if several and value is not None:
                wish = hint(value) if piece.layer is None else f"{wish}_state" if place else wish
            targets.append(Name("_", fixed=True) if value is None else Name(wish, fixed=several))
            self.names |= {} if value is None else {value: targets[-1]}
        return tuple(targets)

    def _inline(self, piece: Piece) -> list[Line]:
        known = {value: of(self.names[value]) for value in piece.inputs}
        speller = Speller(self.surroundings, Holder(self.surroundings, piece.block.ops))
        lines, names = speller.statements(piece.block.outputs, known)
        self.names |= zip(piece.block.outputs, names, strict=True)
        return lines
