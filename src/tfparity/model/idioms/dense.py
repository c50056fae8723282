"""Dense layers and embeddings."""

from copy import replace

from tfparity.graph.simplify.sizes import dimensions
from tfparity.graph.simplify.stored import Transposed
from tfparity.graph.simplify.values import Literal, Op, Value
from tfparity.model.blocks import Layer
from tfparity.model.context import Context
from tfparity.model.idioms.terms import RESHAPES, array, biased, peeled


def with_bias(layer: Layer | None, op: Op, context: Context, axis: int = -1) -> Layer | None:
    """A layer that has no bias yet, with the one that `op` adds."""
    if layer and layer.settings.get("use_bias") is False and (found := biased(op, context, axis)):
        settings, weights = (
            {**layer.settings, "use_bias": True},
            {**layer.weights, "bias": found[1]},
        )
        return replace(layer, settings=settings, weights=weights)
    return None


def dense(op: Op, context: Context) -> Layer | None:
    match op:
        case Op("Add", [Op("MatMul" | "BatchMatMulV2" | "Einsum") as product, _]):
            return with_bias(dense(product, context), op, context)
        case Op("MatMul", [x, other], {"transpose_a": False, "transpose_b": flipped}):
            pass
        case Op("BatchMatMulV2", [x, other], {"adj_x": False, "adj_y": flipped}):
            pass
        case Op("Einsum", [x, other], {"equation": equation}) if _is_dense(equation):
            flipped = False
        case _:
            return None
    kernel = array(other)
    if kernel is None or len(kernel.shape) != 2 or array(x):
        return None
    kernel = kernel.then(Transposed((1, 0))) if flipped else kernel
    if any(isinstance(step, Transposed) for step in kernel.steps) and _is_tied(other, op, context):
        return None  # the layer that reads it as it is owns it
    return Layer("Dense", {"units": kernel.shape[1], "use_bias": False}, [x], {"kernel": kernel})


def _is_dense(equation: str) -> bool:
    match equation.replace("->", ",").split(","):
        case [x, kernel, result] if len(kernel) == 2:
            return x[-1:] == kernel[0] and result == x[:-1] + kernel[1]
    return False


def _is_tied(kernel: Value, product: Op, context: Context) -> bool:
    stored = peeled(kernel, (*RESHAPES, "Transpose"))
    return any(
        reader is not kernel and (reader.type, reader.attrs) != (product.type, product.attrs)
        for reader in context.readers(stored)
        if reader.shape != ()  # a penalty
    )


def embedding(op: Op, context: Context) -> Layer | None:
    match peeled(op):
        case Op("GatherV2", [table, ids, Literal(0)], {"batch_dims": 0}):
            pass
        case Op("MatMul" | "BatchMatMulV2", [hot, table], attrs) if not any(attrs.values()):
            match peeled(hot):
                case Op("OneHot", [ids, _, Literal(1), Literal(0)], {"axis": -1}):
                    if context.trains:  # its gradient is dense, and an embedding's is not
                        return None
                case _:
                    return None
        case _:
            return None
    rows, sizes = array(table), dimensions(op)
    if rows is None or len(rows.shape) != 2 or not context.is_weight(rows):
        return None
    match peeled(ids):
        case Op("Item", [Op("Unique")]):  # a sum over sparse ids, which are not one for each row
            return None
    settings = {"input_dim": rows.shape[0], "output_dim": rows.shape[1]}
    for x in (peeled(ids, (*RESHAPES, "Cast")), peeled(ids), ids):
        fits = (
            sizes is not None
            and op.shape
            and (dimensions(x), op.shape[-1]) == (sizes[:-1], rows.shape[1])
        )
        if x.dtype.startswith("int") and (fits or (x is ids and op.type == "GatherV2")):
            return Layer("Embedding", settings, [x], {"embeddings": rows})
    return None
