"""What might be wrong with a layer's settings or arguments. `settings.py` tries each guess."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.checking.findings import show
from tfparity.diagnosis.divergence import Divergence
from tfparity.diagnosis.rules.evidence import constants_near
from tfparity.diagnosis.rules.functions import candidates, name_of
from tfparity.graph.weights import FUSED_NORMS
from tfparity.ports.port import is_stock
from tfparity.ports.tracing import Call

CHOICES: dict[str, list[Any]] = {
    "padding": ["same", "valid", "causal"],
    "merge_mode": ["concat", "sum", "mul", "ave"],
    "interpolation": ["nearest", "bilinear", "bicubic"],
    "data_format": ["channels_last", "channels_first"],
    "axis": [-1, 1, 2],
}
WINDOWS = ("strides", "dilation_rate", "pool_size")
# Keras's own bookkeeping, and settings that change which weights exist.
FIXED = {
    "built",
    "autocast",
    "stateful",
    "unroll",
    "reset_after",
    "use_cudnn",
    "lora_enabled",
    "rate",
}
FIXED |= {
    "supports_jit",
    "return_state",
    "return_sequences",
    "momentum",
    "dropout",
    "recurrent_dropout",
}


@dataclass
class Hypothesis:
    cause: str
    fix: str
    difference: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)


def _attributes(parts: list[Any]) -> dict[str, Any]:
    """The settings of a layer, and of the cell or the two directions inside a stock one."""
    inside = parts if is_stock(parts[0]) else parts[:1]
    found = {k: v for part in reversed(inside) for k, v in vars(part).items()}
    return {k: v for k, v in found.items() if not k.startswith("_") and k not in FIXED}


def _setting(name: str, ours: Any, theirs: Any, difference: str | None = None) -> Hypothesis:
    cause = f"TF1 uses {name} {show(ours)}, LAYER uses {show(theirs)}"
    return Hypothesis(cause, f"pass `{name}={show(ours)}`", difference, {name: ours})


def _modes(d: Divergence, call: Call, parts: list[Any]) -> Iterator[Hypothesis]:
    if not hasattr(call.layer, "moving_mean"):
        return
    if not call.kwargs.get("training"):
        if d.training:
            yield Hypothesis(
                "TF1 normalizes by the batch's statistics, but LAYER is not given training=True",
                "pass `training` on to it, from `train_step` through `call`",
                "training-flag-not-passed",
                arguments={"training": True},
            )
        return
    given = "training=False" if d.training else "the `training` that `call` was given"
    yield Hypothesis(
        "TF1 normalizes by the moving statistics, but LAYER is called with training=True",
        f"call it with {given}",
        "batch-norm-updates",
        arguments={"training": False},
    )
    uses = "still uses the batch's statistics; with trainable=False LAYER uses the moving ones"
    if _is_trained_in_tf1(d, call.layer):
        cause = f"TF1 trains its batch norm, which is not frozen and {uses}"
        yield Hypothesis(cause, "make it trainable", "frozen-batch-norm", {"trainable": True})
    else:
        cause = f"TF1's frozen batch norm {uses}"
        fix = "use `tfparity.compat.BatchNormalization(trainable=False)`"
        yield Hypothesis(cause, fix, "frozen-batch-norm", {"trainable": True})


def _is_trained_in_tf1(d: Divergence, layer: Any) -> bool:
    trained = d.rig.old.training.variables if d.rig.old.training else {}
    links = (link for link in d.rig.setup.links if d.rig.port.layer_of(link.index) is layer)
    return any(link.parts[0] in trained for link in links)


def _masks(d: Divergence, call: Call, parts: list[Any]) -> Iterator[Hypothesis]:
    if "mask" not in call.layer._call_signature.parameters:
        return
    if call.kwargs.get("mask") is not None:
        yield Hypothesis(
            "LAYER skips masked steps, which TF1 reads like any other",
            "pass it no mask, and remove `mask_zero=True` or the `Masking` layer before it",
            arguments={"mask": None},
        )
    batch, masks = d.expected.batch, []
    steps = next((x.shape[1] for x in batch.inputs if x.ndim > 1), 0)
    if batch.lengths is not None:
        masks.append(
            (
                "past each row's length",
                np.arange(steps) < batch.lengths[:, None],
                "mask=tf.sequence_mask(lengths)",
            )
        )
    for ids in (x for x in batch.inputs if x.ndim == 2 and x.dtype.kind == "i"):
        masks.append(("whose id is 0", ids != 0, "a mask, as `Embedding(mask_zero=True)` makes"))
    for which, mask, remedy in masks:
        cause = f"TF1 skips the steps {which}, but LAYER gets no such mask"
        arguments = {"mask": tf.constant(mask)}
        yield Hypothesis(cause, f"pass it {remedy}", arguments=arguments)
        fix = f"pass it {remedy}, and set `zero_output_for_mask=True`"
        yield Hypothesis(
            cause, fix, "outputs-past-the-end", {"zero_output_for_mask": True}, arguments
        )


def activations(d: Divergence, call: Call, parts: list[Any]) -> Iterator[Hypothesis]:
    functions = candidates(d.tf1)
    is_sound = call is d.last_sound and call not in d.suspects
    in_slim = "fully_connected" in "".join(d.tf1.before)
    for name, old in _attributes(parts).items():
        if not (name.endswith("activation") and callable(old)):
            continue
        if is_sound and name_of(old) != "no activation":
            continue
        what = " for the gates" if name.startswith("recurrent") else ""
        for new in functions:
            yield Hypothesis(
                f"TF1 applies {new.name}{what}, LAYER applies {name_of(old)}",
                f"pass `{name}={new.spelling}`",
                "slim-defaults" if in_slim and new.name == "relu" else new.difference,
                {name: new.apply},
            )


def _numbers(d: Divergence, call: Call, parts: list[Any]) -> Iterator[Hypothesis]:
    constants = constants_near(d.tf1.flow, d.tf1.ops[:40])[:16]
    for name, old in _attributes(parts).items():
        if name == "max_value":
            yield from (_setting(name, c, old) for c in (6.0, None, *constants) if c != old)
        elif isinstance(old, float | np.floating):
            for new in (c for c in constants if c != old):
                yield _setting(name, new, float(old), _difference(d, call, name, new))
            if not is_stock(call.layer):  # it may divide where TF1 multiplies
                yield from (_setting(name, 1 / c, float(old)) for c in constants if c)


def _difference(d: Divergence, call: Call, name: str, value: float) -> str | None:
    if name == "epsilon" and hasattr(call.layer, "moving_mean"):
        fused = any(node.op in FUSED_NORMS for node in d.tf1.ops)
        return "batch-norm-epsilon" if fused and value < 1.002e-5 else None
    return {"epsilon": "layer-norm", "negative_slope": "leaky-relu-slope"}.get(name)


def _options(d: Divergence, call: Call, parts: list[Any]) -> Iterator[Hypothesis]:
    attributes = _attributes(parts)
    for name, old in attributes.items():
        if isinstance(old, bool):
            difference = "outputs-past-the-end" if name == "zero_output_for_mask" else None
            yield _setting(name, not old, old, difference)
        elif name in CHOICES and isinstance(old, str | int):
            yield from (_setting(name, new, old) for new in CHOICES[name] if new != old)
        elif name in WINDOWS and isinstance(old, tuple):
            squares = [(size,) * len(old) for size in (1, 2, 3, 4, 8)]
            yield from (_setting(name, new, old) for new in squares if new != old)
    if attributes.get("strides") == attributes.get("pool_size", ()):
        for size in (2, 3, 4):
            new = (size,) * len(attributes["strides"])
            hypothesis = _setting("pool_size", new, attributes["pool_size"])
            hypothesis.settings["strides"] = new
            yield hypothesis


def _states(d: Divergence, call: Call, parts: list[Any]) -> Iterator[Hypothesis]:
    states = call.kwargs.get("initial_state")
    if isinstance(states, list | tuple) and len(states) == 2:
        yield Hypothesis(
            "LAYER is given its initial states in the other order: TF1's is (c, h), Keras's [h, c]",
            "swap the two",
            arguments={"initial_state": list(states[::-1])},
        )


MAKERS = [_modes, _options, _masks, _states, _numbers, activations]
