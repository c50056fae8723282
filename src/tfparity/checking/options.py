"""What the user may say about a pair of models. All that is left out is inferred."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# A name such as "logits:0" or "logits", or a tensor of a live Session's graph.
type Tensor = Any
type PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `check`, `assert_equivalent` and `convert`."""

    # In the port's order. A mapping gives the keys of a port that takes a dict.
    inputs: Tensor | Sequence[Tensor] | Mapping[str, Tensor] = None
    output: Tensor | Sequence[Tensor] = None
    labels: Tensor | Sequence[Tensor] = None
    loss: Tensor = None
    feed: Mapping[Tensor, Any] = field(default_factory=dict)
    train_feed: Mapping[Tensor, Any] = field(default_factory=dict)  # overrides `feed` in training
    data: Any = None  # an .npz file, a mapping of arrays by tensor name, or (inputs, labels)
    batch_size: int | None = None
    steps: int | None = None  # training steps in lockstep, from the saved state
    weight_map: PathLike | Mapping[str, Any] | None = None
    ema: bool | None = None  # whether to take the moving averages of the weights
    accept: Sequence[str] = ()  # ops that the trials need not reach
    # For a Keras 2 file: its Lambdas and custom classes, as a Python file or by name.
    objects: PathLike | Mapping[str, Any] | None = None
    # For weights alone: the function that builds the Keras 2 model, or "file.py:function".
    old_model: str | Callable[[], Any] | None = None


def name_of(tensor: Tensor) -> str:
    return tensor if isinstance(tensor, str) else str(tensor.name)


def names_of(tensors: Any) -> list[str]:
    if isinstance(tensors, Mapping):
        tensors = list(tensors.values())
    if isinstance(tensors, list | tuple):
        return [name_of(tensor) for tensor in tensors]
    return [] if tensors is None else [name_of(tensors)]


def by_name(feeds: Mapping[Tensor, Any]) -> dict[str, Any]:
    return {name_of(tensor): value for tensor, value in feeds.items()}
