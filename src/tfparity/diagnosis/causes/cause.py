"""What a rule answers."""

from dataclasses import dataclass

from tfparity.diagnosis.diff.calls import Edits
from tfparity.graph.simplify.values import Value
from tfparity.ports.tracing import Call


@dataclass(frozen=True)
class Cause:
    """In `text` and `fix`, LAYER stands for the name of the layer that is blamed."""

    call: Call | None
    text: str
    fix: str
    difference: str | None = None  # the slug of an entry in `tfparity.differences`
    wanted: Value | None = None  # the old edge that the port has once it is fixed
    repair: Edits = ()  # the fix, where it is no more than other settings
