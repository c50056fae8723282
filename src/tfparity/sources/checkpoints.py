"""Read a checkpoint's arrays, and give each variable of a graph its value."""

import math
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.errors import InputError
from tfparity.graph.flow import VARIABLES, Array, Flow, Node
from tfparity.graph.variables import PART, part_number
from tfparity.sources.locate import require_content

SAVES = ("SaveV2", "SaveSlices")  # their inputs: a file, the names, the slices, then the tensors
MISMATCHED = "the graph and the checkpoint are mismatched"


def read_checkpoint(prefix: Path) -> dict[str, Array]:
    files = _files_of(prefix)
    for path in files:
        require_content(path)
    try:
        with _plainly_named(prefix, files) as readable:
            reader = tf.compat.v1.train.NewCheckpointReader(str(readable))
            shapes = reader.get_variable_to_shape_map()
            stored = sum(path.stat().st_size for path in files)
            if sum(map(math.prod, shapes.values())) > stored:  # a number takes a byte at least
                raise ValueError("it lists more numbers than it holds")
            return {name: np.asarray(reader.get_tensor(name)) for name in sorted(shapes)}
    except (tf.errors.OpError, RuntimeError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{prefix} is truncated, corrupt or not a checkpoint, or its index and data files "
            f"are mismatched ({error})"
        ) from None


def _files_of(prefix: Path) -> list[Path]:
    index = Path(f"{prefix}.index")
    if prefix.is_file() and not index.exists():
        return [prefix]
    neighbours = prefix.parent.iterdir() if prefix.parent.is_dir() else ()
    shard = re.compile(rf"{re.escape(prefix.name)}\.data-\d+-of-\d+")
    shards = sorted(path for path in neighbours if shard.fullmatch(path.name))
    if not (index.exists() or shards or Path(f"{prefix}.meta").exists()):
        raise InputError(f"{prefix} does not exist, as a file or as the prefix of a checkpoint")
    if not shards:
        raise InputError(f"the checkpoint's data file {prefix}.data-* is missing")
    return [index, *shards]


@contextmanager
def _plainly_named(prefix: Path, files: list[Path]) -> Iterator[Path]:
    """TensorFlow reads a path as a pattern, so it cannot open `run[1]/model`."""
    if not re.search(r"[\[*?]", str(prefix)):
        yield prefix
        return
    with tempfile.TemporaryDirectory() as folder:
        for path in files:
            shutil.copyfile(path, Path(folder, "model" + path.name.removeprefix(prefix.name)))
        yield Path(folder, "model")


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
    names = {}
    for save in flow.in_order(flow.needed([save_tensor] if save_tensor in flow else [])):
        if save.op in SAVES and (keys := flow.constant(save.inputs[1])) is not None:
            for key, tensor in zip(keys, save.inputs[3:], strict=False):
                names[flow.origin(tensor).name] = key.decode()
    return names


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
