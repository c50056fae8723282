"""Families of the ops that are left after simplifying."""


def _named(names: str) -> frozenset[str]:
    return frozenset(names.split())


COMMUTATIVE = _named(
    "Add Mul Maximum Minimum SquaredDifference Equal NotEqual LogicalAnd LogicalOr"
)
ELEMENTWISE = COMMUTATIVE | _named(
    "Sub RealDiv DivNoNan FloorDiv FloorMod Pow Less LessEqual Greater GreaterEqual SelectV2"
    " ClipByValue Neg Abs Sign Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Erf Erfc Sin Cos"
    " Floor Ceil Round Cast LogicalNot StopGradient ZerosLike OnesLike Relu Relu6 LeakyRelu Elu"
    " Selu Sigmoid Tanh Softplus Softsign"
)
REDUCTIONS = _named("Sum Mean Prod Max Min All Any")
NOISE = _named(
    "RandomUniform RandomStandardNormal TruncatedNormal StatelessRandomUniformV2"
    " StatelessRandomNormalV2 RandomUniformInt Multinomial RandomShuffle"
)
PRODUCTS = _named(
    "MatMul BatchMatMulV2 Einsum SparseTensorDenseMatMul Conv2D Conv3D DepthwiseConv2dNative"
    " Conv2DBackpropInput Conv3DBackpropInputV2"
)
# The result has the shape of the first input, or at least its number of rows.
KEEP_SHAPE = _named("Softmax LogSoftmax LRN ReverseSequence ReverseV2 Cumsum Lookup Bucketize")
KEEP_ROWS = _named(
    "MatMul Conv2D Conv3D DepthwiseConv2dNative MaxPool AvgPool MaxPool3D AvgPool3D Select"
    " ResizeBilinear ResizeNearestNeighbor ResizeBicubic DepthToSpace SpaceToDepth"
)
