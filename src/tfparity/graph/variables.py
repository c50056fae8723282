"""What the names of saved variables tell."""

import re

from tfparity.graph.flow import Array

PART = re.compile(r"/part_(\d+)(?=/|$)")
SLOT = re.compile(
    r"(?P<variable>.*)/(?P<optimizer>Adam|Momentum|RMSProp|Adagrad|Adadelta|Ftrl)(_\d)?"
)
BOOKKEEPING = re.compile(r"(global_step|beta\d_power|/ExponentialMovingAverage)(_\d+)?$")


def part_number(name: str) -> int:
    return int(found[1]) if (found := PART.search(name)) else 0


def is_model_variable(name: str, value: Array) -> bool:
    """Whether a saved array is a weight, going by its name: there may be no graph to tell."""
    return value.dtype.kind == "f" and not SLOT.fullmatch(name) and not BOOKKEEPING.search(name)
