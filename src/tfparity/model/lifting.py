"""Lift a simplified graph to blocks: layers where an idiom matches, and generic blocks between."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.values import Input, Op, Size, Value
from tfparity.model.blocks import Block, Layer, Network
from tfparity.model.context import Context, is_costly
from tfparity.model.idioms import IDIOMS, REWRITES
from tfparity.model.naming import name_blocks, scope_of


def lift(
    graph: Simplified,
    inputs: Sequence[str],
    outputs: Sequence[str],
    *,
    trains: bool = False,
    proposed: Mapping[Value, Layer] | None = None,
) -> Network:
    """The blocks between these tensors. `trains` says whether the graph has a train op.

    Layers that are `proposed` for some values, as by a Keras config, are tried before the idioms.
    Without any, recurrent networks are rewritten first, in `graph`: ask it for values afterwards.
    """

    def context() -> Context:
        fed, results = ([*map(graph.value, tensors)] for tensors in (inputs, outputs))
        return Context(graph, fed, results, trains=trains)

    current = context()
    for rewrite in () if proposed else REWRITES:
        while equals := rewrite(current):
            graph.replace(equals)
            before, current = current, context()
            if before.outputs == current.outputs:
                break
    blocks = _Lifter(current, proposed or {}).blocks()
    return Network(current.inputs, current.outputs, tuple(blocks), current.modes)


def _sources(values: Iterable[Value]) -> list[Value]:
    """The ops and inputs among these values, and those whose sizes they are."""
    found = (value.of if isinstance(value, Size) else value for value in values)
    return [value for value in dict.fromkeys(found) if isinstance(value, Op | Input)]


class _Lifter:
    def __init__(self, context: Context, proposed: Mapping[Value, Layer]) -> None:
        self._context, self._taken = context, set[Value]()
        # A call with several results may be met at any of them.
        self._proposed = {x: each for each in proposed.values() for x in each.outputs if x} | {
            **proposed
        }
        self._place = {op: place for place, op in enumerate(context.ops)}
        self._owners: dict[str, Layer] = {}  # of each array

    def blocks(self) -> list[Block]:
        """Work back from the outputs, so that the larger of two idioms is met first."""
        needed = set(self._context.outputs)
        parts: list[tuple[list[Op], Layer | None]] = []
        leftovers = []
        for op in reversed(self._context.ops):
            if op in self._taken or op not in needed:
                continue
            if claim := self._claim(op):
                parts.append(claim)
                self._taken.update(
                    [op, *filter(None, claim[1].outputs), *filter(is_costly, claim[0])]
                )
                needed.update(self._inputs(claim[0]))
            else:
                leftovers.append(op)
                self._taken.add(op)
                needed.update(self._inputs(self._completed([op])))
        parts += [(self._completed(group), None) for group in self._groups(leftovers)]
        read = {*self._context.outputs, *(x for ops, _ in parts for x in self._inputs(ops))}
        blocks = []
        for ops, layer in parts:
            outputs = [op for op in ops if op in read]
            if layer is not None:
                outputs = [op for op in ops if op in layer.outputs] or ops[-1:]
            elif not outputs:
                continue
            blocks.append(Block("", tuple(ops), layer, (*self._inputs(ops),), tuple(outputs)))
        return name_blocks(self._in_order(blocks))

    def _claim(self, op: Op) -> tuple[list[Op], Layer] | None:
        for idiom in [lambda op, _: self._proposed.get(op), *IDIOMS]:
            if (layer := idiom(op, self._context)) is not None:
                results: list[Value] = [x for x in layer.outputs if x in self._place] or [op]
                ops = self._between(results, set(layer.reads))
                if ops and self._stands_alone(ops, results, layer) and self._may_own(layer):
                    return ops, layer
        return None

    def _may_own(self, layer: Layer) -> bool:
        """An array belongs to one layer, which may be called often. Generic blocks can read it."""
        names = [name for stored in layer.weights.values() for name in stored.names]
        owners = [self._owners[name] for name in names if name in self._owners]
        if any((owner.kind, owner.weights) != (layer.kind, layer.weights) for owner in owners):
            return False
        self._owners |= dict.fromkeys(names, layer)
        return True

    def _between(self, results: Sequence[Value], inputs: set[Value]) -> list[Op]:
        found, stack = set[Op](), list(results)
        while stack:
            value = stack.pop()
            if isinstance(value, Op) and value not in found and value not in inputs:
                found.add(value)
                stack += value.inputs
        return self._completed(found, inputs)

    def _stands_alone(self, ops: list[Op], results: Sequence[Value], layer: Layer) -> bool:
        """Another block may work out one of these ops again, unless it has weights or noise."""
        if not all(x in self._place or isinstance(x, Input) for x in layer.reads):
            return False
        own, behind = set(ops), set[Value]()
        for op in ops:
            if is_costly(op) or any(x in behind or self._context.is_weight(x) for x in op.inputs):
                behind.add(op)
        unique = set(filter(self._context.is_data, behind))
        return self._taken.isdisjoint([*unique, *results]) and all(
            own.issuperset(self._context.readers(value)) and value not in self._context.outputs
            for value in unique.difference(results)
        )

    def _completed(self, ops: Iterable[Op], inputs: Iterable[Value] = ()) -> list[Op]:
        """These ops in running order, with those that prepare their sizes, settings and arrays."""
        found, outside = set(ops), set(inputs)
        stack = list(found)
        while stack:
            for x in _sources(stack.pop().inputs):
                if isinstance(x, Op) and not (
                    self._context.is_data(x) or x in found or x in outside
                ):
                    found.add(x)
                    stack.append(x)
        return sorted(found, key=self._place.__getitem__)

    def _inputs(self, ops: Sequence[Op]) -> list[Value]:
        own = set(ops)
        return [x for x in _sources(x for op in ops for x in op.inputs) if x not in own]

    def _groups(self, leftovers: list[Op]) -> list[list[Op]]:
        """Connected ops of one name scope. `leftovers` are in reverse running order.

        An op's depth is the most borders of blocks on a way from it to an output. Only ops of equal
        depth are joined, so no way leads out of a block and back in. They must also lead to the
        same outputs, or a prediction would need the labels of the loss that follows it.
        """
        left, depth, served = set(leftovers), dict[Op, int](), self._served()
        group = {op: [op] for op in leftovers}
        for op in reversed(self._context.ops):
            if op.type == "Item" and op in left:
                continue
            readers = [
                reader
                for direct in self._context.readers(op)
                for reader in self._through(direct, left)
            ]
            near = {r for r in readers if op in left and r in left and _related(op, r, served)}
            depth[op] = max((depth[r] + (r not in near) for r in readers), default=0)
            joined = [r for r in readers if r in near and depth[r] == depth[op]]
            joined += [r for r in self._context.readers(op) if r.type == "Item" and r in left]
            for other in joined if op in left else ():
                small, large = sorted((group[op], group[other]), key=len)
                if small is not large:
                    large += small
                    group |= dict.fromkeys(small, large)
        return list({id(ops): ops for ops in group.values()}.values())

    def _served(self) -> dict[Value, int]:
        """For each op, a bit for each output that is computed from it."""
        served = {value: 1 << bit for bit, value in enumerate(self._context.outputs)}
        for op in reversed(self._context.ops):
            for value in _sources(op.inputs):
                served[value] = served.get(value, 0) | served.get(op, 0)
        return served

    def _through(self, reader: Op, left: set[Op]) -> list[Op]:
        """An item stays with the op that it is a result of, so its readers count as that op's."""
        return (
            self._context.readers(reader) if reader.type == "Item" and reader in left else [reader]
        )

    def _in_order(self, blocks: list[Block]) -> list[Block]:
        makers = {value: block for block in blocks for value in block.outputs}
        waiting = {b: {makers[x] for x in b.inputs if x in makers} for b in blocks}
        followers = defaultdict(list)
        for block, before in waiting.items():
            for other in before:
                followers[other].append(block)
        places = {block: (self._place[block.ops[-1]], i) for i, block in enumerate(blocks)}
        ready, ordered = sorted(places[block] for block in blocks if not waiting[block]), []
        while ready:
            ordered.append(blocks[heapq.heappop(ready)[1]])
            for block in followers[ordered[-1]]:
                waiting[block].remove(ordered[-1])
                if not waiting[block]:
                    heapq.heappush(ready, places[block])
        assert len(ordered) == len(blocks), "blocks form a cycle"
        return ordered


def _related(a: Op, b: Op, served: Mapping[Value, int]) -> bool:
    """A list of tensors cannot pass from one layer to the next, so it keeps its reader with it."""
    if "variant" in (a.dtype, *(dtype for dtype, _ in a.results)):
        return True
    short, long = sorted((f"{scope_of(a.name)}/", f"{scope_of(b.name)}/"), key=len)
    return served.get(a) == served.get(b) and (short == "/" or long.startswith(short))
