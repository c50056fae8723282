"""The two sides, joined where their values are equal."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tfparity.checking.samples.batches import Batch
from tfparity.diagnosis.diff.calls import Edits, Replayer, parts_of
from tfparity.diagnosis.diff.formulas import Writer
from tfparity.diagnosis.diff.old_side import read_old
from tfparity.diagnosis.diff.port_side import read_port
from tfparity.diagnosis.diff.steps import Step, Values
from tfparity.diagnosis.diff.twins import Twins, is_telling
from tfparity.graph.flow import Array, node_name
from tfparity.graph.simplify.values import Mode, Value
from tfparity.ports.tracing import Call

NEARBY = 40  # steps after the last agreement that are looked at


def attempt[T](action: Callable[..., T], *arguments: Any) -> T | None:
    """None if it fails. Most changes do not suit most layers, and the port is the user's code."""
    try:
        return action(*arguments)
    except Exception:
        return None


class Comparison:
    """A port may get to the same result by other steps.

    So an edge is sound if it has a twin or leads to one that has, and the sides part where nothing
    sound follows.
    """

    def __init__(
        self,
        replay: Replayer,
        ends: tuple[Sequence[str], Sequence[str]],
        batch: Batch,
        mode: Mode,
        opened: Sequence[str] = (),
    ) -> None:
        self.replay, self.rig, self.batch, self.mode = replay, replay.rig, batch, mode
        self.old, moved = read_old(self.rig, ends[0], batch, replay.state, mode, opened)
        self.port = read_port(replay, ends[1], mode, opened)
        self.find = Twins(self.old.values, moved)
        values = self.port.values
        edges = [edge for step in self.port.steps for edge in step.outputs]
        found = {edge: self.find.of(values[edge]) for edge in edges}
        for edge in self.port.inputs:
            same = [x for x in self.old.inputs if self.find.matches(x, values[edge])]
            found[edge] = self.find.of(values[edge]) or same
        for step in self.port.steps:
            if found[step.outputs[0]] and self._loses_an_input(step, found):
                found[step.outputs[0]] = []
        # A recurrent layer may give anything at masked steps, as long as those are not read.
        self.other_padding: dict[Value, Edits] = {}
        for step in self.port.steps:
            edits, edge = _other_padding(step), step.outputs[0]
            if edits and not found[edge] and found.get(step.inputs[0]):
                found[edge] = self.find.of(step.run(values, edits)[0])
                self.other_padding[edge] = edits
        self.twins = {edge: twins for edge, twins in found.items() if twins}
        self.reached = {twin: edge for edge, twins in self.twins.items() for twin in twins}
        telling = [edge for edge in self.twins if is_telling(values[edge])]
        self.sound = {*self.twins, *self.port.inputs, *self.port.upstream(telling)}
        self.explained = self.old.upstream(x for edge in telling for x in self.twins[edge])
        self.explained |= {*self.reached, *self.old.inputs}
        needed = self.port.upstream(self.port.outputs)
        self.unsound = [
            step for step in self.port.steps if needed.intersection(step.outputs) - self.sound
        ]

    def _loses_an_input(self, step: Step, twins: Mapping[Value, list[Value]]) -> bool:
        """Whether it hands on one input since the other has collapsed, as a softmax of one does.

        Its result then has a twin, and yet says nothing for the steps that led to the other.
        """
        match sorted(step.inputs, key=lambda edge: bool(twins.get(edge))):
            case [lost, kept] if not twins.get(lost) and twins.get(kept) == twins[step.outputs[0]]:
                return any(is_telling(self.port.values[x]) for x in self.port.upstream([lost]))
        return False

    @cached_property
    def first(self) -> list[Step]:
        """The port's first unsound steps. Side lines often have no twin, but an anchor should."""
        anchor = next((step for step in self.unsound if step.anchors), None)
        before = anchor and self.port.leading_to(anchor.inputs, self.sound.__contains__)
        steps = [*(before or ()), anchor] if anchor else self.unsound
        return steps[:NEARBY]

    @cached_property
    def next_in_old(self) -> list[Step]:
        """The old steps from the place where the port's first unsound ones begin."""
        starts = [x for step in self.first for x in step.inputs] or self.port.outputs
        seen = {twin for edge in starts for twin in self.twins.get(edge, ())}
        seen, found = seen or set(self.reached), []
        for step in self.old.steps:
            if not seen.isdisjoint(step.inputs) and not self.explained.issuperset(step.outputs):
                found.append(step)
                seen.update(step.outputs)
        return found[:NEARBY]

    def is_progress(self, array: Array) -> bool:
        """Whether the old model has this value, and the port does not yet."""
        return any(twin not in self.explained for twin in self.find.of(array))

    def mends(self, given: Values, reader: Step | None = None) -> bool:
        """Whether the port agrees up to its next anchor, or its end, if edges have these values.

        With a `reader`, only that step is given them.
        """
        values, changed = dict(self.port.values), set[Value]()
        for step in self.unsound:
            mine = given if reader in (None, step) else {}
            reads = {*step.inputs, *step.measured}
            if not given.keys().isdisjoint(step.outputs) or reads.isdisjoint([*changed, *mine]):
                continue
            if (results := attempt(step.run, {**values, **mine})) is None:
                return False
            if step.anchors:
                pairs = zip(step.outputs, results, strict=True)
                return all(self.is_progress(x) for edge, x in pairs if edge not in self.sound)
            values.update(zip(step.outputs, results, strict=True))
            changed.update(step.outputs)
        if reader is None:
            values.update(given)
            changed.update(given)
        ends = zip(self.old.outputs, self.port.outputs, strict=False)
        mended = [
            self.find.equal(ours, values[theirs])
            for ours, theirs in ends
            if theirs in changed and not self.find.equal(ours, self.port.values[theirs])
        ]
        return bool(mended) and all(mended)

    def readers(self, edge: Value) -> list[Step]:
        """The port's unsound steps that read it."""
        return [step for step in self.unsound if edge in step.inputs]

    def call_before(self, edge: Value) -> Call | None:
        """The call that made an edge or, if no layer did, the nearest before it."""
        makers = self.port.makers
        between = self.port.leading_to([edge], lambda x: makers[x].call is not None) or ()
        edges = {edge, *(x for step in between for x in step.inputs)}
        steps = (step for step in reversed(self.port.steps) if edges.intersection(step.outputs))
        return next((step.call for step in steps if step.call), None)

    def call_after(self, edge: Value, reader: Step | None = None) -> Call | None:
        seen = {edge}
        for step in self.unsound[self.unsound.index(reader) if reader else 0 :]:
            if not seen.isdisjoint(step.inputs):
                if step.call:
                    return step.call
                seen.update(step.outputs)
        return None

    def name_in_port(self, value: Value) -> str | None:
        """What to call an edge: by the layer that gives it. None for what is no edge."""
        if value not in self.port.values:
            return None
        if value in self.port.inputs:
            twins = [twin for twin in self.twins.get(value, ()) if twin in self.old.inputs]
            return self.name_in_old(twins[0]) if twins else "input"
        step = self.port.makers.get(value)
        if step and step.call:
            name = f"`{step.call.layer.name}`"
            if not any(s.call is step.call for s in self.port.steps if value in s.inputs):
                return name
            return f"{name}/{step.kind}" if step.ops else f"{name} before its activation"
        if step and all(self.port.makers[x].call for x in step.inputs if x in self.port.makers):
            return Writer([step], self.name_in_port).text(value)
        return _raw_name(self.twins.get(value, [value])[0])

    def name_in_old(self, value: Value) -> str | None:
        """The port's name for it, where the port has it too."""
        if value not in self.old.values:
            return None
        if value in self.old.inputs or value not in self.reached:
            return _raw_name(value)
        return self.name_in_port(self.reached[value])


def _other_padding(step: Step) -> Edits:
    if step.ops or not (step.call and step.layer and step.layer.arguments.get("mask")):
        return []
    loops = [part for part in parts_of(step.call.layer) if vars(part).get("return_sequences")]
    name = "zero_output_for_mask"
    return [(part, name, not vars(part)[name]) for part in loops if name in vars(part)]


def _raw_name(value: Value) -> str:
    return node_name(getattr(value, "name", "x"))
