"""Find the model that a path means, and name what is wrong with a file before parsing it."""

import os
import re
from pathlib import Path

from google.protobuf import text_format  # type: ignore[import-untyped,unused-ignore]
from tensorflow.python.training.checkpoint_state_pb2 import CheckpointState

from tfparity.errors import InputError

SAVED_MODELS = ("saved_model.pb", "saved_model.pbtxt")
GRAPH_SUFFIXES = (".pb", ".pbtxt")
KERAS_SUFFIXES = (".h5", ".hdf5", ".hdf", ".h5py", ".hd5", ".keras")
HDF5, ZIP = b"\x89HDF", b"PK\x03\x04"
CHECKPOINT_SUFFIX = re.compile(r"\.(meta|index|data-\d+-of-\d+)$")
# A sharded Saver of format V1 numbers its files, and records a pattern for them.
V1_SHARD = re.compile(r"-(\d{5}|\?{5})-of-\d{5}$")
OTHER_FORMATS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model: run `git lfs pull`",
    rb"\x1f\x8b": "a gzip archive: unpack it first",
    rb"(?s)....TFL3": "a TensorFlow Lite model, not the model that it was made from",
    rb"(?i)\s*<(!doctype|html)": "a web page, not the model: download the raw file",
}


def locate(path: Path) -> str:
    """A model's file, or a checkpoint's prefix. A prefix is text: it may end with its folder."""
    if path.is_dir() and not Path(f"{path}.index").exists():
        return _model_in(path)
    if path.name == "checkpoint" and path.is_file():
        return _model_in(path.parent)
    return _prefix(path)


def start_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(64)


def is_keras_file(path: Path) -> bool:
    """By its content too: Keras 2 wrote HDF5 under any name."""
    return path.suffix.lower() in (*KERAS_SUFFIXES, ".json") or start_of(path)[:4] in (HDF5, ZIP)


def require_content(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    if not (start := start_of(path)):
        raise InputError(f"{path} is empty")
    # A data file is bare numbers, which can spell a short signature by chance.
    formats = list(OTHER_FORMATS.items())[: 1 if ".data-" in path.name else None]
    for signature, what in formats:
        if re.match(signature, start):
            raise InputError(f"{path} is {what}")


def _prefix(path: Path) -> str:
    prefix = CHECKPOINT_SUFFIX.sub("", str(path))
    return V1_SHARD.sub("", prefix) if prefix == str(path) else prefix or f".{os.sep}"


def _model_in(folder: Path) -> str:
    files = [
        path
        for path in sorted(folder.iterdir())
        if not CHECKPOINT_SUFFIX.sub("", path.name).startswith(".")
    ]
    kinds = [
        [path for path in files if path.name in SAVED_MODELS][:1],
        [path for path in files if _prefix(path) != str(path)],
        [path for path in files if path.suffix in (*GRAPH_SUFFIXES, ".ckpt")],
        [path for path in files if path.suffix != ".json" and is_keras_file(path)],
        # `export_savedmodel` writes each version into a folder of its own.
        [path / name for path in files for name in SAVED_MODELS if (path / name).is_file()],
    ]
    found = sorted({_prefix(path) for path in next(filter(None, kinds), [])})
    if not found:
        raise InputError(f"{folder} holds no checkpoint, frozen graph, SavedModel or Keras file")
    if len(found) > 1:
        latest = _latest_name(folder / "checkpoint")
        found = [prefix for prefix in found if os.path.split(prefix)[1] == latest] or found
    if len(found) > 1:
        raise InputError(f"{folder} holds several models; name one: {', '.join(found)}")
    return found[0]


def _latest_name(record: Path) -> str | None:
    """Only the name counts: the recorded folder is often on the machine that trained the model."""
    if not record.is_file():
        return None
    try:
        state = text_format.Parse(record.read_text("utf-8-sig"), CheckpointState())
    except text_format.ParseError, UnicodeDecodeError:
        return None
    return V1_SHARD.sub("", re.split(r"[/\\]", state.model_checkpoint_path)[-1])
