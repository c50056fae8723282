"""After several steps, weights, optimizer slots and moving statistics are the same."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.properties.strategies import training_cases
from tests.properties.twins import twins_for


@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_three_steps(pair, dtype, device, layouts, data):
    twins = twins_for(pair, data.draw(st.sampled_from(layouts)), device)
    state, batches = twins.draw(data.draw(training_cases(pair)))
    assume(twins.is_decided(state, batches))
    twins.assert_same_training(state, batches)
    assert twins.tf2.state()["global_step"] == 3
