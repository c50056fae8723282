"""Read `--map`: a JSON object from the port's weights to TF1's variables."""

import difflib
import json
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from tfparity._internals.layers import sublayers
from tfparity.errors import InputError
from tfparity.graph.weights import Weight
from tfparity.measure import reshapes
from tfparity.ports.port import Port
from tfparity.weights.layouts import Cell, Link, cell_links, find_cells

T = TypeVar("T")
type Source = str | os.PathLike[str] | Mapping[str, Any]
SAMPLE = '{"dense/kernel": "W"}'
TF1_GATES = {4: "icfo", 3: "rzh", 1: "h"}  # by their number


@dataclass
class Entry:
    """One variable fills a weight. Several, a kernel and a bias in turn, fill a recurrent layer."""

    key: str
    names: list[str]
    transpose: bool = False
    columns: list[int] | None = None
    gates: str | None = None
    forget_bias: float = 1.0


@dataclass
class WeightMap:
    entries: list[Entry]
    ignored: list[str]  # patterns for the TF1 variables that need no partner


def read_map(source: Source) -> WeightMap:
    given = dict(source) if isinstance(source, Mapping) else _parse(Path(source))
    ignored = _names("ignore", given.pop("ignore")) if "ignore" in given else []
    return WeightMap([_entry(key, value) for key, value in given.items()], ignored)


def _parse(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise InputError(f"{path} names {_commonest([key for key, _ in pairs])} twice")
        return dict(pairs)

    try:
        given = json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError, OSError) as error:
        raise InputError(f"cannot read the map {path} as JSON such as {SAMPLE}: {error}") from None
    if not isinstance(given, dict):
        raise InputError(f"the map {path} must be a JSON object such as {SAMPLE}")
    return given


def _commonest[T](items: Sequence[T]) -> T:
    return Counter(items).most_common(1)[0][0]


def _names(key: str, value: Any) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not names or not all(isinstance(n, str) for n in names):
        raise InputError(f"in the map, {key} needs a TF1 variable's name, or a list of names")
    return [name.removesuffix(":0") for name in names]


def _entry(key: str, value: Any) -> Entry:
    settings = dict(value) if isinstance(value, Mapping) else {"from": value}
    names = _names(key, settings.pop("from", None))
    allowed = ("transpose", "columns") if len(names) == 1 else ("gates", "forget_bias")
    if unknown := sorted(settings.keys() - allowed):
        raise InputError(f"in the map, {key} has {unknown[0]!r}; it takes {' and '.join(allowed)}")
    entry = Entry(key, names, **settings)
    columns = [0, 0] if entry.columns is None else entry.columns
    well_typed = (
        isinstance(entry.transpose, bool)
        and isinstance(entry.gates, str | None)
        and type(entry.forget_bias) in (int, float)
        and math.isfinite(entry.forget_bias)
        and isinstance(columns, list)
        and [type(column) for column in columns] == [int, int]
    )
    if not well_typed:
        raise InputError(
            f"in the map, {key} has a setting of the wrong type: transpose is true or false, "
            "columns is [start, stop], gates is text and forget_bias is a number"
        )
    return entry


def _matches[T](key: str, named: Sequence[tuple[str, T]]) -> list[T]:
    exact = [item for name, item in named if name == key]
    return exact or [item for name, item in named if name.endswith(f"/{key}")]


def _find[T](key: str, named: Sequence[tuple[str, T]], what: str) -> T:
    found = _matches(key, named)
    if len(found) > 1:
        raise InputError(f"in the map, {key} fits {len(found)} of {what}; give more of its path")
    if not found:
        close = difflib.get_close_matches(key, [name for name, _ in named], 5, cutoff=0.0)
        nearest = f"; the nearest: {', '.join(close)}" if close else ""
        raise InputError(f"in the map, {key} is none of {what}{nearest}")
    return found[0]


def map_links(source: Source | None, port: Port, originals: list[Weight]) -> list[Link]:
    weights, links = port.model.weights, []
    paths = [(weight.path, index) for index, weight in enumerate(weights)]
    variables = [(weight.name, weight) for weight in originals]
    cells = [
        (weights[cell.kernel].path.rsplit("/", 2)[0], cell)
        for _, cell in find_cells(sublayers(port.model, recursive=True), weights)
    ]
    for entry in read_map({} if source is None else source).entries:
        first = entry.names[0]
        if not _matches(first, variables) and _matches(first, paths):
            raise InputError(
                f"the map is the wrong way round: the port's weight comes first, as in "
                f"{json.dumps({first: entry.key})}"
            )
        found = [_find(name, variables, "TF1's variables") for name in entry.names]
        if len(found) == 1:
            index = _find(entry.key, paths, "the port's weights")
            links.append(_plain_link(entry, index, tuple(weights[index].shape), found[0]))
        else:
            cell = _find(entry.key, cells, "the port's recurrent layers")
            links += _cell_links(entry, cell, found)
    indices = [link.index for link in links]
    if len(set(indices)) < len(indices):
        raise InputError(f"the map fills {weights[_commonest(indices)].path} twice")
    return links


def _plain_link(entry: Entry, index: int, shape: tuple[int, ...], original: Weight) -> Link:
    columns = slice(*entry.columns) if entry.columns else slice(None)
    given = (*original.shape[:-1], *(len(range(size)[columns]) for size in original.shape[-1:]))
    given = given[::-1] if entry.transpose else given
    if not reshapes(given, shape):
        raise InputError(
            f"in the map, {entry.key} has shape {shape}, but {original.name} gives {given}"
        )

    def arrange(arrays: list[Any]) -> Any:
        cut = arrays[0][..., columns] if original.shape else arrays[0]
        return (cut.T if entry.transpose else cut).reshape(shape)

    steps = ["by the map"]
    steps += [f"columns {entry.columns}"] if entry.columns else []
    steps += ["transposed"] if entry.transpose else []
    return Link(index, [original], arrange, ", ".join(steps))


def _cell_links(entry: Entry, cell: Cell, found: list[Weight]) -> list[Link]:
    usual = TF1_GATES[cell.gates]
    gates = entry.gates or usual
    if [weight.shape for weight in found] != cell.tf1_shapes or sorted(gates) != sorted(usual):
        raise InputError(
            f"in the map, {entry.key} needs variables of shapes {cell.tf1_shapes}, in that order, "
            f"and gates that reorder {usual!r}"
        )
    if cell.two_biases:
        raise InputError(f"TF1's GRU needs `reset_after=False`, which {entry.key} lacks")
    forget_bias = entry.forget_bias if cell.gates == 4 else 0.0
    return cell_links(cell, found[::2], found[1::2], gates, forget_bias)
