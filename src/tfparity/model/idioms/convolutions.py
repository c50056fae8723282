"""Convolutions: plain, depthwise, separable, transposed and dilated, in one to three dimensions."""

from copy import replace
from typing import Any

from tfparity.graph.simplify.folding import elements
from tfparity.graph.simplify.literals import integers
from tfparity.graph.simplify.sizes import multiple_of
from tfparity.graph.simplify.values import Literal, Op, Size, Value
from tfparity.model.blocks import Layer
from tfparity.model.context import Context
from tfparity.model.idioms.dense import with_bias
from tfparity.model.idioms.terms import array
from tfparity.model.idioms.windows import channels_first, in_one_dimension, spatial, window


def convolution(op: Op, context: Context) -> Layer | None:
    match op:
        case Op("Add", [Op() as inner, _]) if inner.type != "Add":
            layer = convolution(inner, context)
            first = layer and layer.settings["data_format"] == "channels_first"
            return with_bias(layer, op, context, 1 if first else -1)
        case Op("Squeeze" | "Reshape"):
            return in_one_dimension(op, lambda inner: convolution(inner, context))
        case Op("BatchToSpaceND", [Op() as inner, *_]):
            return _dilated(op, convolution(inner, context))
        case Op("Conv2D" | "Conv3D" | "DepthwiseConv2dNative", [x, kernel]):
            layer = _plain(op, x, kernel)
            return _separable(layer, context) or layer
        case Op("Conv2DBackpropInput" | "Conv3DBackpropInputV2", [shape, kernel, x]):
            return _transposed(op, shape, _plain(op, x, kernel))
    return None


def _plain(op: Op, x: Value, filters: Value) -> Layer | None:
    kernel, steps = array(filters), window(op)
    if kernel is None or steps is None:
        return None
    *size, inner, outer = kernel.shape
    settings: dict[str, Any] = {"kernel_size": tuple(size), **steps, "use_bias": False}
    settings["dilation_rate"] = spatial(op, op.attrs["dilations"])
    if op.type == "DepthwiseConv2dNative":
        return Layer(
            "DepthwiseConv2D", settings | {"depth_multiplier": outer}, [x], {"kernel": kernel}
        )
    if "Backprop" in op.type:
        kind = f"Conv{len(size)}DTranspose"
        return Layer(kind, {"filters": inner, **settings}, [x], {"kernel": kernel})
    channels = x.shape and x.shape[1 if channels_first(op) else -1]
    settings |= {"groups": channels // inner} if channels and channels != inner else {}
    return Layer(f"Conv{len(size)}D", {"filters": outer, **settings}, [x], {"kernel": kernel})


def _separable(pointwise: Layer | None, context: Context) -> Layer | None:
    """A depthwise convolution without a bias, whose only reader mixes its channels."""
    match pointwise:
        case Layer(
            "Conv2D",
            {"kernel_size": (1, 1), "strides": (1, 1), "filters": filters, **rest},
            [Op("DepthwiseConv2dNative" | "BatchToSpaceND") as inner],
            {"kernel": mixing},
        ) if "groups" not in rest and len(context.readers(inner)) == 1:
            first = convolution(inner, context)
            if first and first.kind == "DepthwiseConv2D" and inner not in context.outputs:
                weights = {"depthwise_kernel": first.weights["kernel"], "pointwise_kernel": mixing}
                settings = {"filters": filters, **first.settings}
                return Layer("SeparableConv2D", settings, first.inputs, weights)
    return None


def _dilated(op: Op, layer: Layer | None) -> Layer | None:
    """TF1 dilates by moving every n-th pixel into the batch, and back."""
    match layer, op.inputs[1]:
        case Layer(
            settings={"padding": "valid", "kernel_size": sizes, "strides": strides},
            inputs=[Op("SpaceToBatchND", [x, Literal(rates), padded])],
        ), Literal(again) if again == rates:
            pads, crops = elements(padded), elements(op.inputs[2])
        case _:
            return None
    assert layer is not None
    sizes, strides = (each if isinstance(each, tuple) else (each,) for each in (sizes, strides))
    if pads is None or crops is None or set(strides) != {1} or len(sizes) != len(rates):
        return None
    for padding in ("valid", "same"):
        spans = [(k - 1) * rate * (padding == "same") for k, rate in zip(sizes, rates, strict=True)]
        if all(_pads_by(*each) for each in zip(spans, pads, crops, strict=True)):
            changed = {"padding": padding, "dilation_rate": rates if rates[1:] else rates[0]}
            return replace(layer, settings={**layer.settings, **changed}, inputs=[x])
    return None


def _pads_by(span: int, pads: Any, crops: Any) -> bool:
    """The end is padded further, to a multiple of the rate, and that much is cropped again."""
    more, less = integers(pads[1]), integers(crops[1])
    ends = more is None or less is None or more[0] - less[0] == span - span // 2
    return ends and (integers(pads[0]), integers(crops[0])) == ((span // 2,), (0,))


def _transposed(op: Op, shape: Value, layer: Layer | None) -> Layer | None:
    """Keras works out the result's size, which TF1 was told."""
    sizes = elements(shape)
    if layer is None or sizes is None or layer.inputs[0].shape is None:
        return None
    x, settings, same = layer.inputs[0], layer.settings, layer.settings["padding"] == "same"
    usual, extra = True, []
    places = spatial(op, range(len(sizes)))
    for axis, kernel, stride in zip(
        places, settings["kernel_size"], settings["strides"], strict=True
    ):
        if (beyond := multiple_of(sizes[axis], Size(x, axis), stride)) is None:
            return None
        usual &= beyond == (0 if same else max(kernel - stride, 0))
        extra.append(beyond + stride - (kernel % 2 if same else kernel))
    if usual:
        return layer
    if all(0 <= each < stride for each, stride in zip(extra, settings["strides"], strict=True)):
        return replace(layer, settings={**settings, "output_padding": tuple(extra)})
    return None
