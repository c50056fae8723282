"""Hunks whose two sides are activations, however they are written."""

from collections.abc import Sequence
from copy import replace

import keras

from tfparity.diagnosis.causes.cause import Cause
from tfparity.diagnosis.causes.changes import other_activation
from tfparity.diagnosis.causes.functions import NONE, Function, recognise
from tfparity.diagnosis.diff.comparison import Comparison
from tfparity.diagnosis.diff.hunks import Hunk
from tfparity.diagnosis.diff.places import blamed, place
from tfparity.diagnosis.diff.steps import Side, Step, entries


def _function(side: Side, steps: Sequence[Step]) -> Function | None:
    if not steps:
        return NONE
    starts, end = entries(steps), steps[-1].outputs[0]
    if len(starts) != 1 or any(step.anchors for step in steps):
        return None
    x = side.values[starts[0]]
    if x.dtype.kind != "f":
        return None
    return recognise(lambda y: side.rerun(steps, {starts[0]: y.astype(x.dtype)})[end], x.shape)


def activation(both: Comparison, hunk: Hunk) -> Cause | None:
    ours = _function(both.old, hunk.old)
    theirs = ours and _function(both.port, hunk.port)
    if not ours or not theirs or ours.name == theirs.name:
        return None
    call = blamed(both, hunk) if hunk.port else both.call_before(hunk.given)
    difference = ours.difference
    if ours is NONE:
        before = both.port.makers.get(entries(hunk.port)[0])
        if before and _function(both.port, [before]) is theirs:
            return Cause(call, f"LAYER applies {theirs.name} twice, TF1 once", "remove one of them")
        if hunk.given in both.port.outputs and theirs.name in ("softmax", "sigmoid"):
            difference = "loss-on-probabilities"
    elif theirs is NONE and "fully_connected" in getattr(hunk.wanted, "name", ""):
        difference = "slim-defaults"

    if call and _is_setting(both, hunk):
        edits = [(call.layer, "activation", ours.apply)]
        change = other_activation("activation", ours, theirs, edits)
        return Cause(call, change.text, change.fix, difference, repair=edits)
    if ours is NONE:
        text = f"LAYER applies {theirs.name}, where TF1 applies no activation"
        return Cause(call, text, "remove it", difference)
    if theirs is NONE:
        text = f"TF1 applies {ours.name} {place(both, hunk)}, and the port no activation"
        return Cause(call or blamed(both, hunk), text, f"apply {ours.spelling} there", difference)
    text = f"TF1 applies {ours.name}, LAYER applies {theirs.name}"
    return Cause(call, text, f"use {ours.spelling}", difference)


def _is_setting(both: Comparison, hunk: Hunk) -> bool:
    """Whether the port's side of the hunk is just the `activation` of a stock layer."""
    maker = both.port.makers.get(hunk.given)
    if not maker or not maker.call or maker.ops:
        return False
    if hunk.port:
        return hunk.port == [maker] and maker.kind == "Activation"
    return vars(maker.call.layer).get("activation") is keras.activations.linear and not hunk.reader


def before_another_fault(both: Comparison) -> Cause | None:
    """The next anchor may be wrong too, so that no hunk mends the port that far."""
    for theirs in both.first[:1]:
        twins = {twin for edge in theirs.inputs for twin in both.twins.get(edge, ())}
        readers = [ours for ours in both.next_in_old if twins.issuperset(ours.inputs)]
        if len(readers) == 1 and readers[0].layer and theirs.layer:
            wanted, given = readers[0].outputs[0], theirs.outputs[0]
            hunk = Hunk(readers, [theirs], wanted, given, both.old.values[wanted])
            cause = activation(both, hunk)
            return cause and replace(cause, wanted=wanted)
    return None
