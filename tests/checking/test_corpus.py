"""The checker on models that TensorFlow 1.15 saved: no false alarm, and each mistake named."""

import re

import pytest

from tests.corpus.cases import ARCHITECTURES, CORRECT
from tests.corpus.mistakes import MISTAKES
from tfparity import check


def name(case):
    return case.name


def test_the_corpus_is_large():
    assert len(ARCHITECTURES) >= 10
    assert len(MISTAKES) >= 50


@pytest.mark.slow
@pytest.mark.parametrize("case", CORRECT, ids=name)
def test_a_correct_port_is_equivalent(case):
    report = check(case.model, case.build, **case.options)
    assert report.equivalent, report
    frozen = case.model.suffix in (".pb", ".pbtxt")
    assert list(report.not_checked) == ["loss", "gradients", "update", "state"] * frozen


@pytest.mark.slow
@pytest.mark.parametrize("case", MISTAKES, ids=name)
def test_a_mistake_is_found_with_its_layer_and_cause(case):
    report = check(case.model, case.build, **case.options)
    assert report.status == 1, report
    finding = report.findings[0]
    assert finding.stage in case.stages, report
    assert finding.layer in case.layers, report
    assert re.search(case.cause, finding.cause, re.IGNORECASE), report
    assert case.difference in (None, finding.difference)
    assert finding.link or not finding.difference
