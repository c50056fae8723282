"""Source code as data. Text from a model's file enters only as a literal or a cleaned name."""

import builtins
import keyword
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from itertools import takewhile
from string.templatelib import Template
from typing import Any

import numpy as np

# What the written module imports or defines, and the arguments of its methods.
RESERVED = frozenset(
    {*keyword.kwlist, *dir(builtins)}
    | {"keras", "layers", "ops", "np", "tf", "compat", "regularizers", "Path", "CONSTANTS"}
    | {"self", "build", "model", "name", "training", "kwargs", "input_shape"}
)
LONGEST_NAME = 60
APART = "apart"  # the kind of a statement that is never moved into a function


@dataclass(eq=False)
class Name:
    """A variable. How it is spelled is settled last. One that is not `fixed` may become `x`."""

    hint: str
    fixed: bool = False


@dataclass(frozen=True)
class Hole:
    """A literal, which becomes a parameter where copies of some code differ in it.

    An `optional` one is a keyword argument, and is left out while it has its default. An `open`
    one reads an argument of `build`, so it becomes a parameter even where all copies agree.
    """

    source: str
    label: str = "value"
    optional: bool = False
    is_default: bool = False
    open: bool = False


@dataclass(eq=False)
class LayerName:
    """The name of a layer. Folding makes it the name of a call plus a name inside the function."""

    text: str
    stem: str = "layer"  # for a new name, where copies of a block have no pattern in theirs
    relative: bool = False  # to the `name` argument of the function that it stands in
    parts: tuple[LayerName, LayerName] | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w*", self.text, re.ASCII):
            raise ValueError(f"{self.text!r} has not been cleaned")

    @property
    def full(self) -> str:
        return "_".join(filter(None, (p.full for p in self.parts))) if self.parts else self.text


type Part = str | Name | Hole | LayerName


@dataclass(frozen=True)
class Code:
    parts: tuple[Part, ...]

    @property
    def names(self) -> list[Name]:
        return [part for part in self.parts if isinstance(part, Name)]

    @property
    def length(self) -> int:
        """A guess at the number of characters."""
        texts = (part.source if isinstance(part, Hole) else part for part in self.parts)
        return sum(len(text) if isinstance(text, str) else 6 for text in texts)


@dataclass(frozen=True, eq=False)
class Line:
    """A statement, or the head of one that has a `body`. Its `targets` are assigned `code`."""

    targets: tuple[Name, ...]
    code: Code
    body: tuple[Line, ...] = ()
    comments: tuple[str, ...] = ()
    kind: str = ""  # a word for what it does, such as "conv"; a function is named after these
    scope: tuple[str, ...] = ()  # of the old graph, cleaned


def code(template: Template) -> Code:
    """Only a template's own text is code. Any string put into it becomes a string literal.

    A format gives the label of a literal, as in `{axis:axis}`.
    """
    parts: list[Part] = []
    for piece in template:
        if isinstance(piece, str):
            parts.append(piece)
        else:
            parts += of(piece.value, piece.format_spec or "value").parts
    return Code(tuple(parts))


def of(value: Any, label: str = "value") -> Code:
    match value:
        case Code():
            return value
        case Name() | Hole() | LayerName():
            return Code((value,))
        case list() | tuple() if _holds_code(value):
            items = joined(of(item, label) for item in value)
            return code(t"[{items}]") if isinstance(value, list) else code(t"({items},)")
        case Mapping() if _holds_code(list(value.values())):
            pairs = joined(code(t"{key}: {item}") for key, item in value.items())
            return code(t"{{{pairs}}}")
    return Code((Hole(literal(value), label),))


def _holds_code(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_code, value))
    return isinstance(value, Code | Name | Hole | LayerName)


def symbol(dotted: str) -> Code:
    """A class, function, attribute or keyword, by a name that is ours or has been cleaned."""
    if not re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", dotted, re.ASCII):
        raise ValueError(f"{dotted!r} is not a name")
    return Code((dotted,))


def joined(items: Iterable[Any], separator: str = ", ") -> Code:
    parts: list[Part] = []
    for item in items:
        parts += [separator] * bool(parts) + list(of(item).parts)
    return Code(tuple(parts))


def call(function: str | Code, /, *arguments: Any, **keywords: Any) -> Code:
    callee = symbol(function) if isinstance(function, str) else function
    named = [code(t"{symbol(key)}={of(value, key)}") for key, value in keywords.items()]
    return code(t"{callee}({joined([*arguments, *named])})")


def literal(value: Any) -> str:
    match value:
        case np.ndarray() if value.dtype.kind == "f" and value.ndim:
            return literal(list(value))
        case np.floating():
            return literal(float(str(value)))  # the fewest digits that give this float back
        case np.ndarray() | np.generic():
            return literal(value[()] if value.dtype.kind == "f" else value.tolist())
        case float() if not math.isfinite(value):
            return f"float('{value}')"
        case None | bool() | int() | float() | str():
            return repr(value)
        case bytes():
            return repr(value.decode() if value.isascii() else value)
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case tuple():
            return f"({''.join(f'{literal(item)}, ' for item in value)})"
        case Mapping():
            return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
    raise TypeError(f"a {type(value).__name__} cannot be written as a literal")


def snake(text: str, otherwise: str = "x") -> str:
    """Lower-case ASCII letters, digits and single underscores, with a letter first."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", text)
    words = re.findall(r"[a-z0-9]+", re.sub("(?:(?<=p)_)?re_lu", "relu", spaced.lower()))
    name = "_".join(words)[-LONGEST_NAME:].lstrip("_")
    return name if name[:1].isalpha() else "_".join(filter(None, [otherwise, name]))


def common_start(paths: Iterable[Sequence[str]]) -> tuple[str, ...]:
    levels = zip(*paths, strict=False)
    return tuple(level[0] for level in takewhile(lambda words: len(set(words)) == 1, levels))


def camel(text: str, otherwise: str = "block") -> str:
    return snake(text, otherwise).title().replace("_", "")


@dataclass
class Namespace:
    """Hands out names that differ from each other."""

    taken: set[str] = field(default_factory=lambda: set(RESERVED))
    separator: str = "_"

    def claim(self, wish: str) -> str:
        name, number = wish, 1
        while name in self.taken:
            number += 1
            name = f"{wish}{self.separator}{number}"
        self.taken.add(name)
        return name


def statement(template: Template, *body: Line, comments: Iterable[str] = ()) -> Line:
    return Line((), code(template), body, tuple(comments))


def docstring(text: str) -> Line:
    """Only plain characters are kept, so that a file's name may stand in it."""
    plain = re.sub(r"[^\w .,:;'`()\n=-]", "_", text, flags=re.ASCII)
    return Line((), Code((f'"""{plain}"""',)))


def returning(results: Iterable[Any]) -> Line:
    return statement(t"return {joined(results)}")


def mentions(lines: Iterable[Line]) -> list[Name]:
    """Each time that a variable is read."""
    return [name for line in flat(lines) for name in line.code.names]


def mapped(line: Line, change: Callable[[Part], Iterable[Part]]) -> Line:
    """A statement with each part of its code and of its body changed, in reading order."""
    parts = tuple(new for part in line.code.parts for new in change(part))
    return replace(line, code=Code(parts), body=tuple(mapped(each, change) for each in line.body))


def flat(lines: Iterable[Line]) -> Iterator[Line]:
    for line in lines:
        yield line
        yield from flat(line.body)
