import hashlib
import re
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pooch
import pytest

from quappy import datasets
from quappy.datasets import load_data
from quappy.errors import DataError

BEETLES = '\ufeffsite;"wing length";count\r\n"1";"north;east";1.5;3\r\n"2";south;NA;4\r\n'.encode()


@pytest.fixture
def cache(monkeypatch, tmp_path):
    """An empty cache, and a registry of one made-up data set."""
    monkeypatch.delenv("QUAPPY_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / "cache")
    monkeypatch.setattr(datasets, "checksums", lambda: {"Beetles": hashlib.sha256(BEETLES).hexdigest()})
    return tmp_path / "cache"


@pytest.fixture
def server(monkeypatch, cache):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.path)
            self.send_response(self.server.at_first.pop(0) if self.server.at_first else self.server.status)
            self.end_headers()
            self.wfile.write(self.server.body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = [], 200, BEETLES
        server.at_first = []
        monkeypatch.setattr(datasets, "ADDRESS", f"http://127.0.0.1:{server.server_port}/data/")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_file_is_read_as_r_shows_it(server):
    table = load_data("Beetles")
    assert table.fillna(-1).to_dict() == {
        "site": {0: "north;east", 1: "south"},
        "wing.length": {0: 1.5, 1: -1},
        "count": {0: 3, 1: 4},
    }


def test_a_file_is_downloaded_once(server):
    assert load_data("Beetles").equals(load_data("Beetles"))
    assert server.requests == ["/data/Beetles.csv"]


def test_a_damaged_copy_is_replaced(server, cache):
    cache.mkdir()
    (cache / "Beetles.csv").write_bytes(BEETLES[:30])
    assert len(load_data("Beetles")) == 2


def test_other_bytes_are_refused_and_not_kept(server, cache):
    server.body = b"<html>Please log in</html>"
    with pytest.raises(DataError, match="SHA-256 differs"):
        load_data("Beetles")
    assert not list(cache.iterdir())


def test_a_refusal_by_the_server(server):
    server.status = 404
    with pytest.raises(DataError, match=r"could not be downloaded.* answered 404 Not Found"):
        load_data("Beetles")


def test_a_busy_server_is_asked_again(server):
    server.at_first = [429, 503]
    assert len(load_data("Beetles")) == 2
    assert len(server.requests) == 3


def test_no_network(cache, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(datasets, "ADDRESS", f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        with pytest.raises(DataError, match=r"(?s)could not be downloaded.*network.*QUAPPY_DATA"):
            load_data("Beetles")


def test_a_local_folder_replaces_the_download(server, monkeypatch, tmp_path):
    monkeypatch.setenv("QUAPPY_DATA", str(tmp_path))
    with pytest.raises(DataError, match=r"Beetles\.csv is not there"):
        load_data("Beetles")
    (tmp_path / "Beetles.csv").write_bytes(BEETLES)
    assert list(load_data("Beetles")["count"]) == [3, 4]
    assert server.requests == []


@pytest.mark.parametrize("content", [b"", b"site,count\nnorth,3\n", b"\xff\xfe\x00"])
def test_a_foreign_local_file(server, monkeypatch, tmp_path, content):
    monkeypatch.setenv("QUAPPY_DATA", str(tmp_path))
    (tmp_path / "Beetles.csv").write_bytes(content)
    with pytest.raises(DataError, match="Replace it"):
        load_data("Beetles")


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("howell1", "Did you mean 'Howell1'"),
        ("Howell1.csv", "Did you mean 'Howell1'"),
        ("chimpanzee", "Did you mean 'chimpanzees'"),
        ("iris", "The data sets are .*'WaffleDivorce'"),
        ("cars", "comes with R"),
        ("homeworkch3", "birth1 and birth2"),
        ("Primates301_nex", "tree.*\n.*Primates301_vcov_matrix"),
        (["x"], "The data sets are"),
    ],
)
def test_an_unknown_name(name, advice):
    with pytest.raises(DataError, match=advice):
        load_data(name)


def test_a_plain_fit_imports_no_downloader_or_adapter():
    check = "import sys, quappy; quappy.quap('y ~ normal(m, 1); m ~ flat()', {'y': [1]}); "
    check += "sys.exit(any(name in sys.modules for name in ('pooch', 'rdata', 'narwhals')))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize("name", datasets.checksums())
def test_every_data_set_loads(book_data, name):
    table = book_data(name)
    assert hashlib.sha256(datasets.local_path(name).read_bytes()).hexdigest() == datasets.checksums()[name]
    if datasets.local_path(name).suffix == ".rda":
        return
    assert all(re.fullmatch(r"[A-Za-z][\w.]*", column) for column in table.columns)
    assert list(table.index) == list(range(len(table)))
    for column in table.select_dtypes(exclude="number"):
        assert not table[column].str.fullmatch(r"[-\d.,]+").any()


def test_figures_printed_in_the_book(book_data):
    howell, admissions = book_data("Howell1"), book_data("UCBadmit")
    assert (len(howell), (howell.age >= 18).sum(), round(howell.height.mean(), 2)) == (544, 352, 138.26)
    assert list(admissions.iloc[0]) == ["A", "male", 512, 313, 825]
    assert {"Divorce.SE", "Marriage.SE"} <= set(book_data("WaffleDivorce"))


def test_the_files_in_r_s_own_format(book_data):
    islands, koster = book_data("islandsDistMatrix"), book_data("KosterLeckie")
    assert list(islands.index) == list(islands.columns)
    assert round(islands.loc["Malekula", "Hawaii"], 1) == 5.7
    assert book_data("Primates301_vcov_matrix").shape == (301, 301)
    assert (len(koster["kl_dyads"]), len(koster["kl_households"])) == (300, 25)
    assert book_data("kl_dyads").equals(koster["kl_dyads"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_r_file(monkeypatch, tmp_path):
    monkeypatch.setenv("QUAPPY_DATA", str(tmp_path))
    (tmp_path / "islandsDistMatrix.rda").write_bytes(b"<html>")
    with pytest.raises(DataError, match="Replace it"):
        load_data("islandsDistMatrix")
