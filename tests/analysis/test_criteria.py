import warnings

import numpy as np
import pandas as pd
import pytest
from fixtures.zoo import KINDS, LINE, data, fitted, posterior
from numpy.testing import assert_allclose
from scipy import special, stats

import quappy as qp


@pytest.fixture(scope="module")
def arviz():
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("arviz")


@pytest.fixture(scope="module")
def with_outlier():
    rows = data()
    rows.loc["r7", ["x", "y"]] = 6, -15
    return qp.quap(LINE, rows)


@pytest.mark.parametrize("kind", KINDS)
def test_log_lik_lppd_and_waic_follow_their_definitions(kind):
    x, y = posterior(kind), data().y.to_numpy()
    expected = stats.norm.logpdf(y, qp.link(x), qp.draws(x, "s" if kind == "nested" else "sigma", 1000)[:, None])
    assert_allclose(qp.log_lik(x), expected)
    fit, penalty = special.logsumexp(expected, axis=0) - np.log(1000), expected.var(axis=0, ddof=1)
    deviance = -2 * (fit - penalty)
    assert_allclose(qp.lppd(x), fit)
    assert_allclose(qp.lppd(x, data().iloc[5:8]), fit[5:8])
    assert qp.WAIC(x).to_dict() == pytest.approx(
        {"WAIC": deviance.sum(), "lppd": fit.sum(), "penalty": penalty.sum(), "std_err": deviance.std() * 60**0.5}
    )
    assert_allclose(qp.WAIC(x, pointwise=True).loc[data().index, "WAIC"], deviance)


def test_psis_is_near_the_exact_leave_one_out():
    y = data().y.to_numpy()
    exact = stats.norm.logpdf(y, (y.sum() - y) / 59, 2 * np.sqrt(1 + 1 / 59))
    table = qp.PSIS(qp.quap("y ~ normal(a, 2); a ~ flat()", {"y": y}), n=8000, pointwise=True)
    assert_allclose(table["PSIS"], -2 * exact, atol=0.03)


def test_psis_agrees_with_arviz_where_k_is_low(arviz, with_outlier):
    # ArviZ's versions round the tail's length differently, and 3 sqrt(900) is whole.
    table = qp.PSIS(with_outlier, n=900, pointwise=True)
    with warnings.catch_warnings(action="ignore"):
        reference = arviz.loo(qp.to_arviz(with_outlier, n=900), pointwise=True, reff=1.0)
    left_out = reference.loo_i if hasattr(reference, "loo_i") else reference.elpd_i
    assert list(table.index[~np.isclose(table["PSIS"], -2 * left_out.values, rtol=1e-6)]) == ["r7"]
    assert_allclose(table["k"], reference.pareto_k, atol=1e-6)


def test_waic_agrees_with_arviz(arviz):
    if not hasattr(arviz, "waic"):
        pytest.skip("ArviZ dropped WAIC in 1.0")
    with warnings.catch_warnings(action="ignore"):
        reference = arviz.waic(qp.to_arviz(fitted("counts")))
    found = qp.WAIC(fitted("counts"))
    # ArviZ divides the variance by the number of draws, and not by one fewer.
    assert_allclose([found.lppd, found.penalty * 0.999], [reference.elpd_waic + reference.p_waic, reference.p_waic])


def test_a_multivariate_outcome_is_scored_jointly():
    fit, row = fitted("bivariate"), data().iloc[0]
    a, b, rho, *tau = qp.extract_samples(fit, 1, pars=["a", "b", "Rho", "tau"]).iloc[0]
    law = stats.multivariate_normal([a * row.x, b * row.x], np.outer(tau, tau) * [[1, rho], [rho, 1]])
    assert qp.log_lik(fit, n=1)[0, 0] == pytest.approx(law.logpdf([row.m, row.y]))


def test_an_ordered_outcome_is_scored_by_its_category():
    fit, new = fitted("ordered"), {"x": [0, 1], "rating": [4, 2]}
    assert_allclose(np.exp(qp.log_lik(fit, new)), qp.probs(fit, new)[:, [0, 1], [3, 1]])


