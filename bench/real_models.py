"""Models that TF1 users wrote, each as its old graph and as the port that `tfparity port` writes.

Usage: python -m bench.real_models [NAME...]   # writes the ports into TFPARITY_PORTS anew
"""

import os
import pickle
import sys
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import tfparity
from bench import old_programs
from bench.job import OldGraph, RealJob
from tests.corpus.cases import SAVED
from tfparity.checking.options import Options
from tfparity.graph import endpoints, modes
from tfparity.sources.files import read_model
from tfparity.tasks.porting.subject import open_subject

DISTINCT_BATCHES = 8
LENGTHS = "lengths"


@dataclass(frozen=True)
class RealModel:
    name: str
    family: str
    path: str = ""  # in the zoo. A model of the corpus or of `old_programs` has none
    batch_size: int = 32
    integers: tuple = ()  # for each input and label of integers, how many values it has, or LENGTHS
    length: int = 0  # of an axis that the graph leaves open
    shapes: tuple = ()  # of a row of each input and label, where the graph does not say
    second_input: str = ""  # of a graph whose training reads its input in another place
    held_out: bool = False  # no choice or constant of the trainer was made by its figures
    options: dict = field(default_factory=dict)

    def file(self, scratch):
        if program := getattr(old_programs, self.name, None):
            return old_programs.save(program, scratch)
        if not self.path:
            return SAVED / self.name
        return Path(os.environ["TFPARITY_SHARED"], "zoo/tf1", self.name, self.path)


REAL_MODELS = {
    model.name: model
    for model in [
        RealModel("chatbot-mlp-tflearn", "dense", "model.tflearn"),
        RealModel("signs-lenet-raw", "CNN", "lenet", integers=(43,), shapes=((32, 32, 3), ())),
        RealModel("slim_resnet", "CNN with batch norm", integers=(5,)),
        RealModel(
            "phasenet-unet-bn",
            "U-Net",
            "model_95.ckpt",
            batch_size=8,
            options={"feed": {"drop_rate:0": 0}},
        ),
        RealModel("densenet", "DenseNet", integers=(10,)),
        RealModel("long_text_cnn", "text CNN", integers=(5000, 10)),
        RealModel("lstm_tagger", "LSTM with lengths", integers=(15, LENGTHS, 3), length=100),
        RealModel("thai-bigru-savedmodel", "GRU", "saved_model.pb", 32, (LENGTHS, 178, 2), 50),
        RealModel("transformer", "attention with layer norm", integers=(12, 2)),
        RealModel("autoencoder", "autoencoder"),
        RealModel(
            "template-mlp-savedmodel",
            "dense",
            "saved_model.pb",
            integers=(2,),
            second_input="IteratorGetNext",
            held_out=True,
        ),
        RealModel("ocr-char-cnn", "CNN", "CharClassifier", shapes=((4096,), (83,)), held_out=True),
        RealModel(
            "srcnn-raw",
            "CNN",
            "SRCNN.model-2550000",
            shapes=((33, 33, 1), (21, 21, 1)),
            held_out=True,
        ),
        RealModel("segmenter", "U-Net", integers=(3,), held_out=True),
        RealModel("gru_classifier", "GRU", integers=(LENGTHS, 3), length=6, held_out=True),
    ]
}


def real_job(name, ports):
    """Its port is written into the folder `ports`, unless it is there already."""
    saved = ports / f"{name}.pickle"
    if not saved.exists():
        saved.write_bytes(pickle.dumps(_ported(REAL_MODELS[name], ports / name)))
    return pickle.loads(saved.read_bytes())


def _ported(model, folder):
    file = model.file(folder.with_name(f"{folder.name}-old"))
    report = tfparity.port(file, folder, overwrite=True, **model.options)
    assert report.written, str(report)
    assert "update" in report.checked, str(report)
    subject = open_subject(read_model(file), Options(**report.options))
    with closing(subject.runner) as runner:
        training = max(subject.trainings, key=lambda each: len(each.variables))
        fetches = [*subject.outputs, training.loss, *training.targets]
        given = [*subject.feed, *subject.train_feed]
        ends = endpoints.find_endpoints(
            runner, training.loss, subject.inputs, subject.outputs, [], given
        )
        feed, _ = modes.complete_feeds(runner, fetches, subject.feed, training=False)
        train_feed, _ = modes.complete_feeds(runner, fetches, subject.train_feed, training=True)
        old = OldGraph(
            _joined(runner.graph_def, model.second_input, ends.inputs[0]).SerializeToString(),
            {name: value for name, value in runner.model.values.items() if name in runner.flow},
            [*ends.inputs, *ends.labels],
            subject.outputs,
            training.loss,
            [*training.targets, *training.loose_updates],
            subject.train_feed | feed | subject.feed,
            subject.feed | train_feed | subject.train_feed,
        )
        columns = _columns(model, runner, old.columns)
    inputs, labels = columns[: len(ends.inputs)], columns[len(ends.inputs) :]
    return RealJob(model.name, model.batch_size, "/CPU:0", inputs, labels, old, folder.resolve())


def _joined(graph_def, second_input, first):
    graph_def = deepcopy(graph_def)
    for node in graph_def.node:
        node.input[:] = [first if name == second_input else name for name in node.input]
    return graph_def


def _columns(model, runner, tensors):
    random, integers = np.random.default_rng(0), list(model.integers)
    columns = []
    for place, tensor in enumerate(tensors):
        dtype = runner.dtype(tensor)
        sizes = model.shapes[place] if model.shapes else runner.shape(tensor)[1:]
        shape = [DISTINCT_BATCHES * model.batch_size, *(size or model.length for size in sizes)]
        if dtype.is_floating or dtype.size == 1:
            values = random.random(shape) * (1 if dtype.is_floating else 255)
        elif (count := integers.pop(0)) == LENGTHS:  # each batch is padded to its longest row
            values = np.minimum(random.integers(1, 2 * model.length, shape), model.length)
        else:
            values = random.integers(0, count, shape)
        columns.append(values.astype(dtype.as_numpy_dtype))
    return columns


def ports_folder(default=None):
    folder = Path(os.environ.get("TFPARITY_PORTS") or default or ".benchmarks/ports")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


if __name__ == "__main__":
    for name in sys.argv[1:] or REAL_MODELS:
        (ports_folder() / f"{name}.pickle").unlink(missing_ok=True)
        print(name, [array.shape for array in real_job(name, ports_folder()).columns()], flush=True)
