"""Settle by experiment what the two graphs leave in doubt about the pairing."""

import itertools
from collections.abc import Callable, Iterator

from tfparity.checking.sides import Sides
from tfparity.checking.trials.activations import Expected, Matching
from tfparity.errors import InputError
from tfparity.weights.pairing import Choices

Trial = tuple[list[int], Choices]  # the order of the inputs, and the choices of weights
MOST_TRIALS, FEW_TRIALS = 150, 12  # at one place; the second is for a large model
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
        for trial in list(
            itertools.islice(_trials(sides, best), FEW_TRIALS if sides.large else MOST_TRIALS)
        ):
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
    order, choices, pairing = sides.signature.order, sides.choices, sides.pairing
    for other in _input_orders(sides):
        yield other, Choices()
    seen = set()
    for index in _doubtful(sides, matching):
        rivals = frozenset(pairing.rivals.get(index, []))
        if len(rivals) > 1 and rivals not in seen:
            seen.add(rivals)
            for partners in _other_partners(sides, matching, pairing.rivals[index]):
                yield order, Choices(partners, choices.layout)
        if sides.ported[index].uses[0].name not in matching.sound or index in sides.pairer.cells:
            for layout in range(pairing.layouts.get(index, 1)):
                if layout != choices.layout.get(index, 0):
                    yield order, Choices(choices.partner, {**choices.layout, index: layout})


def _doubtful(sides: Sides, matching: Matching) -> list[int]:
    """The weights before the place where the models part, nearest first, and the next kernel."""
    flow, sound = sides.trace.flow, matching.sound
    unsound = flow.in_order(matching.live - sound)
    edge = [node.name for node in unsound if any(p.name in sound for p in flow.parents(node))]
    distance = {node.name: i for i, node in enumerate(flow.walk(edge, flow.parents))}
    used = [weight for weight in sides.ported if weight.uses]
    beyond = [w.position for w in used if w.anchor and w.uses[0].name not in sound]
    next_kernel = min(beyond, default=0)
    near = [w for w in used if w.uses[0].name in distance or w.position == next_kernel]
    near.sort(key=lambda weight: distance.get(weight.uses[0].name, 0))
    return [int(weight.name) for weight in near]


def _other_partners(
    sides: Sides, matching: Matching, rivals: list[str]
) -> Iterator[dict[int, str]]:
    """Each other way to deal these parallel kernels out to the port's."""
    links = sides.pairing.links
    partners = {i: links[i].originals[0].name for i in sides.pairing.rivals if i in links}
    holders = {i: name for i, name in partners.items() if name in rivals}
    free = [name for name in rivals if name not in holders.values()]
    # Choices made further on followed from this one, and are made afresh.
    earlier = {
        i: name
        for i, name in sides.choices.partner.items()
        if sides.ported[i].uses[0].name in matching.sound
    }
    for names in _orders([*holders.values(), *free]):
        yield earlier | dict(zip(holders, names, strict=False))


def _orders(names: list[str]) -> Iterator[list[str]]:
    if len(names) <= LARGEST_GROUP:
        yield from map(list, itertools.islice(itertools.permutations(names), 1, None))
        return
    for a, b in itertools.combinations(range(len(names)), 2):
        swapped = list(names)
        swapped[a], swapped[b] = names[b], names[a]
        yield swapped
