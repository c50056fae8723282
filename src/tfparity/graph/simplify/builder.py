"""Make ops: each is simplified as it is made, and equal ones are made once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from tfparity.graph.simplify import definitions
from tfparity.graph.simplify.families import NOISE
from tfparity.graph.simplify.inference import Inference, Spec, common, merged
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import (
    Body,
    Input,
    Literal,
    Op,
    Shape,
    Size,
    Value,
    bodies,
    operands,
    ops_of,
    own_inputs,
    walk,
)

# A rule gets a draft, which has no type or shape yet, and may give a plainer value for it.
type Rule = Callable[[Builder, Op], Value | None]

CONTROL = ("Scan", "While", "Cond")
WRITES = ("Assign", "AssignAdd", "AssignSub")
OWN = frozenset({"Item", "ByMode", "Lookup", "Table", *WRITES, *CONTROL})
# What a value is computed from. Of two operands that can swap places, the higher comes first.
NUMBER, SIZE, WEIGHT, DRAWN, DATA = range(5)


class Builder:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.name = ""  # of the raw node being read
        self.origins: dict[Op, set[str]] = defaultdict(set)
        self._rules = rules
        self._made: dict[Hashable, Value] = {}
        self._levels: dict[Op, int] = {}
        self._inference = Inference()

    def make(
        self,
        kind: str,
        inputs: Iterable[Value],
        attrs: Mapping[str, Any] | None = None,
        shape: Shape = None,
    ) -> Value:
        """The simplest value for this op. `shape` is what the caller knows of its result."""
        inputs = tuple(inputs)
        attrs = {**({} if kind in OWN else definitions.defaults(kind)), **(attrs or {})}
        key = (kind, inputs, *sorted(attrs.items()))
        if key in self._made:
            return self._made[key]
        draft = Op(kind, inputs, attrs, self.name)
        plainer = (rule(self, draft) for rule in self._rules)
        value = next((value for value in plainer if value is not None), None)
        random = kind not in OWN and definitions.definition(kind).is_stateful
        if value is None:
            value = self._finished(draft, shape, random)
        if not random:
            self._made[key] = value
        return value

    def item(self, op: Value, index: int) -> Value:
        return self.make("Item", [op], {"index": index})

    def level(self, value: Value) -> int:
        match value:
            case Op():
                return self._levels[value]
            case Input():
                return SIZE if value.shape == () else DATA
            case Stored():
                return WEIGHT
        return SIZE if isinstance(value, Size) else NUMBER

    def _finished(self, draft: Op, shape: Shape, random: bool) -> Op:
        kind, inputs, attrs = draft.type, draft.inputs, draft.attrs
        results = self._results(draft)
        if kind in CONTROL or (kind not in OWN and definitions.has_items(kind)):
            op = Op(kind, inputs, attrs, self.name, "", None, tuple(results))
        else:
            dtype, inferred = results[0] if results else ("", None)
            op = Op(kind, inputs, attrs, self.name, dtype, merged(inferred, shape))
        self._levels[op] = max(
            [DRAWN if random or kind in NOISE else NUMBER, *map(self.level, inputs)]
        )
        self.origins[op].add(self.name)
        return op

    def _results(self, draft: Op) -> list[Spec]:
        match draft:
            case Op("Item", [Op() as source], {"index": index}):
                return [source.results[index]]
            case Op("ByMode", [first, second]):
                return [(first.dtype, common(first.shape, second.shape))]
            case Op("Lookup", [x, _, values, _]):
                return [(values.dtype, x.shape)]
            case Op("Table"):
                return [("resource", ())]
            case Op(kind, [variable, _]) if kind in WRITES:
                return [(variable.dtype, variable.shape)]
            case Op("Cond", _, {"then": then, "otherwise": otherwise}):
                pairs = zip(then.results, otherwise.results, strict=True)
                return [(a.dtype, common(a.shape, b.shape)) for a, b in pairs]
            case Op("While", _, {"body": body}):
                return [(state.dtype, state.shape) for state in body.parameters]
            case Op("Scan", [steps, *_], {"body": body, "states": count, "axis": axis}):
                length = steps.value if isinstance(steps, Literal) else None
                found = [(state.dtype, state.shape) for state in body.parameters[1 : 1 + count]]
                for output in body.results[count:]:
                    each = output.shape
                    stacked = None if each is None else (*each[:axis], length, *each[axis:])
                    found.append((output.dtype, stacked))
                return found
        return self._inference.results(draft.type, draft.inputs, draft.attrs)

    def size(self, value: Value, axis: int) -> Value:
        """The size of one axis, as a number if it is known."""
        if value.shape is not None and (known := value.shape[axis]) is not None:
            return Literal(known, "int32")
        return Size(value, axis % len(value.shape) if value.shape else axis)

    def enclose(
        self,
        kind: str,
        inputs: Sequence[Value],
        insides: Mapping[str, tuple[Sequence[Input], Sequence[Value]]],
        outer: Iterable[Value],
        attrs: Mapping[str, Any],
    ) -> Value:
        """A loop or a branch. Its bodies have the ops that neither `inputs` nor `outer` need."""
        outside = set(walk([*inputs, *outer]))
        made, captured = {}, dict[Value, None]()
        for key, (parameters, results) in insides.items():
            body = made[key] = Body(tuple(parameters), tuple(results), (*ops_of(results, outside),))
            own = {*body.parameters, *body.ops}
            for value in (*results, *(each for op in body.ops for each in op.inputs)):
                source = value.of if isinstance(value, Size) else value
                if isinstance(source, Op | Input) and source not in own:
                    captured[source] = None
        return self.make(kind, [*inputs, *captured], {**attrs, **made})

    def substitute(
        self,
        values: Iterable[Value],
        done: dict[Value, Value],
        redirects: Mapping[Value, Value] | None = None,
    ) -> list[Value]:
        """`values` made anew, with what `done` maps put in. It gains all that was made.

        What `redirects` maps is put in too, after the same has been done to it.
        """
        values, redirects, name = list(values), redirects or {}, self.name
        stack = values[::-1]
        while stack:
            value = stack[-1]
            if value in done:
                stack.pop()
                continue
            before = [redirects[value]] if value in redirects else _parts(value)
            if missing := [other for other in before if other not in done]:
                stack += missing[::-1]
                continue
            if all(done[other] == other for other in before) and value not in redirects:
                done[value] = value
                continue
            new = done[before[0]] if value in redirects else self._remade(value, done)
            if isinstance(value, Op) and isinstance(new, Op):
                self.origins[new] |= self.origins[value]
            done[value] = new
        self.name = name
        return [done[value] for value in values]

    def _remade(self, value: Value, done: Mapping[Value, Value]) -> Value:
        if isinstance(value, Size):
            return self.size(done[value.of], value.axis)
        assert isinstance(value, Op)
        self.name, inputs = value.name, [done[each] for each in value.inputs]
        if value.type not in CONTROL:
            return self.make(value.type, inputs, value.attrs, value.shape)
        insides = {
            key: (body.parameters, [done[result] for result in body.results])
            for key, body in value.attrs.items()
            if isinstance(body, Body)
        }
        own = len(own_inputs(value))
        return self.enclose(value.type, inputs[:own], insides, inputs[own:], value.attrs)


def _parts(value: Value) -> list[Value]:
    inside = [each for body in bodies(value) for each in body.results] if type(value) is Op else []
    return [*operands(value), *inside]
