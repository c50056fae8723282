import subprocess
import sys

import numpy as np

from tfparity.runs.checkpoints import read_checkpoint

COMMAND = [sys.executable, "-m", "tfparity"]


def start(*words, program=COMMAND, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*program, *map(str, words)], encoding="utf-8", **pipes, **options)


def assert_same_run(folder, unbroken):
    """Weights, slots, history and early-stopping state, bit for bit."""
    names = sorted(path.name for path in unbroken.glob("*.npz"))
    assert sorted(path.name for path in folder.glob("*.npz")) == names
    for name in names:
        found, expected = read_checkpoint(folder / name), read_checkpoint(unbroken / name)
        assert found.progress == expected.progress
        np.testing.assert_equal(found.state, expected.state)
    assert (folder / "history.csv").read_text() == (unbroken / "history.csv").read_text()


def write_noise(path, count=50):
    """Nothing can be learnt from it, so the validation loss soon rises."""
    random = np.random.RandomState(0)
    images = random.randint(0, 256, (count, 6, 6)).astype(np.uint8)
    np.savez(path, images=images, labels=np.arange(count) % 3)
    return path
