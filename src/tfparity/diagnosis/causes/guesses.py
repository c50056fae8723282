"""Try other settings on a layer that has no config to compare: the user's own, or one whose old
form no idiom knows. The numbers to try are those that the old graph has at that place.
"""

from collections.abc import Iterator
from copy import replace
from itertools import islice
from typing import Any

import keras
import numpy as np

from tfparity.diagnosis.causes.arguments import HIDDEN_MASKS, statistics
from tfparity.diagnosis.causes.cause import Cause
from tfparity.diagnosis.causes.changes import (
    Change,
    as_cause,
    causal_mask,
    missing_mask,
    needless_attention_mask,
    needless_mask,
    other_activation,
    other_setting,
)
from tfparity.diagnosis.causes.functions import FUNCTIONS, of_setting
from tfparity.diagnosis.causes.settings import FIXED
from tfparity.diagnosis.diff.calls import arguments_of, parameters_of, parts_of
from tfparity.diagnosis.diff.comparison import Comparison, attempt
from tfparity.diagnosis.diff.steps import Step
from tfparity.graph.simplify.values import Literal, with_bodies
from tfparity.ports.port import is_library_object
from tfparity.ports.tracing import Call

CHOICES: dict[str, list[Any]] = {
    "padding": ["same", "valid", "causal"],
    "merge_mode": ["concat", "sum", "mul", "ave"],
}
WINDOWS = ("strides", "dilation_rate", "pool_size")
BOOKKEEPING = {"built", "autocast", "supports_jit", "use_cudnn", "lora_enabled", "reset_after"}
NOISE = {"rate", "dropout", "recurrent_dropout", "momentum", "seed"}
MOST_CHANGES = 120  # for one call


def own_attribute(both: Comparison) -> Cause | None:
    """An attribute of one of the user's layers, from the innermost that holds the place outward."""
    inner = {id(step.call.layer) for step in [*both.first[:1], *both.first[-1:]] if step.call}
    calls = [
        call
        for call in both.replay.trace.calls
        if not is_library_object(call.layer) and inner.intersection(map(id, parts_of(call.layer)))
        if call.outputs and call.outputs[0] in both.replay.result.tensors
        if not both.find.of(both.replay.result[call.outputs[0]])
    ]
    for call in calls[:2]:
        for change in islice(_changes(both, call, [call.layer]), MOST_CHANGES):
            results = attempt(both.replay, call, {}, change.edits, change.arguments)
            if results and both.is_progress(results[0]):
                return as_cause(call, [change], both.find.of(results[0])[0])
    return None


def stock_setting(both: Comparison) -> Cause | None:
    fed = (s for s in both.first if s.layer and set(s.layer.inputs) <= both.twins.keys())
    for step in islice((step for step in fed if not step.ops and step.kind != "Activation"), 3):
        assert step.call is not None
        for change in islice(_changes(both, step.call, parts_of(step.call.layer)), MOST_CHANGES):
            if found := _tried(both, step, change):
                return found
    return None


def _tried(both: Comparison, step: Step, change: Change) -> Cause | None:
    assert step.call is not None
    results = attempt(step.run, both.port.values, change.edits, change.arguments)
    if not results or not both.is_progress(results[0]):
        return None
    if step.anchors or both.mends({step.outputs[0]: results[0]}):
        return as_cause(step.call, [change], both.find.of(results[0])[0])
    return None


def _changes(both: Comparison, call: Call, parts: list[Any]) -> Iterator[Change]:
    layer, own = call.layer, not is_library_object(call.layer)
    found = {name: value for part in reversed(parts) for name, value in vars(part).items()}
    skipped = BOOKKEEPING if own else BOOKKEEPING | FIXED | NOISE
    found = {k: v for k, v in found.items() if not k.startswith("_") and k not in skipped}
    numbers = _numbers(both)

    def setting(name: str, value: Any) -> Change:
        edits = [(part, name, value) for part in parts if name in vars(part)]
        return other_setting(layer, name, value, found[name], edits)

    yield from _masks(both, call, parts)
    for batch in (True, False) if hasattr(layer, "moving_mean") else ():
        yield from statistics(both, call, batch=batch)
    for name, old in found.items():
        options: list[Any] = []
        if isinstance(old, bool):
            options = [not old]
        elif name in CHOICES:
            options = CHOICES[name]
        elif name in WINDOWS and isinstance(old, tuple):
            options = [(size,) * len(old) for size in (1, 2, 3, 4, 8)]
        elif isinstance(old, float | np.floating):
            options = [x for x in numbers if isinstance(x, float)]
            options += [1 / x for x in options if x and own]  # it may divide where TF1 multiplies
        elif isinstance(old, int) and (own or name == "axis"):
            options = [
                x for x in dict.fromkeys([*numbers, -1, 1]) if isinstance(x, int) and x < 1e4
            ]
        elif name.endswith("activation") and callable(old) and (own or parts[1:]):
            given = of_setting(old)
            for new in (new for new in FUNCTIONS if new.name != given.name):
                edits = [(part, name, new.apply) for part in parts if name in vars(part)]
                yield other_activation(name, new, given, edits)
        yield from (setting(name, new) for new in options if new != old)


def _numbers(both: Comparison) -> list[Any]:
    ops = with_bodies(op for step in both.next_in_old for op in step.ops)
    found = [x.value for op in ops for x in op.inputs if isinstance(x, Literal) and not x.shape]
    found += [x for op in ops for x in op.attrs.values() if isinstance(x, float)]
    return list({(type(x), x): x for x in found if type(x) in (int, float)}.values())[:16]


def _masks(both: Comparison, call: Call, parts: list[Any]) -> Iterator[Change]:
    given, parameters = arguments_of(call), parameters_of(call)
    if "use_causal_mask" in parameters:
        yield causal_mask(wanted=not given.get("use_causal_mask"))
    if given.get("attention_mask") is not None:
        yield needless_attention_mask()
    if hidden := [key for key in HIDDEN_MASKS if given.get(key) is not None]:
        yield needless_mask(*hidden)
    if "mask" not in parameters:
        return
    batch, changes = both.batch, []
    steps = next((x.shape[1] for x in batch.inputs if x.ndim > 1), 0)
    if batch.lengths is not None:
        mask = np.arange(steps) < batch.lengths[:, None]
        changes.append(
            missing_mask(mask, "past each row's length", "`mask=tf.sequence_mask(lengths)`")
        )
    for ids in (x for x in batch.inputs if x.ndim == 2 and x.dtype.kind == "i"):
        changes.append(missing_mask(ids != 0, "whose id is 0", "`mask=ops.not_equal(ids, 0)`"))
    yield from changes
    if loops := [part for part in parts if isinstance(part, keras.layers.RNN)]:
        for change in changes:
            yield replace(
                change,
                fix=f"{change.fix}, and set `zero_output_for_mask=True`",
                difference="outputs-past-the-end",
                edits=[(part, "zero_output_for_mask", True) for part in loops],
            )
