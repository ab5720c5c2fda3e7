import json
import pickle
import zipfile

import numpy as np
import pytest
from fixtures.zoo import data, fitted
from numpy.testing import assert_allclose, assert_array_equal

import quappy as qp


def rewrite(path, **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["header.json"] = json.dumps(json.loads(members["header.json"]) | changes)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_a_truncated_file_is_refused(path):
    fitted("line").save(path)
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 399), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(qp.DataError, match="truncated or damaged"):
            qp.load(path)


def test_a_changed_byte_is_refused_or_harmless(path):
    fitted("line").save(path, data=True)
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 47):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            assert_array_equal(qp.log_lik(qp.load(path), n=1), qp.log_lik(fitted("line"), n=1))
        except qp.DataError:
            refused += 1
    assert refused > len(whole) / 47 / 2


@pytest.mark.parametrize(
    "write",
    [
        lambda file: pickle.dump(fitted("line").coef, file),
        lambda file: np.savez(file, x=[1]),
        lambda file: file.write(b"x,y\n1,2\n"),
    ],
)
def test_a_foreign_file_is_refused(write, path):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(qp.DataError, match=r"fit\.quap' is not a saved posterior"):
        qp.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3, "data": "anything"}, r"format version 3.*\nUpgrade quappy"),
        ({"format": "other"}, "not a saved posterior"),
        ({"elements": ["b", "a", "sigma"]}, "other elements"),
        ({"approximation": "other"}, "damaged"),
    ],
)
def test_another_header_is_refused(changes, message, path):
    fitted("line").save(path)
    rewrite(path, **changes)
    with pytest.raises(qp.DataError, match=message):
        qp.load(path)


def test_the_same_posterior_gives_the_same_bytes(path):
    fitted("line").save(path)
    first = path.read_bytes()
    qp.load(path).save(path)
    assert path.read_bytes() == first


def test_numpy_alone_can_read_the_file(path):
    fit = fitted("line")
    fit.save(path, data=True)
    with np.load(path, allow_pickle=False) as archive:
        header = json.loads(archive["header.json"])
        columns = header["data"]["numbers"]
        assert set(columns) == {"x", "y"}
        assert_array_equal(archive[columns["x"]], data().x)
        root = archive[header["arrays"]["root"]]
        assert_allclose(root @ root.T, fit.vcov.loc[header["elements"], header["elements"]])
        assert archive[header["lower"]].tolist() == [-np.inf, -np.inf, 0]


def test_what_was_learned_is_read_and_not_computed_again(path):
    qp.quap("y ~ normal(b*(x - mean(x)), 1); b ~ flat()", {"x": [1, 3], "y": [-1, 1]}).save(path, data=True)
    rewrite(path, learned={"mean:mean(x)": 10})
    assert_allclose(qp.link(qp.load(path), {"x": [12]}, post={"b": 1}), [[2]])
