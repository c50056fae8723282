"""The ops that are known to be safe for a faster step. One op that is not listed rules it out."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tfparity._internals.functions import constant_value
from tfparity.training.graphs.traced import Traced


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


READS = _names("ReadVariableOp ResourceGather ResourceGatherNd VariableShape LookupTableFindV2")
ASSIGNMENTS = _names("AssignVariableOp AssignAddVariableOp AssignSubVariableOp")
UPDATES = _names("""
    ResourceApplyAdadelta ResourceApplyAdagrad ResourceApplyAdam ResourceApplyCenteredRMSProp
    ResourceApplyFtrl ResourceApplyGradientDescent ResourceApplyMomentum ResourceApplyRMSProp
""")
SCATTERS = _names("ResourceScatterAdd ResourceScatterSub ResourceScatterUpdate")
CALLS = _names("PartitionedCall StatefulPartitionedCall If StatelessIf")
LOOPS = _names("While StatelessWhile")
# Under XLA these give what TensorFlow's own kernels give, but for rounding.
CHEAP = ASSIGNMENTS | _names("""
    Abs Add AddN AddV2 All Any ArgMax ArgMin BiasAdd BiasAddGrad Bitcast BitwiseAnd
    BroadcastGradientArgs BroadcastTo Cast Ceil ClipByValue ConcatOffset ConcatV2 Const Cos Cumsum
    DivNoNan DynamicStitch Elu EluGrad EnsureShape Equal Erf Erfc Exp ExpandDims Expm1 Fill Floor
    FloorDiv FloorMod Greater GreaterEqual Identity IdentityN IsFinite IsInf IsNan L2Loss LeakyRelu
    LeakyReluGrad Less LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr Max Maximum
    Mean Min Minimum Mul MulNoNan Neg NoOp NotEqual OneHot OnesLike Pack Pad PadV2 Placeholder Pow
    Prod Range Rank ReadVariableOp RealDiv Reciprocal ReciprocalGrad Relu Relu6 Relu6Grad ReluGrad
    Reshape ReverseV2 Round Rsqrt RsqrtGrad Select SelectV2 Selu SeluGrad Shape ShapeN Sigmoid
    SigmoidGrad Sign Sin Size Slice Softmax SoftmaxCrossEntropyWithLogits Softplus SoftplusGrad
    Softsign SoftsignGrad Split SplitV Sqrt SqrtGrad Square SquaredDifference Squeeze StopGradient
    StridedSlice StridedSliceGrad Sub Sum Tanh TanhGrad Tile Transpose Unpack VariableShape Xlogy
    XlaOptimizationBarrier ZerosLike
""")
BITS = _names("BitwiseOr LeftShift")  # of which a seed becomes a key
PRODUCTS = _names("BatchMatMulV2 BatchMatMulV3 Einsum MatMul")
# These too, but in training they are many times slower under XLA on a CPU.
SLOW_ON_CPU = _names("""
    AvgPool AvgPoolGrad Conv2D Conv2DBackpropFilter Conv2DBackpropInput DepthwiseConv2dNative
    DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput FusedBatchNormV3
    FusedBatchNormGradV3 MaxPool MaxPoolGrad
""")
# These too, where a guard has found their ids in range or their condition true.
GUARDED = _names("""
    Assert GatherV2 ResourceGather ResourceScatterAdd ResourceScatterSub
    SparseSoftmaxCrossEntropyWithLogits UnsortedSegmentSum
""")
RAW_NOISE = _names("StatelessRandomGetKeyCounter StatelessRandomUniformFullIntV2")
SAME_UNDER_XLA = CHEAP | SLOW_ON_CPU | GUARDED | RAW_NOISE | UPDATES | CALLS | BITS | PRODUCTS
# Running these again from the same variables gives the same, and leaves no other trace.
REPEATABLE = READS | ASSIGNMENTS | UPDATES | SCATTERS | CALLS | LOOPS | {"Assert", "CheckNumerics"}
# XLA keeps more digits of a half float than TensorFlow does, and has no strings.
XLA_DTYPES = {
    tf.bool, tf.float32, tf.float64, tf.int32, tf.int64, tf.resource, tf.uint8, tf.uint32,
    tf.uint64,
}  # fmt: skip
PHILOX = 1
MOST_NUMBERS_OF_SMALL = 2**14


def is_repeatable(step: Traced) -> bool:
    ops = [*step.ops, *step.inner_ops]
    return all(op.type in REPEATABLE or not op.op_def.is_stateful for op in ops)


def only_reads(ops: Iterable[tf.Operation]) -> bool:
    return all(op.type in READS or not op.op_def.is_stateful for op in ops)


def is_slow_on_cpu(step: Traced) -> bool:
    """On small tensors even those ops lose less under XLA than the rest of the step gains."""
    slow = (op for op in [*step.ops, *step.inner_ops] if op.type in SLOW_ON_CPU)
    sizes = (tensor.shape.num_elements() for op in slow for tensor in op.inputs)
    return any(size is None or size > MOST_NUMBERS_OF_SMALL for size in sizes)


def is_same_under_xla(op: tf.Operation) -> bool:
    dtypes = {tensor.dtype for tensor in op.outputs}
    if op.type not in SAME_UNDER_XLA or not dtypes <= XLA_DTYPES:
        return False
    match op.type:
        # TensorFlow refuses a bad index, a division by zero and a negative power; XLA goes on.
        case "Slice" | "StridedSlice":
            return all(is_known(each) or each.op.type == "ConcatOffset" for each in op.inputs[1:])
        case "FloorDiv" | "FloorMod" | "Pow" if op.outputs[0].dtype.is_integer:
            return is_known(op.inputs[1])
        case "FloorDiv" | "FloorMod":  # of floats, rounding would decide a whole step
            return False
        case "LeftShift":  # TensorFlow clamps the count, and XLA shifts everything out
            count = constant_value(op.inputs[1])
            return count is not None and bool(np.all(count // (8 * op.outputs[0].dtype.size) == 0))
        case "StatelessRandomUniformFullIntV2":
            shape, *_, algorithm = map(tf.get_static_value, op.inputs)
            flat = shape is not None and len(shape) == 1
            return flat and algorithm == PHILOX and dtypes == {tf.uint32}
    return True


def is_known(tensor: tf.Tensor) -> bool:
    return constant_value(tensor) is not None
