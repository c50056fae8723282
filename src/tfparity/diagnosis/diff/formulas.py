"""Write steps as one expression, such as `relu(x + Dense(units=8)(x))`."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from tfparity import compat
from tfparity.checking.findings import show
from tfparity.diagnosis.diff.steps import Step, truncates
from tfparity.graph.simplify import definitions
from tfparity.graph.simplify.builder import OWN
from tfparity.graph.simplify.literals import integers, slices
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Input, Literal, Op, Size, Value, own_inputs
from tfparity.model.blocks import Layer

LONGEST = 400  # characters of one expression
MOST_NUMBERS = 12
INFIX = {
    "Add": "+", "Sub": "-", "Mul": "*", "RealDiv": "/", "FloorDiv": "//", "FloorMod": "%",
    "Pow": "**", "Less": "<", "LessEqual": "<=", "Greater": ">", "GreaterEqual": ">=",
    "Equal": "==", "NotEqual": "!=", "LogicalAnd": "&", "LogicalOr": "|",
}  # fmt: skip
JOINS = {"Add": "+", "Subtract": "-", "Multiply": "*"}
RENAMED = {
    "BatchMatMulV2": "matmul", "MatMul": "matmul", "Select": "tf1_where",
    "SelectV2": "where",
    "ClipByValue": "clip", "ReverseV2": "flip", "Pack": "stack", "Scan": "loop", "While": "loop",
    "StringLower": "lower", "StringUpper": "upper", "StringStrip": "strip",
    "ConcatV2": "concatenate",
}  # fmt: skip
WITH_AXES = ("Sum", "Mean", "Prod", "Max", "Min", "All", "Any", "ReverseV2", "ConcatV2", "Cumsum")
SILENT = ("Cast", "ExpandDims", "StopGradient")
# These do not bear on a layer's outputs.
IRRELEVANT = re.compile(
    r"name|trainable|dtype|seed|momentum|.*_(initializer|regularizer|constraint)"
)


def class_of(kind: str) -> Any:
    module, _, name = kind.rpartition(".")
    return getattr({"": keras.layers, "compat": compat, "ops": keras.ops}[module], name, None)


def layer_text(layer: Layer) -> str:
    """Without the settings that are defaults."""
    made = class_of(layer.kind)
    parameters = dict(inspect.signature(made).parameters) if made else {}
    if layer.kind.startswith("compat.") and made:  # it may hand settings on to Keras's class
        parameters = {**inspect.signature(made.__base__).parameters, **parameters}
    settings = dict(layer.settings)
    if settings.get("strides") == settings.get("pool_size", ()):
        del settings["strides"]
    shown = [
        f"{key}={_setting(value)}"
        for key, value in settings.items()
        if not IRRELEVANT.fullmatch(key) and value not in (None, "channels_last")
        if key in parameters and not _is_default(value, parameters[key].default)
    ]
    return f"{layer.kind}({', '.join(shown)})"


def _is_default(value: Any, default: Any) -> bool:
    return bool(value == default or (isinstance(value, tuple) and set(value) == {default}))


def _setting(value: Any) -> str:
    match value:
        case Layer():
            return layer_text(value)
        case {"class_name": kind, "config": config}:
            return layer_text(Layer(kind, config)) if class_of(kind) else str(kind)
        case list() | tuple() if value and isinstance(value[0], Layer):
            return f"[{', '.join(map(_setting, value))}]"
        case list() | np.ndarray():
            return _numbers(np.asarray(value).tolist())
    return show(value)


def _numbers(value: Any) -> str:
    if isinstance(value, list | tuple):
        shown = [*map(_numbers, value[:MOST_NUMBERS]), *["..."] * (len(value) > MOST_NUMBERS)]
        return f"[{', '.join(shown)}]"
    return show(value.decode(errors="replace") if isinstance(value, bytes) else value)


class Writer:
    """`name` says what to call an edge that the steps read from outside."""

    def __init__(self, steps: Sequence[Step], name: Callable[[Value], str | None]) -> None:
        self._layers = {edge: step.layer for step in steps for edge in step.outputs}
        self._name, self._done = name, dict[Value, str]()

    def text(self, value: Value) -> str:
        if value not in self._done:
            text = self._text(value)
            self._done[value] = text if len(text) <= LONGEST else f"{text[:LONGEST]}..."
        return self._done[value]

    def _text(self, value: Value) -> str:
        if layer := self._layers.get(value):
            return self._call(layer)
        if value not in self._layers and (name := self._name(value)):
            return name
        match value:
            case Literal(number):
                few = len(value.shape) < 2 or np.prod(value.shape) <= MOST_NUMBERS
                return _numbers(number) if few else f"constant{list(value.shape)}"
            case Size(of, axis):
                return f"shape({self._name(of) or 'x'})[{axis}]"
            case Stored(kind="constant") if np.prod(value.shape) <= MOST_NUMBERS:
                return _numbers(np.squeeze(np.asarray(value.value)).tolist())
            case Stored() | Input():
                return "weight" if value.name.endswith("resource") else value.name
        return self._op(value)

    def _call(self, layer: Layer) -> str:
        inputs = [self.text(x) for x in layer.inputs]
        if layer.kind == "Activation":
            return f"{layer.settings['activation']}({inputs[0]})"
        if layer.kind in JOINS:
            return f" {JOINS[layer.kind]} ".join(map(self._operand, layer.inputs))
        if layer.kind == "Permute" and (softmax := self._along_another_axis(layer)):
            return softmax
        given = [f"[{', '.join(inputs)}]"] if inputs[1:] else inputs
        given += [
            f"{key}={self.text(x) if isinstance(x, Op | Input) else x}"
            for key, x in layer.arguments.items()
            if isinstance(x, Op | Input) or (x is True and key != "training")
        ]
        return f"{layer_text(layer)}({', '.join(given)})"

    def _along_another_axis(self, layer: Layer) -> str | None:
        """TensorFlow swaps the axis of a softmax with the last one, and back."""
        inner = self._layers.get(layer.inputs[0])
        first = inner and inner.inputs and self._layers.get(inner.inputs[0])
        if not inner or not first or first.kind != "Permute" or first.settings != layer.settings:
            return None
        name, axis = str(inner.settings.get("activation")), layer.settings["dims"][-1]
        return f"{name}({self.text(first.inputs[0])}, axis={axis})" if "softmax" in name else None

    def _operand(self, value: Value) -> str:
        text = self.text(value)
        flat = re.sub(r"\[[^][]*\]", "", text)
        while flat != (flat := re.sub(r"\([^()]*\)", "", flat)):
            pass
        return f"({text})" if " " in flat else text

    def _op(self, op: Op) -> str:
        match op:
            case Op(_, [x]) if truncates(op):
                return f"trunc({self.text(x)})"
            case Op(kind, [x, *_]) if kind in SILENT:
                return self.text(x)
            case Op("Less", [places, lengths]) if _counts_up(places):
                return f"sequence_mask({self.text(lengths)})"
            case Op("Mul", [x, Op("Rsqrt", [Op("Maximum", [Op("Sum", [squares, axes]), _])])]) if (
                isinstance(squares, Op) and (squares.type, squares.inputs) == ("Square", (x,))
            ):
                return f"l2_normalize({self.text(x)}, axis={self.text(axes)})"
            case Op(kind, [x, y]) if kind in INFIX:
                return f"{self._operand(x)} {INFIX[kind]} {self._operand(y)}"
            case Op("Neg", [x]):
                return f"-{self._operand(x)}"
            case Op("Item", [source], {"index": index}):
                return f"{self.text(source)}[{index}]"
            case Op("StridedSlice", [x, *bounds], attrs) if index := slices(attrs, *bounds):
                return f"{self._operand(x)}[{', '.join(map(_index, index))}]"
        given = [self.text(x) for x in own_inputs(op)]
        if op.type in WITH_AXES:
            given[-1] = f"axis={given[-1]}"
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"V\d$", "", op.type)).lower()
        return f"{RENAMED.get(op.type, name)}({', '.join([*given, *_attributes(op)])})"


def _counts_up(value: Value) -> bool:
    numbers = integers(value)
    if numbers is None:
        return isinstance(value, Op) and value.type == "Range"
    return len(numbers) > 1 and numbers == tuple(range(len(numbers)))


def _attributes(op: Op) -> Iterator[str]:
    defaults: Mapping[str, Any] = op.attrs if op.type in OWN else definitions.defaults(op.type)
    for key, value in op.attrs.items():
        if key not in ("keep_dims", "dtype") and value != defaults.get(key):
            yield f"{key}={_numbers(value)}"


def _index(index: Any) -> str:
    if not isinstance(index, slice):
        return "..." if index is ... else str(index)
    start, stop = ("" if end is None else end for end in (index.start, index.stop))
    return f"{start}:{stop}" + (f":{index.step}" if index.step else "")
