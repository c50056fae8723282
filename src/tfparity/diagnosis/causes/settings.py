"""Find the settings and arguments with which a stock layer gives an old layer's result."""

from collections.abc import Iterator, Sequence
from copy import replace
from typing import Any

import keras

from tfparity.diagnosis.causes.arguments import other_arguments
from tfparity.diagnosis.causes.changes import Change, other_setting
from tfparity.diagnosis.diff.calls import parts_of
from tfparity.diagnosis.diff.comparison import Comparison, attempt
from tfparity.diagnosis.diff.formulas import IRRELEVANT, class_of
from tfparity.diagnosis.diff.hunks import fitted
from tfparity.diagnosis.diff.steps import Step, Values
from tfparity.graph.flow import Array
from tfparity.model.blocks import Layer
from tfparity.model.training.regime import built, found_by_name

# Whether these matter depends on the steps that read a recurrent layer.
LEFT_TO_READERS = ("return_sequences", "zero_output_for_mask")
# These say which weights exist, or what is returned, and cannot be changed in a built layer.
FIXED = {
    "units", "filters", "kernel_size", "use_bias", "center", "scale", "input_dim", "output_dim",
    "return_state", "stateful", "unroll", "fused", *LEFT_TO_READERS,
}  # fmt: skip


def needed_changes(
    both: Comparison, ours: Step, theirs: Step, *, same_input: bool = True
) -> tuple[list[Change], Array] | None:
    """The fewest with which a stock layer gives the old one's result, and that result."""
    call, made = theirs.call, ours.layer and attempt(build, ours.layer)
    if not (call and made and ours.layer and theirs.layer):
        return None
    given: Values = {}
    if not same_input:
        edge, own = ours.layer.inputs[0], theirs.layer.inputs[0]
        given = dict(zip([own], fitted(both.old.values[edge], both.port.values[own]), strict=False))
    pairs = list(zip(parts_of(call.layer), parts_of(made), strict=False))
    silent = [
        (part, key, vars(wanted)[key])
        for part, wanted in pairs
        for key in LEFT_TO_READERS
        if key in vars(part) and vars(part)[key] != vars(wanted).get(key, vars(part)[key])
    ]

    def result(changes: Sequence[Change]) -> Array | None:
        edits = [*silent, *(edit for change in changes for edit in change.edits)]
        arguments = {key: x for change in changes for key, x in change.arguments.items()}
        results = attempt(theirs.run, {**both.port.values, **given}, edits, arguments) or []
        right = [x for x in results if any(both.find.matches(e, x) for e in ours.outputs)]
        enough = 1 if silent else min(len(ours.outputs), len(results))
        return right[0] if right and len(right) >= enough else None

    changes = [*_differing(pairs, ours.layer), *other_arguments(both, ours, theirs)]
    for chosen in [[], changes, *([change] for change in changes)]:
        if (found := result(chosen)) is not None:
            for change in list(chosen) if chosen[1:] else ():
                if result(fewer := [c for c in chosen if c is not change]) is not None:
                    chosen = fewer
            return chosen, found
    return None


def build(value: Any) -> Any:
    match value:
        case Layer(kind, settings):
            return class_of(kind)(**{key: build(each) for key, each in settings.items()})
        case str() if value.startswith("compat."):
            return found_by_name(value)
    return built(value)


def _differing(pairs: list[tuple[Any, Any]], old: Layer) -> Iterator[Change]:
    """A layer keeps the settings of its config as attributes of itself or of its parts."""
    keys = dict.fromkeys(key for _, wanted in pairs for key in wanted.get_config())
    for key in (key for key in keys if key not in FIXED and not IRRELEVANT.fullmatch(key)):
        if key == "activation" and old.weights and not pairs[1:]:
            continue  # a step of its own
        edits = [
            (part, key, vars(wanted)[key])
            for part, wanted in pairs
            if key in vars(part) and vars(part)[key] != vars(wanted).get(key, vars(part)[key])
            if not isinstance(vars(part)[key], keras.layers.Layer)
        ]
        if not edits:
            continue
        part, _, value = edits[0]
        change = other_setting(pairs[0][0], key, value, vars(part)[key], edits)
        if key == "reset_after" and not value:  # the second row of the bias goes with it
            rows = [(p, "bias", p.bias[0]) for p, *_ in edits if vars(p).get("bias") is not None]
            change = replace(change, edits=[*edits, *rows], lasts=False)
        yield change
