"""Say where a hunk is, and what its two sides compute."""

from collections.abc import Sequence

from tfparity.diagnosis.diff.calls import parts_of
from tfparity.diagnosis.diff.comparison import Comparison
from tfparity.diagnosis.diff.formulas import Writer
from tfparity.diagnosis.diff.hunks import Hunk
from tfparity.diagnosis.diff.steps import Side, Step, entries, truncates
from tfparity.graph.simplify.values import Value
from tfparity.ports.tracing import Call

RESHAPES = ("Reshape", "Flatten", "ExpandDims", "Squeeze", "Cast", "Identity", "StopGradient")


def computing(steps: Sequence[Step]) -> list[Step]:
    return [s for s in steps if s.kind not in RESHAPES or any(map(truncates, s.ops[-1:]))]


def blamed(both: Comparison, hunk: Hunk) -> Call | None:
    """The first layer on the hunk's main line or, where the port lacks a step, the next one."""
    line: list[Step] = []
    edges = [hunk.given]
    while edges and (step := both.port.makers.get(edges[0])) and step in hunk.port:
        line, edges = [step, *line], step.inputs
    calls = [step.call for step in (*computing(line), *line, *computing(hunk.port))]
    before, after = both.call_before(hunk.given), both.call_after(hunk.given, hunk.reader)
    if before and _reads_inside(both, hunk, before):
        calls.append(before)
    return next(filter(None, [*calls, after, before]), None)


def _reads_inside(both: Comparison, hunk: Hunk, call: Call) -> bool:
    """Whether the old steps need what only an inner layer of this call has."""
    makers = (both.port.makers.get(both.reached[x]) for x in entries(hunk.old) if x in both.reached)
    inner = {id(part) for part in parts_of(call.layer)[1:]}
    return any(step and step.call and id(step.call.layer) in inner for step in makers)


def doer(hunk: Hunk, call: Call | None) -> str:
    """Who computes the port's side: an op between two layers is only blamed on one of them."""
    return "LAYER" if any(step.call is call for step in hunk.port) else "the port, next to LAYER,"


def flattening(both: Comparison, hunk: Hunk) -> Call | None:
    """The call to blame for values in another order: a reshape keeps them as they were."""
    maker = both.port.makers.get(hunk.given)
    is_reshape = maker and maker.kind in RESHAPES and not hunk.port
    return maker.call if maker and is_reshape and maker.call else blamed(both, hunk)


def place(both: Comparison, hunk: Hunk) -> str:
    before, after = both.call_before(hunk.given), both.call_after(hunk.given, hunk.reader)
    if before and after and before.layer is not after.layer:
        return f"between `{before.layer.name}` and `{after.layer.name}`"
    if after:
        return f"{'in' if before else 'on the input of'} `{after.layer.name}`"
    return f"after `{before.layer.name}`" if before else "on the input"


def formulas(
    both: Comparison, hunk: Hunk, *, named: bool = False, after: Sequence[Step] = ()
) -> tuple[str, str]:
    """The old side's and the port's. Their input is x, if they have one and are not `named`.

    What the steps in `after` give is the input instead.
    """

    def shown(side: Side, steps: list[Step], end: Value) -> list[Step]:
        own = set(steps).difference(after)
        return side.leading_to([end], lambda edge: side.makers[edge] not in own) or []

    old, port = shown(both.old, hunk.old, hunk.wanted), shown(both.port, hunk.port, hunk.given)
    ours, theirs = entries(old) or [hunk.wanted], entries(port) or [hunk.given]
    ends: set[Value] = {edge for step in after for edge in step.outputs}
    if len(ours) == len(theirs) == 1 and ours[0] in both.twins.get(theirs[0], ()) and not named:
        ends |= {*ours, *theirs}
    return (
        Writer(old, lambda x: "x" if x in ends else both.name_in_old(x)).text(hunk.wanted),
        Writer(port, lambda x: "x" if x in ends else both.name_in_port(x)).text(hunk.given),
    )
