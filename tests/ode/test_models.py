import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import quappy as qp

DECAY = "y ~ normal(C, s); k ~ lognormal(-1, 1); s ~ exponential(1); "
SOLVED = DECAY + "d(C)/d(t) = -k[g]*C; C(0) = dose"
CLOSED = DECAY + "C = dose*exp(-k[g]*t)"
NEW = {"g": [2, 0, 0], "t": [30, 0.5, 0], "dose": [20, 10, 3]}


@pytest.fixture(scope="module")
def doses():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(48) % 6, "t": rng.uniform(0, 8, 48)})
    data["dose"] = 10.0 + 5 * data["g"]
    data["y"] = rng.normal(data["dose"] * np.exp(-0.1 * (2 + data["g"]) * data["t"]), 0.3)
    return data


@pytest.fixture(scope="module")
def fits(doses):
    return qp.quap(SOLVED, doses), qp.quap(CLOSED, doses)


def test_each_label_has_its_own_solution(fits):
    solved, closed = fits
    assert_allclose(solved.coef, closed.coef, rtol=1e-6)
    assert_allclose(solved.vcov, closed.vcov, rtol=1e-3, atol=1e-9)


def test_every_analysis_sees_the_trajectory(fits):
    solved, closed = fits
    assert_allclose(qp.link(solved, NEW, var="C"), qp.link(closed, NEW, var="C"), rtol=1e-4)
    assert_allclose(qp.sim(solved, NEW, seed=1), qp.sim(closed, NEW, seed=1), atol=1e-4)
    assert_allclose(qp.predict(solved, NEW), qp.predict(closed, NEW), atol=1e-4)
    assert_allclose(qp.log_lik(solved), qp.log_lik(closed), atol=1e-3)


def test_a_fit_saved_without_rows_predicts(fits, tmp_path):
    solved, _ = fits
    solved.save(tmp_path / "fit.quap")
    assert_allclose(qp.link(qp.load(tmp_path / "fit.quap"), NEW), qp.link(solved, NEW))


def test_a_prior_needs_no_data():
    prior = qp.prior(DECAY + "d(C)/d(t) = 1 - k*C; C(0) = 0")
    k = qp.draws(prior, "k", n=50)[:, None]
    assert_allclose(qp.link(prior, {"t": [1, 5]}, n=50), -np.expm1(-k * [1, 5]) / k, rtol=1e-6)


def test_group_effects_on_a_rate_are_integrated_and_predict_for_new_labels(doses):
    shared = "y ~ normal(C, 0.3); u[g] ~ normal(m, tau); m ~ normal(-1, 1); tau ~ exponential(1); "
    solved = qp.quap(shared + "d(C)/d(t) = -exp(u[g])*C; C(0) = dose", doses, method="nested")
    closed = qp.quap(shared + "C = dose*exp(-exp(u[g])*t)", doses, method="nested")
    assert_allclose(qp.precis(solved, depth=2), qp.precis(closed, depth=2), atol=0.01)
    new = {"g": [9], "t": [2], "dose": [10]}
    means = [qp.link(fit, new, groups={"g": "new"}).mean() for fit in (solved, closed)]
    assert_allclose(*means, rtol=0.02)


def test_rates_and_definitions_may_use_each_other():
    model = """
        y ~ normal(share, 0.1)
        share = I/N
        N = S + I
        infections = b*S*share
        d(S)/d(t) = -infections
        d(I)/d(t) = infections
        S(min(t)) = 99
        I(min(t)) = 1
        b ~ lognormal(0, 1)
    """
    fit = qp.quap(model, {"t": [10, 13, 15, 18], "y": [0.0, 0.2, 0.6, 0.95]}, method="laplace")
    found = qp.link(fit, {"t": [16, 12]}, post={"b": 0.7})
    assert_allclose(np.ravel(found), 1 / (1 + 99 * np.exp(-0.7 * np.array([6, 2]))), rtol=1e-6)


