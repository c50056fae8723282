"""Write some ops as the statements of a function, with their branches and loops."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import replace

from tfparity.emitting import spellings
from tfparity.emitting.code import (
    Code,
    Line,
    Name,
    call,
    code,
    flat,
    joined,
    mapped,
    mentions,
    of,
    returning,
    snake,
    statement,
)
from tfparity.emitting.surroundings import Surroundings, is_long
from tfparity.graph.simplify.literals import array_of
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Body, Input, Literal, Mode, Op, Size, Value, walk

type Known = dict[Value, Code]
LONGEST_EXPRESSION = 64
NOUNS = {
    "MatMul": "product", "BatchMatMulV2": "product", "Mul": "scaled", "Add": "total",
    "Sum": "total", "Sub": "difference", "RealDiv": "ratio", "Softmax": "shares", "Max": "largest",
    "Min": "smallest", "Reshape": "reshaped", "Transpose": "transposed", "ConcatV2": "joined",
    "GatherV2": "picked", "StridedSlice": "part", "Slice": "part", "Split": "part",
    "SplitV": "part", "Unpack": "part", "Sigmoid": "gate", "Cast": "values", "Pack": "shape",
    "Greater": "above", "GreaterEqual": "above", "Less": "below", "LessEqual": "below",
    "RandomUniform": "noise", "RandomStandardNormal": "noise", "Fill": "filled",
    "ExpandDims": "expanded", "Squeeze": "squeezed", "SelectV2": "chosen", "Select": "chosen",
    "Rsqrt": "scale", "ByMode": "result", "Cond": "result", "Scan": "state", "While": "state",
    "SparseTensorDenseMatMul": "product",
    "SoftmaxCrossEntropyWithLogits": "losses", "SparseSoftmaxCrossEntropyWithLogits": "losses",
}  # fmt: skip
# The names that TensorFlow gives to ops by itself, beside those of their types.
AUTOMATIC = re.compile(
    r"add|bias_add|truediv|div|concat|stack|unstack|zeros|ones|matmul|gather|merge|exit|identity"
    r"|embedding_lookup|random_\w+|tensordot|select|tensor_array\w*|\w*cross_entropy\w*|value|while"
)


def hint(value: Value) -> str:
    """A name for a value: its author's, or else a word for what it is."""
    match value:
        case Size(_, axis):
            return "size" if axis else "rows"
        case Op("Item", [source]):
            return hint(source)
        case Op(kind, name=name):
            own = re.sub(r"_\d+$", "", snake(name.rpartition("/")[2]))
            automatic = AUTOMATIC.fullmatch(own) or snake(kind).startswith(own)
            return NOUNS.get(kind, snake(kind)) if automatic else own
    own = snake(getattr(value, "name", "value").partition(":")[0].rpartition("/")[2])
    return "weight" if own.startswith("variable") else re.sub(r"^slice_\d+$", "row", own)


