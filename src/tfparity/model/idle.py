"""Do without the tensors and the states of loops whose values nothing needs."""

from tfparity.graph.simplify.literals import literal
from tfparity.graph.simplify.sizes import earlier_size
from tfparity.graph.simplify.values import Op, Size, Value, walk
from tfparity.model.context import Context

FILLS = {"ZerosLike": 0, "OnesLike": 1}


def skip_idle_tensors(context: Context) -> dict[Value, Value]:
    """Read each size from a tensor that is needed anyway.

    Otherwise a transpose that rewriting has left over would be a block, for its shape alone.
    """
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


def drop_idle_states(context: Context) -> dict[Value, Value]:
    """A decoder's loop also carries ids, lengths and alignments that the outputs may not use."""
    builder, equals = context.graph.builder, dict[Value, Value]()
    for loop in (op for op in context.ops if op.type == "While"):
        condition, body, items = loop.attrs["condition"], loop.attrs["body"], context.items(loop)
        captured, live, more = loop.inputs[len(items) :], list[int](), None
        while more != live:
            live = [i for i, item in enumerate(items) if item] if more is None else more
            read = set(walk([*condition.results, *(body.results[i] for i in live)], set(captured)))
            more = [i for i, state in enumerate(body.parameters) if i in live or state in read]
        if len(live) == len(items):
            continue
        states, builder.name = [body.parameters[i] for i in live], loop.name
        insides = {
            "condition": (states, condition.results),
            "body": (states, [body.results[i] for i in live]),
        }
        starts = [loop.inputs[i] for i in live]
        shorter = builder.enclose("While", starts, insides, captured, {"states": len(live)})
        equals |= {item: builder.item(shorter, n) for n, i in enumerate(live) if (item := items[i])}
    return equals
