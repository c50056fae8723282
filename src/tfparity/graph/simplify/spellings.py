"""One op for each thing that TensorFlow has several ops for, and none for doing nothing."""

from tfparity.graph.simplify.builder import Builder
from tfparity.graph.simplify.families import COMMUTATIVE, REDUCTIONS
from tfparity.graph.simplify.literals import integers, literal
from tfparity.graph.simplify.values import Literal, Op, Value

RENAMED = {
    "AddV2": "Add", "BiasAddV1": "Add", "Inv": "Reciprocal", "BatchMatMul": "BatchMatMulV2",
    "FusedBatchNorm": "FusedBatchNormV3", "FusedBatchNormV2": "FusedBatchNormV3",
    "AssignVariableOp": "Assign", "AssignAddVariableOp": "AssignAdd",
    "AssignSubVariableOp": "AssignSub", "VariableShape": "Shape",
    "LookupTableFind": "LookupTableFindV2", "LookupTableSize": "LookupTableSizeV2",
}  # fmt: skip


def respell(builder: Builder, op: Op) -> Value | None:
    make = builder.make
    match op:
        case Op(kind, inputs, attrs) if kind in RENAMED:
            return make(RENAMED[kind], inputs, attrs)
        case Op("BiasAdd", [x, bias], {"data_format": "NCHW"}):
            ones = [1] * (len(x.shape or range(4)) - 2)
            return make("Add", [x, make("Reshape", [bias, literal([-1, *ones])])])
        case Op("BiasAdd" | "AddN", [x, y]):
            return make("Add", [x, y])
        case Op("BatchMatMulV3", [x, y], attrs) if x.dtype == y.dtype == attrs["Tout"]:
            return make("BatchMatMulV2", [x, y], {key: attrs[key] for key in ("adj_x", "adj_y")})
        case Op("MatMul", [x, y], {"transpose_a": False}) if len(x.shape or ()) > 2:
            return make("BatchMatMulV2", [x, y], {"adj_y": op.attrs["transpose_b"]})
        case Op("Div", [x, y]) if x.dtype.startswith("float"):
            return make("RealDiv", [x, y])
        case Op("Gather" | "ResourceGather", [x, ids], attrs):
            skipped = attrs.get("batch_dims", 0)
            return make("GatherV2", [x, ids, literal(skipped)], {"batch_dims": skipped})
        case Op("Concat", [axis, *parts]):
            return make("ConcatV2", [*parts, axis])
        case Op("PadV2", [x, amounts, Literal(0)]):
            return make("Pad", [x, amounts])
        case Op("TopK", [x], {"k": k, "sorted": ordered}):
            return make("TopKV2", [x, literal(k)], {"sorted": ordered})
        case Op("MaxPoolV2", [x, Literal(size), Literal(strides)], attrs):
            return make("MaxPool", [x], {**attrs, "ksize": size, "strides": strides})
        case Op("Select", [flag, x, _] as inputs) if flag.shape is not None and x.shape is not None:
            return make("SelectV2", inputs) if len(flag.shape) in (0, len(x.shape)) else None
        case Op("Item", [Op("ShapeN", inputs, attrs)], {"index": index}):
            return make("Shape", [inputs[index]], attrs)
        case Op("Pow", [x, Literal(2 | 0.5 | -0.5 as power)]):
            return make({2: "Square", 0.5: "Sqrt", -0.5: "Rsqrt"}[power], [x])
        case Op("Mul", [x, Literal(-1)]) if not isinstance(x, Literal):
            return make("Neg", [x])
        case Op("Mul", [x, y]) if x == y:
            return make("Square", [x])
        case Op("Reciprocal", [Op("Sqrt", [x])]) | Op("RealDiv", [Literal(1), Op("Sqrt", [x])]):
            return make("Rsqrt", [x])
        case Op("LookupTableFindV2", [Op("Table", [keys, values]), x, default]):
            return make("Lookup", [x, keys, values, default])
        case Op("LookupTableSizeV2", [Op("Table", [keys, _])]):
            return make("Size", [keys], {"out_type": "int64"})
        case Op("BatchNormWithGlobalNormalization", [x, mean, variance, beta, gamma], attrs):
            epsilon = literal(attrs["variance_epsilon"], x.dtype)
            scale = make("Rsqrt", [make("Add", [variance, epsilon])])
            scale = make("Mul", [scale, gamma]) if attrs["scale_after_normalization"] else scale
            return make("Add", [make("Mul", [make("Sub", [x, mean]), scale]), beta])
        case Op(kind, [x, y], attrs) if kind in COMMUTATIVE and x.dtype != "string":
            return make(kind, [y, x], attrs) if builder.level(x) < builder.level(y) else None
    return None


def drop_idle(builder: Builder, op: Op) -> Value | None:
    """An op that hands on one of its inputs."""
    match op:
        case Op("AddN", [x]) | Op("ConcatV2", [x, _]):
            return x
        case Op("Item", [Op("Split", [_, x], {"num_split": 1})]):
            return x
        case Op("Cast", [x], {"DstT": dtype}) if x.dtype == dtype:
            return x
        case Op("Cast", [Op("Cast", [x], dtype="int64")], {"DstT": "int32"}) if x.dtype == "int32":
            return x
        case Op("Add" | "Sub", [x, Literal(0)]) | Op("Mul" | "RealDiv" | "Pow", [x, Literal(1)]):
            return x
        case Op("Sub", [Literal(1), Op("Sub", [Literal(1), x])]) if x.shape == ():
            return x
        case Op("Neg", [Op("Neg", [x])]):
            return x
        case Op("Maximum" | "Minimum" | "LogicalAnd" | "LogicalOr", [x, y]) if x == y:
            return x
        case Op("LogicalAnd", [x, Literal(True)]) | Op("LogicalOr", [x, Literal(False)]):
            return x
        case Op("Minimum", [x, Op("Maximum", [y, _])]) if x == y:
            return x
        case Op("Minimum", [Op("Minimum", both) as x, y]) if y in both:
            return x
        case Op("Minimum", [y, Op("Minimum", both) as x]) if y in both:
            return x
        case Op(kind, [x, axes]) if kind in REDUCTIONS and axes.shape == (0,):
            return x
        case Op("Tile", [x, counts]) if set(integers(counts) or ()) == {1}:
            return x
        case Op("Pad", [x, Literal(amounts)]) if set(amounts) == {(0, 0)}:
            return x
        case Op("SelectV2", [Literal(bool(flag)), x, y]) if x.shape == y.shape:
            return x if flag else y
        case Op("Mul", [x, Op("Floor", [Op("Add", [Op("RandomUniform"), Literal(1)])])]):
            return x  # dropout that keeps everything
        case Op("Mul", [x, Op("Cast", [Op("GreaterEqual", [Op("RandomUniform"), Literal(0)])])]):
            return x
    return None
