"""What any release has converted still opens, predicts and trains on as TF1 did."""

import keras
import numpy as np
import pytest

from tests.converting.make_fixture import FIXTURES
from tfparity import compat

RELEASES = ["0.1.0"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_converted_model_still_opens(release):
    model = keras.saving.load_model(FIXTURES / f"pump-{release}.keras")
    assert isinstance(model.optimizer, compat.Adam)
    with np.load(FIXTURES / f"pump-{release}.npz") as tf1:
        np.testing.assert_allclose(model(tf1["signals"]), tf1["before"], atol=1e-4)
        model.train_on_batch(tf1["signals"], tf1["states"])
        np.testing.assert_allclose(model(tf1["signals"]), tf1["after"], atol=1e-4)
