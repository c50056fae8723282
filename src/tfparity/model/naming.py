"""Name each block after the scope that its author wrote it in."""

import re
from collections import defaultdict
from copy import replace
from itertools import takewhile

from tfparity.graph.simplify.stored import unpartitioned
from tfparity.model.blocks import Block

# What calling a function adds to the names of the ops inside it.
CALLS = re.compile(r"(Stateful)?PartitionedCall(_\d+)?/f/")


def scope_of(name: str) -> str:
    return name.rpartition("/")[0]


def name_blocks(blocks: list[Block]) -> list[Block]:
    """Each gets the first of its names that no other layer has. Later calls get a number."""
    choices = {block: [CALLS.sub("", name) for name in _names(block) if name] for block in blocks}
    wanted = defaultdict(set)
    for block in blocks:
        for name in choices[block]:
            wanted[name].add(_weights(block) or block)
    weighted = {name for block in blocks if _weights(block) for name in choices[block][:1]}
    named, taken = [], set[str]()
    for block in blocks:
        free = [
            name
            for name in choices[block]
            if len(wanted[name]) == 1
            or (
                name in weighted
                and [x for x in wanted[name] if type(x) is tuple] == [_weights(block)]
            )
        ]
        name = stem = (free or choices[block][-1:] or ["block"])[0]
        number = 0
        while name in taken:
            name = f"{stem}_{(number := number + 1)}"
        taken.add(name)
        named.append(replace(block, name=name))
    return named


def _weights(block: Block) -> tuple[str, ...]:
    own = block.layer.weights.values() if block.layer else ()
    return tuple(unpartitioned(name) for stored in own for name in stored.names)


def _names(block: Block) -> list[str]:
    last, weights = block.outputs[-1], _weights(block)
    own = [op.name for op in block.ops if op.dtype == last.dtype and op.shape != ()]
    shared = _common([scope_of(name) for name in own])
    if weights:
        return [_common([scope_of(name) for name in weights]), shared, weights[0]]
    return [shared, getattr(last, "name", "")]


def _common(scopes: list[str]) -> str:
    levels = zip(*(scope.split("/") for scope in scopes), strict=False)
    return "/".join(level[0] for level in takewhile(lambda names: len(set(names)) == 1, levels))
