"""Read the old model, whatever kind of file holds it. Nothing in a file runs."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.errors import InputError
from tfparity.graph.original import Original
from tfparity.sources import protos
from tfparity.sources.checkpoints import OBJECT_GRAPH, read_checkpoint
from tfparity.sources.locate import GRAPH_SUFFIXES, SAVED_MODELS, is_keras_file, locate
from tfparity.sources.saved_models import read_saved_model


def read_model(source: Any, objects: Any = None, old_model: Any = None) -> Original:
    """`objects` supplies a Keras 2 file's own code, and `old_model` builds it for bare weights."""
    if isinstance(source, Original):
        return source
    if isinstance(source, tf.compat.v1.Session):
        return _from_session(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the old model must be a path or a Session, not {type(source).__name__}")
    path = Path(found := locate(Path(source)))
    is_prefix = Path(f"{found}.index").exists()
    if not is_prefix and is_keras_file(path):
        from tfparity.sources.keras2.files import read_keras_file  # tf_keras is slow to import

        model = read_keras_file(path, objects, old_model)
    elif path.name in SAVED_MODELS:
        model = read_saved_model(path, objects)
    elif path.suffix in GRAPH_SUFFIXES and not is_prefix:
        model = _from_frozen(path)
    else:
        model = _from_checkpoint(found, objects, old_model)
    if old_model is not None and not model.kind.startswith("Keras 2"):
        raise InputError(f"--old-model is for the weights of a Keras 2 model, not a {model.kind}")
    model.path = found
    return model


def _from_frozen(path: Path) -> Original:
    graph_def = protos.parse(path, tf.compat.v1.GraphDef(), "a TF1 graph")
    protos.require_sound(graph_def, path, {})
    if protos.has_variables(graph_def):
        raise InputError(
            f"{path} is not frozen: it has no values for its variables. Give the checkpoint instead"
        )
    return Original("frozen graph", graph_def, {})


def _from_checkpoint(prefix: str, objects: Any, old_model: Any) -> Original:
    saved, meta_path = read_checkpoint(prefix), Path(f"{prefix}.meta")
    if meta_path.exists():
        meta = protos.parse(meta_path, tf.compat.v1.MetaGraphDef(), "a TF1 meta graph")
        protos.require_sound(meta.graph_def, meta_path, saved)
        return protos.from_meta("checkpoint", meta, saved)
    if OBJECT_GRAPH in saved:
        from tfparity.sources.keras2.files import read_keras_checkpoint

        return read_keras_checkpoint(prefix, saved, objects, old_model)
    return Original("checkpoint without a graph", None, saved)


def _from_session(session: Any) -> Original:
    graph = session.graph
    variables = {variable.op.name: variable for variable in graph.get_collection("variables")}
    try:
        values = {name: np.array(value) for name, value in session.run(variables).items()}
    except tf.errors.FailedPreconditionError:
        raise InputError("the Session has uninitialised variables: restore it first") from None
    except RuntimeError as error:  # it is closed, or its graph is empty
        raise InputError(f"the Session cannot be read: {error}") from None
    collections = {
        key: [item.name for item in graph.get_collection(key)] for key in ("train_op", "update_ops")
    }
    return Original("Session", graph.as_graph_def(), values, collections)
