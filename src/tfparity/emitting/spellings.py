"""How each op is written: in `keras.ops` where that has it, and otherwise in TensorFlow."""

import inspect
import keyword
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfparity.emitting.code import Code, call, code, joined, of, symbol
from tfparity.errors import InputError
from tfparity.graph.simplify import definitions
from tfparity.graph.simplify.values import Literal, Op, Value

# Gives the code of an operand, with a label for it if it is a literal. "values" asks for a tensor.
type Read = Callable[[Value, str], Code]

OPERATORS = {
    "Add": "+", "Sub": "-", "Mul": "*", "RealDiv": "/", "FloorDiv": "//", "FloorMod": "%",
    "Pow": "**", "Less": "<", "LessEqual": "<=", "Greater": ">", "GreaterEqual": ">=",
    "LogicalAnd": "&", "LogicalOr": "|",
}  # fmt: skip
# These take the op's inputs in their order, and nothing else.
FUNCTIONS = {
    "Abs": "abs", "Acos": "arccos", "Asin": "arcsin", "Atan": "arctan", "Atan2": "arctan2",
    "BroadcastTo": "broadcast_to", "Ceil": "ceil", "ClipByValue": "clip", "Cos": "cos",
    "Cosh": "cosh", "DivNoNan": "divide_no_nan", "Elu": "elu", "Equal": "equal", "Erf": "erf",
    "Exp": "exp", "ExpandDims": "expand_dims", "Expm1": "expm1", "Floor": "floor",
    "IsFinite": "isfinite", "IsInf": "isinf", "IsNan": "isnan", "Log": "log", "Log1p": "log1p",
    "LogSoftmax": "log_softmax", "LogicalNot": "logical_not", "Maximum": "maximum",
    "Minimum": "minimum", "NotEqual": "not_equal", "OnesLike": "ones_like",
    "Reciprocal": "reciprocal", "Relu": "relu", "Relu6": "relu6", "Reshape": "reshape",
    "Rint": "round", "Round": "round", "Rsqrt": "rsqrt", "SelectV2": "where", "Selu": "selu",
    "Sigmoid": "sigmoid", "Sign": "sign", "Sin": "sin", "Sinh": "sinh", "Slice": "slice",
    "Softmax": "softmax", "Softplus": "softplus", "Softsign": "softsign", "Sqrt": "sqrt",
    "Square": "square", "StopGradient": "stop_gradient", "Tan": "tan", "Tanh": "tanh",
    "Tile": "tile", "Transpose": "transpose", "ZerosLike": "zeros_like", "Pad": "pad",
}  # fmt: skip
REDUCTIONS = {"Sum", "Mean", "Max", "Min", "Prod", "All", "Any"}
RANDOM = {
    "RandomUniform": "uniform",
    "RandomStandardNormal": "normal",
    "TruncatedNormal": "truncated_normal",
}
WRITES = {"Assign": "assign", "AssignAdd": "assign_add", "AssignSub": "assign_sub"}
# TensorFlow's functions that take the op's inputs in their order, and these attributes.
TF_FUNCTIONS: dict[str, tuple[str, ...]] = {
    "ExpandDims": ("expand_dims",),  # these four for text, which `keras.ops` does not take
    "Reshape": ("reshape",),
    "Equal": ("equal",),
    "NotEqual": ("not_equal",),
    "GatherNd": ("gather_nd",),
    "ScatterNd": ("scatter_nd",),
    "Where": ("where",),
    "DepthToSpace": ("nn.depth_to_space", "block_size", "data_format"),
    "SpaceToDepth": ("nn.space_to_depth", "block_size", "data_format"),
    "SpaceToBatchND": ("space_to_batch",),
    "BatchToSpaceND": ("batch_to_space",),
    "LRN": ("nn.local_response_normalization", "depth_radius", "bias", "alpha", "beta"),
    "MatrixBandPart": ("linalg.band_part",),
    "MatrixDiagPart": ("linalg.diag_part",),
    "SegmentSum": ("math.segment_sum",),
    "SegmentMean": ("math.segment_mean",),
    "UnsortedSegmentSum": ("math.unsorted_segment_sum",),
    "SparseSegmentSum": ("sparse.segment_sum",),
    "SparseSegmentMean": ("sparse.segment_mean",),
    "ReverseSequence": ("reverse_sequence",),
    "StringToHashBucketFast": ("strings.to_hash_bucket_fast", "num_buckets"),
    "StringLower": ("strings.lower",),
    "TopKV2": ("math.top_k", "sorted"),
    "Unique": ("unique", "out_idx"),
}
# The arguments that `tf.raw_ops` calls otherwise than the op's definition does.
RENAMED = {
    "squeeze_dims": "axis", "reduction_indices": "axis", "dim": "axis", "split_dim": "axis",
    "t": "x", "e": "y", "input": "condition",
}  # fmt: skip
SEEDS = code(t"self.seed_generator")


