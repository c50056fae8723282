"""Settle by experiment what the two graphs leave in doubt about the pairing."""

import itertools
from collections.abc import Callable, Iterator

from tfparity.checking.activations import Expected, Matching
from tfparity.checking.pairing import Choices
from tfparity.checking.sides import Sides
from tfparity.errors import InputError

Trial = tuple[list[int], Choices]  # the order of the inputs, and the choices of weights
LARGEST_GROUP = 4  # of parallel kernels for which every order is tried; above it, every swap


def settle_pairing(sides: Sides, expected: Expected) -> Matching:
    """Try other pairings just before the place where the models part, while that moves it on."""

    def attempt(trial: Trial) -> Matching:
        sides.signature.order = trial[0]
        sides.choose(trial[1])
        result = sides.run_port(sides.trace, expected.batch, expected.state)
        return Matching(expected, sides.trace, result)

    best = _first_that_runs(sides, attempt)
    current: Trial = sides.signature.order, sides.choices
    while not best.complete:
        for trial in list(itertools.islice(_trials(sides, best), 12 if sides.large else 150)):
            try:
                matching = attempt(trial)
            except InputError:
                continue
            if len(matching.sound) > len(best.sound):
                best, current = matching, trial
                break
        else:
            return attempt(current)
    return best


def _first_that_runs(sides: Sides, attempt: Callable[[Trial], Matching]) -> Matching:
    """Ids sent to the wrong one of two inputs can be out of range for its table."""
    orders = list(_input_orders(sides))
    try:
        return attempt((sides.signature.order, sides.choices))
    except InputError:
        for order in orders:
            try:
                return attempt((order, Choices()))
            except InputError:
                continue
        raise


def _input_orders(sides: Sides) -> Iterator[list[int]]:
    if sides.signature.named or sides.options.inputs is not None:
        return
    order, sources = sides.signature.order, sides.sources
    for a, b in itertools.combinations(range(len(order)), 2):
        first, second = sources[order[a]], sources[order[b]]
        if (first.shape, first.dtype) == (second.shape, second.dtype):
            swapped = list(order)
            swapped[a], swapped[b] = order[b], order[a]
            yield swapped


def _trials(sides: Sides, matching: Matching) -> Iterator[Trial]:
    order, choices, pairing, flow = (
        sides.signature.order,
        sides.choices,
        sides.pairing,
        sides.trace.flow,
    )
    for other in _input_orders(sides):
        yield other, Choices()
    unsound = flow.in_order(matching.live - matching.sound)
    edge = [n.name for n in unsound if any(p.name in matching.sound for p in flow.parents(n))]
    # The doubtful weights nearest to the edge, upstream of it or just beyond.
    near = {node.name: i for i, node in enumerate(flow.walk(edge, flow.parents))}
    first_use = min(
        (
            w.position
            for w in sides.ported
            if w.anchor and w.uses and w.uses[0].name not in matching.sound
        ),
        default=0,
    )
    ranked = sorted(
        (near.get(weight.uses[0].name, 0), int(weight.name))
        for weight in sides.ported
        if weight.uses and (weight.uses[0].name in near or weight.position == first_use)
    )
    seen = set()
    for _, index in ranked:
        rivals = pairing.rivals.get(index, [])
        if len(rivals) > 1 and frozenset(rivals) not in seen:
            seen.add(frozenset(rivals))
            holders = [
                i
                for i in pairing.rivals
                if i in pairing.links and pairing.links[i].originals[0].name in rivals
            ]
            now = [pairing.links[i].originals[0].name for i in holders]
            # Choices made further on followed from this one, and are made afresh.
            earlier = {
                i: n
                for i, n in choices.partner.items()
                if sides.ported[i].uses[0].name in matching.sound
            }
            for names in _orders(now + [name for name in rivals if name not in now]):
                yield (
                    order,
                    Choices(earlier | dict(zip(holders, names, strict=False)), choices.layout),
                )
        if sides.ported[index].uses[0].name not in matching.sound or index in sides.pairer.cells:
            for layout in range(pairing.layouts.get(index, 1)):
                if layout != choices.layout.get(index, 0):
                    yield order, Choices(choices.partner, {**choices.layout, index: layout})


def _orders(names: list[str]) -> Iterator[list[str]]:
    if len(names) <= LARGEST_GROUP:
        yield from map(list, itertools.islice(itertools.permutations(names), 1, None))
        return
    for a, b in itertools.combinations(range(len(names)), 2):
        swapped = list(names)
        swapped[a], swapped[b] = names[b], names[a]
        yield swapped
