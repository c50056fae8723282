import pytest

from tests.data.samples import write_npz
from tfparity.runs import training


@pytest.fixture(scope="session")
def stripes(tmp_path_factory):
    return write_npz(tmp_path_factory.mktemp("data") / "stripes.npz", 100)


@pytest.fixture(scope="module")
def no_plots():
    """Drawing takes longer than these runs do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "PLOTS", ())
        patch.setattr(training, "draw_plots", lambda *_: ())
        yield