def draws(op: Op) -> bool:
    return op.type in RANDOM


def writes(op: Op) -> bool:
    return op.type in WRITES


def in_keras(op: Op, read: Read) -> Code | None:
    """None if `keras.ops` has nothing for this op, or nothing for these settings."""
    if "string" in (op.dtype, *(value.dtype for value in op.inputs)):
        return None
    return _arrangement(op, read) or _arithmetic(op, read) or _network(op, read)


def _arithmetic(op: Op, read: Read) -> Code | None:
    match op:
        case Op(kind, [a, b]) if kind in OPERATORS and not _is_list(a) and not _is_list(b):
            label = "factor" if kind == "Mul" else "value"
            return code(t"({joined([read(a, label), read(b, label)], f' {OPERATORS[kind]} ')})")
        case Op(kind, [a, b]) if kind in OPERATORS:
            left, right = (tensor(value, read) for value in (a, b))
            return code(t"({joined([left, right], f' {OPERATORS[kind]} ')})")
        case Op("Neg", [x]) if not _is_list(x):
            return code(t"(-{read(x, 'value')})")
        case Op("AddN", terms):
            return code(t"({joined([read(x, 'value') for x in terms], ' + ')})")
        case Op("SquaredDifference", [a, b]):
            return code(t"ops.square({read(a, 'value')} - {read(b, 'value')})")
        case Op("L2Loss", [x]):
            return code(t"(ops.sum(ops.square({read(x, 'value')})) / 2)")
        case Op("ExpandDims", [x, Literal([axis])]):
            return call("ops.expand_dims", tensor(x, read), axis)
        case Op(kind, [x, *others]) if kind in FUNCTIONS:
            labels = {"Reshape": "shape", "Transpose": "axes", "ExpandDims": "axis"}
            rest = (read(each, labels.get(kind, "value")) for each in others)
            return call(f"ops.{FUNCTIONS[kind]}", tensor(x, read), *rest)
        case Op(kind, [x, Literal(axis)], attrs) if kind in REDUCTIONS and axis != ():
            settings = {"axis": _axes(axis, x), "keepdims": attrs["keep_dims"] or None}
            return call(f"ops.{kind.lower()}", read(x, "value"), **_given(settings))
        case Op("ArgMax" | "ArgMin" as kind, [x, Literal(axis)]):
            found = call(f"ops.{kind.lower()}", read(x, "value"), axis=_axes(axis, x))
            return found if op.dtype == "int32" else call("ops.cast", found, op.dtype)
        case Op("Cast", [x]):
            return call("ops.cast", tensor(x, read), op.dtype)
        case Op("Cumsum", [x, Literal(axis)], {"exclusive": False, "reverse": False}):
            return call("ops.cumsum", read(x, "value"), axis=axis)
        case Op("Select", [flags, a, b]) if flags.shape is not None and op.shape is not None:
            chosen = read(flags, "value")
            if 0 < len(flags.shape) < len(op.shape):  # TF1's `where` picks rows
                chosen = call("ops.reshape", chosen, (-1, *[1] * (len(op.shape) - 1)))
            return call("ops.where", chosen, read(a, "value"), read(b, "value"))
    return None


