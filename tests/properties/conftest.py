import pytest

from tests.properties.strategies import few_layouts
from tfparity.pairs.catalogue import PAIRS


@pytest.fixture(params=PAIRS)
def pair(request):
    """Each pair of the catalogue in turn, so that a new one gets every check."""
    return PAIRS[request.param]


@pytest.fixture
def layouts(pair, dtype):
    return few_layouts(pair)
