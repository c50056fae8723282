"""The checker on models that TensorFlow 1.15 saved: no false alarm, and each mistake named."""

import re

import pytest

from tests.corpus.cases import ARCHITECTURES, CORRECT
from tests.corpus.mistakes import MISTAKES
from tfparity import check

# With the other files of this folder, one mistake for each rule.
QUICK = """
raw_mlp-activation raw_mlp-keep-as-rate raw_mlp-l2-not-halved raw_mlp-sum-for-mean
raw_mlp-smooth-decay raw_mlp-no-bias batchnorm_mlp-default-momentum
batchnorm_mlp-training-not-passed queue_regressor-epsilon queue_regressor-last-axis-averaged
queue_regressor-no-clipping siamese-towers-not-shared siamese-stock-rmsprop
recommender-concat-order recommender-huber-delta recommender-stock-ftrl
layers_cnn-stock-batch-norm layers_cnn-average-pool layers_cnn-flatten-order
layers_cnn-default-epsilon slim_resnet-no-skip slim_resnet-stock-momentum mobilenet-no-rescaling
mobilenet-even-padding mobilenet-softmax-twice autoencoder-half-pixel-resize
autoencoder-other-loss segmenter-norm-axes segmenter-encoder-not-frozen text_cnn-padding
text_cnn-stock-adagrad lstm_tagger-lengths-ignored lstm_tagger-padding-counted
gru_classifier-reset-after transformer-untracked-variable transformer-last-token
keras_forecaster-default-gates
""".split()  # noqa: SIM905


def name(case):
    return case.name


def test_the_corpus_is_large_and_the_quick_set_is_part_of_it():
    assert len(ARCHITECTURES) >= 10
    assert len(MISTAKES) >= 50
    assert set(QUICK) <= set(map(name, MISTAKES))


@pytest.mark.parametrize("case", CORRECT, ids=name)
def test_a_correct_port_is_equivalent(case):
    report = check(case.model, case.build, **case.options)
    assert report.equivalent, report
    frozen = case.model.suffix in (".pb", ".pbtxt")
    assert list(report.not_checked) == ["loss", "gradients", "update", "state"] * frozen


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, marks=() if c.name in QUICK else pytest.mark.slow) for c in MISTAKES],
    ids=name,
)
def test_a_mistake_is_found_with_its_layer_and_cause(case):
    report = check(case.model, case.build, **case.options)
    assert report.status == 1, report
    finding = report.findings[0]
    assert finding.stage in case.stages, report
    assert finding.layer in case.layers, report
    assert re.search(case.cause, finding.cause, re.IGNORECASE), report
    assert case.difference in (None, finding.difference)
    assert finding.link or not finding.difference
