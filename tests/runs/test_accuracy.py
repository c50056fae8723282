"""Both sides of every pair, by their recipes, on the whole of the real data."""

import json

import pytest

from tests.runs.helpers import start
from tfparity.data.data_sets import DATA_SETS, find_folder
from tfparity.pairs.catalogue import PAIRS


@pytest.mark.slow
@pytest.mark.parametrize("api", ["tf1", "tf2"])
@pytest.mark.parametrize("name", PAIRS)
def test_it_reaches_the_target(shared, tmp_path, monkeypatch, name, api):
    monkeypatch.setenv("TFPARITY_DATA", str(shared / "data"))
    assert find_folder(DATA_SETS[PAIRS[name].data_set]), "install dataset-fashion-mnist"
    with start("train", name, "--api", api, "--out", tmp_path, "--json") as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert json.loads(output)["test_accuracy"] >= PAIRS[name].target_accuracy
