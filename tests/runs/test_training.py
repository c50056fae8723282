"""What `train` does by a recipe, and what it refuses to do."""

import math
import shutil

import numpy as np
import pytest

import tfparity
from tests.data.samples import write_npz
from tests.runs.helpers import assert_same_run, write_noise
from tfparity import DataOptions, InputError
from tfparity.data.limits import SHORTEST_CONVOLVED_SIDE
from tfparity.pairs.catalogue import PAIRS
from tfparity.runs.checkpoints import read_checkpoint
from tfparity.runs.folder import locked

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture(scope="module")
def finished(tmp_path_factory, stripes, no_plots):
    folder = tmp_path_factory.mktemp("run")
    tfparity.train("mlp_shallow", folder, api="tf1", epochs=2, data=stripes)
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.mark.slow
@pytest.mark.parametrize(("api", "model"), [("tf1", "model.ckpt.index"), ("tf2", "model.keras")])
def test_it_learns_and_the_seed_alone_decides(tmp_path, stripes, api, model):
    def train(name, seed):
        options = {"api": api, "epochs": 8, "batch_size": 7, "seed": seed, "data": stripes}
        return tfparity.train("mlp_dropout", tmp_path / name, **options)

    first, again, other = train("first", 1), train("again", 1), train("other", 2)
    assert first.test_accuracy > 0.9
    assert first.steps == 8 * math.ceil(80 / 7)
    assert first == again
    assert first.test_loss != other.test_loss
    assert_same_run(tmp_path / "again", tmp_path / "first")
    assert (tmp_path / "first/model" / model).exists()


@pytest.mark.slow
@pytest.mark.parametrize("api", ["tf1", "tf2"])
def test_it_stops_early_and_reports_the_best_weights(tmp_path, api):
    data, run = write_noise(tmp_path / "noise.npz"), tmp_path / "run"
    result = tfparity.train("mlp_sigmoid", run, api=api, epochs=200, batch_size=4, data=data)
    losses = [record["validation_loss"] for record in result.history]
    assert result.stopped_early
    assert result.reported_epoch == result.best_epoch == np.argmin(losses) + 1
    assert result.epochs == result.best_epoch + 10 < 200
    assert read_checkpoint(run / "best.npz").state["global_step"] == 8 * result.best_epoch
    assert tfparity.evaluate(run).test_loss == result.test_loss
    short = {"api": api, "epochs": result.best_epoch, "batch_size": 4, "data": data}
    assert tfparity.train("mlp_sigmoid", tmp_path / "short", **short).test_loss == result.test_loss


def test_a_recipe_in_steps_ends_inside_an_epoch_and_can_go_on(tmp_path):
    options = {"api": "tf1", "batch_size": 1, "data": write_npz(tmp_path / "a.npz", 900)}
    result = tfparity.train("softmax", tmp_path / "run", **options)
    assert [record["step"] for record in result.history] == [660, 1000]
    assert (tmp_path / "run/best.npz").exists()
    longer = tfparity.train("softmax", tmp_path / "run", epochs=2, resume=True)
    unbroken = tfparity.train("softmax", tmp_path / "unbroken", epochs=2, **options)
    assert (longer.steps, longer.epochs, longer.test_loss) == (1320, 2, unbroken.test_loss)


@pytest.mark.parametrize("name", [name for name, pair in PAIRS.items() if pair.convolutional])
def test_the_smallest_images_that_are_let_through_train(tmp_path, stripes, name):
    data = DataOptions(data=stripes, image_size=[SHORTEST_CONVOLVED_SIDE] * 2)
    result = tfparity.train(name, tmp_path, api="tf1", epochs=1, data=data)
    assert math.isfinite(result.test_loss)
    assert any("steps to settle" in note for note in result.notes) == ("batchnorm" in name)


def test_a_run_is_replaced_only_when_asked(run, finished, stripes):
    options = {"api": "tf1", "epochs": 1, "data": stripes}
    (run / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already holds a run"):
        tfparity.train("softmax", run, **options)
    with pytest.raises(InputError, match="does not exist"):
        tfparity.train("softmax", run, data=run / "typo.npz", overwrite=True)
    assert_same_run(run, finished)
    assert tfparity.train("softmax", run, overwrite=True, **options).steps == 1
    assert (run / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["model", "run.json"])
@pytest.mark.parametrize("option", ["overwrite", "resume"])
def test_a_folder_of_other_files_is_never_written_to(tmp_path, stripes, name, option):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="files that are not a run"):
        tfparity.train("softmax", tmp_path, data=stripes, **{option: True})
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_two_processes_cannot_share_a_folder(run):
    with locked(run), pytest.raises(InputError, match="another process"):
        tfparity.train("mlp_shallow", run, resume=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "mlp_deep"}, "is a run of mlp_shallow"),
        ({"seed": 1}, "--seed cannot change.*began with 0"),
        ({"batch_size": 5}, "--batch-size cannot change"),
        ({"data": DataOptions(image_size=(9, 9))}, "--image-size cannot change"),
        ({"epochs": 1}, "already past epoch 1"),
    ],
)
def test_resuming_refuses_what_would_change_the_past(run, finished, change, cause):
    with pytest.raises(InputError, match=cause):
        tfparity.train(**{"name": "mlp_shallow"} | change, out=run, resume=True)
    assert_same_run(run, finished)
    assert (run / "metrics.json").exists()


def test_the_data_may_move_but_not_change(run, stripes, tmp_path):
    moved = shutil.copy(stripes, tmp_path / "moved.npz")
    assert tfparity.train("mlp_shallow", run, data=moved, epochs=3, resume=True).epochs == 3
    write_npz(moved, 100, seed=1)
    with pytest.raises(InputError, match="the data has changed"):
        tfparity.train("mlp_shallow", run, resume=True)
    with pytest.raises(InputError, match="the data has changed"):
        tfparity.evaluate(run)
    assert tfparity.evaluate(run, moved).test_rows == 100
    moved.unlink()
    with pytest.raises(InputError, match=r"is not at .*moved\.npz"):
        tfparity.evaluate(run)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (
            "run.json",
            lambda raw: raw.replace(b'"format_version": 2', b'"format_version": 9'),
            "Upgrade",
        ),
        ("run.json", lambda raw: raw[:50], r"run\.json is damaged"),
        ("run.json", lambda raw: raw.replace(b"mlp_shallow", b"mlp_deep"), "does not fit its run"),
        ("last.npz", lambda raw: raw[:5000], r"last\.npz is damaged"),
        ("last.npz", lambda raw: raw[:5000] + b"flip" + raw[5004:], r"last\.npz is damaged"),
    ],
)
def test_a_damaged_run_is_named(run, name, damage, cause):
    (run / name).write_bytes(damage((run / name).read_bytes()))
    with pytest.raises(InputError, match=cause):
        tfparity.evaluate(run)
