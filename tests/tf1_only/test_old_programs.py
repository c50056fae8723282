"""Each old program of the guide runs, and saves the model that its chapter checks."""

import pytest
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tests.tf1_only.old_programs import EXAMPLES, TOPICS, run

pytestmark = pytest.mark.skipif(
    not tf.__version__.startswith("1.15."), reason="the old programs run under `tox -e tf115`"
)


def outline(saved):
    """What a saved model computes, whatever its weights are."""
    if (saved / "model.h5").exists():
        import h5py

        with h5py.File(saved / "model.h5", "r") as file:
            return dict(file.attrs)
    if (saved / "saved_model.pb").exists():
        [meta] = SavedModel.FromString((saved / "saved_model.pb").read_bytes()).meta_graphs
    else:
        meta = tf.MetaGraphDef.FromString(max(saved.glob("*.meta")).read_bytes())
    return {node.name: (node.op, scalar(node)) for node in meta.graph_def.node}


def scalar(node):
    """A rate, an epsilon or the like, as text so that NaN equals itself."""
    return str(node.attr["value"].tensor.float_val) if node.op == "Const" else None


@pytest.mark.parametrize("topic", TOPICS)
def test_it_saves_what_its_chapter_checks(topic, tmp_path):
    home = EXAMPLES / "guide" / topic
    run(home / "old.py", tmp_path)
    assert outline(tmp_path / "saved") == outline(home / "saved")


def test_the_pump_model(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    run(EXAMPLES / "old_model.py", tmp_path)
    assert outline(tmp_path / "checkpoint") == outline(EXAMPLES / "checkpoint")
