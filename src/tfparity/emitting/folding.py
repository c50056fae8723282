"""Turn statements that repeat into a function. The copies' differences become its parameters."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass, field
from itertools import pairwise

from tfparity.emitting.code import (
    APART,
    Code,
    Hole,
    LayerName,
    Line,
    Name,
    Namespace,
    Part,
    call,
    common_start,
    joined,
    mapped,
    mentions,
    of,
    returning,
    snake,
    statement,
    symbol,
)
from tfparity.emitting.copies import (
    differences,
    outline,
    parts_of,
    renamed,
    required,
    with_parameters,
)

LONGEST = 80  # statements in one copy
MOST_PARAMETERS, MOST_RESULTS = 8, 2
WHOLE_SCOPE = 2  # how much more it is worth to fold just what the author had in one scope
TRAILING_START = 0.5
OVERHEAD = 4  # the lines that a function costs beside its body


@dataclass(eq=False)
class Function:
    """The last of its `lines` is never folded, and reads all that is needed after the others."""

    head: Code | None
    lines: list[Line]
    last_read: dict[Name, int] = field(default_factory=dict)

    def written(self) -> list[Line]:
        return [statement(t"def {self.head}:", *self.lines)]


@dataclass(frozen=True)
class Copy:
    function: Function
    start: int
    stop: int

    @property
    def lines(self) -> list[Line]:
        return self.function.lines[self.start : self.stop]

    @property
    def scope(self) -> tuple[str, ...]:
        """The old scope that holds these statements and not their neighbours, if there is one."""
        lines = self.function.lines
        own = common_start(line.scope for line in self.lines)
        beside = [*lines[max(self.start - 1, 0) : self.start], lines[self.stop]]
        return () if any(line.scope[: len(own)] == own for line in beside) else own

    @property
    def targets(self) -> list[Name]:
        return [name for line in self.lines for name in line.targets]

    @property
    def outer(self) -> list[Name]:
        own = set(self.targets)
        return [name for name in mentions(self.lines) if name not in own]


def fold(main: Function, module: Namespace) -> list[Function]:
    """Changes `main`, and gives the functions that it then calls, those called by others first."""
    functions = [main]
    while copies := _best(functions):
        functions.append(_extracted(copies, module))
    return _callees_first(functions[1:])


def _callees_first(functions: list[Function]) -> list[Function]:
    by_name = {function.head.parts[0]: function for function in functions if function.head}
    ordered: dict[Function, None] = {}

    def visit(function: Function) -> None:
        for line in function.lines:
            if callee := by_name.get(line.code.parts[0]):
                visit(callee)
        ordered[function] = None

    for function in functions:
        visit(function)
    return list(ordered)


def _best(functions: list[Function]) -> list[Copy] | None:
    for function in functions:
        lines = enumerate(function.lines)
        function.last_read = {name: at for at, line in lines for name in mentions([line])}
    best, most = None, 0.0
    for copies in sorted(_repeats(functions), key=_lines_saved, reverse=True):
        if _lines_saved(copies) * WHOLE_SCOPE <= most:
            break
        if (worth := _worth(copies, most)) > most:
            best, most = copies, worth
    return best


def _repeats(functions: list[Function]) -> Iterator[list[Copy]]:
    """Runs of statements with one outline, in which the data flows alike."""
    steps: dict[Function, list[tuple[int, tuple[tuple[int, int], ...]]]] = {}
    outlines: dict[Hashable, int] = {}
    for function in functions:
        made: dict[Name, tuple[int, int]] = {}
        steps[function] = []
        for at, line in enumerate(function.lines[:-1]):
            key = (outline(line.code), len(line.targets)) if line.kind != APART else line
            sources = tuple(made.get(name, (-1, 0)) for name in line.code.names)
            steps[function].append((outlines.setdefault(key, len(outlines)), sources))
            made |= {name: (at, place) for place, name in enumerate(line.targets)}
    groups = [[(function, at) for function in functions for at in range(len(steps[function]))]]
    for length in range(1, LONGEST + 1):
        longer = defaultdict(list)
        for number, group in enumerate(groups):
            for function, start in group:
                if start + length <= len(steps[function]):
                    kind, sources = steps[function][start + length - 1]
                    flow = [(at - start, place) if at >= start else None for at, place in sources]
                    longer[number, kind, *flow].append((function, start))
        groups = [group for group in longer.values() if len(group) > 1]
        for group in groups if length > 1 else ():
            copies: list[Copy] = []
            for function, start in group:
                if not copies or copies[-1].function is not function or copies[-1].stop <= start:
                    copies.append(Copy(function, start, start + length))
            yield copies


def _lines_saved(copies: list[Copy]) -> int:
    """Calls that follow each other will become one loop."""
    follows = [a.function is b.function and a.stop == b.start for a, b in pairwise(copies)]
    in_loops = sum(a and b for a, b in pairwise(follows))
    length = copies[0].stop - copies[0].start
    return (len(copies) - 1) * length - len(copies) + in_loops - OVERHEAD


def _worth(copies: list[Copy], least: float) -> float:
    """Lines saved, less a price for all that the calls pass. 0 if it cannot reach `least`."""
    # A block begins with a layer that has weights, and not with what trails the one before.
    factor = 1 if parts_of(copies[0].lines[:1], LayerName) else TRAILING_START
    factor = WHOLE_SCOPE if all(copy.scope for copy in copies) else factor
    if _lines_saved(copies) * factor <= least:
        return 0
    tensors, results = len(_tensors(copies)), len(_results(copies))
    left = _lines_saved(copies) - (tensors + results - 2) * (1 + 0.4 * len(copies))
    if left * factor <= least or not 0 < results <= MOST_RESULTS:
        return 0
    literals = len(differences([copy.lines for copy in copies]))
    if tensors + literals > MOST_PARAMETERS:
        return 0
    return (left - literals * 0.1 * len(copies)) * factor


def _tensors(copies: list[Copy]) -> list[tuple[Name, ...]]:
    """For each tensor that the copies read from outside, its variable in each copy."""
    return list(dict.fromkeys(zip(*(copy.outer for copy in copies), strict=True)))


def _results(copies: list[Copy]) -> list[int]:
    read_later = {
        place
        for copy in copies
        for place, name in enumerate(copy.targets)
        if copy.function.last_read.get(name, 0) >= copy.stop
    }
    return sorted(read_later)


def _scope(copy: Copy) -> str:
    names = [name.text.split("_") for name in parts_of(copy.lines, LayerName)]
    shared = common_start(names)
    is_numbering = any("".join(name[len(shared) :]).isdigit() for name in names)  # dense, dense_1
    return "_".join(shared[:-1] if is_numbering else shared)


def _extracted(copies: list[Copy], module: Namespace) -> Function:
    first, tensors, results = copies[0], _tensors(copies), _results(copies)
    columns = differences([copy.lines for copy in copies])
    title = _free(_titles(copies), module)
    inner, scopes = _layer_names(copies, title)

    given = [Name(names[0].hint if i else "x", fixed=i > 0) for i, names in enumerate(tensors)]
    if tensors and tensors[0][0] in mentions(first.lines[1:]):  # `x` will be another by then
        given[0] = Name("inputs", fixed=True)
    space = Namespace()
    keys = {holes: space.claim(snake(holes[0].label)) for holes in columns}
    places = {at: _parameter(keys[holes]) for holes, ats in columns.items() for at in ats}
    body = with_parameters(first.lines, places)
    body = _with_tensors(body, copies, dict(zip(tensors, given, strict=True)))
    own = {
        name: Name("hidden" if name.hint in first.scope else name.hint, fixed=name.hint == "_")
        for name in first.targets
    }
    body = renamed([*body, returning(first.targets[i] for i in results)], {**own, **inner})
    body = [
        replace(line, comments=tuple(dict.fromkeys(c for each in alike for c in each.comments)))
        for line, *alike in zip(body, *([*copy.lines, body[-1]] for copy in copies), strict=True)
    ]

    usual = {holes: default for holes in columns if (default := _usual(holes))}
    needed = [holes for holes in columns if holes not in usual]
    for number, copy in reversed(list(enumerate(copies))):
        arguments = [*(each[number] for each in tensors), *(required(h[number]) for h in needed)]
        parts: list[Part] = [*joined(arguments).parts, ", "]
        for holes, default in usual.items():
            is_default = holes[number].source == default.source
            parts.append(
                replace(holes[number], label=keys[holes], optional=True, is_default=is_default)
            )
        parts += ["name=", scopes[number]] if inner else []
        targets = tuple(copy.targets[i] for i in results)
        if inner and not targets[-1].fixed:
            targets[-1].hint = (copy.scope or [scopes[number].text or title])[-1]
        scope = common_start(line.scope for line in copy.lines)
        called = Line(targets, call(title, Code(tuple(parts))), kind=title, scope=scope)
        copy.function.lines[copy.start : copy.stop] = [called]
    parameters = [
        *given,
        *(symbol(keys[holes]) for holes in needed),
        *[symbol("name")] * bool(inner),
    ]
    defaults = {keys[holes]: required(default) for holes, default in usual.items()}
    return Function(call(title, *parameters, **defaults), body)


def _usual(holes: tuple[Hole, ...]) -> Hole | None:
    """A default for a setting that is a keyword, and that most calls agree on."""
    hole, count = Counter(holes).most_common(1)[0]
    return hole if hole.optional and not hole.open and count * 2 >= len(holes) else None


def _free(titles: list[str], module: Namespace) -> str:
    return module.claim(next((title for title in titles if title not in module.taken), titles[0]))


def _parameter(key: str) -> Code:
    """It stays a hole, so that a function made of this one's lines takes it in turn."""
    return of(Hole(key, key, open=True))


