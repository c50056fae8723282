"""No classifier escapes the checks."""

import importlib
import pkgutil

import pytest

from tests.golden.recordings import FILES
from tests.properties import oracle
from tfparity.pairs.catalogue import PAIRS


@pytest.mark.parametrize("package", ["tfparity.compat_v1", "tfparity.reference"])
def test_the_catalogue_lists_every_module_that_builds_a_classifier(package):
    names = [m.name for m in pkgutil.iter_modules(importlib.import_module(package).__path__)]
    modules = {name: importlib.import_module(f"{package}.{name}") for name in names}
    assert {name for name, module in modules.items() if hasattr(module, "build")} == set(PAIRS)


def test_every_pair_has_an_oracle_and_a_golden_checkpoint():
    assert set(oracle.NETWORKS) == set(oracle.WIDTHS) == set(PAIRS)
    assert {path.stem for path in FILES.glob("*.index")} == set(PAIRS)