class Speller:
    """`outside` gives the code for an array, a setting or a table, which the caller holds."""

    def __init__(
        self, surroundings: Surroundings, outside: Callable[[Value], Code], *, raw: bool = False
    ) -> None:
        self._surroundings, self._outside, self._raw = surroundings, outside, raw

    def body(
        self,
        results: Sequence[Value],
        known: Known,
        writes: Sequence[Op] = (),
        mode: Mode | None = None,
    ) -> list[Line]:
        """The statements that work out `results`, do `writes` in training, and return."""
        # Nothing reads the writes' sum, so only the writes themselves are left of it.
        in_training = Op("ByMode", (Literal(0, "int32"), Op("AddN", tuple(writes))))
        lines = self._lines([*results, *[in_training] * bool(writes)], known, mode)
        return tidied([*lines, returning(self._ranked(value, known) for value in results)])

    def _ranked(self, value: Value, known: Known) -> Code:
        """Keras has no tensors of unknown rank."""
        rank, tensor = self._surroundings.ranks.get(value), self._tensor(value, known)
        return tensor if rank is None else call("tf.ensure_shape", tensor, (None,) * rank)

    def statements(self, results: Sequence[Value], known: Known) -> tuple[list[Line], list[Name]]:
        """The statements that work out `results`, and the variables that then hold them."""
        lines = self._lines(results, known, None)
        names = [known[value].names[0] for value in results]
        return tidied([*lines, returning(names * 2)])[:-1], names  # what is read twice keeps a name

    def _read(self, value: Value, known: Known, label: str = "value") -> Code:
        if value in known:
            return known[value]
        if not isinstance(value, Literal):
            return self._outside(value)
        is_data = label == "values" or is_long(value.value)
        return self._tensor(value, known) if is_data else of(value.value, label)

    def _tensor(self, value: Value, known: Known) -> Code:
        if isinstance(value, Literal):
            return self._surroundings.array(array_of(value), "values", value.dtype)
        if isinstance(value, Stored) and value not in known and value.kind != "constant":
            return call("ops.convert_to_tensor", self._outside(value))
        return spellings.tensor(value, lambda x, label: self._read(x, known, label))

    def _lines(self, results: Iterable[Value], known: Known, mode: Mode | None) -> list[Line]:
        """`known` gains what is worked out. What one mode alone needs is left to its branch."""
        results = list(results)
        order = walk(results, known, mode)
        if mode is None:
            both = set(walk(results, known, "inference")) & set(walk(results, known, "training"))
            order = [value for value in order if value in both]
        sides: dict[Mode, Known] = {"inference": {}, "training": {}}
        lines = []
        for value in order:
            match value:
                case Op("ByMode", both_sides) if mode:
                    known[value] = self._side(both_sides[mode == "training"], known)
                case Op("ByMode"):
                    lines += self._by_mode(value, known, sides)
                case Op("Item", [source], {"index": index}):
                    known[value] = of(known[source].names[index])
                case Op("Scan" | "While" | "Cond"):
                    spell = {"Scan": self._scan, "While": self._while, "Cond": self._cond}
                    lines += spell[value.type](value, known, mode)
                case Op():
                    lines.append(self._op(value, known))
                case Size(x, axis):
                    size = code(t"ops.shape({self._read(x, known)})[{axis:axis}]")
                    lines.append(Line(self._named(value, known), size))
        return lines

    def _named(self, value: Value, known: Known) -> tuple[Name, ...]:
        count = len(value.results) if isinstance(value, Op) else 0
        names = tuple(Name(hint(value), fixed=count > 1) for _ in range(count or 1))
        known[value] = joined(names)
        return names

    def _op(self, op: Op, known: Known) -> Line:
        def read(value: Value, label: str) -> Code:
            return self._read(value, known, label)

        if op.type == "Lookup":
            found = code(t"{self._outside(op)}.lookup({read(op.inputs[0], 'value')})")
        elif spellings.is_size_list(op):
            found = of(tuple(read(size, "size") for size in op.inputs))
        elif not self._raw and (entropy := spellings.cross_entropy(op, read)):
            return Line(self._named(op, known)[:1], entropy)
        else:
            plain = (spellings.in_keras, spellings.in_tensorflow)
            ways = [spellings.with_state, spellings.subscript, *(() if self._raw else plain)]
            spelled = next(filter(None, (way(op, read) for way in ways)), None)
            found = spelled or spellings.raw(op, read, self._surroundings.listed)
            if op.shape and (self._raw or op.type.startswith("TensorList")):
                found = call("tf.ensure_shape", found, op.shape)
        found = code(t"{found}[0]") if len(op.results) == 1 else found
        return Line(self._named(op, known), found, kind="write" if spellings.writes(op) else "")

    def _side(self, value: Value, known: Known) -> Code:
        """A branch hands on a weight's value, and not the weight."""
        return self._tensor(value, known) if isinstance(value, Stored) else self._read(value, known)

    def _by_mode(self, op: Op, known: Known, sides: dict[Mode, Known]) -> list[Line]:
        (name,), branches = self._named(op, known), []
        for mode, value in zip(sides, op.inputs, strict=True):
            own = sides[mode] = known | sides[mode]
            branches.append(
                [*self._lines([value], own, mode), Line((name,), self._side(value, own))]
            )
        inference, training = branches
        if len(inference) == len(training) == 1:
            either = code(t"({training[0].code} if training else {inference[0].code})")
            return [Line((name,), either)]
        return [statement(t"if training:", *training), statement(t"else:", *inference)]

    def _function(
        self, wish: str, body: Body, known: Known, mode: Mode | None, own: Sequence[Name] = ()
    ) -> tuple[Name, Line]:
        name = Name(wish, fixed=True)
        inside = known | dict(zip(body.parameters, map(of, own), strict=True))
        lines = self._lines(body.results, inside, mode)
        results = [self._tensor(value, inside) for value in body.results]
        lines.append(returning([(*results,)] if wish == "step" and not results[1:] else results))
        return name, statement(t"def {name}({joined(own)}):", *lines)

    def _cond(self, op: Op, known: Known, mode: Mode | None) -> list[Line]:
        then, first = self._function("if_true", op.attrs["then"], known, mode)
        otherwise, second = self._function("if_false", op.attrs["otherwise"], known, mode)
        chosen = call("ops.cond", self._read(op.inputs[0], known), then, otherwise)
        return [first, second, Line(self._named(op, known), chosen)]

    def _while(self, op: Op, known: Known, mode: Mode | None) -> list[Line]:
        body = op.attrs["body"]
        states = [Name("state", fixed=True) for _ in body.parameters]
        goes_on, first = self._function("goes_on", op.attrs["condition"], known, mode, states)
        step, second = self._function("step", body, known, mode, states)
        initial = [self._tensor(value, known) for value in op.inputs[: op.attrs["states"]]]
        loop = call("tf.while_loop", goes_on, step, (*initial,), (*_invariants(body.parameters),))
        loop = loop if initial[1:] else code(t"keras.tree.flatten({loop})[0]")
        return [first, second, Line(self._named(op, known), loop)]

    def _scan(self, op: Op, known: Known, mode: Mode | None) -> list[Line]:
        body, count, axis = op.attrs["body"], op.attrs["states"], op.attrs["axis"]
        steps, step, i = self._read(op.inputs[0], known), Name("step", True), Name("i", True)
        states = [Name("state", fixed=True) for _ in range(count)]
        lists = [Name("outputs", fixed=True) for _ in body.results[count:]]
        inside, lines = known | dict(zip(body.parameters, map(of, [i, *states]), strict=False)), []
        for each, sequence in zip(
            body.parameters[1 + count :], op.inputs[1 + count :], strict=False
        ):
            row = call("ops.take", self._tensor(sequence, known), i, axis=axis)
            lines.append(Line(self._named(each, inside), row))
        lines += self._lines(body.results, inside, mode)
        results = [self._tensor(value, inside) for value in body.results]
        written = [
            code(t"{a}.write({i}, {b})") for a, b in zip(lists, results[count:], strict=True)
        ]
        lines.append(returning([code(t"{i} + 1"), *results[:count], *written]))

        initial = [code(t"0"), *(self._tensor(x, known) for x in op.inputs[1 : 1 + count])]
        initial += [call("tf.TensorArray", each.dtype, steps) for each in body.results[count:]]
        shapes = _invariants(body.parameters[: 1 + count]) + [code(t"None")] * len(lists)
        number, last = Name("number", fixed=True), self._named(op, known)
        goes_on = code(t"(lambda {number}, *_: {number} < {steps})")
        loop = call(
            "tf.while_loop", goes_on, step, (*initial,), (*shapes,), maximum_iterations=steps
        )
        filled = [Name("steps", fixed=True) for _ in lists]
        found = [statement(t"def {step}({joined([i, *states, *lists])}):", *lines)]
        found.append(Line((Name("_", fixed=True), *last[:count], *filled), loop))
        for name, rows in zip(last[count:], filled, strict=True):
            stacked = code(t"{rows}.stack()")
            found.append(Line((name,), call("ops.swapaxes", stacked, 0, 1) if axis else stacked))
        return found


