"""The layers of a convolutional net as they stand in a traced step, each with its gradients."""

from dataclasses import dataclass, field

import tensorflow as tf

from tfparity.training.graphs.traced import Traced

type Size = tuple[int, int]

# Their other inputs, if any, have one value for each channel. Only taken without gradients.
BY_CHANNEL = {"AddV2", "Elu", "FusedBatchNormV3", "Mul", "Relu6", "Sigmoid", "Tanh"}


@dataclass(frozen=True)
class Backward:
    ops: set[tf.Operation]
    dy: tf.Tensor
    dx: tf.Tensor | None
    of_weights: dict[str, tf.Tensor] = field(default_factory=dict)  # by the keys of `weights`


@dataclass(frozen=True, eq=False)
class Link:
    kind: str  # "conv", "norm" (in training), "relu", "pool" or "by channel"
    op: tf.Operation  # has the settings
    ops: set[tf.Operation]
    x: tf.Tensor
    y: tf.Tensor
    backward: Backward | None
    weights: dict[str, tf.Tensor] = field(default_factory=dict)
    statistics: dict[str, tf.Tensor] = field(default_factory=dict)  # a norm's other results
    epsilon: float = 0.0

    @property
    def all_ops(self) -> set[tf.Operation]:
        return self.ops | (self.backward.ops if self.backward else set())

    @property
    def window(self) -> Size:
        sizes = self.weights["kernel"].shape if self.kind == "conv" else self.setting("ksize")[1:]
        return sizes[0], sizes[1]

    @property
    def strides(self) -> Size:
        return self.setting("strides")[1], self.setting("strides")[2]

    @property
    def padded(self) -> bool:
        return bool(self.op.get_attr("padding") != b"VALID")

    def setting(self, name: str) -> list[int]:
        return list(self.op.get_attr(name))


def read_link(step: Traced, op: tf.Operation) -> Link | None:
    if not (op.inputs and op.outputs and _is_feature_map(op.inputs[0]) and has_usual_layout(op)):
        return None
    x, y = op.inputs[0], op.outputs[0]
    match op.type:
        case "Conv2D":
            return _convolution(step, op)
        case "FusedBatchNormV3" if op.get_attr("is_training"):
            return _fused_norm(step, op)
        case "Relu":
            back = _only([g for g in step.readers(y) if g.type == "ReluGrad" and g.inputs[1] is y])
            return Link("relu", op, {op}, x, y, _simple(back, dy_at=0))
        case "LeakyRelu" if op.get_attr("alpha") >= 0:
            back = _gradient(step, op, "LeakyReluGrad", {1: x}, "alpha")
            return Link("relu", op, {op}, x, y, _simple(back, dy_at=0))
        case "MaxPool" if op.get_attr("ksize")[::3] == op.get_attr("strides")[::3] == [1, 1]:
            back = _gradient(step, op, "MaxPoolGrad", {0: x, 1: y}, "ksize", "strides", "padding")
            return Link("pool", op, {op}, x, y, _simple(back, dy_at=2))
        case kind if kind in BY_CHANNEL and not any(map(step.readers, op.outputs[1:])):
            if all(other.shape.rank in (0, 1) for other in op.inputs[1:]) and y.shape == x.shape:
                return Link("by channel", op, {op}, x, y, None)
    return None


def _is_feature_map(x: tf.Tensor) -> bool:
    return bool(x.dtype == tf.float32 and x.shape.rank == 4 and x.shape.is_fully_defined())


def has_usual_layout(op: tf.Operation) -> bool:
    settings = op.node_def.attr
    return (
        ("data_format" not in settings or settings["data_format"].s == b"NHWC")
        and ("padding" not in settings or settings["padding"].s != b"EXPLICIT")
        and ("dilations" not in settings or set(settings["dilations"].list.i) == {1})
    )


def _only(ops: list[tf.Operation]) -> tf.Operation | None:
    return ops[0] if len(ops) == 1 else None


def _simple(back: tf.Operation | None, dy_at: int) -> Backward | None:
    return None if back is None else Backward({back}, back.inputs[dy_at], back.outputs[0])


def _gradient(
    step: Traced | None, op: tf.Operation, kind: str, inputs: dict[int, tf.Tensor], *settings: str
) -> tf.Operation | None:
    """The one op of this kind on these inputs with `op`'s settings. Without `step`, even unused."""
    first = next(iter(inputs.values()))
    return _only([
        other
        for other in (step.readers(first) if step else set(first.consumers()))
        if other.type == kind
        and all(other.inputs[place] is tensor for place, tensor in inputs.items())
        and all(other.get_attr(name) == op.get_attr(name) for name in settings)
        and has_usual_layout(other)
    ])  # fmt: skip


def _convolution(step: Traced, op: tf.Operation) -> Link | None:
    (x, kernel), [y] = op.inputs, op.outputs
    if not kernel.shape.is_fully_defined() or kernel.shape[2] != x.shape[3]:  # or it has groups
        return None
    ops, weights = {op}, {"kernel": kernel}
    added = _only(list(step.readers(y)))
    if added and added.type == "BiasAdd" and has_usual_layout(added):
        ops, weights, y = {op, added}, weights | {"bias": added.inputs[1]}, added.outputs[0]
    settings = ("strides", "padding")
    of_x = _gradient(None, op, "Conv2DBackpropInput", {1: kernel}, *settings)
    if of_x is None or of_x.outputs[0].shape != x.shape:
        return Link("conv", op, ops, x, y, None, weights)
    dy = of_x.inputs[2]
    found = {
        "kernel": _gradient(step, op, "Conv2DBackpropFilter", {0: x, 2: dy}, *settings),
        "bias": _gradient(step, op, "BiasAddGrad", {0: dy}),
    }
    of_weights = {
        name: back.outputs[0]
        for name, back in found.items()
        if back and name in weights and back.outputs[0].shape == weights[name].shape
    }
    dx = of_x.outputs[0] if of_x in step.ops else None
    back_ops = {each.op for each in [dx, *of_weights.values()] if each is not None}
    # A second derivative convolves too, and what looks like its gradient has run before it.
    follows = back_ops and all(step.ops[each] > step.ops[op] for each in back_ops)
    backward = Backward(back_ops, dy, dx, of_weights) if follows else None
    return Link("conv", op, ops, x, y, backward, weights)


def _fused_norm(step: Traced, op: tf.Operation) -> Link | None:
    (x, gamma, beta, *_), (y, mean, variance, *saved) = op.inputs, op.outputs
    inputs = {3: saved[0], 1: x, 2: gamma}
    back = _gradient(step, op, "FusedBatchNormGradV3", inputs, "epsilon", "is_training")
    if op.get_attr("exponential_avg_factor") != 1 or any(step.readers(s) - {back} for s in saved):
        return None
    backward = None
    if back:
        dx, of_gamma, of_beta, *_ = back.outputs
        backward = Backward({back}, back.inputs[0], dx, {"gamma": of_gamma, "beta": of_beta})
    weights, statistics = {"gamma": gamma, "beta": beta}, {"mean": mean, "unbiased": variance}
    return Link("norm", op, {op}, x, y, backward, weights, statistics, op.get_attr("epsilon"))
