import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import quappy as qp


@pytest.fixture(autouse=True)
def _leaves_matplotlib_alone(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda *_, **__: pytest.fail("a plot called show"))
    settings = mpl.rcParams.copy()
    yield
    plt.close("all")
    assert mpl.rcParams == settings


@pytest.fixture(scope="session")
def rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.uniform(1, 5, 41), "z": rng.normal(size=41), "g": list("vuv") * 13 + ["v", "v"]})
    return rows.assign(y=rng.normal(1 + 2 * rows["x"] + rows["z"] + 3 * (rows["g"] == "u")))


@pytest.fixture(scope="session")
def line(rows):
    """With flat priors and a known sd, its posterior is exactly that of least squares."""
    return qp.quap("y ~ normal(a + b*x, 2); c(a, b) ~ flat()", rows)


@pytest.fixture(scope="session")
def exact(rows):
    """The mean and covariance of `line`."""
    design = np.column_stack([np.ones(len(rows)), rows["x"]])
    return np.linalg.lstsq(design, rows["y"])[0], 4 * np.linalg.inv(design.T @ design)


@pytest.fixture(scope="session")
def band():
    """A function from a filled area to its places, lower edge and upper edge."""

    def read(collection):
        edges = pd.DataFrame(collection.get_paths()[0].vertices).groupby(0)[1]
        return edges.min().index.to_numpy(), edges.min().to_numpy(), edges.max().to_numpy()

    return read


@pytest.fixture(scope="session")
def texts():
    return lambda artists: [artist.get_text() for artist in artists]
