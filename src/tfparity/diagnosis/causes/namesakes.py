"""Compare a layer of the port with the old layer of its kind that has the same input."""

from collections.abc import Iterator
from copy import replace

import numpy as np

from tfparity.diagnosis.causes.cause import Cause
from tfparity.diagnosis.causes.changes import as_cause, other_setting
from tfparity.diagnosis.causes.settings import build, needed_changes
from tfparity.diagnosis.diff.comparison import Comparison, attempt
from tfparity.diagnosis.diff.formulas import IRRELEVANT
from tfparity.diagnosis.diff.old_side import holding
from tfparity.diagnosis.diff.steps import Step
from tfparity.graph.flow import Array

SHAPING = ("num_heads", "key_dim", "kernel_size", "filters", "groups", "depth_multiplier")
RESULTS = {"LSTM": {0: " (the output)", 1: " (the state h)", 2: " (the cell state c)"}}
TRIED = 8  # of the port's steps


def other_settings(both: Comparison) -> Cause | None:
    for theirs in list(dict.fromkeys([*both.first, *both.unsound]))[:TRIED]:
        before = both.port.leading_to(theirs.inputs, both.sound.__contains__) or ()
        if any(step.anchors for step in before):
            continue  # an old argument would hide the fault of the layer that made this one
        for ours in _namesakes(both, theirs):
            for rule in [_of_ops] if theirs.ops else [_of_call, _of_other_shapes, _of_other_result]:
                if found := rule(both, ours, theirs):
                    return found
    return None


def _namesakes(both: Comparison, theirs: Step) -> Iterator[Step]:
    """The old layers of the same kind, with the same first input."""
    if not (theirs.layer and theirs.layer.inputs) or theirs.kind == "Activation":
        return
    twins = both.twins.get(theirs.layer.inputs[0], ())
    for ours in both.old.steps:
        is_alike = ours.layer and ours.kind == theirs.kind and ours.layer.inputs[0] in twins
        if is_alike and not both.explained.issuperset(ours.outputs):
            yield ours


def _of_call(both: Comparison, ours: Step, theirs: Step) -> Cause | None:
    assert theirs.call is not None
    if not (found := needed_changes(both, ours, theirs)) or not found[0]:
        return None
    # A layer without weights may be one too many, and look like the next with another setting.
    if theirs.call.layer.weights or both.mends({theirs.outputs[0]: found[1]}):
        return as_cause(theirs.call, found[0], ours.outputs[0])
    return None


def _of_other_shapes(both: Comparison, ours: Step, theirs: Step) -> Cause | None:
    """Settings that only divide the same weights in another way, as the number of heads does."""
    call, made = theirs.call, ours.layer and attempt(build, ours.layer)
    if not (call and call.layer.weights and made and ours.layer):
        return None
    own, wanted = call.layer.get_config(), made.get_config()
    keys = [key for key in ours.layer.settings if key in SHAPING and own.get(key) != wanted[key]]
    if not keys:
        return None

    def rebuilt() -> list[Array]:
        anew = replace(call, layer=made)
        both.replay(anew)  # builds it
        for new, weight in zip(made.weights, call.layer.weights, strict=True):
            new.assign(np.reshape(weight, new.shape))
        return both.replay(anew)

    if not (results := attempt(rebuilt)) or not both.find.matches(ours.outputs[0], results[0]):
        return None
    changes = [other_setting(call.layer, key, wanted[key], own[key], ()) for key in keys]
    return as_cause(call, changes, ours.outputs[0])


def _of_other_result(both: Comparison, ours: Step, theirs: Step) -> Cause | None:
    """The layer is right, and the port goes on with the wrong one of its results."""
    call = theirs.call
    if not call or not call.outputs[1:]:
        return None
    read = [i for i, name in enumerate(call.outputs) if name in both.replay.result.tensors]
    names = RESULTS.get(theirs.kind, {})
    for wanted, result in enumerate(both.replay(call)):
        if wanted in read or not any(both.find.matches(x, result) for x in ours.outputs):
            continue
        for given, edge in zip(read, theirs.outputs, strict=True):
            if edge not in both.sound and both.mends({edge: result}):
                old, port = (f"result {i}{names.get(i, '')}" for i in (wanted, given))
                text = f"TF1 goes on with {old} of LAYER, the port with {port}"
                return Cause(call, text, f"use {old}", None, both.find.of(result)[0])
    return None


def _of_ops(both: Comparison, ours: Step, theirs: Step) -> Cause | None:
    """A layer written out in ops. With the same weights and settings, it would be the old one."""
    old, port = ours.layer, theirs.layer
    if not (old and port and old.weights and old.weights.keys() == port.weights.keys()):
        return None
    for key, stored in old.weights.items():
        own = holding(port.weights[key], both.port.weights)
        if not np.array_equal(holding(stored, both.old.weights), own):
            return None
    changes = [
        other_setting(None, key, value, port.settings[key], ())
        for key, value in old.settings.items()
        if port.settings.get(key, value) != value and not IRRELEVANT.fullmatch(key)
        if not key.endswith("activation")
    ]
    if not changes or old.arguments.keys() != port.arguments.keys():
        return None
    text = "; ".join(change.text for change in changes)
    return Cause(theirs.call, text, "use TF1's value", None, ours.outputs[0])
