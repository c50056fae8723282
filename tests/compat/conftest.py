import pytest
import tensorflow as tf

from tests.golden import recordings


@pytest.fixture(params=["eager", "traced", "xla"])
def compiled(request, device):
    """Wraps a function so that it runs in each mode in turn."""
    if request.param == "eager":
        return lambda function: function
    return tf.function(jit_compile=request.param == "xla", autograph=False)


@pytest.fixture(scope="session")
def golden_layers():
    return recordings.load("layers")


@pytest.fixture(scope="session")
def golden_optimizers():
    return recordings.load("optimizers")
