"""How hard hypothesis tries, and the fixture that runs a test in each precision."""

import os

import pytest
from hypothesis import HealthCheck, Phase, settings

# An example builds no fixture of its own, and the first one pays for tracing.
common = settings(
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
    print_blob=True,
)
no_explaining = [phase for phase in Phase if phase is not Phase.explain]
settings.register_profile("quick", common, max_examples=10, derandomize=True, phases=no_explaining)
settings.register_profile("few", settings.get_profile("quick"), max_examples=5)
settings.register_profile("deep", common, max_examples=100, derandomize=False, phases=no_explaining)
settings.load_profile(os.environ.get("TFPARITY_PROFILE", "quick"))


@pytest.fixture(params=["float64", "float32"])
def dtype(request):
    """Each precision in turn, as Keras's default."""
    import keras

    before = keras.config.floatx(), keras.config.dtype_policy()
    keras.config.set_floatx(request.param)
    keras.config.set_dtype_policy(request.param)
    yield request.param
    keras.config.set_floatx(before[0])
    keras.config.set_dtype_policy(before[1])


@pytest.fixture
def tf1_branches():
    """Loops and branches of Switch and Merge, as TensorFlow 1 wrote them."""
    import tensorflow.compat.v1 as tf

    tf.disable_control_flow_v2()
    yield
    tf.enable_control_flow_v2()
