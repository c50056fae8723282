"""The checker on models that TensorFlow 1.15 saved: no false alarm, and each mistake named."""

import re

import pytest

from tests.corpus.cases import ARCHITECTURES, CORRECT
from tests.corpus.mistakes import MISTAKES
from tfparity import check

# A mistake of each stage and family. The others run with `-m slow`.
QUICK = """
raw_mlp-activation raw_mlp-keep-as-rate raw_mlp-l2-not-halved raw_mlp-smooth-decay raw_mlp-no-bias
batchnorm_mlp-default-momentum queue_regressor-no-clipping siamese-towers-not-shared
recommender-concat-order layers_cnn-flatten-order slim_resnet-no-skip mobilenet-softmax-twice
gru_classifier-reset-after transformer-last-token
""".split()  # noqa: SIM905
LOOPED = "gru_classifier", "language_model", "lstm_tagger-"  # a loop takes long to trace


def name(case):
    return case.name


def test_the_corpus_is_large_and_the_quick_set_is_part_of_it():
    assert len(ARCHITECTURES) >= 10
    assert len(MISTAKES) >= 50
    assert set(QUICK) <= set(map(name, MISTAKES))


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, marks=[pytest.mark.slow] * c.name.startswith(LOOPED)) for c in CORRECT],
    ids=name,
)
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
