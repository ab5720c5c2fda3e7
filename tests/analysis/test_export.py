import numpy as np
import pandas as pd
import pytest
from fixtures.zoo import KINDS, data, fitted, posterior
from numpy.testing import assert_allclose, assert_array_equal

import quappy as qp
from quappy.analysis import export

pytest.importorskip("nutpie")
pytest.importorskip("arviz")


@pytest.mark.parametrize("kind", KINDS)
def test_draws_likelihood_and_data_belong_together(kind):
    x = posterior(kind)
    exported = qp.to_arviz(x, n=50)
    assert exported.posterior["b"].shape == ((2, 300) if kind == "nuts" else (1, 50))
    assert hasattr(exported, "sample_stats") == (kind == "nuts")
    assert_array_equal(exported.observed_data["y"].sel(row=list(data().index)), data().y)
    at = np.flatnonzero(qp.draws(x, "b", 600) == exported.posterior["b"][-1, 7].item())[0]
    assert_allclose(exported.log_likelihood["y"][-1, 7], qp.log_lik(x, n=600)[at])


def test_long_chains_are_thinned_with_their_statistics(monkeypatch):
    whole = qp.to_arviz(posterior("nuts"))
    monkeypatch.setattr(export, "_MOST_UNTHINNED", 10_000)
    thinned = qp.to_arviz(posterior("nuts"), n=100)
    assert_array_equal(thinned.log_likelihood["y"], whole.log_likelihood["y"][:, ::6])
    assert thinned.sample_stats["diverging"].shape == (2, 50)


def test_labels_become_coordinates():
    fit = fitted("two_way")
    draws = qp.to_arviz(fit, n=9).posterior
    assert_array_equal(draws["a"].sel(g="e", h=3)[0], qp.draws(fit, 'a["e", 3]', 9))
    assert_array_equal(draws["gap"].sel(g="b")[0], qp.draws(fit, 'gap["b"]', 9))


def test_a_function_has_draws_alone():
    exported = qp.to_arviz(posterior("function"), n=9)
    assert exported.posterior["b"].dims == ("chain", "draw", "b_dim_0")
    assert not hasattr(exported, "log_likelihood")


def test_names_that_xarray_reserves_are_changed():
    model = "y/t ~ normal(draw + a[chain], 1); row ~ normal(draw, 1); c(draw, a) ~ normal(0, 1)"
    exported = qp.to_arviz(qp.quap(model, {**data(), "chain": data().g, "row": 2}), n=9)
    assert set(exported.posterior.data_vars) == {"draw_", "a"}
    assert {name: each.shape for name, each in exported.observed_data.data_vars.items()} == {"y÷t": (60,), "row_": (1,)}


def test_simulated_outcomes_go_with_their_draws_and_the_observed_mediator():
    fit = fitted("mediated")
    exported = qp.to_arviz(fit, n=200)
    scores = (exported.posterior_predictive["y"][0] - qp.link(fit, n=200)) / exported.posterior["s"][0]
    assert (float(scores.mean()), float(scores.std())) == pytest.approx((0, 1), abs=0.03)
    assert set(exported.posterior_predictive.data_vars) == {"m", "y"}


@pytest.mark.parametrize(
    ("index", "first"),
    [
        (pd.MultiIndex.from_product([["u", "v"], range(30)]), "u, 0"),
        (pd.date_range("2020-01-01", periods=60, tz="Etc/GMT-1"), np.datetime64("2019-12-31T23:00")),
        (pd.period_range("2020-01", periods=60, freq="M"), "2020-01"),
    ],
)
def test_coordinates_survive_netcdf(index, first, tmp_path):
    pytest.importorskip("h5netcdf")
    xarray = pytest.importorskip("xarray")
    rows = data().set_axis(index).assign(g=[1, "one"] * 30)
    exported = qp.to_arviz(qp.quap("y ~ normal(a[g], 1); a ~ normal(0, 1)", rows), n=4)
    exported.to_netcdf(str(tmp_path / "fit.nc"))
    with xarray.open_dataset(tmp_path / "fit.nc", group="observed_data") as observed:
        assert observed["row"].values[0] == first
