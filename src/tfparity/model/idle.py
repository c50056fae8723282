"""Read each size from a tensor that is needed anyway."""

from tfparity.graph.simplify.literals import literal
from tfparity.graph.simplify.sizes import earlier_size
from tfparity.graph.simplify.values import Op, Size, Value
from tfparity.model.context import Context

FILLS = {"ZerosLike": 0, "OnesLike": 1}


def skip_idle_tensors(context: Context) -> dict[Value, Value]:
    """Otherwise a transpose that rewriting has left over would be a block, for its shape alone."""
    busy, sizes = set(context.outputs), set[Size]()
    for op in reversed(context.ops):
        busy.update(op.inputs if op in busy and op.type not in FILLS else ())
        sizes.update(x for x in op.inputs if isinstance(x, Size))
    equals: dict[Value, Value] = {}
    for op in context.ops:
        if op.type in FILLS and op.shape and op.inputs[0] not in busy:
            context.graph.builder.name = op.name
            shape = context.make("Shape", op.inputs)
            equals[op] = context.make("Fill", [shape, literal(FILLS[op.type], op.dtype)])
    for size in sizes:
        source: Value | None = size
        while isinstance(source, Size) and isinstance(source.of, Op) and source.of not in busy:
            source = earlier_size(source.of, source.axis) if source.of.shape else None
        if source is not None and source != size and source.dtype == size.dtype:
            equals[size] = source
    return equals
