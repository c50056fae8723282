"""Hunks in which the same layers are joined in another way."""

from collections import Counter

from tfparity.diagnosis.causes.cause import Cause
from tfparity.diagnosis.diff.comparison import Comparison
from tfparity.diagnosis.diff.hunks import Hunk
from tfparity.diagnosis.diff.places import blamed, computing, doer, flattening, formulas, place
from tfparity.diagnosis.diff.steps import Step

ACTIVATIONS = ("Activation", "ReLU", "LeakyReLU", "ELU", "Softmax", "ops.gelu")


def other_input(both: Comparison, hunk: Hunk) -> Cause | None:
    if hunk.old or hunk.port:
        return None
    call = both.call_after(hunk.given, hunk.reader) or both.call_before(hunk.given)
    if hunk.wanted in both.twins.get(hunk.given, ()):
        first, fix = "time", "transpose likewise"
        if hunk.value.ndim == 4:
            first, fix = "its channels", "put `Permute((3, 1, 2))` before it"
        text = f"the flatten or axis order differs at LAYER: TF1 has {first} first"
        return Cause(flattening(both, hunk), text, fix)
    ours, theirs = both.name_in_old(hunk.wanted), both.name_in_port(hunk.given)
    readers = [hunk.reader] if hunk.reader else both.readers(hunk.given)
    if not readers:
        return Cause(call, f"TF1's output is {ours}, the port's is {theirs}", f"return {ours}")
    what = "LAYER has another input"
    if readers[0].kind == "Add":
        what = "the skip connection at LAYER starts elsewhere"
    return Cause(call, f"{what}: it reads {theirs}, where TF1 reads {ours}", f"give it {ours}")


def skip_connection(both: Comparison, hunk: Hunk) -> Cause | None:
    ours, theirs = formulas(both, hunk, named=True)
    match computing(hunk.old), computing(hunk.port):
        case [Step(kind="Add", inputs=[_, _, *_])], []:
            text = f"a skip connection is missing {place(both, hunk)}: TF1 adds {ours}"
            return Cause(blamed(both, hunk), text, "add them (a residual sum)")
        case [], [Step(kind="Add", inputs=[_, _, *_])]:
            call = blamed(both, hunk)
            text = f"{doer(hunk, call)} adds a skip connection, {theirs}, "
            text += f"where TF1 goes on with {ours} alone"
            return Cause(call, text, "remove the residual sum")
    return None


def order_of_layers(both: Comparison, hunk: Hunk) -> Cause | None:
    old, port = (
        ["Activation" if step.kind in ACTIVATIONS else step.kind for step in computing(steps)]
        for steps in (hunk.old, hunk.port)
    )
    if old == port or Counter(old) != Counter(port) or any(step.anchors for step in hunk.old):
        return None
    ours, theirs = formulas(both, hunk)
    text = f"the order of the layers differs at LAYER: TF1 computes {ours}, the port {theirs}"
    return Cause(blamed(both, hunk), text, "apply them in TF1's order")


def order_of_parts(both: Comparison, hunk: Hunk) -> Cause | None:
    match computing(hunk.old), computing(hunk.port):
        case (
            [Step(kind="Concatenate" | "ConcatV2") as ours],
            [Step(kind="Concatenate" | "ConcatV2") as theirs],
        ) if len(ours.inputs) == len(theirs.inputs):
            parts = [both.port.values[edge] for edge in theirs.inputs]
        case _:
            return None
    places = [
        next((i for i, part in enumerate(parts) if both.find.matches(edge, part)), -1)
        for edge in ours.inputs
    ]
    if places == sorted(places) or -1 in places:
        return None
    names = ", ".join(str(both.name_in_old(edge)) for edge in ours.inputs)
    text = f"the concatenation order differs at LAYER: TF1 joins {names}"
    call = theirs.call or blamed(both, hunk)
    if "input_layer" in getattr(hunk.wanted, "name", ""):
        return Cause(
            call, text, "sort the features by name, as `input_layer` does", "feature-order"
        )
    return Cause(call, text, "concatenate in that order")


def moved_norm(both: Comparison, hunk: Hunk) -> Cause | None:
    """If both sides have as many norms, one that is missing here stands somewhere else."""
    match computing([*hunk.old, *hunk.port]):
        case [step] if "Normalization" in step.kind:
            old, port = (
                [s for s in side.steps if s.kind == step.kind] for side in (both.old, both.port)
            )
        case _:
            return None
    if len(old) != len(port):
        return None
    if step in old:
        text = f"the order differs: TF1 applies {step.kind} {place(both, hunk)}"
        later = next((own.call for own in port if own in both.unsound), None)
        text += ", and LAYER stands elsewhere"
        return Cause(later, text, "move it there") if later else None
    after = both.call_after(hunk.given)
    name = f"`{after.layer.name}`" if after else "the next step"
    text = f"the order differs: LAYER comes before {name}, and TF1's {step.kind} does not"
    return Cause(step.call, text, "move it to where TF1 has it")
