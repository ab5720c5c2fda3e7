"""Slips that the text or the data shows, and the saved fits that have them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fixtures.slips.record import CONSTANTS, DATA, MODELS
from numpy.testing import assert_allclose

import quappy as qp

SAVED = Path(__file__).parents[1] / "fixtures" / "slips"
WAITS = pd.DataFrame(
    {"days": [10, 20, 60, 60, 30], "status": [2, 2, 1, 1, 2], "left": ["Yes", "Yes", "No", "No", "Yes"]}
)
quietly = pytest.mark.filterwarnings("ignore:.*treated as different")


def mean_wait(marks, data=WAITS):
    model = f"days ~ censored(exponential(exp(-a)), {marks}); a ~ flat()"
    return np.exp(qp.quap(model, data, method="laplace").coef["a"])


@quietly
@pytest.mark.parametrize("name", MODELS)
def test_an_old_fit_opens_though_its_model_is_now_refused(name, tmp_path):
    with pytest.raises(qp.QuappyError):
        qp.quap(MODELS[name], DATA, constants=CONSTANTS)
    fit = qp.load(SAVED / f"{name}.quap")
    var = "t" if name == "second_data" else "y"
    assert np.isfinite(qp.lppd(fit, var=var, n=20)).all()
    fit.save(tmp_path / "again.quap")
    again = qp.load(tmp_path / "again.quap")
    assert_allclose(qp.sim(again, DATA[1:3], var=var, n=5, seed=1), qp.sim(fit, DATA[1:3], var=var, n=5, seed=1))


@pytest.mark.parametrize("name", ["first_text", "second_text"])
def test_an_old_fit_keeps_its_meaning(name, tmp_path):
    """The saved mode is that of the log-posterior which the old release had."""
    old = qp.load(SAVED / f"{name}.quap")
    old.refit(DATA).save(tmp_path / "again.quap")
    pd.testing.assert_series_equal(qp.load(tmp_path / "again.quap").coef, old.coef, atol=1e-5)


@quietly
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_comparison_refuses_another_spelling(dtype):
    messy = WAITS.assign(left=pd.Series(["Yes", "Yes", "No", "no", "Yes"], dtype=dtype))
    with pytest.raises(qp.DataError, match="'no' in row 3, which looks like 'No'"):
        mean_wait('right = left == "No"', messy)
    assert_allclose(mean_wait('right = left == "No" | left == "no"', messy), 180 / 3)


@pytest.mark.parametrize(
    "labels",
    [
        ["Aa", "AA", "aa", "aa", "AA"],
        pd.Categorical(["AaBb", "AaBb", "aabb", "aabb", "AaBb"]),
        pd.Categorical(["Yes", "Yes", "No", "No", "Yes"], ["No", "no", "Yes"]),
    ],
)
def test_codes_and_unused_categories_are_no_spellings(labels):
    assert_allclose(mean_wait(f'right = left == "{labels[2]}"', WAITS.assign(left=labels)), 180 / 3)


def test_a_prior_refuses_another_spelling_whenever_it_meets_the_column():
    model = 'days ~ normal(b*(left == "yes"), 1); b ~ normal(0, 1)'
    for simulate in (lambda: qp.prior(model, WAITS), lambda: qp.link(qp.prior(model), WAITS, n=2)):
        with pytest.raises(qp.DataError, match="'Yes' in row 0, which looks like 'yes'"):
            simulate()


@pytest.mark.parametrize("marks", ["right = !status", "right = status == 0", "left = 0 == status & days > 5"])
def test_a_status_of_1_and_2_is_never_0(marks):
    with pytest.raises(qp.DataError, match="only 1 and 2"):
        mean_wait(marks)


def test_only_a_comparison_takes_competing_risks():
    risks = WAITS.assign(status=[1, 2, 0, 0, 1])
    assert_allclose(mean_wait("right = status == 0", risks), 180 / 3)
    assert_allclose(mean_wait("right = !status", risks.assign(status=risks.status > 0)), 180 / 3)
    with pytest.raises(qp.DataError, match="holds 0, 1 and 2"):
        mean_wait("right = !status", risks)


def test_a_censored_value_may_be_at_an_end_of_the_range_but_not_beyond():
    assert_allclose(mean_wait("right = status == 1", WAITS.assign(days=[10, 20, 0, 60, 30])), 120 / 3)
    with pytest.raises(qp.DataError, match="censored at -30 in row 2, but exponential ranges from 0 to inf"):
        mean_wait("right = status == 1", WAITS.assign(days=[10, 20, -30, 60, 30]))
    late = "days ~ censored(truncated(exponential(r), lower = entry), right = status == 1); r ~ exponential(1)"
    with pytest.raises(qp.DataError, match=r"censored at 60 in row 3, .* from 70"):
        qp.quap(late, WAITS.assign(entry=[0, 0, 0, 70, 0]))


@pytest.mark.parametrize("call", ["neg_binomial(exp(a*w), phi)", "dnbinom(mu, phi)", "neg_binomial(mu, exp(phi*w))"])
def test_a_mean_is_no_shape(call):
    with pytest.raises(qp.ModelError, match="write gamma_poisson"):
        qp.quap(f"k ~ {call}; mu = exp(a*w); c(a, phi) ~ exponential(1)", DATA)


@pytest.mark.parametrize(
    "call", ["neg_binomial(alpha = mu, beta = phi)", "neg_binomial(mu*phi, phi)", "dnbinom(g, phi)"]
)
def test_a_shape_that_is_meant(call):
    qp.prior(f"k ~ {call}; mu = exp(a*w); c(a, phi) ~ beta(2, 2)", DATA)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("y ~ normal(mu, 1)\nmu = terms(log(x):job) @ v; v ~ normal(0, 1)", r"line 2: .*\n {22}\^{6}\n"),
        ("y ~ normal(mu, 1)\nmu = v/x; v ~ normal(0, 1)", r"line 2: .*\n {18}\^\n"),
        ("y ~ job + s(w, by=job)", r'\(job == "A"\)\*\(bspline\(w, knots=10\) @ w_A\)'),
        ("y ~ normal(f, 1); f ~ gp(c(w, x), tau, c(1, 2)); tau ~ exponential(1)", "share one length"),
    ],
)
def test_messages(model, message):
    with pytest.raises(qp.QuappyError, match=message):
        qp.quap(model, DATA)


def test_a_prior_gets_the_shorter_form_of_stan_s_code():
    model = """y ~ normal(v[g, 1], 1); matrix[2,2]:v <- compose_noncentered(tau, L, Z); matrix[2,2]:Z ~ normal(0, 1)
        cholesky_factor_corr[2]:L ~ lkj_corr_cholesky(8); vector[2]:tau ~ exponential(1)"""
    with pytest.raises(qp.ModelError, match=r"v ~ multi_normal\(0, L, tau\)"):
        qp.prior(model, DATA)
