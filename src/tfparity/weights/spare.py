"""Saved values for the port's weights that no output reads, as a batch-only norm's statistics."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfparity.graph.flow import Array
from tfparity.graph.variables import is_model_variable
from tfparity.graph.weights import Weight
from tfparity.weights.layouts import Link
from tfparity.weights.pairing import Pairing, last_name, scope_of


def spare_links(
    pairing: Pairing,
    variables: Sequence[Any],
    values: Mapping[str, Array],
    called: Mapping[str, str],
) -> list[Link]:
    """`called` has Keras's name for those saved variables whose own name does not tell."""
    linked = {part for link in pairing.links.values() for part in link.parts}
    free = [n for n in values if n in called or is_model_variable(n, values[n])]
    free = [name for name in free if name not in linked]
    links = []
    for index, variable in enumerate(variables):
        if index in pairing.links or pairing.ported[index].uses:
            continue
        layer = scope_of(variable.path)
        beside = [
            link.parts[0]
            for i, link in pairing.links.items()
            if scope_of(variables[i].path) == layer
        ]
        fitting = [
            name
            for name in free
            if called.get(name, last_name(name)) == variable.name
            and values[name].shape == tuple(variable.shape)
        ]
        if fitting:
            name = max(fitting, key=lambda name: _likeness(name, beside))
            free.remove(name)
            links.append(Link(index, [Weight(name, values[name].shape, [name])], lambda x: x[0]))
    return links


def _likeness(name: str, others: list[str]) -> int:
    """How many scopes it shares with the variables that the same layer was given."""
    return sum(len({*name.split("/")} & {*other.split("/")}) for other in others)
