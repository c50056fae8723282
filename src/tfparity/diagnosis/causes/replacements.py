"""Hunks in which a step is missing, extra or of another kind."""

import re
from collections.abc import Sequence

import keras

from tfparity.diagnosis.causes.cause import Cause
from tfparity.diagnosis.causes.changes import as_cause, other_setting
from tfparity.diagnosis.causes.settings import needed_changes
from tfparity.diagnosis.diff.comparison import Comparison
from tfparity.diagnosis.diff.formulas import layer_text
from tfparity.diagnosis.diff.hunks import Hunk
from tfparity.diagnosis.diff.places import blamed, computing, doer, formulas, place
from tfparity.diagnosis.diff.steps import Step
from tfparity.model.declared.proposals import RECURRENT

TOPICS = {
    "slice": re.compile("StridedSlice|Slice|Cropping"),
    "clip": re.compile("Minimum|Maximum|ClipByValue"),
    "padding": re.compile("ZeroPadding|Pad|MirrorPad"),
    "pooling": re.compile(r"\w*Pool|(Max|Mean|Sum|StridedSlice)$"),
    "modulus": re.compile("FloorMod"),
}
MOST_STEPS = 12  # on one side. More are no longer one cause


def dropout(both: Comparison, hunk: Hunk) -> Cause | None:
    match hunk.old, hunk.port:
        case [Step(layer=layer) as step], [] if layer and "Dropout" in step.kind:
            applies = f"TF1 applies dropout at rate {layer.settings['rate']:g}"
            applies += " even in inference" * (both.mode == "inference")
            call = both.port.idle.get(hunk.given)
            if not (call and isinstance(call.layer, keras.layers.Dropout)):
                text = f"{applies} {place(both, hunk)}, the port none"
                before = both.call_before(hunk.given) or blamed(both, hunk)
                return Cause(before, text, f"put `{layer_text(layer)}` there")
            if not call.layer.rate:
                return Cause(call, f"{applies}, LAYER has rate 0", f"use `{layer_text(layer)}`")
            text = f"{applies}, but LAYER is not called with training=True"
            if both.mode == "inference":
                return Cause(call, text, "call it with `training=True`")
            return Cause(call, text, "pass `training` on to it", "training-flag-not-passed")
        case [], [Step(layer=layer) as step] if layer and "Dropout" in step.kind:
            text = f"LAYER applies dropout at rate {layer.settings['rate']:g}, TF1 none"
            fix = "call it with the `training` that `call` was given"
            return Cause(blamed(both, hunk), text, "remove it" if both.mode == "training" else fix)
    return None


def past_the_end(both: Comparison, hunk: Hunk) -> Cause | None:
    """What a recurrent layer gives at masked steps is read after all."""
    edits = both.other_padding.get(hunk.given)
    call = both.call_before(hunk.given)
    if hunk.old or hunk.port or not edits or not call or hunk.wanted not in both.twins[hunk.given]:
        return None
    _, name, value = edits[0]
    return as_cause(call, [other_setting(call.layer, name, value, not value, edits)], hunk.wanted)


def _anchors(hunk: Hunk) -> tuple[list[Step], list[Step]]:
    return [s for s in hunk.old if s.anchors], [s for s in hunk.port if s.anchors]


def last_step(both: Comparison, hunk: Hunk) -> Cause | None:
    """One side takes the last step of a recurrent layer, and the other reads its sequence."""
    match _anchors(hunk):
        case [old], [port] if (
            old.kind == port.kind and RECURRENT.fullmatch(old.kind) and not port.ops
        ):
            wants_all = both.old.values[old.outputs[0]].ndim == 3
        case _:
            return None
    if wants_all == (both.port.values[port.outputs[0]].ndim == 3):
        return None
    if not (found := needed_changes(both, old, port)) or found[0]:
        return None
    ours, theirs = formulas(both, hunk, after=[old, port])
    if wants_all:
        text = f"LAYER gives its last step, where TF1 takes {ours} of the whole sequence x"
        return Cause(port.call, text, f"pass `return_sequences=True`, and compute {ours}")
    after = hunk.port[hunk.port.index(port) + 1 :]
    text = f"TF1 takes the last step of the recurrent layer, LAYER takes {theirs} of its sequence x"
    call = next((step.call for step in after if step.call), port.call)
    return Cause(call, text, "remove that, and give the recurrent layer `return_sequences=False`")


def other_steps(both: Comparison, hunk: Hunk) -> Cause | None:
    """Any short hunk whose formulas say it all."""
    old, port = computing(hunk.old), computing(hunk.port)
    (ours, theirs), call = formulas(both, hunk), blamed(both, hunk)
    if max(len(old), len(port)) > MOST_STEPS or ours == theirs or not _anchors_agree(both, hunk):
        return None
    difference, remark, advice = _catalogued(old, port) or (None, "", f"compute {ours} there")
    who = doer(hunk, call)
    if old and not port:
        text = f"TF1 computes {ours} {place(both, hunk)}, and the port has no such step"
    elif port and not old:
        text, advice = f"{who} computes {theirs}, and TF1 has no such step", "remove it"
    else:
        text = f"TF1 computes {ours}, where {who} computes {theirs}{remark}"
    kinds = [step.kind for step in (*old, *port) if not step.anchors]
    topic = next((t for t, ops in TOPICS.items() if kinds and all(map(ops.match, kinds))), None)
    return Cause(call, f"the {topic} differs: {text}" if topic else text, advice, difference)


def _anchors_agree(both: Comparison, hunk: Hunk) -> bool:
    """Anchors on both sides may differ in a way that no formula shows, such as their weights."""
    old, port = _anchors(hunk)
    if not old or not port:
        return True
    return len(old) == len(port) and all(
        a.kind == b.kind and not b.ops and needed_changes(both, a, b, same_input=False)
        for a, b in zip(old, port, strict=True)
    )


def _catalogued(old: Sequence[Step], port: Sequence[Step]) -> tuple[str, str, str] | None:
    """The known difference that these steps are a case of, a remark on the port's, and the fix."""
    ours, theirs = ({s.layer.kind if s.layer else s.kind for s in steps} for steps in (old, port))
    for step in old:
        if step.layer and step.layer.kind == "compat.Resizing":
            remark = ", which samples by half-pixel centres" * ("compat.Resizing" not in theirs)
            return "image-resize", remark, f"use `tfparity.{layer_text(step.layer)}`"
    if "Select" in ours and "SelectV2" in theirs:
        remark = ": TF1's `where` picks rows by a vector condition, and the port's picks columns"
        return "where-with-a-vector", remark, "add an axis to the condition"
    if "GroupNormalization" in ours and "LayerNormalization" in theirs:
        return "layer-norm", ", over other axes", "use `GroupNormalization` with TF1's settings"
    return None
