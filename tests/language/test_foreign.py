"""A hint never leads to another model."""

import numpy as np
import pandas as pd
import pytest

import quappy as qp
from quappy.data.source import Source
from quappy.model.model import bind, parse

RNG = np.random.default_rng(0)
ROWS = 48
DATA = pd.DataFrame(
    {
        **{name: RNG.normal(size=ROWS) for name in ("y", "x", "z")},
        **{name: RNG.uniform(1, 2, ROWS) for name in ("time", "exposure", "se")},
        **{name: RNG.integers(0, 2, ROWS) for name in ("status", "wins", "losses")},
        "entry": 0.5,
        "end": 3.0,
        "school": np.arange(ROWS) // 12,
        "room": np.arange(ROWS) % 12,
    }
)


def message_for(model):
    with pytest.raises(qp.ModelError) as caught:
        qp.quap(model, DATA)
    return str(caught.value)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ x*z + (1|school)", "mu = a + terms(x*z) @ b + a_school[school]"),
        ("y ~ 0 + x + (1|school/room)", "mu = terms(x) @ b + a_school[school] + a_school_room[school, room]"),
        ("y ~ x + (x|school)", "c(a_school, b_x_school)[school] ~ multi_normal(0, Rho_school, tau_school)"),
        ("y ~ x + (1 + x||school)", "b_x_school[school] ~ normal(0, sigma_b_x_school)"),
        ("y ~ (0 + x|school:room)", "mu = a + b_x_school_room[school, room]*x"),
        ("y ~ s(x)", 'w_x ~ random_walk(sigma_x, order=2, spacing="x")'),
        ("y ~ s(school, bs='re')", "a_school[school] ~ normal(0, sigma_a_school)"),
        ("y ~ te(x, z)", "f_x_z ~ gp(c(x, z), sigma_f_x_z, length_f_x_z)"),
        ("y ~ mo(school)", "b_school*monotonic(school, delta_school)"),
        ("y ~ me(x, se)", "x ~ normal(true_x[i], se)"),
        ("y ~ mi(x)", "x ~ normal(mean_x, sd_x)"),
        ("y ~ poly(x, 2) + factor(school)", "b2_x*standardize(x)^2 + b_school[school]"),
        ("y ~ x + ar(room, school)", "e[school, room] ~ ar1(rho, sigma_e)"),
        ("y ~ ar1(room + 0|school)", "e[school, room] ~ ar1(rho, sigma_e)"),
        ("wins ~ x + offset(log(exposure))", "terms(x) @ b + log(exposure)"),
        ("wins | rate(exposure) ~ x", "wins ~ poisson(exposure*rate)"),
        ("cbind(wins, losses) ~ x", "wins ~ binomial(wins + losses, p)"),
        ("wins | trials(4) ~ 1", "wins ~ binomial(4, p)"),
        ("y | se(se, sigma = TRUE) ~ 1", "y ~ normal(mu, sqrt(se^2 + sigma^2))"),
        ("Surv(time, status) ~ x", "time ~ censored(weibull(shape, scale), right = status == 0)"),
        ("Surv(time, status == 1) ~ x", "right = !(status == 1))"),
        ("Surv(entry, time, status) ~ 1", "time ~ censored(truncated(weibull(shape, scale), lower = entry), right"),
        ("Surv(time, end, type = 'interval2') ~ 1", "time ~ censored(weibull(shape, scale), until = end)"),
        (
            "y | weights(se) + cens(status) + trunc(lb = -9) ~ x",
            "(censored(truncated(normal(mu, sigma), lower = -9), right = status == 1, left = status == -1), se)",
        ),
    ],
)
def test_a_formula_is_answered_with_a_model_that_binds(formula, expected):
    lines = message_for(formula).split("\nWrite\n")[1].splitlines()
    model = "\n".join(line for line in lines if line.startswith("    "))
    assert expected in model
    bind(parse(model), Source(DATA))


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("y ~ normal(a + (1|status), 1)", "In its place write a_status[status]"),
        ("y ~ normal(a + (wins|status), 1)", "b_wins_status[status]*wins"),
        ("wins ~ poisson(exp(a + offset(log(exposure))))", "In its place write log(exposure)."),
        ("y ~ normal(a*mo(school), 1)", "In its place write monotonic(school, delta_school)"),
        ("y ~ normal(a + s(x), s); s ~ exponential(1)", "bspline(x) @ w"),
        ("y ~ normal(a + (1|p|school), 1)", "no form for (1|p|school)"),
        ("Surv(time, status) ~ x + strata(school)", "weibull(shape[school], scale)"),
        ("y ~ normal(a + s(x, k = 7), 1)", "bspline(x, knots=7) @ w_x"),
        ("y ~ normal(a + s(x, by = school), 1)", "a smooth for each label of school"),
        ("y ~ normal(a + ar(room, p = 2), 1)", "no form for ar(room, p = 2)"),
        ("Surv(time, status) ~ lognormal(a, 1)", "time ~ censored(lognormal(a, 1), right = status == 0)"),
        ("y | weights(se) ~ normal(a, 1)", "y ~ weighted(normal(a, 1), se)"),
        ("y ~ normal(a*asinh(x), 1)", "log(x + sqrt(x^2 + 1))"),
        ("y ~ normal(a(school), 1)", "a[...] to index it"),
        ("y ~ skew_normal(a, 1, 2)", "Build others with"),
        ("y ~ nromal(a, 1)", "Did you mean 'normal'?"),
        ("y ~ StudentT(3, a, 1)", "Did you mean 'student_t'?"),
        ("time ~ loglogistic(a, 1)", "log(y) ~ logistic"),
        ("wins ~ hurdle_negbinomial(0.5, exp(a), 1)", "hurdle(p, gamma_poisson(mu, phi))"),
    ],
)
def test_a_foreign_part_is_answered_in_place(model, expected):
    assert expected in message_for(model + "; a ~ normal(0, 1)")


def test_a_logical_or_with_a_coefficient_is_not_taken_for_a_group():
    fit = qp.quap("y ~ normal(a + b*(wins|status), 1); c(a, b) ~ flat()", DATA)
    either = (DATA["wins"] | DATA["status"]) == 1
    assert fit.coef["b"] == pytest.approx(DATA["y"][either].mean() - DATA["y"][~either].mean())
