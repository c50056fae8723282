"""Read `--map`: a JSON object from the port's weights to TF1's variables."""

import difflib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from tfparity.checking.layouts import Link, cell_links, find_cells, reshapes
from tfparity.checking.options import PathLike
from tfparity.checking.port import Port, sublayers
from tfparity.errors import InputError
from tfparity.tf1.weights import Weight

T = TypeVar("T")
KEYS = {"from", "transpose", "columns", "gates", "forget_bias"}


def read_map(source: PathLike | Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each entry as an object whose "from" is a list of names."""
    entries = source if isinstance(source, Mapping) else _parse(Path(source))
    found = {}
    for key, value in entries.items():
        entry = dict(value) if isinstance(value, Mapping) else {"from": value}
        names = entry.get("from")
        names = [names] if isinstance(names, str) else names
        if not isinstance(names, list) or not names or not all(isinstance(n, str) for n in names):
            raise InputError(f"in the map, {key} needs a TF1 variable's name, or a list of names")
        if unknown := sorted(entry.keys() - KEYS):
            raise InputError(f"in the map, {key} has {unknown[0]!r}; use {', '.join(sorted(KEYS))}")
        columns = entry.get("columns", [0, 0])
        well_typed = (
            isinstance(entry.get("transpose", False), bool)
            and isinstance(entry.get("gates", ""), str)
            and type(entry.get("forget_bias", 0)) in (int, float)
            and isinstance(columns, list)
            and [type(n) for n in columns] == [int, int]
        )
        if not well_typed:
            raise InputError(
                f"in the map, {key} has a setting of the wrong type: transpose is true or false, "
                "columns is [start, stop], gates is text and forget_bias is a number"
            )
        found[key] = entry | {"from": [name.removesuffix(":0") for name in names]}
    return found


def _parse(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            raise InputError(f"{path} names {max(keys, key=keys.count)} twice")
        return dict(pairs)

    try:
        entries = json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError, OSError) as error:
        raise InputError(
            f'cannot read the map {path} as JSON such as {{"dense/kernel": "W"}}: {error}'
        ) from None
    if not isinstance(entries, dict):
        raise InputError(f'the map {path} must be a JSON object such as {{"dense/kernel": "W"}}')
    return entries


def _find(key: str, named: Sequence[tuple[str, T]], what: str) -> T:
    found = [item for name, item in named if name == key]
    found = found or [item for name, item in named if name.endswith(f"/{key}")]
    if len(found) > 1:
        raise InputError(f"in the map, {key} fits {len(found)} of {what}; give more of its path")
    if not found:
        close = difflib.get_close_matches(key, [name for name, _ in named], 5, cutoff=0.0)
        raise InputError(f"in the map, {key} is none of {what}; the nearest: {', '.join(close)}")
    return found[0]


def map_links(
    source: PathLike | Mapping[str, Any] | None, port: Port, originals: list[Weight]
) -> list[Link]:
    weights, links = port.model.weights, []
    paths = [(weight.path, i) for i, weight in enumerate(weights)]
    cells = find_cells(sublayers(port.model, recursive=True), weights)
    by_path = [(weights[cell.kernel].path.rsplit("/", 2)[0], cell) for _, cell in cells]
    for key, entry in read_map(source or {}).items():
        named = [(weight.name, weight) for weight in originals]
        found = [_find(name, named, "TF1's variables") for name in entry["from"]]
        if len(found) == 1:
            index = _find(key, paths, "the port's weights")
            links.append(_plain_link(key, entry, index, tuple(weights[index].shape), found[0]))
            continue
        cell = _find(key, by_path, "the port's recurrent layers")
        usual = {4: "icfo", 3: "rzh", 1: "h"}[cell.gates]
        gates = entry.get("gates", usual)
        if [weight.shape for weight in found] != cell.tf1_shapes or sorted(gates) != sorted(usual):
            raise InputError(
                f"in the map, {key} needs variables of shapes {cell.tf1_shapes}, in that order, "
                f"and gates that reorder {usual!r}"
            )
        forget_bias = entry.get("forget_bias", 1.0) if cell.gates == 4 else 0.0
        links += cell_links(cell, found[::2], found[1::2], gates, forget_bias)
    indices = [link.index for link in links]
    if len(set(indices)) < len(indices):
        raise InputError(f"the map fills {weights[max(indices, key=indices.count)].path} twice")
    return links


def _plain_link(
    key: str, entry: dict[str, Any], index: int, shape: tuple[int, ...], original: Weight
) -> Link:
    columns, turned = slice(*entry.get("columns", [None])), entry.get("transpose", False)
    given = (*original.shape[:-1], *(len(range(size)[columns]) for size in original.shape[-1:]))
    if not reshapes(given[::-1] if turned else given, shape):
        raise InputError(f"in the map, {key} has shape {shape}, but {original.name} gives {given}")

    def arrange(arrays: list[Any]) -> Any:
        cut = arrays[0][..., columns] if original.shape else arrays[0]
        return (cut.T if turned else cut).reshape(shape)

    steps = [f"columns {entry.get('columns')}"] * ("columns" in entry) + ["transposed"] * turned
    return Link(index, [original], arrange, ", ".join(["by the map", *steps]))
