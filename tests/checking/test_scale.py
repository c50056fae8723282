"""A model of the size of ResNet-50, with its training."""

from functools import partial

import pytest

from tests.checking import resnet_port, resnet_tf1
from tfparity import check

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    prefix = str(tmp_path_factory.mktemp("resnet") / "model")
    resnet_tf1.save(prefix)
    return prefix


def test_a_correct_port_is_equivalent_in_every_stage(checkpoint):
    report = check(checkpoint, resnet_port.build)
    assert report.equivalent, report
    assert not report.not_checked


def test_one_wrong_activation_among_170_layers_is_found(checkpoint):
    report = check(checkpoint, partial(resnet_port.build, wrong="conv_40"))
    assert [(f.layer, f.fix) for f in report.findings] == [
        ("conv_40_relu", 'pass `activation="relu"`')
    ]
