import pytest

import quappy as qp


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.quap"


@pytest.fixture
def reopened(path):
    def reopen(x, data=True):
        x.save(path, data=data)
        return qp.load(str(path))

    return reopen