def test_var_chooses_the_likelihood_and_a_scalar_outcome_is_one_row():
    model = "y ~ normal(a, 2); guess ~ normal(a, 1); a ~ flat()"
    fit = qp.quap(model, {"y": data().y, "guess": 0.5})
    assert_allclose(qp.log_lik(fit, var="guess"), stats.norm.logpdf(0.5, qp.draws(fit, "a", 1000))[:, None])
    assert len(qp.WAIC(fit, var="y", pointwise=True)) == 60
    with pytest.raises(qp.DataError, match="no column 'guess'"):
        qp.log_lik(fit, {"y": [1]}, var="guess")


@pytest.mark.parametrize(
    ("name", "new", "message"),
    [
        ("counts", {"x": 0, "g": "a", "k": [1.5]}, "must be a whole number"),
        ("ordered", {"x": 0, "rating": [9]}, "label 9"),
        ("mediated", {"x": 0, "y": [1]}, "no column 'm'"),
    ],
)
def test_held_out_rows_pass_the_gate(name, new, message):
    with pytest.raises(qp.DataError, match=message):
        qp.lppd(fitted(name), new)


def test_an_overflow_under_a_vague_prior_is_an_impossible_row_and_never_nan():
    before = qp.prior("t ~ gamma2(exp(a), 1); a ~ normal(0, 1000)", data())
    assert np.isneginf(qp.log_lik(before)).any()
    assert np.isfinite(qp.lppd(before)).all()
    assert np.isposinf(qp.WAIC(before)[["WAIC", "std_err"]]).all()
    with pytest.warns(qp.QuappyWarning, match="up to inf"):
        assert qp.PSIS(before)["PSIS"] == np.inf
    with pytest.raises(qp.QuappyError, match="WAIC of 'vague' is not finite"):
        qp.compare({"vague": before})


class TestCompare:
    @pytest.mark.parametrize("func", [qp.WAIC, qp.PSIS])
    def test_the_table(self, func):
        fits, name = {"line": fitted("line"), "mediated": fitted("mediated")}, func.__name__
        table, (worse, best) = qp.compare(fits, func), (func(fit, pointwise=True) for fit in fits.values())
        gap = worse[name] - best[name]
        expected = {
            name: [best[name].sum(), worse[name].sum()],
            "SE": [60**0.5 * each[name].std(ddof=int(func is qp.PSIS)) for each in (best, worse)],
            f"d{name}": [0, gap.sum()],
            "dSE": [0, 60**0.5 * gap.std()],
            f"p{name}": [best.penalty.sum(), worse.penalty.sum()],
            "weight": special.expit([gap.sum() / 2, -gap.sum() / 2]),
        }
        pd.testing.assert_frame_equal(table, pd.DataFrame(expected, ["mediated", "line"]))

    def test_a_density_is_not_ranked_against_a_probability(self):
        fits = {"amounts": qp.quap("k ~ normal(a, 2); a ~ flat()", data()), "counts": fitted("counts")}
        with pytest.raises(
            qp.DataError, match="'counts' gives row 'r0' a probability, and 'amounts' gives it a density"
        ):
            qp.compare(fits)

    def test_several_outcomes_are_scored_together(self):
        fit = fitted("mediated")
        assert_allclose(qp.log_lik(fit, var=["m", "y"]), qp.log_lik(fit, var="m") + qp.log_lik(fit, var="y"))
        table = qp.compare({"chain": fit, "joint": fitted("bivariate")}, var=["m", "y"])
        assert table["WAIC"].to_dict() == {
            "chain": pytest.approx(qp.WAIC(fit, var=["y", "m"])["WAIC"]),
            "joint": pytest.approx(qp.WAIC(fitted("bivariate"))["WAIC"]),
        }

    @pytest.mark.parametrize(
        ("other", "message"),
        [
            (lambda: qp.quap(LINE, data().iloc[1:]), "60 rows and 'other' to 59"),
            (lambda: qp.quap(LINE, data().iloc[::-1]), "differ, first in row 'r59'"),
            (lambda: qp.quap("y/2 ~ normal(a, 1); a ~ flat()", data()), "differ"),
            (lambda: qp.prior("grade ~ ordered_logistic(0, cut); cut ~ normal(0, 1)", data()), "differ"),
            (lambda: fitted("bivariate"), "different numbers of outcomes"),
            (lambda: qp.prior(LINE, data()[["x"]]), "needs the column 'y'"),
            (lambda: posterior("function"), "compare needs a model with data"),
        ],
    )
    def test_other_outcomes_are_refused(self, other, message):
        with pytest.raises(qp.QuappyError, match=message):
            qp.compare({"line": fitted("line"), "other": other()})

    def test_models_need_names_and_a_criterion(self):
        with pytest.raises(qp.QuappyError, match="needs posteriors by name"):
            qp.compare([fitted("line")])
        with pytest.raises(qp.QuappyError, match=r"func=qp\.WAIC"):
            qp.compare({"line": fitted("line")}, "LOO")