def _invariants(states: Sequence[Input | Stored]) -> list[Code]:
    return [call("tf.TensorShape", None if x.shape is None else list(x.shape)) for x in states]


def tidied(lines: list[Line]) -> list[Line]:
    """Without the statements that nothing reads, and with short ones put where they are read."""
    while True:
        reads = Counter(mentions(lines))
        fewer = _live(lines, reads)
        if len(list(flat(fewer))) == len(list(flat(lines))):
            assigned = Counter(name for line in flat(lines) for name in line.targets)
            return _nested(fewer, {n for n, count in reads.items() if count == assigned[n] == 1})
        lines = fewer


def _live(lines: Sequence[Line], reads: Counter[Name]) -> list[Line]:
    kept = []
    for line in lines:
        targets = tuple(name if reads[name] else Name("_", fixed=True) for name in line.targets)
        is_read = any(reads[name] for name in line.targets)
        if is_read or not targets or line.kind == "write":
            body = _live(line.body, reads)
            if line.body and not body and line.code.parts == ("else:",):
                continue
            body = body or [statement(t"pass")] * bool(line.body)
            kept.append(replace(line, targets=targets if is_read else (), body=tuple(body)))
    return kept


def _nested(lines: Sequence[Line], once: set[Name]) -> list[Line]:
    done: list[Line] = []
    for line in lines:
        line = replace(line, body=tuple(_nested(line.body, once)))
        for name in reversed(line.code.names) if not line.body else ():
            maker = next((each for each in reversed(done) if each.targets == (name,)), None)
            if name not in once or maker is None:
                continue
            if any(each.kind == "write" for each in flat(done[done.index(maker) :])):
                continue  # it may read a variable as it was before that
            is_all = len(line.code.parts) <= 2 + line.code.parts.count("")
            if is_all or line.code.length + maker.code.length <= LONGEST_EXPRESSION:
                done.remove(maker)
                line = _with(line, name, maker.code)
        done.append(line)
    return done


def _with(line: Line, name: Name, expression: Code) -> Line:
    return mapped(line, lambda part: ("(", *expression.parts, ")") if part is name else (part,))
