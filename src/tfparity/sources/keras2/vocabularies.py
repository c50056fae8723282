"""What a lookup layer learnt by `adapt` is saved beside its config, and not in it."""

from collections.abc import Callable, Mapping
from typing import Any

from tfparity.sources.keras2.decoding import is_network
from tfparity.sources.keras2.weights import LAYER_LISTS, item_name, numbered

LOOKUPS = ("TextVectorization", "StringLookup", "IntegerLookup")
type Names = tuple[str, ...]
# From the names of the layers on the way to a lookup, and their names in a .keras file.
type Finder = Callable[[Names, Names], list[Any] | None]


def add_vocabularies(network: Any, find: Finder, names: Names = (), items: Names = ()) -> None:
    """Write each vocabulary into its layer's config, as if it had been given."""
    if not is_network(network) or isinstance(network["config"], list):
        return
    layers = [layer for layer in network["config"]["layers"] if isinstance(layer, dict)]
    kinds = [item_name(str(layer.get("class_name"))) for layer in layers]
    for item, layer in zip(numbered(kinds), layers, strict=True):
        match layer:
            case {"class_name": kind, "config": {"name": name} as config}:
                path = (*names, name), (*items, item)
                add_vocabularies(layer, find, *path)
                if kind in LOOKUPS and not isinstance(config.get("vocabulary"), list):
                    config["vocabulary"] = find(*path) or config.get("vocabulary")


def in_archive(content: Mapping[str, bytes]) -> Finder:
    def find(_: Names, items: Names) -> list[Any] | None:
        folders = ["".join(f"/{each}/{item}" for item in items) for each in LAYER_LISTS]
        paths = [f"/assets{x}{y}/vocabulary.txt" for x in folders for y in ("", "/_lookup_layer")]
        text = next((content[path] for path in paths if path in content), None)
        if text is None:
            return None
        words = text.decode(errors="replace").replace("\r\n", "\n").split("\n")
        is_numbers = items[-1].startswith("integer") and all(
            w.lstrip("-").isdecimal() for w in words
        )
        return list(map(int, words)) if is_numbers else list(words)

    return find
