"""Every release must open the committed runs of every format version."""

import json
import shutil

import pytest

import tfparity
from tests.runs.make_fixtures import FIXTURES
from tfparity.runs.folder import FORMAT_VERSION


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize("kind", ["images", "table"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_it_scores_as_it_did_and_goes_on(tmp_path, version, kind):
    run = shutil.copytree(FIXTURES / f"format_{version}", tmp_path / "copy") / kind
    saved = json.loads((run / "metrics.json").read_text())
    for api in ("tf1", "tf2"):
        result = tfparity.evaluate(run, api=api)
        assert result.classes == saved["classes"]
        assert result.test_loss == pytest.approx(saved["test_loss"], abs=1e-5)
    resumed = tfparity.train(saved["name"], run, api="tf1", epochs=3, resume=True)
    assert resumed.history[:2] == saved["history"]
    assert resumed.history[2]["loss"] < resumed.history[1]["loss"]
