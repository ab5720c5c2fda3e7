import io
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from fixtures.zoo import MODELS, fitted
from pandas.testing import assert_series_equal

import quappy as qp
from quappy.storage.files import write_file

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, links and pipes")


def test_a_failure_leaves_the_old_file_and_no_other(path, monkeypatch):
    fitted("line").save(path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*fit\.quap"):
        fitted("counts").save(path)
    assert list(path.parent.iterdir()) == [path]
    assert qp.load(path).text == MODELS["line"]


@posix
def test_replacing_keeps_permissions_and_links(path):
    fitted("line").save(path)
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    fitted("counts").save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert qp.load(path).text == MODELS["counts"]


def test_a_bad_path_is_named(path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        fitted("line").save(path / "nowhere")
    with pytest.raises(FileNotFoundError, match=r"fit\.quap"):
        qp.load(path)
    with pytest.raises(qp.QuappyError, match="not a BytesIO"):
        fitted("line").save(io.BytesIO())


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_the_draft_is_never_more_open_than_the_file(mode, path):
    path.write_bytes(b"old")
    path.chmod(mode)
    seen = []
    write_file(path, lambda file: seen.append(stat.S_IMODE(os.fstat(file.fileno()).st_mode)))
    assert seen[0] & ~mode == 0
    assert stat.S_IMODE(path.stat().st_mode) == mode


@posix
def test_a_new_file_has_the_usual_permissions(path):
    fitted("line").save(path)
    path.with_name("other").touch()
    assert path.stat().st_mode == path.with_name("other").stat().st_mode


def test_a_read_only_file_is_refused(path):
    path.write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"read-only.*fit\.quap"):
        fitted("line").save(path)
    assert path.read_bytes() == b"old"


@posix
def test_a_named_pipe_carries_the_posterior_and_stays_a_pipe(path):
    os.mkfifo(path)
    with ThreadPoolExecutor(1) as pool:
        written = pool.submit(fitted("line").save, path)
        assert_series_equal(qp.load(path).coef, fitted("line").coef)
        written.result()
    assert path.is_fifo()


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(OSError, match=tmp_path.name):
        fitted("line").save(tmp_path)
