"""Each entry of the catalogue: the obvious port differs, the fix agrees, and the size is true."""

import re

import keras
import pytest

from tests.guide.experiments import keras2, layers, losses, optimizers, replicas, tutorials  # noqa: F401
from tests.guide.experiments.registry import EXPERIMENTS
from tfparity import compat
from tfparity.differences import catalogue

# Float32 holds 1 - 0.999 to five digits, and the two sides round it differently.
RELATIVE = 1e-4


@pytest.mark.parametrize("slug", catalogue())
def test_the_obvious_port_differs_and_the_fix_agrees(slug):
    run, expected = EXPERIMENTS[slug]
    keras.utils.set_random_seed(0)  # some measure the spread of initial weights
    obvious, fixed = float(run(False)), float(run(True))

    assert fixed == pytest.approx(expected, rel=RELATIVE, abs=0)
    assert obvious != pytest.approx(expected, rel=100 * RELATIVE, abs=0)
    quoted = re.findall(r"(?<!\w)-?\d+(?:\.\d+)?(?:e-\d+)?", catalogue()[slug].size)
    assert quoted[-2:] == [f"{expected:.3g}", f"{obvious:.3g}"]


def test_no_experiment_lacks_an_entry():
    assert set(EXPERIMENTS) == set(catalogue())


def test_a_slug_is_the_anchor_of_its_title():
    entries = catalogue().values()
    assert [entry.title.lower().replace(" ", "-") for entry in entries] == list(catalogue())


def test_fixes_name_only_what_exists():
    fixes = " ".join(entry.fix for entry in catalogue().values())
    assert set(re.findall(r"tfparity\.compat\.(\w+)", fixes)) <= set(compat.__all__)
