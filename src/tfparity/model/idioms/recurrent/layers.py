"""A loop of one cell as an LSTM, a GRU or a SimpleRNN, and two of them as a Bidirectional."""

from collections.abc import Sequence
from typing import Any

from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Input, Literal, Op, Value, stored_in, walk
from tfparity.model.blocks import Layer
from tfparity.model.context import Context
from tfparity.model.idioms.recurrent.cells import steps_to
from tfparity.model.idioms.terms import number


def _unflipped(x: Value) -> Value | None:
    match x:
        case Op("ReverseV2", [inner, Literal([1])]):
            return inner
    return None


def recurrent(op: Value, context: Context) -> Layer | None:
    match op:
        case Op(
            "Item", [Op("Scan", [_, *given], {"axis": 1, "states": count, "body": body}) as scan]
        ):
            initial, (x, *masks) = given[:count], given[count : count + scan.attrs["sequences"]]
        case _:
            return None
    h = body.results[0].inputs[1] if masks else body.results[0]
    steps = [step for step in steps_to(h) if step.before == body.parameters[1 : 1 + count]]
    if not steps:
        return None
    *states, sequence = context.items(scan)
    # All calls of one layer have the same settings, so it gives whatever any of them needs.
    calls = [context.items(each) for each in context.loops[frozenset(stored_in([scan]))]]
    needs = [any(items[i] is not None for items in calls) for i in range(count + 1)]
    settings = {**steps[0].settings, "return_sequences": needs[-1]}
    if needs[-1] and body.results[-1] is not body.results[0]:
        settings["zero_output_for_mask"] = True
    forwards = [*filter(None, map(_unflipped, [x, *masks]))]
    if len(forwards) == 1 + len(masks) and len(calls) == 1:
        (x, *masks), settings["go_backwards"] = forwards, True
    arguments: dict[str, Any] = {"mask": masks[0]} if masks else {}
    weights = dict(steps[0].weights)
    if kept := _kept_states(initial, context):
        settings["stateful"] = True
        weights |= {f"states.{place}": state for place, state in enumerate(kept)}
    elif any(number(each) != 0 for each in initial):
        if not all(isinstance(each, Op | Input) for each in initial):
            return None
        arguments["initial_state"] = initial
    outputs = [sequence, *states]
    if sum(needs) == 1 and op in outputs[:2]:
        outputs = []
    else:
        settings["return_state"] = True
    return Layer(steps[0].kind, settings, [x], weights, arguments, outputs)


def _kept_states(initial: Sequence[Value], context: Context) -> list[Stored]:
    """The variables that a loop starts from, if the graph carries each of them on."""
    kept = [each for each in initial if isinstance(each, Stored)]
    writes = [write for write in context.writes.values() if write.inputs[0] in kept] if kept else []
    written = {write.inputs[0] for write in writes if write.inputs[0] in walk(write.inputs[1:])}
    return kept if written.issuperset(initial) else []


def bidirectional(op: Op, context: Context) -> Layer | None:
    match op:
        case Op("ConcatV2", [first, second, Literal(axis)]) if axis in (
            -1,
            len(op.shape or ()) - 1,
        ):
            merge = "concat"
        case Op("Add", [first, second]):
            merge = "sum"
        case _:
            return None
    whole = len(op.shape or ()) == 3
    second_of = _unflipped(second) if whole else second
    forward, backward = recurrent(first, context), second_of and recurrent(second_of, context)
    if not forward or not backward or forward.weights == backward.weights:
        return None
    settings = dict(forward.settings)
    if (
        (forward.kind, forward.reads, {**settings, "go_backwards": True})
        != (backward.kind, backward.reads, backward.settings)
        or "go_backwards" in settings
        or "initial_state" in forward.arguments
    ):
        return None
    # The wrapper zeroes the padding of a sequence, whatever it is told.
    if whole and "mask" in forward.arguments and not settings.pop("zero_output_for_mask", False):
        return None
    if forward.outputs and (forward.outputs[0], backward.outputs[0]) != (first, second_of):
        return None
    weights = {f"forward_layer.{key}": each for key, each in forward.weights.items()}
    weights |= {f"backward_layer.{key}": each for key, each in backward.weights.items()}
    outputs = [op, *forward.outputs[1:], *backward.outputs[1:]] if forward.outputs else []
    wrapped = {"layer": Layer(forward.kind, settings), "merge_mode": merge}
    return Layer("Bidirectional", wrapped, forward.inputs, weights, forward.arguments, outputs)
