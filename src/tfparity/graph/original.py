"""The old model, whatever kind of file it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfparity.graph.flow import Array


def as_written(number: float) -> float:
    """0.001, where a float32 variable gave a file 0.0010000000474974513."""
    return float(str(np.float32(number))) if float(np.float32(number)) == number else number


@dataclass(frozen=True)
class Recipe:
    """A Keras 3 object as data: a name of Keras's ("Adam") or of ours ("compat.Keras2Adam").

    A function has no `settings`. A setting is plain data, or a recipe, as a schedule is.
    """

    kind: str
    settings: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Compiled:
    """What a Keras 2 file says that `compile` was given. The graph's train op decides."""

    optimizer: Recipe
    losses: Sequence[Recipe | None]  # for each output; None if it has none, or the user's own
    loss_weights: Sequence[float]
    labels: Sequence[str | None]  # the placeholder of each output's labels
    metrics: Sequence[Sequence[Recipe | str]]  # a string is passed as it is, as "accuracy" is


@dataclass(frozen=True)
class LayerCall:
    """One call of a layer of Keras 2, as its config and the traced graph have it."""

    kind: str
    config: Mapping[str, Any]
    inputs: Sequence[str]  # tensors
    outputs: Sequence[str | None]  # None for one that nothing reads
    weights: Mapping[str, str]  # nodes, by the path of their attribute, such as "cell.bias"
    arguments: Mapping[str, Any]  # plain data, or a list of tensors
    masks: Sequence[str | None]  # the tensor that came with each input


@dataclass
class Served:
    """What a SavedModel answers with."""

    model: Original  # as it was saved, with no input cut open and no layer rebuilt
    signatures: dict[str, Any]  # its `SignatureDef`s
    names: dict[str, str] = field(default_factory=dict)  # of tensors that are named otherwise here
    assets: dict[str, bytes] = field(default_factory=dict)  # by their paths in the SavedModel
    # The nodes that filled tables from assets, each with its asset's path. `model` has constants.
    asset_readers: dict[str, tuple[Any, str]] = field(default_factory=dict)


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
    served: Served | None = None  # of a SavedModel
    calls: list[LayerCall] = field(default_factory=list)  # of a Keras 2 model
    compiled: Compiled | None = None

    @property
    def trains(self) -> bool:
        """Whether the graph has a train op, even one that cannot be run."""
        applies = any("Apply" in node.op for node in self.graph_def.node)
        return applies or bool(self.collections.get("train_op"))
