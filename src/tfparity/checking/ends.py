"""Decide which of TF1's tensors the port's outputs stand for, and say what was left out."""

from tfparity.checking.activations import Matching
from tfparity.checking.layouts import reshapes
from tfparity.checking.sides import Sides
from tfparity.errors import InputError
from tfparity.tf1.flow import COPIES, RESHAPES, node_name
from tfparity.tf1.predictions import HEADS


def settle_ends(sides: Sides, matching: Matching) -> None:
    _note_inputs(sides)
    candidates = [tensor for tensor in sides.outputs if tensor in matching.expected.values]
    count = len(sides.trace.outputs)
    if sides.options.output is None:
        _choose_outputs(sides, matching, candidates)
    elif len(sides.outputs) != count:
        raise InputError(f"the port has {count} outputs and --output names {len(sides.outputs)}")
    elif len(candidates) < count:
        raise InputError("--output must name a tensor of floats that depends on the inputs")
    for ours, theirs in zip(sides.outputs, sides.trace.outputs, strict=True):
        shapes = matching.expected.values[ours].shape, matching.result[theirs].shape
        if shapes[0] != shapes[1] and reshapes(*shapes):
            sides.guess(f"{ours} {shapes[0]} is compared with the port's {shapes[1]}, reshaped")


def _note_inputs(sides: Sides) -> None:
    given = [sides.ends.inputs[i] for i in sides.signature.order]
    if sides.options.inputs is None:
        sides.report.guesses.insert(0, f"--input {' --input '.join(given)}")
    for tensor in sides.ends.inputs:
        if tensor not in given:
            sides.guess(f"TF1 reads {tensor}, which the port does not take")


def _choose_outputs(sides: Sides, matching: Matching, candidates: list[str]) -> None:
    """For each output of the port, the candidate that it equals or, failing that, resembles."""
    chosen: list[str] = []
    for name in sides.trace.outputs:
        ranks = {t: _unlikeness(sides, matching, name, t, taken=t in chosen) for t in candidates}
        chosen += sorted(ranks, key=lambda tensor: ranks[tensor])[:1]
    if len(set(chosen)) < len(sides.trace.outputs):
        raise InputError(
            f"the port has {len(sides.trace.outputs)} outputs: name TF1's with --output for each"
        )
    sides.guess(f"--output {' --output '.join(chosen)}")
    covered = sides.program.flow.upstream(chosen)
    if others := [tensor for tensor in candidates if node_name(tensor) not in covered]:
        sides.guess(f"the port stops short of {', '.join(others[:6])}, which is not compared")
    sides.outputs = chosen


def _unlikeness(
    sides: Sides, matching: Matching, output: str, candidate: str, *, taken: bool
) -> tuple[bool, ...]:
    ours = sides.program.flow.origin(candidate, COPIES | RESHAPES).op
    theirs = sides.trace.flow.origin(output, COPIES | RESHAPES).op
    return (
        candidate not in matching.twins.get(output, ()),
        taken,
        not reshapes(matching.expected.values[candidate].shape, matching.result[output].shape),
        (ours in HEADS or theirs in HEADS) and ours != theirs,
    )
