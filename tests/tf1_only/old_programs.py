"""The TF1 and Keras 2 programs that the guide shows. They need TensorFlow 1.15 and Keras 2.2.4.

`python -m tests.tf1_only.old_programs [TOPIC...]` writes the `saved/` folder of each anew.
"""

import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import tensorflow.compat.v1 as tf

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
TOPICS = sorted(path.parent.name for path in EXAMPLES.glob("guide/*/old.py"))
# An Estimator's logs, which name the machine, and its checkpoint from before the first step.
NOT_KEPT = shutil.ignore_patterns("events.*", "graph.pbtxt", "model.ckpt-0.*")


def run(program, folder):
    """Run a program as if it had been pasted into an empty file in `folder`."""
    before = Path.cwd()
    os.chdir(folder)
    try:
        with tf.Graph().as_default():
            runpy.run_path(shutil.copy(program, folder), run_name="__main__")
    finally:
        os.chdir(before)


def save_anew(topic):
    home = EXAMPLES / "guide" / topic
    with tempfile.TemporaryDirectory() as folder:
        run(home / "old.py", folder)
        shutil.rmtree(home / "saved", ignore_errors=True)
        shutil.copytree(Path(folder, "saved"), home / "saved", ignore=NOT_KEPT)


if __name__ == "__main__":
    for name in sys.argv[1:] or TOPICS:
        save_anew(name)
