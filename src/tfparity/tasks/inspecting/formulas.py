"""Write a generic block's ops as formulas, for a person to read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from tfparity.graph.simplify import definitions
from tfparity.graph.simplify.builder import OWN
from tfparity.graph.simplify.literals import slices
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Body, Input, Literal, Op, Size, Value, own_inputs

INFIX = {
    "Add": "+", "Sub": "-", "Mul": "*", "RealDiv": "/", "FloorDiv": "//", "FloorMod": "%",
    "Pow": "**", "Less": "<", "LessEqual": "<=", "Greater": ">", "GreaterEqual": ">=",
    "Equal": "==", "NotEqual": "!=", "LogicalAnd": "&", "LogicalOr": "|",
}  # fmt: skip
BESIDE_THE_POINT = frozenset({"seed", "seed2", "states", "sequences", "num", "element_dtype"})
LONGEST_PART = 48  # characters; a longer part gets a name and a line
MOST_SHOWN = 64  # elements of a constant


def formula(ops: Sequence[Op], outputs: Sequence[Value], names: Mapping[Value, str]) -> list[str]:
    """Lines that end in the outputs. `names` are those of the inputs."""
    return _Writer(names).lines(ops, outputs)


class _Writer:
    def __init__(self, names: Mapping[Value, str]) -> None:
        self._texts, self._numbers = dict(names), count(1)
        self._bare: set[Value] = set()  # those that need brackets as operands

    def lines(self, ops: Sequence[Op], results: Sequence[Value]) -> list[str]:
        read = list(results)
        live = set(read)
        for op in (op for op in reversed(ops) if op in live):
            read += (own := _logistic_loss(op) or op.inputs)
            live.update(x.of if isinstance(x, Size) else x for x in own)
        uses, lines = Counter(x.of if isinstance(x, Size) else x for x in read), []
        for op in filter(live.__contains__, ops):
            text, inside = self._call(op), self._bodies(op)
            is_short = len(text) <= LONGEST_PART or op in results
            if op.type == "Item" or (uses[op] == 1 and is_short and not inside):
                self._texts[op] = text
                self._bare.update([op] if op.type in INFIX and not _logistic_loss(op) else ())
            else:
                self._texts[op] = f"t{next(self._numbers)}"
                lines += [f"{self._texts[op]} = {text}", *inside]
        return [*lines, ", ".join(map(self._text, results))]

    def _bodies(self, op: Op) -> list[str]:
        lines = []
        for key, body in op.attrs.items():
            if isinstance(body, Body):
                *steps, last = self.lines(body.ops, body.results)
                lines.append(f"  {key}({', '.join(each.name for each in body.parameters)}):")
                lines += [f"    {line}" for line in (*steps, f"return {last}")]
        return lines

    def _call(self, op: Op) -> str:
        match op:
            case _ if both := _logistic_loss(op):
                labels, logits = map(self._text, both)
                return f"sigmoid_cross_entropy(labels={labels}, logits={logits})"
            case Op("Fill", [_, Literal(same)]) if op.shape and same in (0, 1):
                return f"{'ones' if same else 'zeros'}({self._text(op.inputs[0])})"
            case Op("Item", [source], {"index": index}):
                return f"{self._text(source)}[{index}]"
            case Op("Pack", parts, {"axis": 0}):
                return f"[{', '.join(map(self._text, parts))}]"
            case Op("StridedSlice", [x, *bounds], attrs) if index := slices(attrs, *bounds):
                return f"{self._operand(x)}[{', '.join(map(_index, index))}]"
            case Op(kind, [a, b]) if kind in INFIX:
                return f"{self._operand(a)} {INFIX[kind]} {self._operand(b)}"
        usual = {} if op.type in OWN else definitions.defaults(op.type)
        given = [self._text(x) for x in own_inputs(op)]
        given += [
            f"{key}={value!r}"
            for key, value in op.attrs.items()
            if not isinstance(value, Body) and key not in BESIDE_THE_POINT
            if key not in usual or value != usual[key]
        ]
        return f"{op.type}({', '.join(given)})"

    def _operand(self, value: Value) -> str:
        return f"({self._text(value)})" if value in self._bare else self._text(value)

    def _text(self, value: Value) -> str:
        match value:
            case _ if value in self._texts:
                return self._texts[value]
            case Literal(known):
                return _numbers(np.asarray(known, object if value.dtype == "string" else None))
            case Size(x, axis):
                return f"{self._operand(x)}.shape[{axis}]"
            case Stored(kind="constant") if (
                array := value.value
            ) is not None and array.size <= MOST_SHOWN:
                return _numbers(array)
            case Stored():
                return f"{value.name}{list(value.shape)}"
        return value.name if isinstance(value, Input | Op) else ""


def _logistic_loss(op: Op) -> tuple[Value, Value] | None:
    """The labels and the logits, for the nine ops of `sigmoid_cross_entropy_with_logits`."""
    match op:
        case Op("Add", [Op("Sub", [Op("SelectV2", [_, x, _]), Op("Mul", both)]), Op("Log1p")]):
            return (both[both[0] is x], x) if x in both else None
    return None


def _numbers(array: Any) -> str:
    if array.ndim:
        return f"[{', '.join(_numbers(np.asarray(row, array.dtype)) for row in array)}]"
    item = array[()]
    return repr(item.decode(errors="replace")) if isinstance(item, bytes) else str(item)


def _index(each: Any) -> str:
    if not isinstance(each, slice):
        return "..." if each is ... else str(each)
    start, stop = ("" if bound is None else bound for bound in (each.start, each.stop))
    return f"{start}:{stop}" + (f":{each.step}" if each.step else "")
