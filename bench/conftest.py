import pytest


@pytest.fixture(scope="module")
def yardstick():
    from bench.rounds import Yardstick

    yardstick = Yardstick()
    with yardstick.stack:
        yield yardstick
