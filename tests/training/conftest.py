import pytest

from tfparity.training.graphs import safe_ops


@pytest.fixture(autouse=True)
def images_count_as_large(monkeypatch):
    """These tests' tiny images stand for real ones, whose convolutions are not compiled first."""
    monkeypatch.setattr(safe_ops, "MOST_NUMBERS_OF_SMALL", 0)