def _arrangement(op: Op, read: Read) -> Code | None:
    def each(values: Sequence[Value]) -> list[Code]:
        return [tensor(value, read) for value in values]

    match op:
        case Op("Identity", [x]):
            return tensor(x, read)
        case Op(kind, [x, Literal([])]) if kind in REDUCTIONS:
            return tensor(x, read)
        case Op("Reshape", [x, _], shape=[_]) if len(x.shape or ()) == 1:
            return tensor(x, read)
        case Op("Reshape", [x, Op("Pack", sizes)]) if shape := _with_one_open(sizes):
            return call("ops.reshape", read(x, "value"), of(shape, "shape"))
        case Op("ConcatV2", [*parts, Literal(axis)]):
            return call("ops.concatenate", each(parts), axis=_axes(axis, op))
        case Op("Pack", parts, {"axis": axis}):
            stacked = [read(part, "size") for part in parts]
            return call("ops.stack", stacked, **_given({"axis": axis or None}))
        case Op("Unpack", [x], {"axis": axis, "num": count}):
            return call("ops.unstack", read(x, "value"), count, axis=axis)
        case Op("Split", [Literal(axis), x], {"num_split": count}):
            return call("ops.split", read(x, "value"), count, axis=_axes(axis, x))
        case Op("SplitV", [x, Literal(sizes), Literal(axis)]) if min(sizes[:-1], default=-1) > 0:
            cuts = [sum(sizes[:i]) for i in range(1, len(sizes))]
            return call("ops.split", read(x, "value"), cuts, axis=_axes(axis, x))
        case Op("Squeeze", [x], {"squeeze_dims": axes}):
            settings = {"axis": axes[0] if len(axes) == 1 else axes or None}
            return call("ops.squeeze", read(x, "value"), **_given(settings))
        case Op("ReverseV2", [x, Literal(axes)]):
            return call("ops.flip", read(x, "value"), axis=axes[0] if len(axes) == 1 else axes)
        case Op("MirrorPad", [x, Literal(widths)], {"mode": mode}):
            return call("ops.pad", read(x, "value"), widths, mode=mode.lower())
        case Op("PadV2", [x, Literal(widths), Literal(filler)]):
            return call("ops.pad", read(x, "value"), widths, constant_values=filler)
        case Op("Fill", [shape, Literal(0 | 1 as filler)]):
            return call(f"ops.{'ones' if filler else 'zeros'}", read(shape, "shape"), **_typed(op))
        case Op("Fill", [shape, filler]):
            return call("ops.full", read(shape, "shape"), read(filler, "value"), dtype=op.dtype)
        case Op("Range", [Literal(0), stop, Literal(1)]):
            return call("ops.arange", read(stop, "size"), dtype=op.dtype)
        case Op("Range", bounds):
            return call("ops.arange", *(read(x, "value") for x in bounds), dtype=op.dtype)
        case Op("Gather", [table, ids]):
            return call("ops.take", tensor(table, read), read(ids, "indices"), axis=0)
        case Op("GatherV2", [table, ids, Literal(axis)], attrs) if not attrs.get("batch_dims"):
            return call("ops.take", tensor(table, read), read(ids, "indices"), axis=axis)
        case Op("OneHot", [ids, Literal(depth), Literal(1), Literal(0)], {"axis": -1}):
            return call("ops.one_hot", read(ids, "value"), of(depth, "depth"), **_typed(op))
    return None