def _with_tensors(
    body: list[Line], copies: list[Copy], parameters: dict[tuple[Name, ...], Name]
) -> list[Line]:
    """One copy may read a tensor twice where another reads two, so they go by their places."""
    columns, own = zip(*(copy.outer for copy in copies), strict=True), set(copies[0].targets)

    def change(part: Part) -> tuple[Part]:
        return (parameters[next(columns)] if isinstance(part, Name) and part not in own else part,)

    return [mapped(line, change) for line in body]


def _titles(copies: list[Copy]) -> list[str]:
    """After the scope that the copies had, or else after what they do. The best first."""
    kinds = list(dict.fromkeys(line.kind for line in copies[0].lines if line.kind))
    words = list(dict.fromkeys(word for kind in kinds for word in kind.split("_")))
    titles = []
    scopes = {tuple(re.sub(r"_?\d+[a-z]?(?=_|$)", "", word) for word in c.scope) for c in copies}
    if path := common_start(scope[::-1] for scope in scopes):
        own = "_".join(path[1::-1]) if path[0] in ("layer", "unit", "block") else path[0]
        titles += [snake(own)] if len(own) > 2 and own not in kinds else []
    if any("attention" in kind or kind == "softmax" for kind in kinds) and "add" in kinds:
        titles.append("transformer_block")
    if len(kinds) == 1 and kinds[0].endswith("_block"):
        titles.append(kinds[0].replace("_block", "_stack"))
    if "add" in kinds and len(kinds) > 1:
        titles += ["residual_block", "shortcut_block"]
    if 1 < len(words) < 4 and "block" not in words:
        titles.append("_".join(words))
    return [*titles, f"{(words or ['ops'])[0]}_block", "stage"]


