"""The TF2 side equals real TensorFlow 1.15, and not only TF2's emulation of it."""

from tests.golden import recordings
from tests.properties.strategies import plain_layout
from tests.properties.twins import twins_for


def test_the_recorded_run(pair, dtype, device):
    twins = twins_for(pair, plain_layout(pair), device)
    recordings.assert_repeats_the_run(pair.name, twins.tf2, dtype)


def test_going_on_from_the_checkpoint(pair, device):
    twins = twins_for(pair, plain_layout(pair), device)
    twins.tf2.load(recordings.FILES / pair.name)
    recordings.assert_finishes_the_run(pair.name, twins.tf2)


def test_rounding_decides_nothing_in_the_recorded_run(pair, device):
    twins = twins_for(pair, plain_layout(pair), device)
    start, batches = recordings.start_and_batches(pair.name, twins.tf1, "float32")
    assert twins.is_decided(start, batches)
    assert twins.is_decided(start, batches[:1], training=False)
