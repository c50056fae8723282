"""Time a step with and without each rewrite, and write the table of docs/speed.md.

Usage: python -m bench.rewrites
"""

import multiprocessing
import os
from copy import replace
from typing import NamedTuple
from unittest import mock

from bench.pages import fill, table

TUTORIAL = "TF1's tutorial CNN, stock Adam"


class Case(NamedTuple):
    title: str
    model: str
    form: str
    function: str  # of `tfparity.training`, which finds the rewrite
    idle: object = lambda *_: []  # what stands in for it
    tuned: bool = False  # after `tune_process`, and with oneDNN on


CASES = [
    Case("Layout of products", "softmax", "compiled", "forms.faster_products"),
    Case("Recurrent loops", "lstm_tagger", "fused", "forms.with_scans", lambda step: step),
    Case("Gradients behind a global max", "long_text_cnn", "towers", "forms.sparse_gradients"),
    Case("Convolution along the width", "long_text_cnn", "towers", "forms.lengthwise_convolutions"),
    Case("Gradient of max pooling", "signs-lenet-raw", "towers", "forms.pooling_gradients"),
    Case("oneDNN's convolutions", "signs-lenet-raw", "towers", "forms.onednn_convolutions"),
    Case("Fused update", TUTORIAL, "towers", "forms.fused_updates"),
    Case("Fused runs", TUTORIAL, "fused", "forms.fused_runs"),
    Case("Towers", "cnn_batchnorm", "towers", "forms.sharded_towers", tuned=True),
    Case("Shards", "cnn_batchnorm", "towers", "cpu.towers.shard_sizes", lambda s, *_: s[:1], True),
    Case("Interleaved images", "cnn", "towers", "cpu.towers.suit_lanes", lambda _: False, True),
]


def tutorial_cnn():
    import keras
    from keras import layers

    stages = [
        layer
        for filters in (32, 64)
        for layer in (layers.Conv2D(filters, 5, 1, "same", activation="relu"), layers.MaxPool2D())
    ]
    head = [layers.Flatten(), layers.Dense(1024, "relu"), layers.Dropout(0.5), layers.Dense(10)]
    model = keras.Sequential([keras.Input([28, 28, 1]), *stages, *head])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def gain(case):
    from bench.candidates import forms_of, in_turns, job_and_model
    from tfparity.training import forms

    job, model = job_and_model("cnn" if case.model == TUTORIAL else case.model)
    if case.model == TUTORIAL:
        job, model = replace(job, batch_size=32), tutorial_cnn()
    _, plain, runner = forms_of(job, model, None)

    def made():
        [candidate] = (each for each in forms.candidates(plain, model) if each.name == case.form)
        return runner(candidate.make() or plain)

    runs = {"with": made()}
    with mock.patch(f"tfparity.training.{case.function}", case.idle):
        runs["without"] = made()
    seconds = in_turns(runs)
    return seconds["without"] / seconds["with"]


def rows(tuned):
    if tuned:
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
        from tfparity import tune_process

        tune_process(convolutional=True)
    remark = ", after `tune_process` and with oneDNN on" * tuned
    cases = (case for case in CASES if case.tuned == tuned)
    return [[case.title, case.model + remark, f"{gain(case):.2f}"] for case in cases]


def main():
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        found = [row for part in pool.map(rows, [False, True], 1) for row in part]
    fill("speed.md", "rewrites", table(["rewrite", "model", "time without it"], found))


if __name__ == "__main__":
    main()