def _network(op: Op, read: Read) -> Code | None:
    def turned(value: Value, turn: bool) -> Code:
        matrix = read(value, "value")
        if turn and len(value.shape or ()) == 2:
            return call("ops.transpose", matrix)
        return call("ops.swapaxes", matrix, -1, -2) if turn else matrix

    match op:
        case Op("MatMul", [a, b], {"transpose_a": left, "transpose_b": right}) | Op(
            "BatchMatMul" | "BatchMatMulV2", [a, b], {"adj_x": left, "adj_y": right}
        ):
            return call("ops.matmul", turned(a, left), turned(b, right))
        case Op("Einsum", operands, {"equation": equation}):
            return call("ops.einsum", equation, *(read(x, "value") for x in operands))
        case Op(
            "MaxPool" | "AvgPool" | "MaxPool3D" | "AvgPool3D" as kind,
            [x],
            {"ksize": [1, *size, 1], "strides": [1, *steps, 1], "padding": "SAME" | "VALID" as pad},
        ):
            function = "ops.max_pool" if kind.startswith("Max") else "ops.average_pool"
            return call(function, read(x, "value"), (*size,), (*steps,), padding=pad.lower())
        case Op("LeakyRelu", [x], {"alpha": slope}):
            return call("ops.leaky_relu", read(x, "value"), negative_slope=slope)
        case Op(
            "Conv2D" | "Conv3D" | "DepthwiseConv2dNative" as kind,
            [x, kernel],
            {"data_format": "NHWC" | "NDHWC", "padding": "SAME" | "VALID" as padding} as attrs,
        ):
            spans = {"strides": attrs["strides"][1:-1], "dilation_rate": attrs["dilations"][1:-1]}
            settings = {key: sizes for key, sizes in spans.items() if set(sizes) != {1}}
            function = "ops.conv" if kind.startswith("Conv") else "ops.depthwise_conv"
            both = read(x, "value"), read(kernel, "value")
            return call(function, *both, padding=padding.lower(), **settings)
    return None


def with_state(op: Op, read: Read) -> Code | None:
    """Draws and writes, which go through the layer's own seeds and weights."""
    if draws(op):
        shape = read(op.inputs[0], "shape")
        return call(f"keras.random.{RANDOM[op.type]}", shape, **_typed(op), seed=SEEDS)
    if writes(op):
        variable, value = (read(x, "value") for x in op.inputs)
        return code(t"{variable}.{symbol(WRITES[op.type])}({value})")
    return None


def cross_entropy(op: Op, read: Read) -> Code | None:
    """The first result of a fused cross-entropy. The second is only its gradient."""
    sparse = {"SoftmaxCrossEntropyWithLogits": "", "SparseSoftmaxCrossEntropyWithLogits": "sparse_"}
    if op.type not in sparse:
        return None
    logits, labels = (read(x, "value") for x in op.inputs)
    match op.inputs[0]:
        case Op("Softmax" | "Sigmoid", shape=[_, classes]):  # Keras would reach for its logits
            truth = call("ops.one_hot", labels, classes) if sparse[op.type] else labels
            return code(t"(-ops.sum({truth} * ops.log_softmax({logits}), axis=-1))")
    return call(f"ops.{sparse[op.type]}categorical_crossentropy", labels, logits, from_logits=True)


def subscript(op: Op, read: Read) -> Code | None:
    """A strided slice, as Python writes it."""
    if op.type != "StridedSlice":
        return None
    x, *bounds = op.inputs
    starts, stops, steps = (_elements(bound) for bound in bounds)
    if starts is None or stops is None or steps is None:
        return None
    masks = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
    items, nothing = [], Code(("",))
    for i, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        dots, new, single, from_start, to_end = (op.attrs[f"{m}_mask"] >> i & 1 for m in masks)
        if dots or new:
            items.append(code(t"...") if dots else code(t"None"))
        elif single:
            items.append(read(start, "index"))
        else:
            ends = [nothing if from_start else read(start, "start")]
            ends += [nothing if to_end else read(stop, "stop")]
            ends += [] if isinstance(step, Literal) and step.value == 1 else [read(step, "step")]
            items.append(joined(ends, ":"))
    while len(items) > 1 and items[-1].parts == ("", ":", "") and not op.attrs["ellipsis_mask"]:
        items.pop()
    return code(t"{tensor(x, read)}[{joined(items or [code(t'...')])}]")


