"""The corpus: models saved by real TensorFlow 1.15, and correct Keras 3 ports of them.

`tf1/` holds the programs, `saved/` what they wrote, and `mistakes.py` the faulty ports.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import keras

from tests.corpus.ports import dense, images, published, sequences

SAVED = Path(__file__).parent / "saved"


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    build: Callable
    options: Mapping = field(default_factory=dict)  # what a user would have to tell `check`
    # What the first finding should say. A correct port has no stage.
    stages: tuple[str, ...] = ()
    layers: tuple[str | None, ...] = ()  # each is a fair answer
    cause: str = ""  # a regular expression, to be found in any letter case
    difference: str | None = None  # the slug of its entry in the catalogue

    @property
    def port(self):
        """The command line's name for a port that takes no overrides."""
        return f"{self.build.__module__}:{self.build.__name__}"


def saved(build, file="", **options):
    return Case(build.__name__, SAVED / build.__name__ / file, build, options)


ARCHITECTURES = {
    case.name: case
    for case in [
        saved(dense.raw_mlp, "model.ckpt", train_feed={"Placeholder_2:0": 0.75}),
        saved(dense.batchnorm_mlp, train_feed={"lr:0": 0.05}),
        saved(dense.queue_regressor, "model.ckpt.meta"),
        saved(dense.siamese),
        saved(dense.recommender),
        saved(images.layers_cnn, "model.ckpt.index"),
        saved(images.slim_resnet),  # `convert` must be told whether to take the averages
        saved(images.mobilenet, "frozen.pb"),
        saved(images.autoencoder),
        saved(images.segmenter, "model.ckpt.data-00000-of-00001"),
        saved(sequences.text_cnn),
        saved(sequences.lstm_tagger),
        saved(sequences.gru_classifier),
        saved(sequences.language_model),
        saved(sequences.transformer),
        saved(sequences.keras_forecaster, "frozen.pbtxt"),
    ]
}


def variant(architecture, label, **overrides):
    case = ARCHITECTURES[architecture]
    return replace(case, name=f"{architecture}-{label}", build=partial(case.build, **overrides))


CORRECT = [
    *ARCHITECTURES.values(),
    variant("layers_cnn", "softmax-output", last="softmax"),
    # With `global_clipnorm`, stock Adam does sum the gradients of repeated ids.
    variant("lstm_tagger", "stock-adam", optimizer=keras.optimizers.Adam),
]

# `model` is relative to `$TFPARITY_SHARED/tf1`.
PUBLISHED = [
    Case(folder, Path(folder, file), build, options)
    for folder, file, build, options in [
        ("mnist-cnn-layers", "my_mnist_model", published.mnist_cnn, {}),
        ("mnist-mlp-momentum", "my_model_final.ckpt", published.mnist_mlp, {}),
        ("mnist-softmax-v1", "regression.ckpt", published.mnist_softmax, {}),  # has no graph
        ("savedmodel-mlp-adagrad", "", published.cancer_mlp, {}),
        ("kws-dscnn-frozen", "DS_CNN_S.pb", published.keywords_dscnn, {"inputs": ["Mfcc:0"]}),
        ("kws-gru-frozen", "GRU_S.pb", published.keywords_gru, {"inputs": ["Mfcc:0"]}),
    ]
]
