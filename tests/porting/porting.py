"""Port small TF1 models from a live Session, and open what was written."""

import runpy
from contextlib import contextmanager
from pathlib import Path

import keras
import tensorflow.compat.v1 as tf

import tfparity
from tfparity.emitting.proving import own_registry


def ported(graph, folder, **options):
    """The report and the source. `graph` is a function that builds the TF1 model."""
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        graph()
        session.run(tf.global_variables_initializer())
        report = tfparity.port(session, folder / "out", **options)
    assert report.written, report
    return report, source_of(report)


def trained(graph, folder, **options):
    """The source of a port whose training is proven."""
    report, source = ported(graph, folder, **options)
    assert not report.not_checked, f"{report}\n{source}"
    return source


def source_of(report):
    return Path(report.written, "model.py").read_text()


@contextmanager
def imported(report):
    with own_registry():
        module = runpy.run_path(f"{report.written}/model.py", run_name="model")
        yield module["build"]


def loaded(report):
    with imported(report):
        return keras.saving.load_model(f"{report.written}/model.keras")
