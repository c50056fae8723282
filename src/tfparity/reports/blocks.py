"""The blocks of a model as lines of text, with repeats folded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from tfparity.tasks.inspecting.blocks import BlockInfo

MOST_LISTED = 40  # items of a list, such as a vocabulary
LONGEST_SCOPE = 28  # characters
LONGEST_REPEAT = 200  # rows
FEWEST_FOLDED = 4  # rows; to fold fewer would hide more than it saves


@dataclass
class _Row:
    block: BlockInfo
    last: BlockInfo  # itself, or the activation that follows it
    inputs: list[str]


def block_rows(
    blocks: Sequence[BlockInfo], every: Sequence[BlockInfo]
) -> Iterator[tuple[str, str]]:
    """Names and lines. A row reads the one above it, unless an arrow names its inputs."""
    rows = _rows(blocks, every)
    owners: dict[tuple[str, ...], str] = {}
    for block in every:
        owners.setdefault(_variables(block), block.name)
    places = {row.last.name: place for place, row in enumerate(rows)}
    labels = {row.last.name: row.block.name for row in _rows(every, every)}
    outlines = [_outline(row, owners) for row in rows]
    edges = [
        [(place - places.get(_maker(x), -len(rows)), x) for x in row.inputs]
        for place, row in enumerate(rows)
    ]
    start = 0
    while start < len(rows):
        length, times = _repeat(outlines, edges, start)
        for place in range(start, start + length):
            yield from _lines(rows[place], rows[place - 1] if place else None, labels, owners)
        start += length * times
        if times > 1:
            what = f"{length} rows above stand" if length > 1 else "row above stands"
            yield "(repeat)", f"the {what} {times} times in all, up to {rows[start - 1].block.name}"


def _maker(edge: str) -> str:
    return edge.rpartition("[")[0] if edge.endswith("]") else edge


def _edges(block: BlockInfo) -> list[str]:
    given = [
        x for each in block.arguments.values() for x in (each if type(each) is list else [each])
    ]
    return [*block.inputs, *(x for x in given if isinstance(x, str))]


def _rows(blocks: Sequence[BlockInfo], every: Sequence[BlockInfo]) -> list[_Row]:
    readers = Counter(edge for block in every for edge in _edges(block))
    rows: dict[str, _Row] = {}
    for block in blocks:
        before = rows.get(block.inputs[0]) if block.kind == "Activation" else None
        if (
            before
            and readers[before.block.name] == 1
            and before.block.kind not in ("generic", "Activation")
        ):
            before.last = block
        else:
            rows[block.name] = _Row(block, block, _edges(block))
    return list(rows.values())


def _variables(block: BlockInfo) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in block.weights.values() for name in each.variables))


def _outline(row: _Row, owners: dict[tuple[str, ...], str]) -> str:
    """What two rows share if one repeats the other, with weights of its own."""
    block, formula = row.block, "\n".join(row.block.formula)
    for name in _variables(block):
        formula = formula.replace(name, "")
    shapes = [weight.shape for weight in block.weights.values()]
    again = bool(shapes) and owners[_variables(block)] != block.name
    return repr(
        [block.kind, block.settings, row.last.settings, block.shapes, shapes, formula, again]
    )


def _repeat(outlines: list[str], edges: list[list[tuple[int, str]]], start: int) -> tuple[int, int]:
    """The length of the run of rows that is repeated from here, and how often it stands."""

    def same(a: int, b: int) -> bool:
        """An edge goes as far back, or to the same block, or from the run's input to its end."""
        return outlines[a] == outlines[b] and all(
            back == again or name == other or (a - back < start and again == a - start + 1)
            for (back, name), (again, other) in zip(edges[a], edges[b], strict=False)
        )

    best, saved = (1, 1), FEWEST_FOLDED - 1
    for length in range(1, min(LONGEST_REPEAT, (len(outlines) - start) // 2) + 1):
        end = start
        while end + length < len(outlines) and same(end, end + length):
            end += 1
        times = 1 + (end - start) // length
        if length * (times - 1) > saved:
            best, saved = (length, times), length * (times - 1)
    return best


def _lines(
    row: _Row, above: _Row | None, labels: dict[str, str], owners: dict[tuple[str, ...], str]
) -> Iterator[tuple[str, str]]:
    def label(edge: Any) -> Any:
        if isinstance(edge, list):
            return f"[{', '.join(map(label, edge))}]"
        if not isinstance(edge, str):
            return repr(edge)
        maker = _maker(edge)
        return ("above" if above and maker == above.last.name else labels.get(maker, maker)) + edge[
            len(maker) :
        ]

    block = row.block
    lines = list(block.formula) or [_spelled({"kind": block.kind, "settings": block.settings})]
    if row.last is not block:
        lines[0] += f", {row.last.settings['activation']}"
    given = [*map(label, block.inputs), *(f"{k}={label(x)}" for k, x in block.arguments.items())]
    shapes = (str(shape).replace("None", "?") for shape in block.shapes if shape)
    lines[-1] += "".join(f"  {shape}" for shape in shapes)
    if given not in ([], ["above"]):
        lines[-1] += f"  <- {', '.join(given)}"
    lines += [f"{name} = {_spelled(words)}" for name, words in block.tables.items()]
    if (names := _variables(block)) and not block.formula:
        if owners[names] != block.name:
            lines.append(f"the same layer as {owners[names]}")
        elif not all(name.startswith(f"{block.name}/") or name == block.name for name in names):
            lines.append(f"weights: {', '.join(names)}")
    yield from zip_longest([_shortened(block.name, above)], lines, fillvalue="")


def _shortened(name: str, above: _Row | None) -> str:
    """Without a long scope that the row above is in too."""
    scope = name.rpartition("/")[0]
    while scope and not (above and f"{above.block.name}/".startswith(f"{scope}/")):
        scope = scope.rpartition("/")[0]
    return f"...{name.removeprefix(scope)}" if len(scope) > LONGEST_SCOPE else name


def _spelled(value: Any) -> str:
    match value:
        case {"kind": kind, "settings": settings}:
            return f"{kind}({', '.join(f'{key}={_spelled(x)}' for key, x in settings.items())})"
        case {"fed_to": tensor, "complement": complement}:
            return f"1 - {tensor}" if complement else str(tensor)
        case list() if len(value) > MOST_LISTED:
            return f"{_spelled(value[:MOST_LISTED])[:-1]}, ... {len(value):,} in all; see --json]"
        case list():
            return f"[{', '.join(map(_spelled, value))}]"
    return repr(value)
