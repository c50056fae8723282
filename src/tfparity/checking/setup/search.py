"""Settle by experiment what the two graphs leave in doubt about the pairing."""

import itertools
from collections.abc import Callable, Iterator
from copy import replace

from tfparity._internals.layers import sublayers
from tfparity.checking.rig import Rig
from tfparity.checking.trials.activations import Expected, Matching
from tfparity.errors import InputError
from tfparity.graph.weights import Weight, describe
from tfparity.weights.layouts import find_cells
from tfparity.weights.pairing import Choices, Pairer
from tfparity.weights.weight_map import map_links

type Trial = tuple[list[int], Choices]  # the order of the inputs, and the choices of weights
MOST_TRIALS, FEW_TRIALS = 150, 12  # at one place; the second is for a large model
LARGEST_GROUP = 4  # of parallel kernels for which every order is tried; above it, every swap


def ported_weights(rig: Rig) -> list[Weight]:
    """What each of the port's weights does in inference. Its name is its index."""
    trace, ported = rig.trace, []
    for i, variable in enumerate(rig.port.weights):
        nodes = [trace.weight_nodes[i]] if i in trace.weight_nodes else []
        trained = variable.trainable and bool(rig.old.runner.model.values)
        ported.append(Weight(str(i), tuple(variable.shape), nodes, trained=trained))
    describe(trace.flow, ported, trace.inputs, trace.outputs)
    return ported


def make_pairer(rig: Rig) -> Pairer:
    old, port, ported = rig.old, rig.port, ported_weights(rig)
    cells = [cell for _, cell in find_cells(sublayers(port.model, recursive=True), port.weights)]
    mapped = map_links(rig.options.weight_map, port.code, old.weights)
    return Pairer(old.runner.flow, old.weights, ported, port.weights, cells, mapped)


def settle_pairing(rig: Rig, pairer: Pairer, expected: Expected) -> tuple[Rig, Matching]:
    """Try other pairings just before the place where the models part, while that moves it on."""

    def attempt(trial: Trial) -> tuple[Rig, Matching]:
        signature = replace(rig.setup.signature, order=trial[0])
        other = rig.using(signature=signature, pairing=pairer.pair(*trial))
        result = other.run_port(rig.trace, expected.batch, expected.state)
        return other, Matching(expected, rig.trace, result)

    best, matching = _first_that_runs(rig, attempt)
    while not matching.complete:
        most = FEW_TRIALS if rig.old.large else MOST_TRIALS
        for trial in itertools.islice(_trials(best, matching), most):
            try:
                other, matched = attempt(trial)
            except InputError:
                continue
            if len(matched.sound) > len(matching.sound):
                best, matching = other, matched
                break
        else:
            break
    return best, matching


def _first_that_runs[T](rig: Rig, attempt: Callable[[Trial], T]) -> T:
    """Ids sent to the wrong one of two inputs can be out of range for its table."""
    try:
        return attempt((rig.setup.signature.order, Choices()))
    except InputError:
        for order in _input_orders(rig):
            try:
                return attempt((order, Choices()))
            except InputError:
                continue
        raise


def _input_orders(rig: Rig) -> Iterator[list[int]]:
    if rig.setup.signature.named or rig.options.inputs is not None:
        return
    order, sources = rig.setup.signature.order, rig.setup.generator.inputs
    for a, b in itertools.combinations(range(len(order)), 2):
        first, second = sources[order[a]], sources[order[b]]
        if (first.shape, first.dtype) == (second.shape, second.dtype):
            swapped = list(order)
            swapped[a], swapped[b] = order[b], order[a]
            yield swapped


def _trials(rig: Rig, matching: Matching) -> Iterator[Trial]:
    order, choices, pairing = (
        rig.setup.signature.order,
        rig.setup.pairing.choices,
        rig.setup.pairing,
    )
    for other in _input_orders(rig):
        yield other, Choices()
    seen = set()
    for index in _doubtful(rig, matching):
        rivals = frozenset(pairing.rivals.get(index, []))
        if len(rivals) > 1 and rivals not in seen:
            seen.add(rivals)
            for partners in _other_partners(rig, matching, pairing.rivals[index]):
                yield order, Choices(partners, choices.layout)
        if (
            rig.setup.pairing.ported[index].uses[0].name not in matching.sound
            or index in rig.setup.pairing.cells
        ):
            for layout in range(pairing.layouts.get(index, 1)):
                if layout != choices.layout.get(index, 0):
                    yield order, Choices(choices.partner, {**choices.layout, index: layout})


def _doubtful(rig: Rig, matching: Matching) -> list[int]:
    """The weights before the place where the models part, nearest first, and the next kernel."""
    flow, sound = rig.trace.flow, matching.sound
    unsound = flow.in_order(matching.live - sound)
    edge = [node.name for node in unsound if any(p.name in sound for p in flow.parents(node))]
    distance = {node.name: i for i, node in enumerate(flow.walk(edge, flow.parents))}
    used = [weight for weight in rig.setup.pairing.ported if weight.uses]
    beyond = [w.position for w in used if w.anchor and w.uses[0].name not in sound]
    next_kernel = min(beyond, default=0)
    near = [w for w in used if w.uses[0].name in distance or w.position == next_kernel]
    near.sort(key=lambda weight: distance.get(weight.uses[0].name, 0))
    return [int(weight.name) for weight in near]


def _other_partners(rig: Rig, matching: Matching, rivals: list[str]) -> Iterator[dict[int, str]]:
    """Each other way to deal these parallel kernels out to the port's."""
    links = rig.setup.pairing.links
    partners = {i: links[i].originals[0].name for i in rig.setup.pairing.rivals if i in links}
    holders = {i: name for i, name in partners.items() if name in rivals}
    free = [name for name in rivals if name not in holders.values()]
    # Choices made further on followed from this one, and are made afresh.
    earlier = {
        i: name
        for i, name in rig.setup.pairing.choices.partner.items()
        if rig.setup.pairing.ported[i].uses[0].name in matching.sound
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
