"""A variable that is stored in parts is one array."""

from collections.abc import Sequence

from tfparity.graph.simplify.builder import Builder
from tfparity.graph.simplify.literals import literal
from tfparity.graph.simplify.stored import Stored, join
from tfparity.graph.simplify.values import Literal, Op, Value


def join_partitions(builder: Builder, op: Op) -> Value | None:
    match op:
        case Op("ConcatV2", [*parts, Literal(axis)]) if stored := _partitions(parts):
            return join(stored, axis)
        case Op("DynamicStitch" | "ParallelDynamicStitch", inputs):
            return _lookup(builder, inputs[len(inputs) // 2 :])
    return None


def _partitions(parts: Sequence[Value]) -> list[Stored] | None:
    """The parts of one partitioned variable, in order."""
    stored = [part for part in parts if isinstance(part, Stored)]
    if len(stored) < max(len(parts), 2):
        return None
    in_order = all(part.names == (f"{stored[0].name}/part_{i}",) for i, part in enumerate(stored))
    return stored if in_order else None


def _lookup(builder: Builder, found: Sequence[Value]) -> Value | None:
    """`embedding_lookup` deals the ids out to the parts: in runs, or else in turn."""
    parts = _partitions(
        [x.inputs[0] if isinstance(x, Op) and x.type == "GatherV2" else x for x in found]
    )
    match found[0]:
        case Op("GatherV2", [_, Op("Item", [Op("DynamicPartition", [_, owners])]), _]) if parts:
            owners = (
                owners.inputs[0] if isinstance(owners, Op) and owners.type == "Cast" else owners
            )
        case _:
            return None
    table, make = join(parts, 0), builder.make
    rows, longer = divmod(table.shape[0], len(parts))
    if [part.shape[0] for part in parts] != [rows + (i < longer) for i in range(len(parts))]:
        return None
    match owners:
        case Op("Maximum", [Op("FloorDiv", [ids, Literal(size)]), _]) if size == rows + 1:
            pass
        case Op("FloorMod", [Op("Reshape", [x, flat]), Literal(count) as by]) if count == len(
            parts
        ):
            part = make("FloorMod", [x, by])
            place = make(
                "Add", [make("Mul", [part, literal(rows, x.dtype)]), make("FloorDiv", [x, by])]
            )
            if longer:
                place = make("Add", [place, make("Minimum", [part, literal(longer, x.dtype)])])
            ids = make("Reshape", [place, flat])
        case _:
            return None
    return make("GatherV2", [table, ids, literal(0)])
