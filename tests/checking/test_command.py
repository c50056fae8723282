"""`tfparity check`: its exit status, its JSON, its terminal report and its plot."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.corpus.cases import ARCHITECTURES
from tfparity.checking.report import Finding, LayerResult, PairedWeight, Report
from tfparity.checking.verdict import StepResult
from tfparity.cli.main import main
from tfparity.reports.check import check_view
from tfparity.reports.check_plot import plot_errors
from tfparity.reports.terminal import console

MLP = ARCHITECTURES["raw_mlp"]
KEEP = ["--train-feed", "Placeholder_2=0.75"]


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def run(*words):
        status = main(["check", *map(str, words)])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in words else out, err

    return run


@pytest.fixture
def wrong_port(tmp_path):
    path = tmp_path / "wrong_port.py"
    path.write_text(
        "from tests.corpus.ports.dense import raw_mlp\n"
        "def build():\n"
        "    print('a port may print')\n"
        "    return raw_mlp(activation='relu')\n"
    )
    return f"{path}:build"


def test_equivalent_is_0(run):
    status, result, _ = run(MLP.model, MLP.port, *KEEP, "--json")
    assert (status, result["equivalent"]) == (0, True)
    assert result["findings"] == result["not_checked"] == []
    assert "--input Placeholder:0" in result["guesses"]


def test_different_is_1(run, wrong_port):
    status, result, _ = run(MLP.model, wrong_port, *KEEP, "--json")
    assert (status, result["equivalent"]) == (1, False)
    (finding,) = result["findings"]
    assert {key: finding[key] for key in ("stage", "layer", "cause", "fix")} == {
        "stage": "forward",
        "layer": "second",
        "cause": "TF1 applies tanh, `second` applies relu",
        "fix": 'pass `activation="tanh"`',
    }


def test_a_stage_that_could_not_be_checked_is_2(run):
    status, result, _ = run(MLP.model, MLP.port, "--json")
    assert (status, result["equivalent"], result["findings"]) == (2, False, [])
    assert result["not_checked"] == ["loss", "gradients", "update", "state"]
    assert "Placeholder_2:0=VALUE (the port acts as 0.75)" in result["not_checked_because"]["loss"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--feed", "keep"], "TENSOR=VALUE"),
        (["--plot", "errors.txt"], ".png"),
        (["--input", "nothing"], "no tensor nothing:0"),
        (["--data", "absent.npz"], "absent.npz"),
    ],
)
def test_bad_input_is_2(run, words, message):
    status, out, err = run(MLP.model, MLP.port, *words)
    assert (status, out) == (2, "")
    assert message in err
    assert "Traceback" not in err


def test_a_fault_of_our_own_is_2_and_never_1(run, monkeypatch):
    monkeypatch.setattr("tfparity.tasks.check.check_forward", lambda *_: {}["oops"])
    status, result, _ = run(MLP.model, MLP.port, "--json")
    assert status == 2
    assert "oops" in result["error"]


def test_every_flag_can_be_given(run, tmp_path):
    random = np.random.default_rng(0)
    np.savez(tmp_path / "data.npz", x=random.random((9, 8)), y=np.eye(3)[np.arange(9) % 3])
    ends = ["--input", "Placeholder", "--output", "add_2", "--labels", "Placeholder_1"]
    rest = ["--loss", "add_3", "--feed", "Placeholder_2=1", "--data", tmp_path / "data.npz"]
    status, result, _ = run(MLP.model, MLP.port, *ends, *rest, *KEEP, "--json")
    assert (status, result.get("guesses")) == (0, []), result


def test_the_report_and_the_plot(run, wrong_port, tmp_path):
    status, out, _ = run(MLP.model, wrong_port, *KEEP, "--plot", tmp_path / "errors.png")
    assert status == 1
    for words in ["✓ first", "✗ second", "? head", "kernel [8, 8] ← Variable_3", "Different: 1"]:
        assert words in out
    assert all(len(line) <= 80 and line == line.rstrip() for line in out.splitlines())
    colours = {colour for _, colour in Image.open(tmp_path / "errors.png").getcolors(2**20)}
    assert {(0x1B, 0x7F, 0x5C, 255), (0xC6, 0x28, 0x28, 255)} <= colours


def shown(report):
    terminal = console()
    with terminal.capture() as capture:
        terminal.print(check_view(report))
    return capture.get()


def test_a_deep_model_is_folded_around_its_finding():
    statuses = ["agrees"] * 100 + ["diverges"] + ["downstream"] * 69
    layers = [LayerResult(f"layer_{i}", "Dense", 0, status=s) for i, s in enumerate(statuses)]
    out = shown(Report([Finding("forward", "layer_100", "cause", "fix")], layers=layers))
    assert len(out.splitlines()) < 45
    for words in ["✓ 94 layers, layer_3 to layer_96", "✓ layer_99 ", "✗ layer_100 ", "? 63 layers"]:
        assert words in out


def test_names_from_a_graph_stay_text(tmp_path):
    name = "[red]$\\frac{a$:smile:\x1b[2J"
    weights = [PairedWeight("kernel", [name], (1,), "")]
    report = Report(
        [Finding("forward", name, name, name, tf1_op=name, error=float("inf"))],
        guesses=[name],
        layers=[LayerResult(name, "Dense", 0, weights, "diverges", name, float("inf"), 0.0)],
        steps=[StepResult("forward", 1, float("nan"), 0.0, 1e-6)],
    )
    out = shown(report)
    assert "\x1b[2J" not in out
    assert out.count("[red]$\\frac{a$:smile:\\x1b[2J") >= 7
    plot_errors(report, tmp_path / "errors.svg")
    assert "[red]$\\frac{a$" in (tmp_path / "errors.svg").read_text()
