"""Write a lifted network, and how it trains, as the text of `model.py`."""

import ast
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np

from tfparity.emitting import recipes
from tfparity.emitting.choosing import Chooser
from tfparity.emitting.code import (
    Code,
    Line,
    Namespace,
    call,
    code,
    docstring,
    joined,
    of,
    statement,
    symbol,
)
from tfparity.emitting.compiling import Compilation, Compiler, loss_names
from tfparity.emitting.folding import Function, fold
from tfparity.emitting.looping import with_loops
from tfparity.emitting.naming import output_name
from tfparity.emitting.penalties import as_trained, regularizer
from tfparity.emitting.pieces import Forms, Piece
from tfparity.emitting.printing import formatted, printed
from tfparity.emitting.proving import Prover, Sample, samples_of
from tfparity.emitting.surroundings import CONSTANTS_FILE, Surroundings
from tfparity.emitting.wiring import Wiring
from tfparity.graph.simplify.families import ELEMENTWISE
from tfparity.graph.simplify.stored import Array, Stored
from tfparity.graph.simplify.values import Value
from tfparity.model.blocks import Network

LOADING = """`build()` makes it with fresh weights. For the trained ones, import this module and
open model.keras with `keras.saving.load_model`."""
IMPORTS = [
    {"Path": "from pathlib import Path"},
    {
        "keras": "import keras",
        "np": "import numpy as np",
        "tf": "import tensorflow as tf",
        "layers": "from keras import layers",
        "ops": "from keras import ops",
        "regularizers": "from keras import regularizers",
    },
    {"compat": "from tfparity import compat"},
]


@dataclass(frozen=True)
class Interface:
    """What the model is called, and what its inputs and outputs are."""

    origin: str  # the name of the old file
    package: str  # under which its classes are registered
    input_keys: Sequence[str] = ()  # if it takes a dict
    output_keys: Sequence[str] = ()


@dataclass(frozen=True)
class Source:
    text: str
    constants: Mapping[str, Array]
    weights: Sequence[tuple[str, str, Stored]]  # that the ops read, by layer and attribute
    forms: Mapping[str, str]  # by the name of the block: "layer", "keras.ops" or "tf.raw_ops"
    stepped_down: Mapping[str, str]
    kinds: frozenset[str]  # of its layers


