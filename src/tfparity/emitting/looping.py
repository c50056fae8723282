"""Turn a chain of like calls into a `for` loop."""

import re
from collections import Counter

from tfparity.emitting.code import (
    Code,
    LayerName,
    Line,
    Name,
    code,
    common_start,
    joined,
    mentions,
    of,
    statement,
)
from tfparity.emitting.copies import (
    differences,
    outline,
    parts_of,
    renamed,
    required,
    with_parameters,
)

FEWEST_CALLS, FEWEST_LAYERS, FEWEST_LISTED = 3, 4, 8
MOST_VARYING = 2  # literals that change from one round to the next


def with_loops(lines: list[Line]) -> list[Line]:
    reads, done, at = Counter(mentions(lines)), list[Line](), 0
    while at < len(lines):
        chain = [lines[at]]
        while at + len(chain) < len(lines) and _extends(chain, lines[at + len(chain)], reads):
            chain.append(lines[at + len(chain)])
        if len(chain) < _fewest(chain):
            chain = chain[:1]
            done += chain
        else:
            done = _looped(done, chain, reads)
        at += len(chain)
    return done


def _fewest(chain: list[Line]) -> int:
    """A few layers read better one by one than as a loop over a list of their names."""
    if "." not in str(chain[0].code.parts[0]):
        return FEWEST_CALLS
    names = parts_of(chain, LayerName)
    return FEWEST_LISTED if names and not _numbered(names) else FEWEST_LAYERS


def _extends(chain: list[Line], line: Line, reads: Counter[Name]) -> bool:
    """Each call takes the result of the one before as its first tensor, and nothing else does."""
    last = chain[-1]
    return (
        len(last.targets) == len(line.targets) == 1
        and outline(line.code) == outline(last.code)
        and line.code.names == [*last.targets, *last.code.names[1:]]
        and reads[last.targets[0]] == 1
        and len(parts_of([line], LayerName)) < 2
        and len(differences([[each] for each in (*chain, line)])) <= MOST_VARYING
    )


def _looped(before: list[Line], chain: list[Line], reads: Counter[Name]) -> list[Line]:
    first, (carried,) = chain[0], chain[-1].targets
    start = first.code.names[0]
    if reads[start] == 1 and not start.fixed and any(start in line.targets for line in before):
        before = renamed(before, {start: carried})
    else:
        before = [*before, Line((carried,), of(start))]

    columns = differences([[line] for line in chain])
    columns = {holes: ats for holes, ats in columns.items() if len({h.source for h in holes}) > 1}
    variables = [Name(holes[0].label, fixed=True) for holes in columns]
    rounds: list[list[object]] = [list(map(required, holes)) for holes in columns]
    places = {at: of(v) for v, ats in zip(variables, columns.values(), strict=True) for at in ats}
    body = with_parameters([first], places)
    parts, names = list(body[0].code.parts), parts_of(chain, LayerName)
    parts[parts.index(start)] = carried
    body = [Line((carried,), Code(tuple(parts)), comments=first.comments)]

    index, numbered = Name("i", fixed=True), _numbered(names)
    if numbered:
        body = renamed(body, {names[0]: _template(names[0], numbered[0], index, numbered[2])})
    elif names:
        prefix = "".join(
            f"{word}_" for word in common_start([n.text.split("_")[:-1] for n in names])
        )
        variables.append(Name("part", fixed=True))
        rounds.append([name.text.removeprefix(prefix) for name in names])
        body = renamed(body, {names[0]: _template(names[0], prefix, variables[-1], "")})
    rows = [row if row[1:] else row[0] for row in zip(*rounds, strict=True)]
    each = code(t"({joined(variables)})")
    begin = [numbered[1]] if numbered and numbered[1] else []
    if not rows:
        counter = index if numbered else Name("_", fixed=True)
        head = t"for {counter} in range({joined([*begin, sum(begin) + len(chain)])}):"
    elif numbered:
        head = t"for {index}, {each} in enumerate({joined([rows, *begin])}):"
    else:
        head = t"for {each} in {rows}:"
    return [*before, statement(head, *body)]


def _numbered(names: list[LayerName]) -> tuple[str, int, str] | None:
    """The text before and after a number that counts up from name to name, and where it starts."""
    for match in re.finditer(r"\d+", names[0].text) if names else ():
        before, start, after = (
            match.string[: match.start()],
            int(match[0]),
            match.string[match.end() :],
        )
        if all(name.text == f"{before}{i}{after}" for i, name in enumerate(names, start)):
            return before, start, after
    return None


def _template(name: LayerName, before: str, variable: Name, after: str) -> Code:
    """`before` and `after` are parts of a layer's name, which has been cleaned."""
    before = f"{{name}}_{before}" if name.relative else before
    return Code((f"f'{before}{{", variable, f"}}{after}'")) if before or after else of(variable)
