"""Read a checkpoint, a frozen graph, a SavedModel or a live Session. Nothing in a file runs."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import message, text_format  # type: ignore[import-untyped,unused-ignore]
from tensorflow.core.protobuf import saved_model_pb2

from tfparity.errors import InputError
from tfparity.tf1 import limits
from tfparity.tf1.checkpoints import read_checkpoint, variable_values
from tfparity.tf1.flow import VARIABLES, Array
from tfparity.tf1.locate import GRAPH_SUFFIXES, SAVED_MODELS, locate, require_content

DEFAULT_SIGNATURE = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
TF2_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


@dataclass
class Tf1Model:
    kind: str
    graph_def: Any  # None for a checkpoint without its .meta file
    values: dict[str, Array]  # by the name of the variable's node
    collections: dict[str, list[str]] = field(default_factory=dict)
    signature_inputs: dict[str, str] = field(default_factory=dict)
    signature_outputs: dict[str, str] = field(default_factory=dict)
    version: str = ""
    path: str | None = None  # the file or prefix that was read

    @property
    def trains(self) -> bool:
        """Whether the graph has a train op, even one that cannot be run."""
        applies = any("Apply" in node.op for node in self.graph_def.node)
        return applies or bool(self.collections.get("train_op"))


def read_model(source: Any) -> Tf1Model:
    if isinstance(source, tf.compat.v1.Session):
        return _from_session(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"the TF1 model must be a path or a Session, not {type(source).__name__}")
    path = locate(Path(source))
    if path.name in SAVED_MODELS:
        model = _from_saved_model(path)
    elif path.suffix in GRAPH_SUFFIXES and not Path(f"{path}.index").exists():
        model = _from_frozen(path)
    else:
        model = _from_checkpoint(path)
    model.path = str(path)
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


def _from_frozen(path: Path) -> Tf1Model:
    graph_def = _parse(path, tf.compat.v1.GraphDef(), "a TF1 graph")
    limits.require_whole(graph_def, path)
    limits.require_modest_constants(graph_def, {})
    if _has_variables(graph_def):
        raise InputError(
            f"{path} is not frozen: it has no values for its variables. Give the checkpoint instead"
        )
    return Tf1Model("frozen graph", graph_def, {})


def _from_saved_model(path: Path) -> Tf1Model:
    metas = _parse(path, saved_model_pb2.SavedModel(), "a SavedModel").meta_graphs
    if not metas:
        raise InputError(f"{path} holds no graph: it is truncated or corrupt")
    meta = next((meta for meta in metas if "serve" in meta.meta_info_def.tags), metas[0])
    if meta.HasField("object_graph_def"):
        raise InputError(f"{path.parent} is a TF2 SavedModel, not a TF1 one")
    prefix = path.parent / "variables" / "variables"
    saved = read_checkpoint(prefix) if _has_variables(meta.graph_def) else {}
    return _from_meta("SavedModel", path, meta, saved)


def _from_checkpoint(prefix: Path) -> Tf1Model:
    saved, meta_path = read_checkpoint(prefix), Path(f"{prefix}.meta")
    if meta_path.exists():
        meta = _parse(meta_path, tf.compat.v1.MetaGraphDef(), "a TF1 meta graph")
        return _from_meta("checkpoint", meta_path, meta, saved)
    if TF2_KEY in saved:
        raise InputError(f"{prefix} is a TF2 (object-based) checkpoint, not a TF1 one")
    return Tf1Model("checkpoint without a graph", None, saved)


def _from_meta(kind: str, path: Path, meta: Any, saved: dict[str, Array]) -> Tf1Model:
    limits.require_whole(meta.graph_def, path)
    limits.require_modest_constants(meta.graph_def, saved)
    model = Tf1Model(kind, meta.graph_def, variable_values(meta, saved))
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


def _from_session(session: Any) -> Tf1Model:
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
    return Tf1Model("Session", graph.as_graph_def(), values, collections)
