"""`list`, `train`, `evaluate`, `predict` and `export`, as a user meets them."""

import json
import os
import re
import shutil
import sys

import pytest

from tests.data.samples import fruit_rows, write_table
from tests.runs.helpers import start
from tests.runs.make_fixtures import FIXTURES
from tfparity.cli.main import COMMANDS, main
from tfparity.pairs.catalogue import PAIRS

# Runs the command, then prints which of the slow libraries it has imported.
IMPORTS = """
import sys
from tfparity.cli.main import main
for words in sys.argv[1:]:
    try:
        main(words.split())
    except SystemExit:
        pass
print("imported:", *sorted({"keras", "matplotlib", "numpy", "tensorflow"} & set(sys.modules)))
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A folder with the runs `images` and `table`, and their data."""
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format_1", tmp_path / "here"))
    return tmp_path / "here"


def as_json(capsys, command):
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def as_text(capsys, command):
    assert main(command.split()) == 0
    return capsys.readouterr().out


def imported_by(*commands):
    with start(*commands, program=[sys.executable, "-c", IMPORTS]) as process:
        return process.communicate()[0].splitlines()[-1]


def test_help_imports_nothing_heavy():
    assert imported_by("--help", *(f"{name} --help" for name in COMMANDS)) == "imported:"


def test_bad_input_is_refused_before_tensorflow_starts(here):
    commands = ["list", "train titanic --data fruit.csv --out new", "predict table stripes.npz"]
    assert imported_by(*commands) == "imported: numpy"


@pytest.mark.slow
def test_a_real_process_prints_json_and_no_chatter(here):
    plain = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}
    command = "train titanic --data fruit.csv --label kind --epochs 2 --out new --json"
    with start(*command.split(), env=plain) as process:
        output, errors = process.communicate()
    result = json.loads(output)
    assert (process.returncode, result["steps"]) == (0, 8)
    assert 0 <= result["test_accuracy"] <= 1
    expected = r"Data: |3 classes: |column +kind|\S.* (number|category) |epoch  [12] |.* 8/8 steps"
    assert [line for line in errors.splitlines() if not re.match(expected, line)] == []
    assert "8/8 steps" in errors
    assert re.search("colour +category +'green', 'red', 'yellow'", errors)


def test_a_real_error_is_shown_even_if_the_process_then_dies():
    dying = (
        "import os; from tfparity.cli.chatter import sieve_stderr; sieve_stderr();"
        r"os.write(2, b'I0000 chatter\nF0000 out of memory\n'); os._exit(9)"
    )
    with start(program=[sys.executable, "-c", dying]) as process:
        assert process.communicate()[1] == "F0000 out of memory\n"


@pytest.mark.slow
def test_a_name_that_the_terminal_cannot_show_is_spelled_out(here):
    write_table(here / "Über.csv", fruit_rows(1))
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    with start("predict", "table", "Über.csv", "--api", "tf1", env=ascii_only) as process:
        output, errors = process.communicate()
    assert (process.returncode, errors) == (0, "")
    assert output.startswith(r"\xdcber.csv")


def test_list(capsys):
    listing = as_json(capsys, "list")
    assert [pair["name"] for pair in listing["pairs"]] == list(PAIRS)
    assert {each["name"] for each in listing["data_sets"]} == {p.data_set for p in PAIRS.values()}
    assert "cnn_batchnorm" in as_text(capsys, "list")


def test_evaluate(here, capsys):
    accuracy = json.loads((here / "images/metrics.json").read_text())["test_accuracy"]
    assert as_json(capsys, "evaluate images")["test_accuracy"] == accuracy
    assert f"test accuracy {accuracy:.4f}" in as_text(capsys, "evaluate images")
    assert as_json(capsys, "evaluate table --data fruit.csv")["test_rows"] == 60


def test_predict(here, capsys):
    first = as_json(capsys, "predict table fruit.csv")["predictions"][0]
    assert first["source"] == "fruit.csv:2"
    assert first["probability"] == first["probabilities"][first["class"]]
    assert sum(first["probabilities"].values()) == pytest.approx(1)

    name = "[bold]\x1b" + "long" * 30 + ".csv"
    write_table(here / name, fruit_rows(1))
    line = as_text(capsys, f"predict table {name}")
    assert line.startswith(name.replace("\x1b", r"\x1b"))
    assert f"{first['class']}  " in line
    assert f"{first['probability']:.4f}" in line

    assert "60 predictions" in as_text(capsys, "predict images stripes.npz --out p.csv")
    assert len((here / "p.csv").read_text("utf-8").splitlines()) == 61


def test_export(here, capsys):
    assert list(as_json(capsys, "export images --out served")["inputs"]) == ["images"]
    assert (here / "served/saved_model.pb").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train softmax", "--out"),
        ("train resnet --out new", "no pair named 'resnet'"),
        ("train softmax --out new --api tf3", "tf3"),
        ("train softmax --out new --data stripes.npz --epochs 0", "--epochs must be 1 or more"),
        ("train softmax --out new --data stripes.npz --batch-size -1", "--batch-size must be"),
        ("train softmax --out new --data stripes.npz --seed -1", "--seed must lie"),
        ("train softmax --out new --data stripes.npz --image-size big", "not a size"),
        ("train softmax --out new --data fruit.csv", "fruit.csv is not image data"),
        ("train softmax --out new --data absent", "absent does not exist"),
        ("train softmax --out images --data stripes.npz", "already holds a run"),
        ("train softmax --out images --resume --overwrite", "exclude each other"),
        ("train softmax --out fruit.csv --data stripes.npz", "is a file"),
        ("train titanic --out new --data images", "is a folder"),
        (
            "train titanic --out new --data fruit.csv --label kind --columns size",
            "no column 'size'",
        ),
        (
            "train titanic --out new --data fruit.csv --label kind --columns kind",
            "no column to learn",
        ),
        ("train titanic --out new --data fruit.csv --image-size 9", "does not apply"),
        ("train titanic --out new --data fruit.csv --encoding hex", "not a known text encoding"),
        ("train titanic --out new --data fruit.csv --delimiter ab", "one character"),
        ("evaluate absent", "absent is not a run"),
        ("evaluate table --decimal ,", "need --data"),
        ("predict images fruit.csv", "fruit.csv is not a PNG or JPEG"),
        ("predict images absent.png", "absent.png does not exist"),
        ("predict table fruit.csv --out fruit.csv", "already exists"),
        ("export images --out table", "already exists"),
    ],
)
def test_usage_errors(here, capsys, command, cause):
    assert main([*command.split(), "--json"]) == 2
    output, errors = capsys.readouterr()
    assert cause in errors
    assert cause in json.loads(output)["error"]
    assert not (here / "new").exists()
