"""Changes to one call of a layer, each in words. Trying them is left to others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfparity.checking.findings import show
from tfparity.diagnosis.causes.cause import Cause
from tfparity.diagnosis.causes.functions import Function, of_setting
from tfparity.diagnosis.diff.calls import Edits
from tfparity.graph.simplify.values import Value
from tfparity.ports.tracing import Call

CATALOGUE = {
    "negative_slope": "leaky-relu-slope",
    "zero_output_for_mask": "outputs-past-the-end",
    "reset_after": "gru-weights",
    "rate": "dropout-rate",
}
FUSED_EPSILON = 1.001e-5  # TF1's fused batch norm raised any smaller one to this


@dataclass(frozen=True)
class Change:
    text: str
    fix: str
    difference: str | None = None
    edits: Edits = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    lasts: bool = True  # whether the port can be checked anew with the edits in place


def as_cause(call: Call, changes: Sequence[Change], wanted: Value | None) -> Cause:
    lasts = all(change.lasts and not change.arguments for change in changes)
    return Cause(
        call,
        "; ".join(dict.fromkeys(change.text for change in changes)),
        ", and ".join(dict.fromkeys(change.fix for change in changes)),
        next(filter(None, (change.difference for change in changes)), None),
        wanted,
        [edit for change in changes for edit in change.edits] if lasts else (),
    )


def other_setting(layer: Any, name: str, wanted: Any, given: Any, edits: Edits) -> Change:
    if name.endswith("activation"):
        return other_activation(name, of_setting(wanted), of_setting(given), edits)
    text = f"TF1 uses {name} {show(wanted)}, LAYER uses {show(given)}"
    difference = CATALOGUE.get(name)
    if name == "rate":
        text = f"TF1's dropout has rate {wanted:g}, LAYER has {given:g}"
        text += ", which is the share that TF1 keeps" * (abs(wanted + given - 1) < 1e-4)
    elif name == "epsilon" and not hasattr(layer, "moving_mean"):
        difference = "layer-norm"
    elif name == "epsilon" and wanted == FUSED_EPSILON:
        difference = "batch-norm-epsilon"
    return Change(text, f"pass `{name}={show(wanted)}`", difference, edits)


def other_activation(name: str, wanted: Function, given: Function, edits: Edits) -> Change:
    where = " for the gates" * name.startswith("recurrent")
    text = f"TF1 applies {wanted.name}{where}, LAYER applies {given.name}"
    return Change(text, f"pass `{name}={wanted.spelling}`", wanted.difference, edits)


def needless_mask(*names: str) -> Change:
    return Change(
        "LAYER skips masked steps, which TF1 reads like any other",
        "pass it no mask, and remove `mask_zero=True` or the `Masking` layer before it",
        arguments=dict.fromkeys(names),
    )


def missing_mask(mask: Any, which: str, remedy: str) -> Change:
    text = f"TF1 skips the steps {which}, but LAYER gets no such mask"
    return Change(text, f"pass it {remedy}", arguments={"mask": mask})


def causal_mask(*, wanted: bool) -> Change:
    who = "TF1 has one, LAYER does not" if wanted else "LAYER has one, TF1 does not"
    text = f"a causal mask keeps attention from later steps: {who}"
    return Change(text, f"pass `use_causal_mask={wanted}`", arguments={"use_causal_mask": wanted})


def needless_attention_mask() -> Change:
    text = "LAYER masks the attention scores, TF1 does not"
    return Change(text, "give it no `attention_mask`", arguments={"attention_mask": None})
