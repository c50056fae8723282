"""Read a checkpoint, a frozen graph, a SavedModel or a live Session. Nothing in a file runs."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import message, text_format  # type: ignore[import-untyped,unused-ignore]
from tensorflow.core.protobuf import saved_model_pb2

from tfparity.errors import InputError
from tfparity.tf1.flow import VARIABLES, Array, Flow

CHECKPOINT_SUFFIX = re.compile(r"\.(meta|index|data-\d+-of-\d+)$")
PART = re.compile(r"/part_(\d+)(?=/|$)")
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
    path = Path(source)
    if path.is_dir():
        path = _model_in(path)
    elif path.name == "checkpoint" and path.is_file():
        path = _model_in(path.parent)
    if path.name in ("saved_model.pb", "saved_model.pbtxt"):
        return _from_saved_model(path)
    if path.suffix in (".pb", ".pbtxt"):
        return _from_frozen(path)
    if path.suffix in (".keras", ".h5", ".hdf5", ".tflite"):
        raise InputError(f"{path} is a Keras or TF2 file, not a TF1 checkpoint, graph or SavedModel")
    return _from_checkpoint(CHECKPOINT_SUFFIX.sub("", str(path)))


def _model_in(folder: Path) -> Path:
    for name in ("saved_model.pb", "saved_model.pbtxt"):
        if (folder / name).exists():
            return folder / name
    files = sorted(folder.iterdir())
    found = [p for p in files if p.suffix == ".index"] or [p for p in files if p.suffix == ".meta"]
    if len(found) > 1 and (folder / "checkpoint").is_file():
        # The recorded path is often one of the machine that trained the model.
        text = (folder / "checkpoint").read_text(errors="replace")
        latest = re.search(r'^\W*model_checkpoint_path: "(?:.*[/\\])?(.*)"', text, re.MULTILINE)
        found = [p for p in found if latest and p.stem == latest[1]] or found
    found = found or [p for p in files if p.suffix in (".pb", ".pbtxt", ".ckpt")]
    if not found:
        raise InputError(f"{folder} holds no checkpoint, frozen graph or SavedModel")
    if len(found) > 1:
        raise InputError(f"{folder} holds several models; name one: {', '.join(map(str, found))}")
    return found[0]


def _require_content(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the model: run `git lfs pull`")


def _parse(path: Path, proto: Any, what: str) -> Any:
    """Text or binary, whatever the suffix says: `write_graph` writes text by default."""
    _require_content(path)
    content = path.read_bytes()
    try:
        proto.ParseFromString(content)
    except message.DecodeError:
        proto.Clear()
    if not proto.ListFields():
        try:
            text_format.Parse(content.decode("utf-8-sig"), proto)
        except (text_format.ParseError, UnicodeDecodeError):
            raise InputError(f"{path} is truncated, corrupt or not {what}") from None
    return proto


def _require_whole(graph_def: Any, path: Path) -> None:
    names = {node.name for node in graph_def.node}
    if not names:
        raise InputError(f"{path} holds no graph: it is truncated, corrupt or another kind of file")
    for node in graph_def.node:
        for name in node.input:
            if name.lstrip("^").partition(":")[0] not in names:
                raise InputError(f"{path} is truncated or corrupt: {node.name} reads missing {name}")


def _from_frozen(path: Path) -> Tf1Model:
    graph_def = _parse(path, tf.compat.v1.GraphDef(), "a TF1 graph")
    _require_whole(graph_def, path)
    variables = [node.name for node in graph_def.node if node.op in VARIABLES]
    if variables:
        raise InputError(
            f"{path} is not frozen: it has no value for the variable {variables[0]}. "
            "Give the checkpoint instead"
        )
    return Tf1Model("frozen graph", graph_def, {})


def _from_saved_model(path: Path) -> Tf1Model:
    metas = _parse(path, saved_model_pb2.SavedModel(), "a SavedModel").meta_graphs
    if not metas:
        raise InputError(f"{path} holds no graph: it is truncated or corrupt")
    meta = next((m for m in metas if "serve" in m.meta_info_def.tags), metas[0])
    if meta.HasField("object_graph_def"):
        raise InputError(f"{path.parent} is a TF2 SavedModel, not a TF1 one")
    _require_whole(meta.graph_def, path)
    prefix = str(path.parent / "variables" / "variables")
    has_variables = any(node.op in VARIABLES for node in meta.graph_def.node)
    return _from_meta("SavedModel", meta, _read_checkpoint(prefix) if has_variables else {})


def _from_checkpoint(prefix: str) -> Tf1Model:
    saved, meta_path = _read_checkpoint(prefix), Path(f"{prefix}.meta")
    if not meta_path.exists():
        if TF2_KEY in saved:
            raise InputError(f"{prefix} is a TF2 (object-based) checkpoint, not a TF1 one")
        return Tf1Model("checkpoint without a graph", None, saved)
    meta = _parse(meta_path, tf.compat.v1.MetaGraphDef(), "a TF1 meta graph")
    _require_whole(meta.graph_def, meta_path)
    return _from_meta("checkpoint", meta, saved)


def _read_checkpoint(prefix: str) -> dict[str, Array]:
    index, single = Path(f"{prefix}.index"), Path(prefix)
    shards = [p for p in single.parent.glob("*.data-*") if p.name.startswith(f"{single.name}.data")]
    if not (index.exists() or single.is_file() or shards or Path(f"{prefix}.meta").exists()):
        raise InputError(f"{prefix} does not exist, as a file or as the prefix of a checkpoint")
    for path in [single] if single.is_file() and not index.exists() else [index, *shards]:
        _require_content(path)
    if index.exists() and not shards:
        raise InputError(f"the checkpoint's data file {prefix}.data-* is missing")
    try:
        reader = tf.compat.v1.train.NewCheckpointReader(prefix)
        names = sorted(reader.get_variable_to_shape_map())
        return {name: np.asarray(reader.get_tensor(name)) for name in names}
    except (tf.errors.OpError, RuntimeError, ValueError, IndexError) as error:
        raise InputError(
            f"{prefix} is truncated, corrupt or not a checkpoint, or its index and data files "
            f"are mismatched ({error})"
        ) from None


def _from_meta(kind: str, meta: Any, saved: dict[str, Array]) -> Tf1Model:
    values = _variable_values(Flow(meta.graph_def), saved)
    model = Tf1Model(kind, meta.graph_def, values, version=meta.meta_info_def.tensorflow_version)
    model.collections = {key: list(c.node_list.value) for key, c in meta.collection_def.items()}
    signatures = [meta.signature_def[key] for key in sorted(meta.signature_def) if key[:2] != "__"]
    if signatures:
        chosen = meta.signature_def.get("serving_default", signatures[0])
        model.signature_inputs = {key: t.name for key, t in sorted(chosen.inputs.items())}
        model.signature_outputs = {key: t.name for key, t in sorted(chosen.outputs.items())}
    return model


def _variable_values(flow: Flow, saved: dict[str, Array]) -> dict[str, Array]:
    """Each variable's value. A Saver may rename variables, and it joins the parts of one."""
    keys = {}
    for save in (node for node in flow.nodes.values() if node.op == "SaveV2"):
        names = flow.constant(save.inputs[1])
        for key, tensor in zip([] if names is None else names, save.inputs[3:], strict=False):
            if key.decode() in saved:
                keys.setdefault(flow.origin(tensor).name, key.decode())
    variables = [node for node in flow.nodes.values() if node.op in VARIABLES]
    values, taken = {}, dict.fromkeys(saved, 0)
    for node in sorted(variables, key=lambda node: part_number(node.name)):
        key = node.name if node.name in saved else keys.get(node.name, PART.sub("", node.name))
        if key not in saved:
            continue
        value, shape = saved[key], tf.TensorShape(node.attr["shape"].shape)
        if PART.search(node.name) and shape.rank == value.ndim and shape != value.shape:
            axis = next(i for i in range(value.ndim) if shape[i] != value.shape[i])
            start, taken[key] = taken[key], taken[key] + shape[axis]
            value = np.split(value, [start, taken[key]], axis)[1]
        if shape.rank and not shape.is_compatible_with(value.shape):
            raise InputError(
                f"the graph and the checkpoint are mismatched: {node.name} has shape {shape} in "
                f"the graph and {value.shape} in the checkpoint"
            )
        values[node.name] = value
    if variables and not values:
        raise InputError(
            f"the graph and the checkpoint are mismatched: {variables[0].name} and the graph's "
            "other variables are not in the checkpoint"
        )
    return values


def part_number(name: str) -> int:
    return int(found[1]) if (found := PART.search(name)) else 0


def _from_session(session: Any) -> Tf1Model:
    graph = session.graph
    variables = {v.op.name: v for v in graph.get_collection("variables")}
    try:
        values = {name: np.array(value) for name, value in session.run(variables).items()}
    except tf.errors.FailedPreconditionError:
        raise InputError("the Session has uninitialised variables: restore it first") from None
    collections = {
        key: [item.name for item in graph.get_collection(key)] for key in ("train_op", "update_ops")
    }
    return Tf1Model("Session", graph.as_graph_def(), values, collections)
