"""The small models of `$TFPARITY_SHARED/faults`, each with right and wrong ports."""

import json
import os
import sys
from pathlib import Path

import pytest

from tfparity.cli.main import main

FILES = sorted(Path(os.environ.get("TFPARITY_SHARED", "")).glob("faults/*/case.json"))
CASES = [
    pytest.param(file.parent, case, id=f"{file.parent.name}-{number}")
    for file in FILES
    for number, case in enumerate(json.loads(file.read_text()))
]
STATUSES = {"equivalent": [0], "different": [1], "unproven": [1, 2]}


def test_the_cases_are_there(shared):
    assert len(CASES) >= 60


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "case"), CASES)
def test_it_gets_its_verdict_layer_and_cause(folder, case, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.delitem(sys.modules, "port", raising=False)
    status = main(["check", case["model"], case["port"], *case["flags"], "--json"])
    report = json.loads(capsys.readouterr().out)
    assert status in STATUSES[case["expect"]], report
    if case["expect"] == "different":
        finding = report["findings"][0]
        assert case["layer"] in (None, finding["layer"]), finding
        said = f"{finding['cause']} {finding['fix']}".lower()
        assert any(word.lower() in said for word in case["cause_words"] or [""]), finding
