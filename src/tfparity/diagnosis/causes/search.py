"""Ask the rules in turn. The first that answers is believed, so the more specific come first."""

from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass

from tfparity.diagnosis.causes import (
    activations,
    guesses,
    namesakes,
    relations,
    replacements,
    wiring,
)
from tfparity.diagnosis.causes.cause import Cause
from tfparity.diagnosis.diff.comparison import Comparison
from tfparity.diagnosis.diff.formulas import Writer
from tfparity.diagnosis.diff.hunks import Hunk, find_hunk
from tfparity.diagnosis.diff.places import computing
from tfparity.diagnosis.diff.steps import Step
from tfparity.diagnosis.rules import first_answer
from tfparity.graph.simplify.values import Value
from tfparity.ports.tracing import Call

OF_LAYERS: list[Callable[[Comparison], Cause | None]] = [
    namesakes.other_settings,
    guesses.own_attribute,
    guesses.stock_setting,
]
OF_HUNKS: list[Callable[[Comparison, Hunk], Cause | None]] = [
    replacements.past_the_end,
    wiring.other_input,
    replacements.dropout,
    activations.activation,
    wiring.skip_connection,
    wiring.order_of_layers,
    wiring.order_of_parts,
    wiring.moved_norm,
    replacements.last_step,
    relations.empty_string,
    relations.masked,
    relations.other_mask,
    relations.rescaled,
    relations.rearranged,
    replacements.other_steps,
]
SHOWN = 5  # steps of each side, where the cause is not known


@dataclass(frozen=True)
class Parting:
    """Where the sides part, and why if that is known."""

    cause: Cause | None
    call: Call | None
    old: Sequence[Step]
    port: Sequence[Step]
    blocks: tuple[str, str]  # those steps as text


def find_cause(both: Comparison) -> Parting:
    cause: Cause | None = first_answer(OF_LAYERS, both)
    hunk = None if cause else find_hunk(both)
    if hunk and (cause := first_answer(OF_HUNKS, both, hunk)):
        cause = replace(cause, wanted=hunk.wanted)
    cause = cause or first_answer([activations.before_another_fault], both)
    old, port = (hunk.old, hunk.port) if hunk else (both.next_in_old, both.first)
    calls = (step.call for step in (*computing(port), *port))
    starts = [edge for step in port for edge in step.inputs] or both.port.outputs
    call = cause.call if cause else next(filter(None, calls), both.call_before(starts[0]))
    blocks = _text(old, both.name_in_old), _text(port, both.name_in_port)
    return Parting(cause, call, old, port, blocks)


def _text(steps: Sequence[Step], name: Callable[[Value], str | None]) -> str:
    """The first few, as expressions."""
    last = computing(steps)[SHOWN - 1 : SHOWN]
    shown = steps[: steps.index(last[0]) + 1] if last else steps
    read, writer = {edge for step in shown for edge in step.inputs}, Writer(shown, name)
    ends = [step.outputs[0] for step in shown if read.isdisjoint(step.outputs)]
    return " and ".join(map(writer.text, ends)) + ", and more" * (shown != steps) or "nothing"
