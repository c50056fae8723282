"""Take a loop apart: one loop for each of its cells, batch first, and all else outside them."""

from tfparity.graph.simplify.literals import literal
from tfparity.graph.simplify.sizes import source_of
from tfparity.graph.simplify.values import Literal, Op, Size, Value
from tfparity.model.context import Context
from tfparity.model.idioms.noise import dropped
from tfparity.model.idioms.recurrent.cells import Step, steps_to
from tfparity.model.idioms.recurrent.sequences import flipped, over_time, scan_of, stepwise, swapped
from tfparity.model.idioms.terms import RESHAPES, number, peeled

SPREADS = (*RESHAPES, "Tile", "Cast")


class _Tangled(Exception):
    """The loop does more than to run cells."""


def split_loops(context: Context) -> dict[Value, Value]:
    equals: dict[Value, Value] = {}
    for op in context.ops:
        if op.type == "Scan" and op.attrs["axis"] == 0 and op.attrs["sequences"]:
            try:
                equals |= _Loop(op, context).results()
            except _Tangled:
                continue
    return equals


class _Loop:
    def __init__(self, scan: Op, context: Context) -> None:
        self._scan, self._context, self._body = scan, context, scan.attrs["body"]
        count, parameters = scan.attrs["states"], self._body.parameters
        self._given = dict(zip(parameters, scan.inputs, strict=False))
        self._states, self._slices = parameters[1 : 1 + count], parameters[1 + count :]
        self._flag: Value | None = None  # says, at each step, which rows are padding
        self._new = {
            state: self._chosen(after)[0] if self._chosen(after)[1] is state else after
            for state, after in zip(self._states, self._body.results, strict=False)
        }
        self._cells: dict[Value, Step] = {
            step.after[0]: step
            for new in self._new.values()
            for step in steps_to(new)
            if tuple(map(self._new.get, step.before)) == step.after
        }
        masked = {self._chosen(after)[1] is not None for after in self._body.results[:count]}
        if (
            not self._cells
            or len(masked) > 1
            or any(not self._given[x].shape for x in self._slices)
        ):
            raise _Tangled
        others = [self._chosen(output)[1] for output in self._body.results[count:]]
        self._zeroes = any(other is not None and number(other) == 0 for other in others)
        self._lengths = self._flag.inputs[1] if isinstance(self._flag, Op) else None
        self._sequences: dict[Value, Value] = {}
        self._scans: dict[Value, Value] = {}
        self._reversal: Op | None = None  # of the input, if each row is read backwards
        self._whole = True  # whether the loop takes a step for each place of its sequences
        self._mask = self._read_sequences()

    def _chosen(self, value: Value) -> tuple[Value, Value | None]:
        """What a value is at a real step, and at a step of padding if that differs."""
        match value:
            case Op("Select" | "SelectV2", [flag, first, second]):
                flag = peeled(flag, SPREADS)
                match flag:
                    case Op("GreaterEqual", [step, _]) if step is self._body.parameters[0]:
                        first, second = second, first
                    case _ if flag not in self._slices or flag.dtype != "bool":
                        return value, None
                if self._flag not in (None, flag):
                    raise _Tangled
                self._flag = flag
                return first, second
        return value, None

    def _read_sequences(self) -> Value | None:
        """Put the sequences batch first, and give the mask."""
        context, make, builder = self._context, self._context.make, self._context.graph.builder
        builder.name = self._scan.name
        self._sequences = {x: swapped(self._given[x], context) for x in self._slices}
        first = self._sequences[self._slices[0]]
        backwards = all(map(self._is_reversed, self._sequences.values()))
        self._reversal = first if backwards and isinstance(first, Op) else None
        whole = source_of(self._scan.inputs[0]) == source_of(Size(first, 1))
        if not whole and not self._stops_at_longest(source_of(Size(first, 1))):
            raise _Tangled
        self._whole = whole
        if self._lengths is None:
            return self._flag and self._as_matrix(self._sequences[self._flag])
        if self._reversal:  # flipped whole, the padding comes first, where it changes nothing
            first = self._reversal.inputs[0]
            for x, each in self._sequences.items():
                assert isinstance(each, Op)
                self._sequences[x] = flipped(each.inputs[0], context)
        builder.name = f"{self._scan.name.partition('/')[0]}/sequence_mask/Less"
        places = make("Range", [literal(0), builder.size(first, 1), literal(1)])
        mask = make("Less", [places, make("ExpandDims", [self._lengths, literal(1)])])
        return flipped(mask, context) if backwards else mask

    def _as_matrix(self, mask: Value) -> Value:
        match mask:
            case _ if len(mask.shape or ()) == 2 and mask.dtype == "bool":
                return mask
            case Op("ReverseV2", [inner, Literal([1])]):
                return flipped(self._as_matrix(inner), self._context)
            case Op(kind, [inner, *_]) if kind in SPREADS:
                return self._as_matrix(inner)
        raise _Tangled

    def _is_reversed(self, x: Value) -> bool:
        match x:
            case Op("ReverseSequence", [_, lengths], {"seq_dim": 1, "batch_dim": 0}):
                return peeled(lengths, ["Cast"]) is peeled(self._lengths or x, ["Cast"])
        return False

    def _stops_at_longest(self, length: Value) -> bool:
        match self._scan.inputs[0]:
            case Op("Minimum", both) if self._lengths is not None:
                for steps, longest in (both, both[::-1]):
                    match longest:
                        case Op("Maximum", [Op("Max", [lengths, _]), Literal(1)]):
                            return lengths is self._lengths and source_of(steps) == length
        return False

    def results(self) -> dict[Value, Value]:
        context, count, equals = self._context, len(self._states), dict[Value, Value]()
        for index, item in enumerate(context.items(self._scan)):
            if item is None:
                continue
            if index < count:
                equals[item] = self._last(self._states[index])
                continue
            whole = self._output(self._body.results[index])
            if self._reversal:
                again = [flipped(whole, context), self._reversal.inputs[1]]
                whole = context.make("ReverseSequence", again, self._reversal.attrs)
            # A loop that stops early is padded to the full length.
            places = [item] if self._whole else context.readers(item)
            if not self._whole and any(op.type != "Pad" for op in context.readers(item)):
                raise _Tangled
            equals |= dict.fromkeys(places, swapped(whole, context))
        origins = context.graph.builder.origins
        for scan in (scan for scan in self._scans.values() if isinstance(scan, Op)):
            origins[scan] |= origins[self._scan]
        return equals

    def _last(self, state: Value) -> Value:
        for h, step in self._cells.items():
            if state in step.before:
                return self._context.graph.builder.item(self._scan_of(h), step.before.index(state))
        raise _Tangled

    def _output(self, result: Value) -> Value:
        real, other = self._chosen(result)
        whole, inner = self._sequence(real), found.x if (found := dropped(real)) else real
        if self._mask is None:
            return whole
        if other is not None and number(other) == 0:
            if inner in self._cells:
                return whole
            make = self._context.make
            ones = make(
                "Cast", [make("ExpandDims", [self._mask, literal(2)])], {"DstT": whole.dtype}
            )
            return make("Mul", [whole, ones])
        repeats = real in self._cells and self._new.get(other) is real and not self._zeroes
        if repeats and (other in self._cells[real].before or number(self._given[other]) == 0):
            return whole
        raise _Tangled

    def _sequence(self, value: Value) -> Value:
        if value not in self._sequences:
            if value in self._cells:
                scan, builder = self._scan_of(value), self._context.graph.builder
                self._sequences[value] = builder.item(scan, len(self._cells[value].after))
            elif value in self._body.ops and (found := stepwise(value, self._context)):
                operands = {x: self._sequence(x) for x in found[0]}
                self._sequences[value] = over_time(value, operands, self._context)
            else:
                raise _Tangled
        return self._sequences[value]

    def _scan_of(self, h: Value) -> Value:
        if h not in self._scans:
            step = self._cells[h]
            xs, initial = self._sequence(step.x), [self._given[state] for state in step.before]
            self._scans[h] = scan_of(
                step, xs, initial, self._context, self._mask, zero_output=self._zeroes
            )
        return self._scans[h]
