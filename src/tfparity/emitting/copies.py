"""Find what copies of some code have in common. What they differ in becomes a parameter."""

from collections.abc import Hashable, Mapping, Sequence
from copy import replace
from typing import Any

from tfparity.emitting.code import Code, Hole, LayerName, Line, Name, Part, flat, mapped


def outline(code: Code) -> tuple[Hashable, ...]:
    """Equal for two pieces of code that differ only in literals and names."""
    return tuple(
        part if isinstance(part, str) else (type(part).__name__, getattr(part, "optional", False))
        for part in code.parts
    )


def skeleton(lines: Sequence[Line]) -> Hashable:
    """Equal for two functions that differ only in literals, and in how they spell variables."""
    numbers: dict[Name, int] = {}
    return tuple(
        (
            outline(line.code),
            len(line.body),
            *(numbers.setdefault(name, len(numbers)) for name in (*line.targets, *line.code.names)),
        )
        for line in flat(lines)
    )


def parts_of[T](lines: Sequence[Line], kind: type[T]) -> list[T]:
    return [part for line in flat(lines) for part in line.code.parts if isinstance(part, kind)]


def differences(copies: Sequence[Sequence[Line]]) -> dict[tuple[Hole, ...], list[int]]:
    """The literal that each copy has at some places, where they differ. Places count holes."""
    columns: dict[Hashable, tuple[tuple[Hole, ...], list[int]]] = {}
    for place, holes in enumerate(zip(*(parts_of(each, Hole) for each in copies), strict=True)):
        sources = tuple(hole.source for hole in holes)
        if len(set(sources)) > 1 or holes[0].open:
            columns.setdefault(sources, (holes, []))[1].append(place)
    return dict(columns.values())


def with_parameters(lines: Sequence[Line], parameters: Mapping[int, Code]) -> list[Line]:
    """`parameters` take the place of some holes, by their numbers."""
    places = iter(range(len(parts_of(lines, Hole))))

    def change(part: Part) -> tuple[Part, ...]:
        if not isinstance(part, Hole) or (parameter := parameters.get(next(places))) is None:
            return (part,)
        match parameter.parts:
            case [Hole() as hole]:
                return (replace(hole, label=part.label, optional=part.optional),)
        return (f"{part.label}=", *parameter.parts, ", ") if part.optional else parameter.parts

    return [mapped(line, change) for line in lines]


def renamed(lines: Sequence[Line], new: Mapping[Any, Part | Code]) -> list[Line]:
    def change(part: Part) -> tuple[Part, ...]:
        other = new.get(part, part) if isinstance(part, Name | LayerName) else part
        return other.parts if isinstance(other, Code) else (other,)

    def target(name: Name) -> Name:
        other = new.get(name)
        return other if isinstance(other, Name) else name

    return [
        replace(
            mapped(replace(line, body=()), change),
            targets=tuple(map(target, line.targets)),
            body=tuple(renamed(line.body, new)),
        )
        for line in lines
    ]


def required(hole: Hole) -> Hole:
    """The same literal, as an argument that is always written."""
    return replace(hole, optional=False, is_default=False)
