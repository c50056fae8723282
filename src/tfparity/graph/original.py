"""The old model, whatever kind of file it came from."""

from dataclasses import dataclass, field
from typing import Any

from tfparity.graph.flow import Array


@dataclass
class Served:
    """What a SavedModel answers with."""

    model: Original  # as it was saved, with no input cut open and no layer rebuilt
    signatures: dict[str, Any]  # its `SignatureDef`s
    names: dict[str, str] = field(default_factory=dict)  # of tensors that are named otherwise here
    assets: dict[str, bytes] = field(default_factory=dict)


@dataclass
class Original:
    kind: str
    graph_def: Any  # None for a checkpoint without its .meta file
    values: dict[str, Array]  # by the name of the variable's node
    collections: dict[str, list[str]] = field(default_factory=dict)
    signature_inputs: dict[str, str] = field(default_factory=dict)
    signature_outputs: dict[str, str] = field(default_factory=dict)
    version: str = ""
    path: str | None = None  # the file or prefix that was read
    notes: list[str] = field(default_factory=list)  # what reading it had to assume or leave out
    served: Served | None = None  # of a SavedModel with signatures

    @property
    def trains(self) -> bool:
        """Whether the graph has a train op, even one that cannot be run."""
        applies = any("Apply" in node.op for node in self.graph_def.node)
        return applies or bool(self.collections.get("train_op"))
