"""Do without the tensors and the states of loops whose values nothing needs."""

from tfparity.graph.simplify.literals import literal
from tfparity.graph.simplify.sizes import earlier_size
from tfparity.graph.simplify.values import Op, Size, Value, own_inputs, walk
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
    """A loop may also carry a decoder's alignments, or the lists that its gradient would read."""
    equals: dict[Value, Value] = {}
    for loop in (op for op in context.ops if op.type in ("Scan", "While")):
        items = context.items(loop)
        kept = _live_results(loop, items)
        if len(kept) < len(items):
            shorter, item = _with_results(loop, kept, context), context.graph.builder.item
            equals |= {old: item(shorter, n) for n, i in enumerate(kept) if (old := items[i])}
    return equals


def _live_results(loop: Op, items: list[Value | None]) -> list[int]:
    """The places of the stacked outputs, and of the states that anything depends on."""
    body, count, first = loop.attrs["body"], loop.attrs["states"], int(loop.type == "Scan")
    states, outside = body.parameters[first : first + count], set(loop.inputs)
    tests = loop.attrs["condition"].results if loop.type == "While" else ()
    live = {i for i, item in enumerate(items) if item or i >= count}
    while True:
        read = set(walk([*tests, *(body.results[i] for i in live)], outside))
        if not (more := {i for i, state in enumerate(states) if state in read} - live):
            return sorted(live)
        live |= more


def _with_results(loop: Op, kept: list[int], context: Context) -> Value:
    body, count, first = loop.attrs["body"], loop.attrs["states"], int(loop.type == "Scan")
    gone = {first + i for i in range(count) if i not in kept}
    parameters = [x for i, x in enumerate(body.parameters) if i not in gone]
    insides = {"body": (parameters, [body.results[i] for i in kept])}
    if loop.type == "While":
        insides = {"condition": (parameters, [*loop.attrs["condition"].results]), **insides}
    own, builder = own_inputs(loop), context.graph.builder
    inputs = [x for i, x in enumerate(own) if i not in gone]
    builder.name, attrs = loop.name, {**loop.attrs, "states": count - len(gone)}
    shorter = builder.enclose(loop.type, inputs, insides, loop.inputs[len(own) :], attrs)
    if isinstance(shorter, Op):
        builder.origins[shorter] |= builder.origins[loop]
    return shorter