def test_coeftab_lines_up_elements():
    fits = {"line": fitted("line"), "counts": fitted("counts")}
    table = qp.coeftab(fits, pars="a")
    assert list(table.index) == ["a", *(f"a[{label}]" for label in "abcdef")]
    assert table.count().to_dict() == {"line": 1, "counts": 6}
    assert qp.coeftab(fits).loc["b"].tolist() == [fit.coef["b"] for fit in fits.values()]


class TestEnsemble:
    @staticmethod
    def certain(family, a):
        return qp.grid(f"y ~ {family}; a ~ normal(0, 9)", {"y": [1]}, axes={"a": [a]})

    def test_models_give_draws_in_proportion_to_their_weights(self):
        fits = {"far": self.certain("normal(a, 10)", -14), "near": self.certain("student_t(1e7, a, 10)", 1)}
        both = qp.ensemble(fits, {"row": [1, 2]}, seed=np.random.default_rng(1))
        share = special.expit(1.5**2 / 2)
        assert both["link"].shape == both["sim"].shape == (1000, 2)
        assert (both["link"] == 1).mean() == pytest.approx(share, abs=0.002)
        assert (both["link"][:200] == 1).mean() == pytest.approx(share, abs=0.1)
        assert (both["sim"] - both["link"]).std() == pytest.approx(10, rel=0.05)

    def test_links_on_different_scales_warn(self):
        fits = {"plain": self.certain("normal(a, 1)", 1), "logged": self.certain("lognormal(a, 1)", 0)}
        with pytest.warns(qp.QuappyWarning, match="mixes the main arguments of 'lognormal' and 'normal'"):
            qp.ensemble(fits)
        assert (qp.ensemble({"plain": fits["plain"], "wide": self.certain("cauchy(a, 1)", 1)})["link"] == 1).all()

    def test_groups_reach_the_models_that_have_them(self):
        fits = {"line": fitted("line"), "centred": fitted("centred")}
        got = qp.ensemble(fits, {"x": [0]}, groups={"g": "average"}, n=50)["link"]
        assert np.isin(got, [qp.draws(fit, "a", 50) for fit in fits.values()]).all()
        with pytest.raises(qp.ModelError, match="not an index column"):
            qp.ensemble(fits, groups={"h": "new"})


def test_an_ensemble_with_a_mixture_has_only_outcomes():
    rows = {"y": [-0.3, 0.2, 0.1, 9.8, 10.1, 10.3]}
    two = qp.quap("y ~ mixture(0.5, normal(a, 0.2), normal(a + 10, 0.2)); a ~ normal(0, 1)", rows)
    averaged = qp.ensemble({"one": qp.quap("y ~ normal(a, 5); a ~ normal(0, 5)", rows), "two": two}, seed=1)
    assert list(averaged) == ["sim"]
    assert (np.abs(averaged["sim"] - 5) > 3).all()
