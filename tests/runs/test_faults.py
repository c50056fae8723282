"""However a run is stopped, resuming it ends where an unbroken run does."""

import itertools
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import tfparity
from tests.runs.helpers import assert_same_run, start, write_noise
from tfparity import InputError
from tfparity.pairs.session_side import SessionSide
from tfparity.runs import epochs
from tfparity.runs.checkpoints import read_checkpoint
from tfparity.runs.watcher import Watcher

pytestmark = pytest.mark.usefixtures("no_plots")
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")

# The command, killed when half of its fifth checkpoint is written.
DYING = """
import os, signal, sys, numpy
from tfparity.cli.main import main

savez, calls = numpy.savez, []
def dying(file, **arrays):
    savez(file, **arrays)
    calls.append(file)
    if len(calls) == 5:
        file.truncate(file.tell() // 2)
        os.kill(os.getpid(), signal.SIGKILL)
numpy.savez = dying
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    return write_noise(tmp_path_factory.mktemp("data") / "noise.npz")


@pytest.mark.slow
@posix
@pytest.mark.parametrize(("api", "stop"), [("tf1", "SIGINT"), ("tf2", "SIGKILL")])
def test_a_stopped_process(tmp_path, noise, api, stop):
    words = ["--api", api, "--batch-size", 3, "--data", noise, "--out", tmp_path / "run"]
    # A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with start("train", "mlp_dropout", "--epochs", 10**6, *words) as process:
        signal.signal(signal.SIGINT, before)
        assert any(line.startswith("epoch  2") for line in process.stderr)
        process.send_signal(getattr(signal, stop))
        errors = process.stderr.read()
    assert process.returncode == (130 if stop == "SIGINT" else -9)
    assert "Traceback" not in errors
    assert ("--resume" in errors) == (stop == "SIGINT")

    end = read_checkpoint(tmp_path / "run/last.npz").progress.epoch + 2
    tfparity.train("mlp_dropout", tmp_path / "run", epochs=end, resume=True)
    tfparity.train("mlp_dropout", tmp_path / "whole", api=api, epochs=end, batch_size=3, data=noise)
    assert_same_run(tmp_path / "run", tmp_path / "whole")


@pytest.mark.slow
@posix
def test_killed_inside_a_checkpoint_write(tmp_path, noise):
    words = ["--api", "tf1", "--epochs", 99, "--data", noise, "--out", tmp_path / "run"]
    with start("train", "mlp_sigmoid", *words, program=[sys.executable, "-c", DYING]) as process:
        process.communicate()
    assert process.returncode == -9
    assert list((tmp_path / "run").glob(".*.partial"))
    assert "unfinished" in tfparity.evaluate(tmp_path / "run").notes[0]

    resumed = tfparity.train("mlp_sigmoid", tmp_path / "run", resume=True)
    assert resumed.stopped_early
    assert resumed == tfparity.train(
        "mlp_sigmoid", tmp_path / "whole", api="tf1", epochs=99, data=noise
    )
    assert_same_run(tmp_path / "run", tmp_path / "whole")
    assert not list((tmp_path / "run").glob(".*.partial"))


@pytest.mark.slow
def test_stopped_before_each_write_in_turn(tmp_path, stripes, monkeypatch):
    """This reaches the gaps between files, and checkpoints in the middle of an epoch."""
    monkeypatch.setattr(epochs, "MOST_SLICE_STEPS", 2)
    monkeypatch.setattr(epochs, "CHECKPOINT_STEPS", 2)
    options = {"api": "tf1", "epochs": 2, "batch_size": 20, "data": stripes, "resume": True}
    whole = tfparity.train("mlp_sigmoid", tmp_path / "whole", **options)
    replace, stopped_in_an_epoch = Path.replace, False
    for stop in itertools.count():
        writes, run = itertools.count(), tmp_path / str(stop)

        def stopping(path, target, writes=writes, stop=stop):
            if next(writes) == stop:
                raise KeyboardInterrupt
            return replace(path, target)

        monkeypatch.setattr(Path, "replace", stopping)
        try:
            tfparity.train("mlp_sigmoid", run, **options)
            break
        except KeyboardInterrupt:
            stopped_in_an_epoch |= stop > 1 and read_checkpoint(run / "last.npz").progress.rows > 0
        assert tfparity.train("mlp_sigmoid", run, **options).test_loss == whole.test_loss
        assert_same_run(run, tmp_path / "whole")
    assert stop > 9
    assert stopped_in_an_epoch


def test_a_tf1_run_goes_on_in_tf2(tmp_path, stripes):
    options = {"api": "tf1", "batch_size": 9, "data": stripes}
    tfparity.train("mlp_dropout", tmp_path / "tf1", epochs=2, **options)
    tfparity.train("mlp_dropout", tmp_path / "moved", epochs=1, **options)
    moved = tfparity.train("mlp_dropout", tmp_path / "moved", api="tf2", epochs=2, resume=True)
    assert [record["api"] for record in moved.history] == ["tf1", "tf2"]
    assert [path.name for path in (tmp_path / "moved/model").iterdir()] == ["model.keras"]
    expected = read_checkpoint(tmp_path / "tf1/last.npz").state
    for name, values in read_checkpoint(tmp_path / "moved/last.npz").state.items():
        np.testing.assert_allclose(values, expected[name], atol=1e-5, err_msg=name)


@posix
def test_a_disk_that_fills_up(tmp_path, stripes):
    import resource

    class Filling(Watcher):
        def epoch_ended(self, record):
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    options = {"api": "tf1", "epochs": 2, "data": stripes, "resume": True}
    # The second time it is TensorFlow that cannot write the finished model.
    for epoch_count, name in [(2, "last.npz"), (1, "model")]:
        run = tmp_path / name
        try:
            with pytest.raises(OSError, match=f"could not write .*{name}: .*File too large"):
                tfparity.train(
                    "mlp_shallow", run, **options | {"epochs": epoch_count}, watcher=Filling()
                )
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert read_checkpoint(run / "last.npz").progress.epoch == 1
        assert not list(run.glob(".*.partial"))
        tfparity.train("mlp_shallow", run, **options)
    assert_same_run(tmp_path / "last.npz", tmp_path / "model")


@pytest.mark.parametrize(("when", "cause"), [("before", "the loss"), ("after", "logits/bias")])
def test_nan_never_reaches_a_checkpoint(tmp_path, stripes, monkeypatch, when, cause):
    train, calls = SessionSide.train, itertools.count()

    def poison(side):
        side.restore(side.state() | {"logits/bias": np.full(3, np.nan, np.float32)})

    def diverging(side, *arguments):
        second = next(calls) == 1
        if second and when == "before":
            poison(side)
        scores = train(side, *arguments)
        if second:
            poison(side)
        return scores

    monkeypatch.setattr(SessionSide, "train", diverging)
    with pytest.raises(InputError, match=f"{cause} is NaN by step 6.*good state, from step 3"):
        tfparity.train("mlp_shallow", tmp_path, api="tf1", data=stripes)
    assert all(np.isfinite(v).all() for v in read_checkpoint(tmp_path / "last.npz").state.values())