def _layer_names(
    copies: list[Copy], title: str
) -> tuple[dict[LayerName, LayerName], list[LayerName]]:
    """The names inside the function, for those of the first copy, and the name of each call."""
    names = [parts_of(copy.lines, LayerName) for copy in copies]
    if not names[0]:
        return {}, []
    scopes = [_scope(copy) for copy in copies]
    endings = {
        tuple(name.text.removeprefix(scope).lstrip("_") for name in each)
        for each, scope in zip(names, scopes, strict=True)
    }
    distinct = len({(copy.function, scope) for copy, scope in zip(copies, scopes, strict=True)})
    apart = distinct == len(copies) and all(scopes)
    own = [snake("_".join(copy.scope[-1:])) for copy in copies]
    if not apart and all(copy.scope for copy in copies) and len(set(own)) == len(own):
        scopes = own
    elif not apart:
        counts = Counter[Function]()
        for number, copy in enumerate(copies):
            counts[copy.function] += 1
            scopes[number] = f"{title}_{counts[copy.function]}"
    inner = endings.pop() if apart and len(endings) == 1 else _by_kind(names[0])
    new = [
        LayerName(text, old.stem, relative=True) for text, old in zip(inner, names[0], strict=True)
    ]
    calls = [LayerName(s, title, each[0].relative) for s, each in zip(scopes, names, strict=True)]
    for each, scope in zip(names, calls, strict=True):
        for name, ending in zip(each, new, strict=True):
            name.parts = scope, ending
    return dict(zip(names[0], new, strict=True)), calls


def _by_kind(names: Sequence[LayerName]) -> tuple[str, ...]:
    totals, seen, found = Counter(name.stem for name in names), Counter[str](), []
    for name in names:
        seen[name.stem] += 1
        found.append(f"{name.stem}_{seen[name.stem]}" if totals[name.stem] > 1 else name.stem)
    return tuple(found)
