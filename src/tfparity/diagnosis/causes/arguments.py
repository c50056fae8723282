"""Compare what two layers are called with: masks, initial states and the mode."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfparity.diagnosis.causes.changes import (
    Change,
    causal_mask,
    missing_mask,
    needless_attention_mask,
    needless_mask,
)
from tfparity.diagnosis.diff.comparison import Comparison
from tfparity.diagnosis.diff.formulas import Writer
from tfparity.diagnosis.diff.steps import Step
from tfparity.graph.simplify.values import Value
from tfparity.ports.tracing import Call

HIDDEN_MASKS = ("mask", "query_mask", "value_mask", "key_mask")  # Keras may hand these on unasked


def other_arguments(both: Comparison, ours: Step, theirs: Step) -> Iterator[Change]:
    if not (ours.layer and theirs.layer and theirs.call):
        return
    old, port = ours.layer.arguments, theirs.layer.arguments
    if extra := [key for key in HIDDEN_MASKS if key not in old and port.get(key) is not None]:
        yield needless_mask(*extra)
    if "mask" in old:
        mask = both.old.values[old["mask"]].astype(bool)
        given = both.port.values.get(port.get("mask"))  # type: ignore[arg-type]
        if given is None or not np.array_equal(mask, given):
            formula = _formula(both, old["mask"])
            yield missing_mask(mask, f"outside the mask {formula}", "that mask, as `mask=`")
    if "initial_state" in old or port.get("initial_state") is not None:
        yield _states(both, old.get("initial_state"), port.get("initial_state"))
    if ours.kind == "MultiHeadAttention":
        yield from _attention(both, ours, theirs)
    if hasattr(theirs.call.layer, "moving_mean"):
        batch = old.get("training", both.mode == "training")
        yield from statistics(both, theirs.call, batch=batch)


def _formula(both: Comparison, edge: Value) -> str:
    steps = both.old.leading_to([edge], lambda _: False, 8) or []
    return Writer(steps, lambda value: both.name_in_old(value)).text(edge)


def _states(both: Comparison, old: Any, port: Any) -> Change:
    if old is None:
        text = "TF1 starts from a state of zeros, but LAYER is given an initial state"
        return Change(text, "pass no `initial_state`", arguments={"initial_state": None})
    states = [both.old.values[edge] for edge in old]
    names = ", ".join(both.name_in_old(edge) or "?" for edge in old)
    given = [
        both.port.values.get(edge) for edge in (port if isinstance(port, list | tuple) else ())
    ]
    swapped = len(given) == 2 and all(
        x is not None and both.find.equal(edge, x)
        for edge, x in zip(old, given[::-1], strict=False)
    )
    if swapped:
        text = (
            "LAYER is given its initial states in the other order: TF1's is (c, h), Keras's [h, c]"
        )
        return Change(text, "swap the two", arguments={"initial_state": states})
    text = f"TF1 starts from the initial state {names}, and LAYER does not"
    return Change(text, "pass that as `initial_state`", arguments={"initial_state": states})


def _attention(both: Comparison, ours: Step, theirs: Step) -> Iterator[Change]:
    assert ours.layer is not None
    assert theirs.layer is not None
    old, port = ours.layer.arguments, theirs.layer.arguments
    causal = bool(old.get("use_causal_mask"))
    if causal != bool(port.get("use_causal_mask")):
        yield causal_mask(wanted=causal)
    if "attention_mask" in old:
        has = "has another" if port.get("attention_mask") is not None else "does not"
        formula = _formula(both, old["attention_mask"])
        yield Change(
            f"TF1 masks the attention scores by {formula}, LAYER {has}",
            "give it TF1's mask, as `attention_mask`",
            arguments={"attention_mask": both.old.values[old["attention_mask"]].astype(bool)},
        )
    elif port.get("attention_mask") is not None:
        yield needless_attention_mask()
    for key in ("value", "key"):
        edge = old.get(key, old["value"])
        yield Change(
            f"TF1 takes the attention's {key}s from {both.name_in_old(edge)}, and LAYER does not",
            f"pass that as `{key}`",
            arguments={key: both.old.values[edge]},
        )


def statistics(both: Comparison, call: Call, *, batch: bool) -> Iterator[Change]:
    """What makes a batch norm use the batch's statistics, or else the moving ones."""
    layer, told, training = call.layer, call.kwargs.get("training"), both.mode == "training"
    if batch and not told:
        yield Change(
            "TF1 normalizes by the batch's statistics, but LAYER is not given training=True",
            "pass `training` on to it, from `train_step` through `call`"
            if training
            else "call it with `training=True`",
            "training-flag-not-passed" if training else None,
            arguments={"training": True},
        )
    elif told and not batch:
        given = "training=False" if training else "the `training` that `call` was given"
        yield Change(
            "TF1 normalizes by the moving statistics, but LAYER is called with training=True",
            f"call it with {given}",
            "batch-norm-updates",
            arguments={"training": False},
        )
    if batch and not layer.trainable:
        uses = "still uses the batch's statistics; with trainable=False LAYER uses the moving ones"
        if _is_trained_in_old(both, layer):
            text = f"TF1 trains its batch norm, which is not frozen and {uses}"
            fix = "make it trainable"
        else:
            text = f"TF1's frozen batch norm {uses}"
            fix = "use `tfparity.compat.BatchNormalization(trainable=False)`"
        yield Change(text, fix, "frozen-batch-norm", [(layer, "trainable", True)], lasts=False)


def _is_trained_in_old(both: Comparison, layer: Any) -> bool:
    rig = both.rig
    trained = rig.old.training.variables if rig.old.training else {}
    links = (link for link in rig.setup.links if rig.port.layer_of(link.index) is layer)
    return any(link.parts[0] in trained for link in links)
