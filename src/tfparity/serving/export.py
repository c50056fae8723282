"""Export the port so that the folder is either verified against the old model or absent."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from copy import replace
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import tensorflow as tf

from tfparity.checking.rig import Rig
from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.graph.parts import free_name
from tfparity.measure import compare
from tfparity.serving import splicing
from tfparity.serving.core import Core
from tfparity.serving.requests import WITH_BLANKS, request
from tfparity.serving.seams import find_seams
from tfparity.serving.service import Service, open_service, tensors_of

REQUESTS = 4
SAVED_MODEL_FILES = {
    *("saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb"),
    *("variables", "assets", "assets.extra"),
}


@dataclass
class Export:
    path: Path
    overwrite: bool

    def require_free(self, *other_outputs: Path) -> None:
        path = self.path
        if any(other.resolve().is_relative_to(path.resolve()) for other in other_outputs):
            raise InputError(f"{path} would hold more than a SavedModel: choose another folder")
        if not path.parent.is_dir():
            raise InputError(f"the folder {path.parent} does not exist")
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            raise InputError(f"{path} is a file or a link: --export takes the name of a folder")
        names = {each.name for each in path.iterdir()} if path.exists() else set()
        if not names <= SAVED_MODEL_FILES:
            raise InputError(f"{path} holds more than a SavedModel: choose another folder")
        if names and not self.overwrite:
            raise InputError(f"{path} exists: choose another name, or pass --overwrite")

    @contextmanager
    def staged(self, rig: Rig) -> Iterator[str]:
        """Write and compare on entry, and move into place on a clean exit. Gives a summary.

        The port must hold the old model's state.
        """
        source = rig.old.runner.model.path
        if source and Path(source).resolve().is_relative_to(self.path.resolve()):
            raise InputError(f"{self.path} holds the old model: export to another folder")
        # TensorFlow reads a path as a pattern, so the draft gets a plain one.
        with tempfile.TemporaryDirectory() as draft:
            yield f"{self.path}: {_write_and_compare(rig, Path(draft))}"
            self.require_free()  # a check can take minutes
            with tempfile.TemporaryDirectory(dir=self.path.parent, prefix=".tfparity-") as near:
                shutil.copytree(draft, Path(near, "new"), copy_function=shutil.copyfile)
                shutil.copymode(Path(draft, "variables"), Path(near, "new"))
                if self.path.exists():
                    self.path.rename(Path(near, "old"))
                Path(near, "new").rename(self.path)


def _write_and_compare(rig: Rig, folder: Path) -> str:
    with ExitStack() as undo:
        service = open_service(rig)
        if service.served:
            undo.callback(service.runner.close)
        runner = service.runner
        specs = [tf.TensorSpec(runner.shape(t), runner.dtype(t)) for t in service.inputs]
        scope = free_name("port", {name.partition("/")[0] for name in runner.flow.nodes})
        core = undo.enter_context(closing(Core(rig, specs, scope)))
        kept = splicing.write(folder, service, core, find_seams(rig, service, core))
        _compare(rig, service, folder)
    how = (
        "in their types and shapes, since they draw noise"
        if rig.trace.draws
        else "in their answers"
    )
    summary = f"signatures {', '.join(service.signatures)}, equal to the old model's {how}"
    if kept:
        summary += f"; it keeps {len(kept)} old variables that the port lacks, such as {kept[0]}"
    return summary


def _compare(rig: Rig, service: Service, folder: Path) -> None:
    """Load it as TensorFlow Serving does."""
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    with closing(tf.compat.v1.Session(graph=tf.Graph(), config=config)) as session:
        with session.graph.as_default(), patch.object(tf.get_logger(), "disabled", True):
            meta = tf.compat.v1.saved_model.load(session, [tf.saved_model.SERVING], str(folder))
        prefix = {meta.saver_def.filename_tensor_name: str(folder / "variables" / "variables")}
        for name, old in service.signatures.items():
            new = meta.signature_def[name]
            for number in range(REQUESTS):
                feeds = request(rig, service, list(tensors_of(old.inputs).values()), number)
                try:
                    wanted = _old_answer(rig, service, old, feeds)
                except InputError:
                    if number != WITH_BLANKS:
                        raise
                    continue
                try:
                    if rig.port.weights:  # a stateful port has moved on
                        session.run(meta.saver_def.restore_op_name, prefix)
                    found = session.run(tensors_of(new.outputs), feeds)
                except (tf.errors.OpError, TypeError, ValueError) as error:
                    cause = str(error).partition("Original stack")[0].strip()[-400:]
                    raise InputError(
                        f"the export's signature {name} failed to run: {cause}"
                    ) from None
                for key, value in wanted.items():
                    if not _agrees(value, np.asarray(found[key]), noisy=bool(rig.trace.draws)):
                        raise InputError(
                            f"the export is not written: under the signature {name}, its {key} "
                            "differs from the old model's"
                        )


def _old_answer(
    rig: Rig, service: Service, signature: Any, feeds: dict[str, Array]
) -> dict[str, Array]:
    outputs = tensors_of(signature.outputs)
    fetches = list(dict.fromkeys(outputs.values()))
    if service.served:
        values = service.runner.run(fetches, feeds, service.runner.model.values)
    else:
        batch = replace(rig.batch(0), inputs=[feeds[tensor] for tensor in service.inputs])
        values = rig.run_old(fetches, batch, rig.old.state, training=False)
    return {key: values[tensor] for key, tensor in outputs.items()}


def _agrees(old: Array, new: Array, *, noisy: bool) -> bool:
    if (old.shape, old.dtype.kind) != (new.shape, new.dtype.kind):
        return False
    if old.dtype.kind != "f":
        return noisy or np.array_equal(old, new)
    # The check has held the port to its rounding noise. This looks for a wrong connection.
    finite = np.isfinite(old)
    return noisy or compare(old[finite], new[finite]).is_sharp("forward")
