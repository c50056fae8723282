"""Read a SavedModel of TF1, of an Estimator or of TF2."""

from copy import deepcopy, replace
from pathlib import Path
from typing import Any

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tfparity.errors import InputError
from tfparity.graph.original import Original, Served
from tfparity.graph.parts import needed_for, part_of, with_fillers
from tfparity.graph.variables import is_model_variable
from tfparity.sources import protos, tables
from tfparity.sources.checkpoints import read_checkpoint
from tfparity.sources.examples import open_parser
from tfparity.sources.inlining import inline_calls

METADATA = "keras_metadata.pb"


def read_saved_model(path: Path, objects: Any) -> Original:
    metas = protos.parse(path, SavedModel(), "a SavedModel").meta_graphs
    if not metas:
        raise InputError(f"{path} holds no graph: it is truncated or corrupt")
    meta = next((meta for meta in metas if "serve" in meta.meta_info_def.tags), metas[0])
    prefix = path.parent / "variables" / "variables"
    has_state = protos.has_variables(meta.graph_def) or Path(f"{prefix}.index").exists()
    saved = read_checkpoint(str(prefix)) if has_state else {}
    protos.require_sound(meta.graph_def, path, saved)
    is_tf2 = meta.HasField("object_graph_def")
    try:
        results = inline_calls(meta.graph_def) if is_tf2 else {}
    except KeyError, ValueError:
        raise InputError(f"{path} is corrupt: a call does not fit its function") from None
    tables.fill_from_checkpoint(meta, saved)
    whole = protos.from_meta("TF2 SavedModel" if is_tf2 else "SavedModel", meta, saved)
    served = Served(whole, protos.signatures_of(meta), assets=tables.read_assets(path.parent))
    served.asset_readers = tables.fill_from_assets(meta, served.assets)

    model = replace(whole, graph_def=deepcopy(whole.graph_def), notes=[], served=served)
    model.signature_outputs = {k: results.get(t, t) for k, t in whole.signature_outputs.items()}
    _open_parsers(model, served)
    if not is_tf2:
        return model
    if not served.signatures:
        raise InputError(f"{path.parent} has no signature: save it again with `signatures=`")
    _keep_what_serves(model)
    nodes = meta.object_graph_def.nodes
    if (path.parent / METADATA).exists() or (nodes and nodes[0].user_object.metadata):
        from tfparity.sources.keras2.metadata import with_training

        model = with_training(model, meta, saved, path.parent / METADATA, objects)
    if not model.calls:
        _note_unused(model, whole)
    return model


def _open_parsers(model: Original, served: Served) -> None:
    inputs: dict[str, str] = {}
    for key, tensor in model.signature_inputs.items():
        features = open_parser(model.graph_def, served.model.graph_def, tensor)
        inputs |= features or {key: tensor}
        if features:
            model.notes.append(
                f"{key} takes serialized tf.Examples; the port takes their features: "
                + ", ".join(features)
            )
    model.signature_inputs = inputs
    if model.notes and not model.trains:
        ends = [*inputs.values(), *model.signature_outputs.values(), *model.values]
        _prune(model, [*ends, *_outputs(served)])


def _outputs(served: Served) -> list[str]:
    infos = (info for each in served.signatures.values() for info in each.outputs.values())
    return [info.name for info in infos if info.name]


def _keep_what_serves(model: Original) -> None:
    """Each signature of TF2 has its own copy of the network, and the saver has one of the state."""
    _prune(model, [*model.signature_inputs.values(), *model.signature_outputs.values()])
    model.collections = {}


def _prune(model: Original, ends: list[str]) -> None:
    names = with_fillers(model.graph_def, needed_for(model.graph_def, ends))
    model.graph_def = part_of(model.graph_def, names)
    model.values = {name: value for name, value in model.values.items() if name in names}


def _note_unused(model: Original, whole: Original) -> None:
    unused = [
        name
        for name, value in whole.values.items()
        if name not in model.values and value.ndim and is_model_variable(name, value)
    ]
    if unused:
        model.notes.append(
            f"the signature does not read {len(unused)} saved variables, such as {unused[0]}: "
            "they are left out"
        )