def test_an_oscillation_is_found_without_start_values():
    t = np.arange(40.0)
    truth = {"a": 0.9, "b": 0.04, "c": 1.3, "e": 0.02}

    def rates(_, y):
        return [y[0] * (truth["a"] - truth["b"] * y[1]), y[1] * (truth["e"] * y[0] - truth["c"])]

    noise = np.random.default_rng(1).lognormal(0, 0.2, (2, 40))
    prey, hunters = solve_ivp(rates, [0, 39], [30, 8], t_eval=t, rtol=1e-9).y * noise
    model = """
        prey ~ lognormal(log(H), s)
        hunters ~ lognormal(log(L), s)
        d(H)/d(t) = H*(a - b*L)
        d(L)/d(t) = L*(e*H - c)
        H(0) = H0
        L(0) = L0
        c(a, c) ~ lognormal(-1, 1)
        c(b, e) ~ lognormal(-3, 1)
        c(H0, L0) ~ lognormal(2, 1)
        s ~ exponential(1)
    """
    fit = qp.quap(model, {"t": t, "prey": prey, "hunters": hunters}, method="laplace")
    assert_allclose(fit.coef[[*truth, "s"]], [*truth.values(), 0.2], rtol=0.2)


def test_parameters_that_blow_up_have_no_density():
    t = np.linspace(0, 4, 20)
    data = {"t": t, "y": np.random.default_rng(0).normal(1 / (1 - 0.2 * t), 0.1)}
    fit = qp.quap("y ~ normal(x, 0.1); d(x)/d(t) = r*x^2; x(0) = 1; r ~ lognormal(0, 1)", data)
    assert fit.coef["r"] == pytest.approx(0.2, abs=0.003)
    with pytest.raises(qp.DataError, match=r"no solution.*row 1"):
        qp.link(fit, {"t": [4.5, 6]})


def test_a_new_row_before_the_start_is_refused(fits):
    with pytest.raises(qp.DataError, match=r"(?s)'t' is -1 in row 1, which is before.*C\(0\)"):
        qp.link(fits[0], {"g": [0, 0], "t": [1, -1], "dose": [1, 1]})


RATE = "d(C)/d(t) = -k*C; "
SLIPS = [
    (RATE, "has a rate but no starting value", "d(C)/d(t)"),
    (RATE + "C(0) = 1; D(0) = 1", "has a starting value but no rate", "D(0)"),
    (RATE + "C(0) = 1; C(1) = 2", "two starting values", "C(1)"),
    (RATE + "C(0) = 1; d(C)/d(t) = 1", "two rates", "d(C)/d(t)"),
    (RATE + "C(0) = 1; d(D)/d(dose) = C; D(0) = 0", "two time columns", "dose"),
    (RATE + "C(0) = 1; d(D)/d(t) = C; D(1) = 0", "at another time", "1"),
    (RATE + "C(2) = 1", "before the equations start", "C(2)"),
    (RATE + "C(k) = 1", "must be a fixed number", "k"),
    (RATE + "C(t) = 1", "must be a fixed number", "t"),
    (RATE + "C(0) = t", "changes with time", "C(0) = t"),
    (RATE + "C(0) = 2*C", "changes with time", "C(0) = 2*C"),
    (RATE + "C(0) = y", "'y', which differs", "C(0) = y"),
    (RATE + "C(0) ~ normal(0, 1)", "not a distribution", "C(0) ~ normal(0, 1)"),
    (RATE + "C(0) = 1; C ~ normal(0, 1)", "takes no distribution", "C"),
    (RATE + "C(0) = 1; C = 2", "both a rate and a definition", "C = 2"),
    ("d(C)/d(time) = -k*C; C(0) = 1", "not a column", "time"),
    ("dC/dt = -k*C; C(0) = 1", r"Write d\(C\)/d\(t\)", "dC/dt"),
    ("d(C[g])/d(t) = -k*C; C(0) = 1", "takes no index", "d(C[g])/d(t)"),
    ("d(C)/d(t) = dose - k*C; C(0) = 1", "'dose', which differs", "d(C)/d(t) = dose - k*C"),
    ("d(C)/d(t) = y - k[g]*C; C(0) = 1", "share their label of 'g'", "d(C)/d(t) = y - k[g]*C"),
    ("d(C)/d(t) = -k[late]*C; C(0) = 1", "follow one another in time", "d(C)/d(t) = -k[late]*C"),
    ("d(C)/d(t) = bspline(t) @ k; C(0) = 1", "in a basis", "d(C)/d(t) = bspline(t) @ k"),
]


@pytest.mark.parametrize(("text", "cause", "place"), SLIPS)
def test_a_slip_is_an_error_that_shows_the_place(doses, text, cause, place):
    with pytest.raises(qp.QuappyError, match=cause) as caught:
        qp.quap(DECAY + text, doses.assign(late=doses["t"] > 4))
    line, carets = str(caught.value).splitlines()[1:3]
    assert line[carets.index("^") : len(carets)] == place
