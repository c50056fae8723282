"""One experiment for each entry of the catalogue, named after its slug.

An experiment takes `fix`, and returns one number from the obvious port or from the fixed one. The
number that it should be comes from real TensorFlow 1.15 (see `measure_tf1.py`) or, for a mistake
that has no TF1 counterpart, from `intended`.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

MEASURED = json.loads((Path(__file__).parents[1] / "measured_tf1.json").read_text())


class Experiment(NamedTuple):
    run: Callable[[bool], float]
    expected: float


EXPERIMENTS = {}


def experiment(function, intended=None):
    slug = function.__name__.replace("_", "-")
    EXPERIMENTS[slug] = Experiment(function, MEASURED[slug] if intended is None else intended)
    return function


def should_give(intended):
    return lambda function: experiment(function, intended)
