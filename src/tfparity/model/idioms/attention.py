"""Scaled dot-product attention with several heads, from its projections to its output's."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfparity.graph.simplify.running import run
from tfparity.graph.simplify.stored import Part, Stored
from tfparity.graph.simplify.values import Input, Literal, Op, Value, walk
from tfparity.model.blocks import Layer
from tfparity.model.context import Context
from tfparity.model.idioms.activations import named
from tfparity.model.idioms.dense import dense
from tfparity.model.idioms.noise import dropped
from tfparity.model.idioms.terms import either_way, factors, near, number, peeled, scaled

HEADS_FIRST = (0, 2, 1, 3)
SHUT = -1e4  # a score that is lowered by this much gets no attention


def attention(op: Op, context: Context) -> Layer | None:
    output = dense(op, context) if len(op.shape or ()) == 3 else None
    match output and output.inputs:
        case [Op("Reshape", [Op("Transpose", [mixed, Literal(order)]), _])] if order == HEADS_FIRST:
            pass
        case _:
            return None
    match mixed:
        case Op("BatchMatMulV2", [shares, values], {"adj_x": False, "adj_y": False}):
            drop = dropped(shares)
            softmax = named(drop.x if drop else shares)
        case _:
            return None
    if output is None or not softmax or softmax[0] != "softmax":
        return None
    scores, arguments = _unmasked(softmax[1])
    match scaled(scores):
        case Op("BatchMatMulV2", [queries, keys], {"adj_x": False, "adj_y": flipped}), factor:
            keys = (
                keys
                if flipped
                else context.make("Transpose", [keys, Literal((0, 1, 3, 2), "int32")])
            )
        case _:
            return None
    weights, inputs, sizes = dict[str, Stored](), list[Value](), list[tuple[int, ...]]()
    for name, heads in (("query", queries), ("value", values), ("key", keys)):
        if not (found := _projection(heads, context)):
            return None
        inputs.append(found[0])
        weights |= {f"{name}_dense.{key}": each for key, each in found[1].items()}
        sizes.append(found[1]["kernel"].shape[1:])
        factor *= found[2] if name != "value" else float(found[2] == 1)
    (count, width), (_, value_width), units = sizes[0], sizes[1], output.settings["units"]
    weights["output_dense.kernel"] = output.weights["kernel"].reshaped(count, value_width, units)
    weights |= {"output_dense.bias": output.weights["bias"]} if output.settings["use_bias"] else {}
    if not near(factor, width**-0.5) or len(weights) not in (4, 8) or sizes[2] != sizes[0]:
        return None
    settings: dict[str, Any] = {"num_heads": count, "key_dim": width, "use_bias": len(weights) == 8}
    settings |= {} if value_width == width else {"value_dim": value_width}
    settings |= {} if units == (inputs[0].shape or (None,))[-1] else {"output_shape": units}
    settings |= {"dropout": drop.rate} if drop else {}
    arguments |= context.forced(training=True) if drop and drop.always else {}
    arguments = {
        "value": inputs[1],
        **({} if inputs[2] is inputs[1] else {"key": inputs[2]}),
        **arguments,
    }
    return Layer("MultiHeadAttention", settings, inputs[:1], weights, arguments)


def _projection(heads: Value, context: Context) -> tuple[Value, dict[str, Stored], float] | None:
    """The input, the weights and the factor of a dense layer that is cut into heads."""
    match scaled(heads):
        case Op(
            "Transpose",
            [Op("Reshape", [x, _], shape=[_, _, int(count), int(width)]), Literal(order)],
        ), factor if order == HEADS_FIRST:
            x, more = scaled(x)
        case _:
            return None
    start = None
    match x:
        case Op(
            "Item", [Op("Split", [Literal(2 | -1), x])], {"index": index}
        ):  # one kernel for all
            start = index * count * width
    layer = dense(x, context) if isinstance(x, Op) and len(x.shape or ()) == 3 else None
    if layer is None:
        return None
    weights = {}
    for key, each in layer.weights.items():
        if start is not None:
            each = each.then(Part(len(each.shape) - 1, start, start + count * width))
        if each.shape[-1] != count * width:
            return None
        weights[key] = each.reshaped(*each.shape[:-1], count, width)
    return layer.inputs[0], weights, factor * more


def _unmasked(scores: Value) -> tuple[Value, dict[str, Any]]:
    """The scores before those of hidden places are lowered, and the argument that hides them."""
    for inner, mask in _masks(scores):
        if _is_causal(mask):
            return inner, {"use_causal_mask": True}
        match mask:
            case Op("ExpandDims", [given, Literal(1 | [1])], shape=[_, _, _, _]):
                return inner, {"attention_mask": given}
            case Op(shape=[_, _, _, _]) | Input(shape=[_, _, _, _]):
                return inner, {"attention_mask": mask}
    return scores, {}


def _masks(scores: Value) -> Iterator[tuple[Value, Value]]:
    """Each reading as scores and a mask, which is 1 where a place is seen."""
    match scores:
        case Op("SelectV2", [mask, inner, low]) if (number(low) or 0) <= SHUT:
            yield inner, mask
    readings = [(*pair, 1) for pair in either_way(scores, "Add")]
    readings += [(*pair, -1) for pair in either_way(scores, "Sub")[:1]]
    for inner, lowering, sign in readings:
        match factors(lowering):
            case [Op("Sub", [Literal(1), mask])], by if sign * by <= SHUT:
                yield next((x for x, same in either_way(inner, "Mul") if same is mask), inner), mask


def _is_causal(mask: Value) -> bool:
    """Whether each place sees itself and those before it. With unknown sizes, go by the op."""
    match peeled(mask, ("Reshape", "ExpandDims", "Cast")):
        case Op("MatrixBandPart", [Op("Fill" | "OnesLike"), Literal(-1), Literal(0)]):
            return True
        case Op("GreaterEqual", [rows, Op("Range") as columns]):
            return any(each is columns for each in walk([rows]))
    if any(
        isinstance(each, Input) or getattr(each, "kind", "") == "variable" for each in walk([mask])
    ):
        return False
    seen = np.squeeze(run([mask], {}, "inference")[0])
    return seen.ndim == 2 and np.array_equal(seen, np.tri(*seen.shape))
