"""Parse a protocol buffer, and read a meta graph."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from google.protobuf import message, text_format  # type: ignore[import-untyped,unused-ignore]

from tfparity.errors import InputError
from tfparity.graph import limits
from tfparity.graph.flow import VARIABLES, Array
from tfparity.graph.original import Original
from tfparity.sources.checkpoints import variable_values
from tfparity.sources.locate import require_content

DEFAULT_SIGNATURE = "serving_default"


def parse(path: Path, proto: Any, what: str) -> Any:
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


def has_variables(graph_def: Any) -> bool:
    return any(node.op in VARIABLES for node in graph_def.node)


def require_sound(graph_def: Any, path: Path, saved: Mapping[str, Array]) -> None:
    limits.require_whole(graph_def, path)
    limits.require_modest_constants(graph_def, saved)


def from_meta(kind: str, meta: Any, saved: dict[str, Array]) -> Original:
    model = Original(kind, meta.graph_def, variable_values(meta, saved))
    model.version = meta.meta_info_def.tensorflow_version
    model.collections = {key: list(c.node_list.value) for key, c in meta.collection_def.items()}
    signatures = signatures_of(meta)
    if DEFAULT_SIGNATURE in signatures:
        signatures = {DEFAULT_SIGNATURE: signatures[DEFAULT_SIGNATURE]}
    model.signature_inputs = _merged({name: s.inputs for name, s in signatures.items()})
    model.signature_outputs = _merged({name: s.outputs for name, s in signatures.items()})
    return model


def signatures_of(meta: Any) -> dict[str, Any]:
    return {name: s for name, s in sorted(meta.signature_def.items()) if not name.startswith("__")}


def _merged(signatures: dict[str, Any]) -> dict[str, str]:
    """Each tensor of the signatures once, by its key. A key that is taken gets a prefix."""
    tensors: dict[str, str] = {}
    for name in sorted(signatures):
        for key, info in sorted(signatures[name].items()):
            if info.name and info.name not in tensors.values():
                tensors[f"{name}/{key}" if key in tensors else key] = info.name
    return tensors
