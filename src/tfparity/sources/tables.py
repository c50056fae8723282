"""Fill a SavedModel's lookup tables from constants, be their contents assets or saved state."""

from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path, PurePosixPath
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import AssetFileDef

from tfparity.errors import InputError
from tfparity.graph.editing import Editor
from tfparity.graph.flow import Array, Flow, Node, node_name
from tfparity.graph.parts import fillers
from tfparity.sources.checkpoints import saved_tensors

ASSET_FOLDERS = ("assets", "assets.extra")
MOST_ASSET_BYTES = 2**30
WHOLE_LINE, LINE_NUMBER = -2, -1


def read_assets(folder: Path) -> dict[str, bytes]:
    """By their paths in the SavedModel. A link that leads out of it is not followed."""
    inside = folder.resolve()
    files = [
        path
        for name in ASSET_FOLDERS
        for path in sorted((folder / name).rglob("*"))
        if path.is_file() and path.resolve().is_relative_to(inside)
    ]
    if sum(path.stat().st_size for path in files) > MOST_ASSET_BYTES:
        raise InputError(f"the assets of {folder} are too large: the limit is 1 GiB")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _asset_paths(meta: Any) -> dict[str, str]:
    """For each node that is fed an asset's file name, that asset's path in the SavedModel."""
    listed = meta.collection_def.get("saved_model_assets")
    older = (
        [AssetFileDef.FromString(each.value) for each in listed.any_list.value] if listed else []
    )
    return {
        node_name(asset.tensor_info.name): str(PurePosixPath("assets", asset.filename))
        for asset in (*meta.asset_file_def, *older)
    }


def fill_from_assets(meta: Any, assets: Mapping[str, bytes]) -> dict[str, tuple[Any, str]]:
    """Gives the nodes that read them, as they were, each with its asset's path."""
    graph_def, paths = meta.graph_def, _asset_paths(meta)
    readers = [n for n in graph_def.node if n.op.startswith("InitializeTableFromTextFile")]
    if not readers:
        return {}
    flow, replaced = Flow(graph_def), {}
    for reader in readers:
        node = flow[reader.name]
        if (path := paths.get(_file_name_source(flow, node.inputs[1]))) is None:
            continue  # a file outside the SavedModel: the table is refused when it is needed
        if path not in assets:
            raise InputError(f"the SavedModel's {path} is missing, or lies outside its folder")
        table, replaced[reader.name] = flow.origin(node.inputs[0]), (deepcopy(reader), path)
        try:
            _import(graph_def, reader, table, _columns(node, table, assets[path]))
        except ValueError, IndexError:
            raise InputError(f"the SavedModel's {path} does not fit {table.name}") from None
    return replaced


def fill_from_checkpoint(meta: Any, saved: Mapping[str, Array]) -> None:
    """A mutable table is saved with the variables. To serve, it only needs to be read."""
    graph_def = meta.graph_def
    tables = {node.name: node for node in graph_def.node if node.op == "MutableHashTableV2"}
    if not tables:
        return
    flow, columns = Flow(graph_def), defaultdict[str, dict[str, Array]](dict)
    for key, tensor in saved_tensors(flow, meta.saver_def.save_tensor_name):
        if (export := flow.origin(tensor)).op == "LookupTableExportV2" and key in saved:
            columns[flow.origin(export.inputs[0]).name][key.rpartition("-")[2]] = saved[key]
    for name, found in columns.items():
        if name in tables and found.keys() == {"keys", "values"}:
            tables[name].op = "HashTableV2"
            restorers = fillers(graph_def, [name])
            for node in (node for node in graph_def.node if node.name in restorers):
                Editor(graph_def.node, in_function=False).replace(
                    node, "Identity", [name], T=tf.resource
                )
            filler = graph_def.node.add(name=f"{name}/filled", input=[name])
            _import(graph_def, filler, flow[name], [found["keys"], found["values"]])


def _file_name_source(flow: Flow, tensor: str) -> str:
    """TF2 passes the name through a variable."""
    node = flow.origin(tensor)
    writes = [child for child in flow.children(node) if child.op == "AssignVariableOp"]
    return (flow.origin(writes[0].inputs[1]) if writes else node).name


def _types(table: Node) -> list[Any]:
    return [tf.as_dtype(table.attr[key].type) for key in ("key_dtype", "value_dtype")]


def _columns(node: Node, table: Node, content: bytes) -> list[Any]:
    """The keys and values, as `InitializeTableFromTextFile` reads them."""

    def setting(name: str, default: Any) -> Any:
        return node.setting(name) if name in node.attr else default

    lines = content.replace(b"\r", b"").removesuffix(b"\n").split(b"\n")
    size, delimiter = setting("vocab_size", -1), setting("delimiter", "\t").encode()
    if len(lines) < size or b"" in (lines := lines if size < 0 else lines[:size]):
        raise ValueError
    columns: list[Any] = []
    for index, dtype in zip(("key_index", "value_index"), _types(table), strict=True):
        if (place := node.setting(index)) == LINE_NUMBER:
            columns.append([number + setting("offset", 0) for number in range(len(lines))])
        else:
            words = lines if place == WHOLE_LINE else [x.split(delimiter)[place] for x in lines]
            read = bytes if dtype == tf.string else int if dtype.is_integer else float
            columns.append(list(map(read, words)))
    return columns


def _import(graph_def: Any, filler: Any, table: Node, columns: list[Any]) -> None:
    """Make `filler`, whose first input is the table, fill it with these keys and values."""
    types, editor = _types(table), Editor(graph_def.node, in_function=False)
    constants = [
        editor.constant(f"{filler.name}/{part}", column, dtype)
        for part, column, dtype in zip(("keys", "values"), columns, types, strict=True)
    ]
    filler.op = "LookupTableImport" if table.op == "HashTable" else "LookupTableImportV2"
    filler.input[1:] = constants
    filler.ClearField("attr")
    filler.attr["Tin"].type, filler.attr["Tout"].type = (each.as_datatype_enum for each in types)
