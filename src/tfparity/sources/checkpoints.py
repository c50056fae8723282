"""Read a checkpoint's arrays, and give each variable of a graph its value."""

import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.errors import InputError
from tfparity.graph.flow import VARIABLES, Array, Flow, Node
from tfparity.graph.variables import PART, part_number
from tfparity.memory import paged
from tfparity.sources.locate import V1_SHARD, require_content

SAVES = ("SaveV2", "SaveSlices")  # their inputs: a file, the names, the slices, then the tensors
OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"  # the key that marks a checkpoint of TF2
MOST_HELD_BYTES = 2**29  # most of a larger checkpoint is slots, which a check seldom reads
MISMATCHED = "the graph and the checkpoint are mismatched"


def read_checkpoint(prefix: str) -> dict[str, Array]:
    files = _files_of(prefix)
    for path in files:
        require_content(path)
    try:
        with _plainly_named(prefix, files) as readable:
            reader = tf.compat.v1.train.NewCheckpointReader(readable)
            shapes = reader.get_variable_to_shape_map()
            stored = sum(path.stat().st_size for path in files)
            if sum(map(math.prod, shapes.values())) > stored:  # a number takes a byte at least
                raise ValueError("it lists more numbers than it holds")
            dtypes = reader.get_variable_to_dtype_map()
            if not files[0].name.endswith(".index"):
                return _read_v1(readable, dtypes)
            if stored > MOST_HELD_BYTES:
                with suppress(OSError):  # there is no room for a temporary file
                    return paged(_arrays(reader, dtypes))
            return dict(_arrays(reader, dtypes))
    except (tf.errors.OpError, RuntimeError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{prefix} is truncated, corrupt or not a checkpoint, or its index and data files "
            f"are mismatched ({error})"
        ) from None


def _arrays(reader: Any, dtypes: dict[str, Any]) -> Iterator[tuple[str, Array]]:
    for name, dtype in sorted(dtypes.items()):
        if dtype.is_numpy_compatible:  # not so a saved iterator
            yield name, np.asarray(reader.get_tensor(name), dtype.as_numpy_dtype)


def _read_v1(pattern: str, dtypes: dict[str, Any]) -> dict[str, Array]:
    """In the format V1, only the restore op joins the parts of a partitioned variable."""
    names = sorted(dtypes)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tensors = tf.raw_ops.RestoreV2(
            prefix=pattern,
            tensor_names=names,
            shape_and_slices=[""] * len(names),
            dtypes=[dtypes[name] for name in names],
        )
        return dict(zip(names, map(np.asarray, session.run(tensors)), strict=True))


def _files_of(prefix: str) -> list[Path]:
    index, (folder, name) = Path(f"{prefix}.index"), os.path.split(prefix)
    if Path(prefix).is_file() and not index.exists():
        return [Path(prefix)]
    neighbours = sorted(Path(folder).iterdir()) if Path(folder).is_dir() else []
    data = [p for p in neighbours if re.fullmatch(rf"{re.escape(name)}\.data-\d+-of-\d+", p.name)]
    shards = [p for p in neighbours if V1_SHARD.sub("", p.name) == name != p.name]
    if shards and not index.exists():
        if len(shards) != (count := int(shards[0].name.rpartition("-")[2])):
            raise InputError(f"{prefix} has {len(shards)} of its {count} shards")
        return shards
    if not (index.exists() or data or Path(f"{prefix}.meta").exists()):
        raise InputError(f"{prefix} does not exist, as a file or as the prefix of a checkpoint")
    if not data:
        raise InputError(f"the checkpoint's data file {prefix}.data-* is missing")
    return [index, *data]


@contextmanager
def _plainly_named(prefix: str, files: list[Path]) -> Iterator[str]:
    """TensorFlow reads a path as a pattern. That finds V1's shards, but not `run[1]/model`."""
    endings = [path.name.removeprefix(os.path.split(prefix)[1]) for path in files]
    pattern = endings[0].replace("00000", "?????", 1) if endings[0].startswith("-") else ""
    if not re.search(r"[\[*?]", prefix):
        yield prefix + pattern
        return
    with tempfile.TemporaryDirectory() as folder:
        for path, ending in zip(files, endings, strict=True):
            shutil.copyfile(path, Path(folder, f"model{ending}"))
        yield str(Path(folder, f"model{pattern}"))


def variable_values(meta: Any, saved: dict[str, Array]) -> dict[str, Array]:
    """Each variable's value, by the name of its node. A Saver joins the parts of a variable."""
    flow = Flow(meta.graph_def)
    renamed = _saved_names(flow, meta.saver_def.save_tensor_name)
    variables = [node for node in flow.nodes.values() if node.op in VARIABLES]
    values, taken = {}, dict.fromkeys(saved, 0)
    for node in sorted(variables, key=lambda node: part_number(node.name)):
        names = (renamed.get(node.name), node.name, PART.sub("", node.name))
        key = next((name for name in names if name in saved), None)
        if key is None:
            continue
        value, shape = saved[key], tf.TensorShape(node.attr["shape"].shape)
        if PART.search(node.name) and shape.rank == value.ndim and shape != value.shape:
            axis = next(i for i in range(value.ndim) if shape[i] != value.shape[i])
            start, taken[key] = taken[key], taken[key] + shape[axis]
            value = np.split(value, [start, taken[key]], axis)[1]
        _require_fit(node, shape, value)
        values[node.name] = value
    if variables and not values:
        raise InputError(
            f"{MISMATCHED}: {variables[0].name} and the graph's other variables are not in the "
            "checkpoint"
        )
    return values


def _saved_names(flow: Flow, save_tensor: str) -> dict[str, str]:
    """The names under which the graph's own Saver stores variables."""
    return {flow.origin(tensor).name: key for key, tensor in saved_tensors(flow, save_tensor)}


def saved_tensors(flow: Flow, save_tensor: str) -> Iterator[tuple[str, str]]:
    """Each key of the checkpoint, and the tensor that the graph's Saver stores under it."""
    for save in flow.in_order(flow.needed([save_tensor] if save_tensor in flow else [])):
        if save.op in SAVES and (keys := flow.constant(save.inputs[1])) is not None:
            for key, tensor in zip(keys, save.inputs[3:], strict=False):
                yield key.decode(errors="replace"), tensor


def _require_fit(node: Node, shape: Any, value: Array) -> None:
    # Old graphs record an unknown shape as a scalar's.
    if shape.rank and not shape.is_compatible_with(value.shape):
        raise InputError(
            f"{MISMATCHED}: {node.name} has shape {shape} in the graph and {value.shape} in the "
            "checkpoint"
        )
    dtype = tf.as_dtype(node.attr["dtype"].type)
    if dtype.is_floating and value.dtype != dtype.as_numpy_dtype:
        raise InputError(
            f"{MISMATCHED}: {node.name} is {dtype.name} in the graph and {value.dtype} in the "
            "checkpoint"
        )
