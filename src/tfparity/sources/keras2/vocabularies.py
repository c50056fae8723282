"""A .keras file keeps what a lookup layer learnt by `adapt` beside its config."""

from collections.abc import Mapping
from typing import Any

from tfparity.sources.keras2.decoding import is_network
from tfparity.sources.keras2.weights import item_name, numbered

LISTS = ("layers", "_layer_checkpoint_dependencies")


def add_vocabularies(config: Any, content: Mapping[str, bytes]) -> None:
    """Write each vocabulary into its layer's config, as if it had been given."""
    files = {name: text for name, text in content.items() if name.endswith("/vocabulary.txt")}
    for folder in LISTS if files and is_network(config) else ():
        _add(config, files, "/assets", folder)


def _add(network: Any, files: Mapping[str, bytes], path: str, folder: str) -> None:
    layers = network["config"]["layers"]
    names = numbered([item_name(layer["class_name"]) for layer in layers])
    for name, layer in zip(names, layers, strict=True):
        place = f"{path}/{folder}/{name}"
        if is_network(layer):
            _add(layer, files, place, folder)
        text = files.get(f"{place}/vocabulary.txt") or files.get(
            f"{place}/_lookup_layer/vocabulary.txt"
        )
        if text is not None:
            words = text.decode(errors="replace").replace("\r\n", "\n").split("\n")
            is_integers = layer["class_name"] == "IntegerLookup"
            layer["config"]["vocabulary"] = list(map(int, words)) if is_integers else words
