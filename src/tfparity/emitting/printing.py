"""Spell the variables of a function, and print its lines."""

import ast
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ruff import find_ruff_bin

from tfparity.emitting.code import Code, Hole, LayerName, Line, Name, Namespace, Part, snake

WIDTH = 100


def spell(lines: Sequence[Line], taken: Iterable[str] = ()) -> dict[Name, str]:
    """Results that are handed on from line to line are all `x`. The others go by their hints."""
    space, places, scopes = Namespace(), dict[Name, list[int]](), dict[Name, set[Line | None]]()
    space.taken |= set(taken)
    for number, (line, scope) in enumerate(_scoped(lines, None)):
        for name in (*line.targets, *line.code.names):
            places.setdefault(name, []).append(number)
            scopes.setdefault(name, set()).add(scope)
    passing, busy = [], set[int]()  # the steps from one line to the next in which `x` is in use
    for name in sorted(places, key=lambda name: places[name][-1] - places[name][0]):
        steps = range(places[name][0], places[name][-1])
        if not name.fixed and steps and len(scopes[name]) == 1 and busy.isdisjoint(steps):
            passing.append(name)
            busy.update(steps)
    wished = {snake(name.hint) for name in places if name.fixed}
    running = space.claim("h" if "x" in wished else "x") if passing else ""
    spelled = dict.fromkeys(passing, running)
    for name in sorted(places, key=lambda name: not name.fixed):
        if name not in spelled:
            spelled[name] = "_" if name.hint == "_" else space.claim(snake(name.hint))
    return spelled


def _scoped(lines: Sequence[Line], scope: Line | None) -> Iterator[tuple[Line, Line | None]]:
    for line in lines:
        inner = line if str(line.code.parts[0]).startswith("def ") else scope
        yield line, inner
        yield from _scoped(line.body, inner)


def text_of(code: Code, spelled: Mapping[Name, str]) -> str:
    return "".join(_part(part, spelled) for part in code.parts)


def _part(part: Part, spelled: Mapping[Name, str]) -> str:
    match part:
        case Name():
            return spelled[part]
        case Hole(optional=True):
            return "" if part.is_default else f"{part.label}={part.source}, "
        case Hole():
            return f"({part.source})"
        case LayerName(relative=True):
            return f"f'{{name}}_{part.text}'" if part.text else "name"
        case LayerName():
            return repr(part.text)
    return part


def printed(lines: Sequence[Line], taken: Iterable[str] = ()) -> str:
    """`taken` are the module's own names, which no variable may hide."""
    return "\n".join(_rows(lines, spell(lines, taken), ""))


def _rows(lines: Sequence[Line], spelled: Mapping[Name, str], indent: str) -> Iterator[str]:
    for line in lines:
        yield from (f"{indent}# {' '.join(comment.split())}" for comment in line.comments)
        text = text_of(line.code, spelled)
        if line.targets:
            text = f"{', '.join(spelled[name] for name in line.targets)} = {text}"
        yield indent + _without_spare_brackets(text, opens=bool(line.body))
        yield from _rows(line.body, spelled, f"{indent}    ")


def _without_spare_brackets(statement: str, *, opens: bool) -> str:
    if not statement or statement == "else:" or statement.startswith('"""'):
        return statement
    if statement.startswith("@"):
        return f"@{ast.unparse(ast.parse(statement[1:]))}"
    tree = ast.parse(f"{statement} pass" if opens else statement)
    text = ast.unparse(tree).removesuffix("\n    pass")
    match tree.body:
        case [ast.Return(ast.Tuple([_, _, *_] as items))]:
            return f"return {', '.join(map(ast.unparse, items))}"
    return text


def formatted(source: str) -> str:
    command = [find_ruff_bin(), "format", "--isolated", "--no-cache", f"--line-length={WIDTH}", "-"]
    return subprocess.run(
        command, input=source, capture_output=True, encoding="utf-8", check=True
    ).stdout