@dataclass(frozen=True)
class Emitter:
    """`batches` hold an array for each input. `proofs` are kept from one attempt to the next."""

    interface: Interface
    surroundings: Surroundings
    batches: Sequence[Sample]
    proofs: dict[Hashable, str | None]
    advance: Callable[[], None]
    barred: Collection[str]

    def emit(self, network: Network, plan: Compilation | None) -> Source:
        penalties = {each.weight.name: regularizer(each) for each in plan.penalties} if plan else {}
        as_code = {name: recipes.made(each, self.surroundings) for name, each in penalties.items()}
        reads = [x for block in network.blocks for x in block.inputs]
        reads += [x for block in network.blocks if block.layer for x in block.layer.reads]
        samples = samples_of([*reads, *network.outputs], self.batches, network.modes[0])
        for value, array in samples[0].items() if samples else ():
            self.surroundings.ranks.update({value: np.ndim(array)} if value.shape is None else {})
        chooser = Chooser(
            Forms(self.surroundings, network.inputs, as_code),
            Prover(self.surroundings, samples, network.modes, self.proofs),
            plan.writes if plan else {},
            self.barred,
            self.advance,
        )
        pieces = as_trained(chooser.choose(network), penalties, self.surroundings)
        for folded in (True, False):  # folding renames layers, and may give two the same name
            text, wiring = self._written(network, pieces, plan, folded=folded)
            if len({name.full for name in wiring.layers.values()}) == len(wiring.layers):
                break
        read = {name for block in network.blocks for x in block.stored for name in x.names}
        return Source(
            text,
            {key: x for key, x in self.surroundings.constants.items() if f'"{key}"' in text},
            [
                (name.full, path, stored)
                for piece, name in wiring.layers.items()
                for path, stored in piece.weights.items()
                if stored.names[0] in read
            ],
            {piece.block.name: _form(piece) for piece in pieces},
            chooser.stepped_down,
            frozenset(piece.layer.kind for piece in pieces if piece.layer),
        )

    def _written(
        self, network: Network, pieces: list[Piece], plan: Compilation | None, *, folded: bool
    ) -> tuple[str, Wiring]:
        interface, arguments = self.interface, self.surroundings.arguments.values()
        module = Namespace(separator="")
        module.taken |= {argument.name for argument in arguments}
        wiring = Wiring(self.surroundings, module, interface.package)
        objectives = len(plan.objectives) if plan else 0
        outputs = network.outputs[: len(network.outputs) - objectives]

        rows = any(_counts_on_rows(piece) for piece in pieces)
        names = [self.surroundings.inputs[getattr(x, "name", "")] for x in network.inputs]
        lines = [wiring.input(x, n, batch=rows) for x, n in zip(network.inputs, names, strict=True)]
        lines += wiring.lines(pieces, outputs if outputs[1:] else ())
        ends = [wiring.names[value] for value in (*network.inputs, *network.outputs)]
        for value, wish in zip(network.outputs, self._wishes(network, plan), strict=True):
            if value not in network.inputs:
                wiring.names[value].hint, wiring.names[value].fixed = wish, True

        main = Function(None, [*lines, Line((), joined(ends))])
        module.separator = "_"
        functions = fold(main, module) if folded else []
        for function in (main, *functions):
            function.lines = _explained_once(with_loops(function.lines))
        closing = self._closing(network, plan, wiring)
        defaults = [code(t"{symbol(each.name)}={each.default}") for each in arguments]
        unknown = f"The file does not hold what {self.surroundings.era} was fed in training."
        remark = [f"TODO: check these defaults. {unknown}"] * bool(defaults)
        build = statement(
            t"def build({joined(defaults)}):", *main.lines[:-1], *closing, comments=remark
        )
        parts = [*wiring.classes, *(function.written() for function in functions), [build]]
        taken = module.taken - ({"loss"} if objectives else set())
        return self._assembled("\n\n".join(printed(part, taken) for part in parts)), wiring

    def _wishes(self, network: Network, plan: Compilation | None) -> list[str]:
        losses = loss_names(plan) if plan else []
        outputs = network.outputs[: len(network.outputs) - len(losses)]
        own = self.interface.output_keys or [output_name(x, len(outputs)) for x in outputs]
        return [*own, *losses]

    def _closing(self, network: Network, plan: Compilation | None, wiring: Wiring) -> list[Line]:
        """From the making of the model to its return."""

        def packed(values: Sequence[Value], keys: Sequence[str] = ()) -> Code:
            names = [wiring.names[value] for value in values]
            return of(
                dict(zip(keys, names, strict=True)) if keys else names if names[1:] else names[0]
            )

        interface = self.interface
        objectives = len(plan.objectives) if plan else 0
        labels = [x for x in network.inputs if plan and x in plan.labels and objectives]
        inputs = [x for x in network.inputs if x not in labels]
        count = len(network.outputs) - objectives
        ends = (
            packed(inputs, interface.input_keys),
            packed(network.outputs[:count], interface.output_keys),
        )
        if plan is None:
            return [statement(t"return {call('keras.Model', *ends)}")]
        compiler = Compiler(plan, wiring, interface.output_keys)
        maker = wiring.module.claim("Model") if objectives else "keras.Model"
        lines = [statement(t"model = {call(maker, *ends)}")]
        if objectives:
            wiring.classes.append(compiler.own_step(maker, takes_all=bool(labels)))
            by_key = dict(zip(interface.input_keys, inputs, strict=False))
            fed = [
                wiring.names[x] for x in (*([by_key[k] for k in sorted(by_key)] or inputs), *labels)
            ]
            objective = call("keras.Model", fed, packed(network.outputs[count:]), name="objective")
            lines.append(statement(t"model.objective = {objective}"))
            if given := {a.name: symbol(a.name) for a in self.surroundings.arguments.values()}:
                lines.append(statement(t"model.arguments = {given}"))
        return [*lines, *compiler.lines(), statement(t"return model")]

    def _assembled(self, definitions: str) -> str:
        if "CONSTANTS" in _names_in(definitions):
            loading = code(t"CONSTANTS = dict(np.load(Path(__file__).with_name({CONSTANTS_FILE})))")
            definitions = f"{printed([Line((), loading)])}\n\n{definitions}"
        used = _names_in(definitions)
        groups = [
            _import_lines([line for name, line in group.items() if name in used])
            for group in IMPORTS
        ]
        title = docstring(f"A Keras 3 port of {self.interface.origin[:60]}.\n\n{LOADING}\n")
        return formatted("\n\n".join(filter(None, [printed([title]), *groups, definitions])))


def _explained_once(lines: list[Line]) -> list[Line]:
    """Each odd value is marked where it stands. Why a class is compat's is said once."""
    told: set[str] = set()
    for at, line in enumerate(lines):
        lines[at] = replace(line, comments=tuple(c for c in line.comments if c not in told))
        told.update(set(line.comments) & set(recipes.INEXACT.values()))
    return lines


def _import_lines(lines: list[str]) -> str:
    start = "from keras import "
    merged = ", ".join(line.removeprefix(start) for line in lines if line.startswith(start))
    others = [line for line in lines if not line.startswith(start)]
    return "\n".join([*others, *[start + merged] * bool(merged)])


def _names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def _counts_on_rows(piece: Piece) -> bool:
    """Whether a batch size that the graph fixed may have found its way into the piece's numbers."""
    if piece.layer:
        return bool(piece.layer.settings.get("stateful"))
    return any(op.type not in ELEMENTWISE for op in piece.block.ops)


def _form(piece: Piece) -> str:
    if piece.layer:
        return "layer"
    return "tf.raw_ops" if piece.definition and piece.definition.raw else "keras.ops"
