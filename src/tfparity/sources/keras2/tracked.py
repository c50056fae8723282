"""Give each variable of a traced model its array from a checkpoint of TF2, a graph of objects."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.sources.checkpoints import OBJECT_GRAPH
from tfparity.sources.keras2.weights import MISMATCHED, Pairs, optimizer_in_order

VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
WITH_WEIGHTS = re.compile(r"layer_with_weights-\d+")
# Edges that only repeat others, or lead away from the model's weights.
DETOURS = re.compile(r"layer-\d+|optimizer|keras_api|(non_)?(trainable_)?variables|metrics")


class Tracked:
    def __init__(self, saved: Mapping[str, Array], where: Any) -> None:
        self._saved = saved
        try:
            self._nodes = TrackableObjectGraph.FromString(saved[OBJECT_GRAPH].item()).nodes
        except DecodeError, KeyError, TypeError, ValueError:
            self._nodes = []
        edges = (child.node_id for node in self._nodes for child in node.children)
        if not self._nodes or not all(0 <= index < len(self._nodes) for index in edges):
            raise InputError(f"{where} is corrupt: its list of objects cannot be read")
        self._owners: dict[int, Any] = {}  # the variable that each node filled

    def children(self, index: int) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self._nodes[index].children}

    def value(self, index: int) -> Array | None:
        keys = (each.checkpoint_key for each in self._nodes[index].attributes)
        return next((self._saved.get(key) for key in keys if key.endswith(VALUE)), None)

    def of_model(self, model: Any) -> Pairs:
        """`tf.train.Checkpoint(model=...)` holds the model one step down, under any name."""
        roots = [0, *(i for name, i in self.children(0).items() if not DETOURS.fullmatch(name))]
        root = max(roots, key=lambda index: len(list(self._matches(model, index))))
        self._root, matches = root, list(self._matches(model, root))
        self._owners = {index: variable for variable, index in matches}
        arrays = self._arrays_under(root).items()  # the scalars among them may be counters
        floats = (i for i, array in arrays if array.ndim and array.dtype.kind == "f")
        if unused := [i for i in floats if i not in self._owners]:
            key = self._nodes[unused[0]].attributes[0].checkpoint_key.removesuffix(VALUE)
            raise InputError(f"{MISMATCHED}: it has nothing for {key}")
        return [
            (variable, value) for variable, i in matches if (value := self.value(i)) is not None
        ]

    def _matches(self, root: Any, index: int) -> Iterator[tuple[Any, int]]:
        parts = [x for x in getattr(root, "submodules", ()) if hasattr(x, "saved_variables")]
        # A stand-in knows its own, wherever it is: it may stand for the whole model.
        known = [(v, node) for part in parts for node, v in part.saved_variables.items()]
        queue, seen = deque([*known, (root, index)]), set()
        while queue:
            thing, index = queue.popleft()
            if id(thing) in seen:
                continue
            seen.add(id(thing))
            if isinstance(thing, tf.Variable):
                yield thing, index
            elif not hasattr(thing, "saved_variables"):
                own, edges = tf.train.TrackableView.children(thing), self.children(index)
                # A lookup layer counted as having weights only until it had its vocabulary.
                saved = [edges.pop(name) for name in list(edges) if WITH_WEIGHTS.fullmatch(name)]
                layers = [layer for name, layer in own.items() if WITH_WEIGHTS.fullmatch(name)]
                queue.extend(zip(layers, filter(self._arrays_under, saved), strict=False))
                names = [name for name in edges if name in own and not DETOURS.fullmatch(name)]
                queue.extend((own[name], edges[name]) for name in names)

    def _arrays_under(self, root: int) -> dict[int, Array]:
        found, queue = {root: None}, deque([root])
        while queue:
            for name, index in self.children(queue.popleft()).items():
                if index not in found and not DETOURS.fullmatch(name) and "state" not in name:
                    found[index] = None
                    queue.append(index)
        return {index: value for index in found if (value := self.value(index)) is not None}

    def of_optimizer(self, optimizer: Any, variables: Sequence[Any]) -> Pairs | None:
        holders = (i for root in (self._root, 0) for i in self.children(root).values())
        index = next(
            (i for i in holders if {"iter", "_iterations"} & self.children(i).keys()), None
        )
        if index is None:
            return []
        edges = self.children(index)
        if "_variables" in edges:
            listed = sorted(self.children(edges["_variables"]).items(), key=lambda e: int(e[0]))
            arrays = [x for _, i in listed if (x := self.value(i)) is not None]
            pairs = optimizer_in_order(variables, arrays if arrays[1:] else [])
            rate = self.value(edges["_learning_rate"]) if "_learning_rate" in edges else None
            if pairs and rate is not None and isinstance(optimizer.learning_rate, tf.Variable):
                pairs.append((optimizer.learning_rate, rate))
            return pairs
        matches = list(self._matches(optimizer, index))
        try:
            for slot in self._nodes[index].slot_variables:
                variable = self._owners[slot.original_variable_node_id]
                if variable.trainable:
                    matches.append(
                        (optimizer.get_slot(variable, slot.slot_name), slot.slot_variable_node_id)
                    )
        except KeyError, AttributeError:
            return None
        return [
            (variable, value) for variable, i in matches if (value := self.value(i)) is not None
        ]

    def by_name(self) -> dict[str, Array]:
        state = re.compile(r"(^|/)(optimizer|keras_api|metrics|save_counter)/|\.OPTIMIZER_SLOT")
        return {
            key.removesuffix(VALUE): value
            for key, value in self._saved.items()
            if key.endswith(VALUE) and not state.search(key)
        }
