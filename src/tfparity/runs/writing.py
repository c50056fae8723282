"""Writes that a crash or a full disk cannot leave half done."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The old file stays until the new one is wholly on the disk."""
    partial = path.with_name(f".{path.name}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(f"could not write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def write_model(folder: Path, write: Callable[[Path], None]) -> None:
    """Have TensorFlow fill a folder, which must be absent or empty, and then move it into place."""
    import tensorflow as tf

    partial = folder.with_name(f".{folder.name}{PARTIAL}")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir(parents=True)
        write(partial)
        if folder.exists():
            folder.rmdir()
        partial.rename(folder)
    except (OSError, tf.errors.OpError) as error:
        cause = " ".join(getattr(error, "message", str(error)).split())
        raise OSError(f"could not write {folder}: {cause}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
