"""Choose the form of each block: the first that is proven. Then merge activations into layers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from itertools import chain

from tfparity.emitting import recipes
from tfparity.emitting.pieces import Forms, Piece
from tfparity.emitting.proving import Prover
from tfparity.emitting.wiring import identity
from tfparity.errors import InputError
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Op, Value, walk
from tfparity.model.blocks import Block, Layer, Network


@dataclass
class Chooser:
    """`writes` are those of a training step, by their raw names. `barred` are kinds of layer."""

    forms: Forms
    prover: Prover
    writes: Mapping[str, Op]
    barred: Collection[str]
    advance: Callable[[], None]
    stepped_down: dict[str, str] = field(default_factory=dict)  # why, by the name of the block

    def choose(self, network: Network) -> list[Piece]:
        pieces = {}
        for block in network.blocks:
            pieces[block] = self._first_proven(
                chain(self._of_layer(block), self._of_ops(block, set()))
            )
            self.advance()
        tied: set[Stored] = set()
        while fresh := _tied(pieces.values()):
            tied |= fresh
            for block in (block for block in network.blocks if fresh.intersection(block.stored)):
                if pieces[block].layer:
                    self.stepped_down[block.name] = "another layer uses its weights in another way"
                pieces[block] = self._first_proven(self._of_ops(block, tied))
        owners = [self._owner(stored) for stored in sorted(tied, key=lambda stored: stored.names)]
        return _merged(_needed([*owners, *pieces.values()], network.outputs), network.outputs)

    def _of_layer(self, block: Block) -> Iterable[Piece]:
        if block.layer is None:
            return ()
        if block.layer.kind in self.barred:
            self.stepped_down[block.name] = (
                f"with {block.layer.kind}, the whole model was not proven"
            )
            return ()
        writes = [self.writes[name] for name in block.layer.writes if name in self.writes]
        return self.forms.of_layer(block, writes)

    def _of_ops(self, block: Block, tied: set[Stored]) -> Iterable[Piece]:
        """With the writes to its own variables that need nothing but its own inputs."""
        known, stored = {*block.inputs, *block.ops}, set(block.stored) - tied
        writes = [
            write
            for write in self.writes.values()
            if write.inputs[0] in stored and write not in known
            if not any(x in self.forms.fed for x in walk([write], known))
        ]
        yield from self.forms.of_ops(block, writes, tied)

    def _first_proven(self, pieces: Iterable[Piece]) -> Piece:
        for piece in pieces:
            if (fault := self.prover.fault(piece)) is None:
                return piece
            if piece.form != "inline":
                tried = piece.layer.kind if piece.layer else "keras.ops"
                self.stepped_down.setdefault(piece.block.name, f"as {tried}, {fault}")
        kinds = ", ".join(dict.fromkeys(op.type for op in piece.block.ops))
        name = getattr(piece.block.outputs[-1], "name", piece.block.name)
        raise InputError(f"cannot write {name} ({kinds}), even in raw ops: {fault}")

    def _owner(self, stored: Stored) -> Piece:
        """A layer that holds a weight, and hands it to each block that reads it."""
        return next(self.forms.of_ops(Block(stored.name, (), None, (), (stored,))))


def _tied(pieces: Iterable[Piece]) -> set[Stored]:
    """The weights that are held by several layers, as their blocks' ops read them."""
    holders, read = defaultdict(set), set[Stored]()
    for piece in pieces:
        read.update(piece.block.stored)
        for name in {name for stored in piece.weights.values() for name in stored.names}:
            holders[name].add(identity(piece))
    return {stored for stored in read if any(len(holders[name]) > 1 for name in stored.names)}


def _needed(pieces: Sequence[Piece], outputs: Sequence[Value]) -> list[Piece]:
    """A layer may do without something that its ops read, such as a size."""
    wanted, kept = set(outputs), []
    for piece in reversed(pieces):
        if wanted.intersection(piece.outputs):
            wanted.update(piece.inputs)
            kept.append(piece)
    return kept[::-1]


def _activation(piece: Piece) -> str | None:
    match piece.layer:
        case Layer("Activation", {"activation": str(name)}):
            return name
    return None


def _merged(pieces: list[Piece], outputs: Sequence[Value]) -> list[Piece]:
    reads = Counter([*outputs, *(value for piece in pieces for value in piece.inputs)])
    after: dict[Value | None, Piece]
    after = {p.inputs[0]: p for p in pieces if _activation(p) and reads[p.inputs[0]] == 1}
    calls = defaultdict(list)
    for piece in pieces:
        calls[identity(piece)].append(piece)
    changed: dict[Piece, Piece | None] = {}
    for group in calls.values():
        layer, followers = group[0].layer, [after.get(piece.outputs[0]) for piece in group]
        names = {follower and _activation(follower) for follower in followers}
        if layer is None or len(names) > 1 or None in names or not _takes_activation(layer):
            continue
        for piece, follower in zip(group, filter(None, followers), strict=True):
            assert piece.layer
            settings = {**layer.settings, "activation": _activation(follower)}
            block = replace(piece.block, outputs=follower.block.outputs)
            both = replace(piece.layer, settings=settings, outputs=())
            changed |= {piece: replace(piece, block=block, layer=both), follower: None}
    return [new for piece in pieces if (new := changed.get(piece, piece))]


def _takes_activation(layer: Layer) -> bool:
    """An activity penalty is on what the layer gives, so nothing is merged into such a one."""
    is_free = layer.settings.get("activation") in (None, "linear")
    takes = (
        not layer.kind.startswith("ops.")
        and recipes.parameters(recipes.recipe_of(layer).kind).get("activation", "") is None
    )
    return is_free and takes and not layer.settings.get("activity_regularizer")
