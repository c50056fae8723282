"""Put the port between the old graph's own parsing and its own heads, and write the SavedModel."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tfparity.graph.editing import Editor
from tfparity.graph.flow import COPIES, RESHAPES, VARIABLES, Flow, node_name, tensor_name
from tfparity.graph.parts import fillers, needed_for, part_of, rewire
from tfparity.serving.core import Core
from tfparity.serving.service import Service, tensors_of


def write(folder: Path, service: Service, core: Core, seams: Mapping[str, str]) -> list[str]:
    """Gives the old variables that it still needs, because the port does not stand for them."""
    scope, signatures = core.inputs[0].partition("/")[0], service.signatures.values()
    ends = [
        t
        for each in signatures
        for side in (each.inputs, each.outputs)
        for t in tensors_of(side).values()
    ]
    old = service.runner.graph_def
    names = needed_for(old, [*ends, *service.inputs], seams)
    table_fillers = fillers(old, names)
    frame = part_of(old, names | needed_for(old, table_fillers))
    meta = core.save(folder)
    editor = Editor(frame.node, in_function=False)

    fitted = {
        t: _fitted(editor, service, core, t, seams[t], f"{scope}/seam_{i}")
        for i, t in enumerate(seams)
    }
    checks = _mode_checks(editor, service, scope)
    for tensor, port in fitted.items():
        # Some clients fetch a tensor by its name, so the name stays if it is free.
        name = node_name(tensor) if tensor.endswith(":0") else ""
        name = name if name and name not in names else f"{node_name(port)}/output"
        fitted[tensor] = editor.add(
            name, "Identity", [port, *checks], T=service.runner.dtype(tensor)
        )
    rewire(frame, fitted)
    _tell_padding_apart(meta.graph_def, frame, service, core)
    for node in meta.graph_def.node:
        if (tensor := f"{node.name}:0") in core.inputs:
            source = service.inputs[core.inputs.index(tensor)]
            editor.replace(node, "Identity", [source], T=service.runner.dtype(source))

    kept = [node.name for node in frame.node if node.op in VARIABLES]
    starters = [*core.fillers, *table_fillers, *(_assign(editor, service, name) for name in kept)]
    _add_assets(folder, meta, frame, service)
    frame.node.add(name=f"{scope}/start", op="NoOp", input=[f"^{name}" for name in starters])
    meta.collection_def["saved_model_main_op"].node_list.value.append(f"{scope}/start")
    meta.graph_def.node.extend(frame.node)
    meta.graph_def.library.function.extend(frame.library.function)
    meta.meta_info_def.tags.append(tf.saved_model.SERVING)
    for name, signature in service.signatures.items():
        meta.signature_def[name].CopyFrom(signature)
        for info in meta.signature_def[name].outputs.values():
            info.name = fitted.get(tensor_name(info.name), info.name)
    saved = SavedModel(saved_model_schema_version=1, meta_graphs=[meta])
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString(deterministic=True))
    return kept


def _fitted(editor: Editor, service: Service, core: Core, old: str, port: str, name: str) -> str:
    """The port's tensor with the old one's type and shape, which the check let differ."""
    given, dtype = core.graph.get_tensor_by_name(port), service.runner.dtype(old)
    shape = service.runner.shape(old)
    if shape is not None and shape.count(None) < 2 and given.shape != shape:
        sizes = editor.constant(f"{name}/shape", [size or -1 for size in shape], tf.int32)
        port = editor.add(f"{name}/Reshape", "Reshape", [port, sizes], T=given.dtype)
    if given.dtype != dtype:
        port = editor.add(f"{name}/Cast", "Cast", [port], SrcT=given.dtype, DstT=dtype)
    return editor.add(name, "Identity", [port], T=dtype)


def _tell_padding_apart(port: Any, frame: Any, service: Service, core: Core) -> None:
    """The port takes "" and -1 for padding, but in a `tf.Example` they are ordinary values."""
    flow, nodes = Flow(port), {node.name: node for node in (*port.node, *frame.node)}
    for old, own in zip(service.inputs, core.inputs, strict=True):
        padding = nodes.get(f"{node_name(old)}/parsed/padding")
        if padding is None or (dtype := service.runner.dtype(old)).is_floating:
            continue
        usual = tf.make_ndarray(padding.attr["value"].tensor)
        tests = [
            node
            for node in flow.nodes.values()
            if node.op == "NotEqual"
            and not node.caller
            and flow.origin(node.inputs[0], COPIES | RESHAPES).output == own
            and np.array_equal(np.asarray(flow.constant(node.inputs[1])), usual)
        ]
        for test in tests:
            nodes[test.name].input[1] = padding.name
            unheard_of = b"\0padding\0" if dtype == tf.string else dtype.min
            padding.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(unheard_of, dtype))


def _mode_checks(editor: Editor, service: Service, scope: str) -> list[str]:
    """The port only infers here, so a client that asks for training gets an error."""
    checks = []
    fed = [set(tensors_of(each.inputs).values()) for each in service.signatures.values()]
    for i, tensor in enumerate(sorted(service.settings.keys() & set.intersection(*fed))):
        name, dtype, value = (
            f"{scope}/mode_{i}",
            service.runner.dtype(tensor),
            service.settings[tensor],
        )
        wanted = editor.constant(f"{name}/wanted", value, dtype)
        same = editor.add(f"{name}/Equal", "Equal", [tensor, wanted], T=dtype)
        text = editor.constant(
            f"{name}/text", f"{tensor} must be {value}: this model only infers", tf.string
        )
        editor.nodes.add(name=name, op="Assert", input=[same, text]).attr["T"].list.type.append(
            tf.string.as_datatype_enum
        )
        checks.append(f"^{name}")
    return checks


def _assign(editor: Editor, service: Service, variable: str) -> str:
    node, name = service.runner.flow[variable], f"{variable}/kept"
    dtype = tf.as_dtype(node.attr["dtype"].type)
    value = editor.constant(f"{name}/value", service.runner.model.values[variable], dtype)
    if node.op == "VarHandleOp":
        editor.add(name, "AssignVariableOp", [variable, value], dtype=dtype)
    else:
        editor.add(name, "Assign", [variable, value], T=dtype)
    return name


def _add_assets(folder: Path, meta: Any, frame: Any, service: Service) -> None:
    """Every asset is copied, and a table that the old graph fills goes back to reading its own."""
    if service.served is None:
        return
    for path, content in service.served.assets.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    editor = Editor(frame.node, in_function=False)
    for node in list(frame.node):
        if node.name in service.served.asset_readers:
            reader, path = service.served.asset_readers[node.name]
            asset = meta.asset_file_def.add(filename=path.removeprefix("assets/"))
            asset.tensor_info.name = editor.constant(f"{node.name}/file", asset.filename, tf.string)
            columns = set(map(node_name, node.input[1:]))
            node.CopyFrom(reader)
            node.input[1:] = [asset.tensor_info.name]
            for index in reversed([i for i, each in enumerate(frame.node) if each.name in columns]):
                del frame.node[index]
