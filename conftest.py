"""What every docstring's example may assume."""

import os

import matplotlib
import numpy as np
import pandas as pd
import pytest

import quappy as qp

matplotlib.use("Agg")

_NEED_THE_EXTRA = ("nuts", "to_arviz", "traceplot", "trankplot")


@pytest.fixture(autouse=True)
def _doctest_setting(request: pytest.FixtureRequest, doctest_namespace: dict[str, object]) -> None:
    if isinstance(request.node, pytest.DoctestItem):
        if request.node.name.rpartition(".")[2] in _NEED_THE_EXTRA:
            pytest.importorskip("nutpie")
            pytest.importorskip("arviz")
        doctest_namespace.update(qp=qp, np=np, pd=pd)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


def pytest_configure(config: pytest.Config) -> None:
    # In pyproject.toml, this filter would import quappy before coverage starts.
    config.addinivalue_line("filterwarnings", "error::quappy.QuappyWarning")
    # Workers inherit this. Each has one core, on which more BLAS threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
