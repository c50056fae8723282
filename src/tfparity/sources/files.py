"""Read a checkpoint, a frozen graph, a SavedModel or a live Session. Nothing in a file runs."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import message, text_format  # type: ignore[import-untyped,unused-ignore]
from tensorflow.core.protobuf import saved_model_pb2

from tfparity.errors import InputError
from tfparity.graph import limits
from tfparity.graph.flow import VARIABLES, Array
from tfparity.graph.original import Original
from tfparity.sources.checkpoints import read_checkpoint, variable_values
from tfparity.sources.locate import GRAPH_SUFFIXES, SAVED_MODELS, locate, require_content

DEFAULT_SIGNATURE = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
TF2_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


def read_model(source: Any, objects: Any = None, old_model: Any = None) -> Original:
    if isinstance(source, tf.compat.v1.Session):
        return _from_session(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the TF1 model must be a path or a Session, not {type(source).__name__}")
    path = Path(found := locate(Path(source)))
    if path.name in SAVED_MODELS:
        model = _from_saved_model(path)
    elif path.suffix in GRAPH_SUFFIXES and not Path(f"{found}.index").exists():
        model = _from_frozen(path)
    else:
        model = _from_checkpoint(found)
    model.path = found
    return model


def _parse(path: Path, proto: Any, what: str) -> Any:
    """Text or binary, whatever the suffix says: `write_graph` writes text by default."""
    require_content(path)
    content = path.read_bytes()
    try:
        proto.ParseFromString(content)
    except message.DecodeError:
        proto.Clear()
    if not proto.ListFields():
        try:
            text_format.Parse(content.decode("utf-8-sig"), proto)
        except (text_format.ParseError, UnicodeDecodeError, RecursionError) as error:
            line = error.GetLine() if isinstance(error, text_format.ParseError) else None
            hint = f" (see line {line})" if line else ", in binary or as UTF-8 text"
            raise InputError(f"{path} is truncated, corrupt or not {what}{hint}") from None
    return proto


def _has_variables(graph_def: Any) -> bool:
    return any(node.op in VARIABLES for node in graph_def.node)


def _from_frozen(path: Path) -> Original:
    graph_def = _parse(path, tf.compat.v1.GraphDef(), "a TF1 graph")
    limits.require_whole(graph_def, path)
    limits.require_modest_constants(graph_def, {})
    if _has_variables(graph_def):
        raise InputError(
            f"{path} is not frozen: it has no values for its variables. Give the checkpoint instead"
        )
    return Original("frozen graph", graph_def, {})


def _from_saved_model(path: Path) -> Original:
    metas = _parse(path, saved_model_pb2.SavedModel(), "a SavedModel").meta_graphs
    if not metas:
        raise InputError(f"{path} holds no graph: it is truncated or corrupt")
    meta = next((meta for meta in metas if "serve" in meta.meta_info_def.tags), metas[0])
    if meta.HasField("object_graph_def"):
        raise InputError(f"{path.parent} is a TF2 SavedModel, not a TF1 one")
    prefix = str(path.parent / "variables" / "variables")
    saved = read_checkpoint(prefix) if _has_variables(meta.graph_def) else {}
    return _from_meta("SavedModel", path, meta, saved)


def _from_checkpoint(prefix: str) -> Original:
    saved, meta_path = read_checkpoint(prefix), Path(f"{prefix}.meta")
    if meta_path.exists():
        meta = _parse(meta_path, tf.compat.v1.MetaGraphDef(), "a TF1 meta graph")
        return _from_meta("checkpoint", meta_path, meta, saved)
    if TF2_KEY in saved:
        raise InputError(f"{prefix} is a TF2 (object-based) checkpoint, not a TF1 one")
    return Original("checkpoint without a graph", None, saved)


def _from_meta(kind: str, path: Path, meta: Any, saved: dict[str, Array]) -> Original:
    limits.require_whole(meta.graph_def, path)
    limits.require_modest_constants(meta.graph_def, saved)
    model = Original(kind, meta.graph_def, variable_values(meta, saved))
    model.version = meta.meta_info_def.tensorflow_version
    model.collections = {key: list(c.node_list.value) for key, c in meta.collection_def.items()}
    signatures = {name: s for name, s in meta.signature_def.items() if not name.startswith("__")}
    if DEFAULT_SIGNATURE in signatures:
        signatures = {DEFAULT_SIGNATURE: signatures[DEFAULT_SIGNATURE]}
    model.signature_inputs = _merged({name: s.inputs for name, s in signatures.items()})
    model.signature_outputs = _merged({name: s.outputs for name, s in signatures.items()})
    return model


def _merged(signatures: dict[str, Any]) -> dict[str, str]:
    """Each tensor of the signatures once, by its key. A key that is taken gets a prefix."""
    tensors: dict[str, str] = {}
    for name in sorted(signatures):
        for key, info in sorted(signatures[name].items()):
            if info.name not in tensors.values():
                tensors[f"{name}/{key}" if key in tensors else key] = info.name
    return tensors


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
