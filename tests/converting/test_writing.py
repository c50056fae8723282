"""The file is verified or absent, loads as the report says, and replaces nothing unasked."""

import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

from tests.converting import ports
from tests.sources import samples
from tfparity.cli.main import main

# What `convert` advises for each port, and a user who follows that advice.
ADVICE = {
    "stock.keras": "Load it with `keras.saving.load_model`",
    "with_compat.keras": "Import tfparity.compat, then load it with `keras.saving.load_model`",
    "subclassed.keras": "passing Subclassed in `custom_objects`",
    "with_lambda.keras": "`model.load_weights`",
    "without_config.keras": "`model.load_weights`",
}
FOLLOWER = """
import sys, keras, numpy as np
folder, x, models = sys.argv[1], np.ones((1, 4)), []
models.append(keras.saving.load_model(f"{folder}/stock.keras"))
assert "tfparity" not in sys.modules
import tfparity.compat
models.append(keras.saving.load_model(f"{folder}/with_compat.keras"))
from tests.converting import ports
own = {"Subclassed": ports.Subclassed}
models.append(keras.saving.load_model(f"{folder}/subclassed.keras", custom_objects=own))
for name in ("with_lambda.keras", "without_config.keras"):
    model = getattr(ports, name.partition(".")[0])()
    model(x)
    model.optimizer.build(model.trainable_variables)
    model.load_weights(f"{folder}/{name}")
    models.append(model)
assert [int(model.optimizer.iterations) for model in models] == [3] * 5
np.save(f"{folder}/outputs.npy", [model(x) for model in models])
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    def build():
        loss = samples.cross_entropy(samples.network(samples.inputs()))
        samples.v1.train.AdamOptimizer(0.01).minimize(loss)

    return samples.save(tmp_path_factory.mktemp("tf1") / "model", build, steps=3)


@pytest.fixture
def convert(prefix, capsys):
    def run(port, out, *flags):
        words = [str(prefix), f"{ports.__name__}:{port}", "--out", str(out), "--json", *flags]
        return main(["convert", *words]), json.loads(capsys.readouterr().out)

    return run


@pytest.mark.slow
def test_each_file_loads_in_a_fresh_process_as_advised(convert, prefix, tmp_path):
    for name, advice in ADVICE.items():
        status, report = convert(name.partition(".")[0], tmp_path / name)
        assert (status, report.get("written")) == (0, str(tmp_path / name)), report
        assert advice in report["loading"]
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", FOLLOWER, tmp_path], cwd=root, check=True)
    with samples.restored(prefix) as session:
        expected = session.run("logits:0", {"x:0": np.ones((1, 4))})
    np.testing.assert_allclose(np.load(tmp_path / "outputs.npy"), [expected] * 5, atol=1e-5)


@pytest.mark.parametrize(
    ("port", "status", "cause"),
    [
        ("wrong", 1, "tanh"),
        ("forgetful", 2, "does not survive saving"),
    ],
)
@pytest.mark.parametrize("existing", [{}, {"model.keras": b"precious"}])
def test_a_failure_changes_no_file(convert, tmp_path, port, status, cause, existing):
    for name, content in existing.items():
        (tmp_path / name).write_bytes(content)
    returned, report = convert(port, tmp_path / "model.keras", "--overwrite")
    assert returned == status
    assert cause in str(report.get("error") or report["findings"])
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == existing


def test_a_file_is_replaced_only_when_asked(convert, tmp_path):
    out = tmp_path / "model.keras"
    out.write_bytes(b"precious")
    status, report = convert("stock", out)
    assert (status, out.read_bytes()) == (2, b"precious")
    assert "--overwrite" in report["error"]
    assert convert("stock", out, "--overwrite")[0] == 0
    assert keras.saving.load_model(out).optimizer.iterations == 3


@pytest.mark.parametrize(
    ("name", "cause"), [("model.h5", "must end in .keras"), ("absent/a.keras", "does not exist")]
)
def test_an_unusable_output_is_refused(convert, tmp_path, name, cause):
    status, report = convert("stock", tmp_path / name)
    assert status == 2
    assert cause in report["error"]
