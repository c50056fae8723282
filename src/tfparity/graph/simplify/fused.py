"""Write the fused kernels of recurrent cells as the plain ops that they stand for."""

from tfparity.graph.simplify.builder import Builder
from tfparity.graph.simplify.literals import literal
from tfparity.graph.simplify.values import Input, Op, Value

CELL, OUTPUT = 1, 6  # among the results of both LSTM kernels


def unfuse_cell(builder: Builder, op: Op) -> Value | None:
    match op:
        case Op("Item", [Op("LSTMBlockCell", [x, c, h, kernel, *_, bias]) as cell], {"index": i}):
            if i in (CELL, OUTPUT) and _is_plain(cell):
                return _lstm(builder, cell, x, c, h, kernel, bias)[i == OUTPUT]
        case Op("Item", [Op("BlockLSTM") as cell], {"index": i}) if i in (CELL, OUTPUT):
            return _sequence(builder, cell, i) if _is_plain(cell) else None
        case Op("Item", [Op("GRUBlockCell", [x, h, for_gates, for_new, *biases])], {"index": 3}):
            make = builder.make
            gates = make("Sigmoid", [_product(builder, x, h, for_gates, biases[0])])
            halves = make("Split", [literal(1), gates], {"num_split": 2})
            reset, update = (builder.item(halves, i) for i in range(2))
            new = make("Tanh", [_product(builder, x, make("Mul", [reset, h]), for_new, biases[1])])
            rest = make("Sub", [literal(1, h.dtype), update])
            return make("Add", [make("Mul", [update, h]), make("Mul", [rest, new])])
    return None


def _is_plain(cell: Op) -> bool:
    return not cell.attrs["use_peephole"] and cell.attrs["cell_clip"] <= 0


def _product(builder: Builder, x: Value, h: Value, kernel: Value, bias: Value) -> Value:
    both = builder.make("ConcatV2", [x, h, literal(1)])
    return builder.make("Add", [builder.make("MatMul", [both, kernel]), bias])


def _lstm(
    builder: Builder, cell: Op, x: Value, c: Value, h: Value, kernel: Value, bias: Value
) -> tuple[Value, Value]:
    make = builder.make
    gates = make("Split", [literal(1), _product(builder, x, h, kernel, bias)], {"num_split": 4})
    enter, new, forget, leave = (builder.item(gates, i) for i in range(4))
    forget = make("Add", [forget, literal(cell.attrs["forget_bias"], x.dtype)])
    kept = make("Mul", [make("Sigmoid", [forget]), c])
    c = make("Add", [kept, make("Mul", [make("Sigmoid", [enter]), make("Tanh", [new])])])
    return c, make("Mul", [make("Sigmoid", [leave]), make("Tanh", [c])])


def _sequence(builder: Builder, cell: Op, index: int) -> Value | None:
    """The kernel leaves zeros after the steps that it is told to take, so it must take all."""
    steps, xs, c, h, kernel, *_, bias = cell.inputs
    if not xs.shape or builder.make("Cast", [steps], {"DstT": "int32"}) != builder.size(xs, 0):
        return None
    states = [Input(f"state_{i}", each.dtype, each.shape) for i, each in enumerate([c, h])]
    x = Input("slice_0", xs.dtype, xs.shape[1:])
    after = _lstm(builder, cell, x, states[0], states[1], kernel, bias)
    body = ([Input("step", "int32", ()), *states, x], [*after, after[index == OUTPUT]])
    attrs = {"states": 2, "sequences": 1, "axis": 0}
    scan = builder.enclose(
        "Scan", [builder.size(xs, 0), c, h, xs], {"body": body}, cell.inputs, attrs
    )
    return builder.item(scan, 2)