def in_tensorflow(op: Op, read: Read) -> Code | None:
    if op.type == "SparseTensorDenseMatMul":
        *parts, dense = (tensor(x, read) for x in op.inputs)
        turned = {key: True for key in ("adjoint_a", "adjoint_b") if op.attrs[key]}
        matrix = call("tf.SparseTensor", *parts)
        return call("tf.sparse.sparse_dense_matmul", matrix, dense, **turned)
    if op.type not in TF_FUNCTIONS:
        return None
    function, *keys = TF_FUNCTIONS[op.type]
    settings = {key: op.attrs[key] for key in keys if op.attrs.get(key, "NHWC") != "NHWC"}
    if op.type == "ReverseSequence":
        settings = {"seq_axis": op.attrs["seq_dim"], "batch_axis": op.attrs["batch_dim"]}
    return call(f"tf.{function}", *(read(x, "value") for x in op.inputs), **settings)


def raw(op: Op, read: Read, listed: Callable[[Any, str], Code]) -> Code:
    """`listed` gives the code for an attribute that is a list."""

    def operand(value: Value) -> Code:
        plain = value.dtype in ("int32", "float32", "bool", "string") and value.shape != (0,)
        return read(value, "value" if plain else "values")

    kind = "AddV2" if op.type == "Add" and op.dtype != "string" else op.type
    operands = [operand(value) for value in op.inputs]
    if not hasattr(tf.raw_ops, kind):
        raise InputError(f"{op.name} is a {kind}, which cannot be called from Python")
    declared = definitions.definition(kind)
    given = definitions.arguments(kind, operands, op.attrs)
    defaults = definitions.defaults(kind)
    given |= {key: x for key, x in op.attrs.items() if key not in defaults or defaults[key] != x}
    for attr in declared.attr:
        if attr.type.startswith("list") and attr.name in given:
            given[attr.name] = listed(list(given[attr.name]), attr.name)
    accepted = inspect.signature(getattr(tf.raw_ops, kind)).parameters
    counts = {arg.number_attr or arg.type_list_attr for arg in declared.input_arg}
    counts |= {arg.type_attr for arg in declared.input_arg}
    keywords = {}
    for key, value in given.items():
        names = [key, f"{key}_" if keyword.iskeyword(key) else RENAMED.get(key, key)]
        if name := next((name for name in names if name in accepted), None):
            keywords[name] = value
        elif key not in counts:
            raise InputError(f"{op.name} sets {key}, which tf.raw_ops.{kind} does not take")
    return call(f"tf.raw_ops.{kind}", **keywords)


def is_raw(spelling: Code) -> bool:
    return any(isinstance(part, str) and "tf.raw_ops." in part for part in spelling.parts)


def tensor(value: Value, read: Read) -> Code:
    """For the places where a Python list would not do."""
    if is_size_list(value):
        return call("ops.array", read(value, "value"), value.dtype)
    return read(value, "values" if _is_list(value) else "value")


def is_size_list(value: Value) -> bool:
    """Whether it is a shape, which is written as a tuple of sizes."""
    packs = isinstance(value, Op) and value.type == "Pack" and value.dtype == "int32"
    return packs and len(value.shape or ()) == 1


def _is_list(value: Value) -> bool:
    return is_size_list(value) or (isinstance(value, Literal) and bool(value.shape))


def _with_one_open(sizes: Sequence[Value]) -> tuple[int, ...] | None:
    shape = tuple(size.value if isinstance(size, Literal) else -1 for size in sizes)
    return shape if shape.count(-1) == 1 and 0 not in shape else None


def _elements(vector: Value) -> Sequence[Value] | None:
    match vector:
        case Literal(values, dtype):
            return [Literal(value, dtype) for value in values]
        case Op("Pack", values):
            return values
    return None


def _axes(axes: int | tuple[int, ...], x: Value) -> int | tuple[int, ...] | None:
    """None for all of them, and -1 for the last."""
    rank = len(x.shape or ())
    if isinstance(axes, tuple) and rank and len(axes) == rank:
        return None
    axes = axes[0] if isinstance(axes, tuple) and len(axes) == 1 else axes
    return -1 if rank > 1 and axes == rank - 1 else axes


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def _typed(op: Op) -> dict[str, str]:
    return {} if op.dtype == "float32" else {"dtype": op.dtype}


IN_KERAS = (subscript, in_keras, cross_entropy)
