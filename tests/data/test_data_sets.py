"""Where the recipes' data sets come from. Every download goes to a server of the test's own."""

import hashlib
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from tfparity import InputError
from tfparity.data import data_sets, make_bundled
from tfparity.data.data_sets import DATA_SETS, cache_folder, find_folder
from tfparity.data.loading import BUNDLED, comparison_data, load_data
from tfparity.data.options import DataOptions
from tfparity.pairs.catalogue import PAIRS


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A machine without data, and a mirror that offers the bundled sample as MNIST."""
    served = shutil.copytree(BUNDLED, tmp_path / "served/mnist")
    handler = partial(SimpleHTTPRequestHandler, directory=served.parent)
    checksums = {name: sha256(served / name) for name in DATA_SETS["mnist"].checksums}
    monkeypatch.setitem(DATA_SETS, "mnist", replace(DATA_SETS["mnist"], checksums=checksums))
    monkeypatch.setattr(data_sets, "DEBIAN", tmp_path / "debian")
    monkeypatch.setattr(data_sets, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setenv("TFPARITY_DATA", str(tmp_path / "own"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("TFPARITY_MIRROR", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def load_mnist():
    return load_data(PAIRS["mlp_dropout"], DataOptions(), 0, print)


def go_offline(server):
    server.shutdown()
    server.server_close()


def test_downloads_once(server, tmp_path):
    assert len(load_mnist().train) == 3200
    go_offline(server)
    assert str(tmp_path / "cache") in load_mnist().description


def test_a_wrong_checksum_is_refused_and_not_kept(server, tmp_path):
    name = "train-labels-idx1-ubyte.gz"
    shutil.copy(BUNDLED / "t10k-labels-idx1-ubyte.gz", tmp_path / "served/mnist" / name)
    with pytest.raises(InputError, match="SHA256"):
        load_mnist()
    assert not (cache_folder(DATA_SETS["mnist"]) / name).exists()


def test_offline_it_says_which_files_to_put_where(server, tmp_path):
    go_offline(server)
    with pytest.raises(InputError) as refusal:
        load_mnist()
    for words in [*DATA_SETS["mnist"].checksums, str(tmp_path / "cache"), "$TFPARITY_DATA/mnist"]:
        assert words in str(refusal.value)


def test_the_order_of_places(server, tmp_path):
    for place in ["cache", "debian", "own"]:
        folder = shutil.copytree(BUNDLED, tmp_path / place / "mnist")
        assert find_folder(DATA_SETS["mnist"]) == folder


def test_the_checksums_are_those_of_mnist(shared):
    for name, checksum in DATA_SETS["mnist"].checksums.items():
        assert sha256(shared / "data/mnist" / name) == checksum


@pytest.mark.parametrize("name", PAIRS)
def test_every_pair_has_bundled_data_that_says_what_it_is(name):
    data = comparison_data(PAIRS[name])
    assert ("generated" if PAIRS[name].table else "Fashion-MNIST sample") in data.description
    assert len(np.unique(data.test.labels)) == len(data.schema.classes)
    assert len(data.validation) == 0


def test_the_bundle_is_small_and_carries_its_licence():
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 2_000_000
    assert "Zalando SE" in (BUNDLED / "NOTICE.txt").read_text()


def test_the_bundled_table_is_what_its_script_writes(tmp_path):
    make_bundled.write_tables(tmp_path)
    for name in make_bundled.TABLE_ROWS:
        assert (tmp_path / name).read_text() == (BUNDLED / name).read_text()
