import numpy as np
import pytest
from fixtures.zoo import KINDS, data, fitted, posterior
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.interpolate import BSpline

import quappy as qp

N = 4000
CHAIN = "m ~ normal(a*x, 0.5); t ~ normal(m + b, 0.01); y ~ normal(c*t, 0.01); c(a, b, c) ~ normal(0, 1)"


def at(**values):
    """Many draws of one parameter vector."""
    return {name: np.full((N, *np.shape(value)), value) for name, value in values.items()}


def assert_follows(values, law):
    assert stats.kstest(np.ravel(values), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_noise_is_added_to_the_same_draws_as_link_uses(kind):
    x, new = posterior(kind), {"x": [0, 3], "g": "a"}
    sigma = qp.draws(x, "s" if kind == "nested" else "sigma", 1000, seed=3)[:, None]
    assert_follows((qp.sim(x, new, seed=3) - qp.link(x, new, seed=3)) / sigma, stats.norm())


def test_only_unseeded_noise_is_fresh_and_global_state_is_left_alone():
    fit, before = fitted("line"), np.random.get_bit_generator().state["state"]["pos"]
    assert not (qp.sim(fit, n=5) == qp.sim(fit, n=5)).any()
    assert_array_equal(qp.sim(fit, n=5, seed=4), qp.sim(fit, n=5, seed=4))
    assert_array_equal(*(qp.sim(fit, n=5, seed=np.random.default_rng(4)) for _ in range(2)))
    assert np.random.get_bit_generator().state["state"]["pos"] == before


def test_blocks_of_rows_get_independent_noise_on_any_number_of_threads():
    new = {"x": np.zeros(300)}
    values = qp.sim(fitted("line"), new, post=at(a=0, b=0, sigma=1), seed=1)
    assert np.abs(np.corrcoef(values.T) - np.eye(300)).max() < 0.1
    assert_array_equal(values, qp.sim(fitted("line"), new, post=at(a=0, b=0, sigma=1), seed=1))


def test_an_ordered_outcome_comes_back_as_its_labels():
    fit = qp.quap("grade ~ ordered_logistic(b*x, cut); c(b, cut) ~ normal(0, 2)", data())
    got = qp.sim(fit, {"x": [-50, 50, 150, 250]}, post={"b": 1, "cut": [0, 100, 200]})
    assert got.tolist() == [["poor", "fair", "good", "best"]]


def test_a_multivariate_outcome_is_simulated_jointly():
    got = qp.sim(fitted("bivariate"), {"x": [1]}, var=["m", "y"], post=at(a=1, b=5, Rho=[0.8], tau=[1, 3]), seed=1)
    assert_allclose(np.cov(got["m"][:, 0], got["y"][:, 0]), [[1, 2.4], [2.4, 9]], rtol=0.08)
    assert_follows(got["y"], stats.norm(5, 3))


def test_an_outcome_in_its_own_arguments_keeps_its_observed_value_there():
    fit = qp.quap("W ~ binomial(W + L, p); p ~ uniform(0, 1)", {"W": 6, "L": 3})
    assert qp.sim(fit, post={"p": 1}).tolist() == [[9]]
    assert qp.sim(fit, {"W": [1]}, post={"p": 1}).tolist() == [[4]]


def test_arguments_that_no_sampler_can_take_are_an_error():
    with pytest.raises(qp.DataError, match="too extreme to simulate"):
        qp.sim(fitted("shares"), {"x": [0], "n": 1e30})


def test_a_very_vague_prior_can_be_simulated():
    model = "k ~ gamma_poisson(exp(a), phi); a ~ normal(0, 10); phi ~ gamma(0.001, 0.001)"
    assert np.isfinite(qp.sim(qp.prior(model), seed=1)).all()


def test_a_model_without_an_outcome_says_so():
    with pytest.raises(qp.ModelError, match="no outcome"):
        qp.sim(qp.prior("a ~ normal(0, 1)"))
    with pytest.raises(qp.ModelError, match="not an outcome of the model"):
        qp.sim(fitted("line"), var="mu")


class TestMediators:
    post = at(a=1, b=2, c=3, s=0.5)

    def test_one_that_the_data_lacks_is_simulated_first(self):
        fit = fitted("mediated")
        assert_follows(qp.sim(fit, {"x": [1]}, post=self.post, seed=1), stats.norm(7, np.hypot(2, 0.5)))
        assert_follows(qp.link(fit, {"x": [1]}, post=self.post), stats.norm(7, 2))

    def test_one_that_the_data_has_is_held_and_its_own_predictors_are_not_asked_for(self):
        got = qp.sim(fitted("mediated"), {"m": [10]}, var=["m", "y"], post=self.post, seed=1)
        assert (got["m"] == 10).all()
        assert_follows(got["y"], stats.norm(21, 0.5))

    def test_one_that_is_asked_for_alone_is_simulated(self):
        assert_follows(qp.sim(fitted("mediated"), {"m": 9, "x": [1]}, var="m", post=self.post, seed=1), stats.norm(3))

    def test_without_data_all_that_is_asked_for_is_simulated_jointly(self):
        fit, rows, post = fitted("mediated"), data(), {"a": np.zeros(50), "b": 2, "c": 3, "s": 0.5}
        both = qp.sim(fit, var=["y", "m"], post=post, seed=1)
        assert_follows(both["m"] - 3 * rows.x.to_numpy(), stats.norm())
        assert_follows(both["y"] - 2 * both["m"], stats.norm(0, 0.5))
        assert_follows(qp.sim(fit, post=post, seed=1) - 2 * rows.m.to_numpy(), stats.norm(0, 0.5))

    def test_one_that_is_two_steps_upstream_is_held(self):
        got = qp.sim(qp.prior(CHAIN, data()), {"m": [4]}, var=["m", "y"], post=at(a=0, b=1, c=2), seed=1)
        assert (got["m"] == 4).all()
        assert_allclose(got["y"], 10, atol=0.15)

    @pytest.mark.parametrize(
        ("outcome", "solve"),
        [
            ("log(t)", np.exp),
            ("log10(t/unit)", lambda z: 4 * 10**z),
            ("log1p(2*t)", lambda z: np.expm1(z) / 2),
            ("(x - t)", None),
            ("(3 - 1/t)", lambda z: 1 / (3 - z)),
            ("standardize(t)", lambda z: data().t.mean() + z * data().t.std()),
            ("sqrt(t)", None),
            ("(t + log(t))", None),
        ],
    )
    def test_an_expression_is_solved_for_its_column(self, outcome, solve):
        model = f"{outcome} ~ normal(a, 0.1); y ~ normal(b*t, 1e-9); c(a, b) ~ normal(0, 1)"
        before = qp.prior(model, data(), constants={"unit": 4})
        if solve is None:
            with pytest.raises(qp.DataError, match="'t', which cannot be worked out"):
                qp.sim(before, var=[outcome, "y"])
            return
        got = qp.sim(before, {}, var=[outcome, "y"], post=at(a=1, b=1), seed=1)
        assert_allclose(got["y"], solve(got[outcome]), atol=1e-7)
        held = qp.sim(before, {"t": [2.5]}, var=[outcome, "y"], post=at(a=1, b=1))
        assert_allclose(solve(held[outcome]), 2.5)

    def test_categories_serve_as_indices_comparisons_and_numbers(self):
        model = """rating ~ ordered_logistic(0, cut); grade ~ ordered_logistic(0, cut); c(a, b, cut) ~ normal(0, 2)
            y ~ normal(a[grade] + b*(grade == "good") + b*rating/10, 1e-9)"""
        post = at(a=[0, 1000, 2000, 3000], b=100, cut=[-1, 0, 1])
        got = qp.sim(qp.prior(model, data()), {}, var=["rating", "grade", "y"], post=post, seed=1)
        by_grade = np.vectorize({"poor": 0, "fair": 1000, "good": 2100, "best": 3000}.get)(got["grade"])
        assert_allclose(got["y"], by_grade + 10 * got["rating"])
        held = qp.sim(qp.prior(model, data()), {"grade": ["good"]}, var=["grade", "y"], post=post)
        assert (held["grade"] == "good").all()

    def test_a_count_serves_as_an_index_where_it_has_an_element(self):
        rows = {"k": [False, True], "h": [1, 2], "y": [0, 0]}
        model = "k ~ {}(p); y ~ normal(a[k, h] + a[k, 2], 1e-9); a ~ normal(0, 1); p ~ beta(2, 2)"
        post = at(a=[[1, 10], [2, 20]], p=0.5)
        got = qp.sim(qp.prior(model.format("bernoulli"), rows), {"h": [1]}, var=["k", "y"], post=post, seed=1)
        assert_allclose(got["y"], 11 + 11 * got["k"])
        with pytest.raises(qp.DataError, match="label for which 'a' has no element"):
            qp.sim(qp.prior(model.format("poisson"), rows), {"h": [1]}, post=post, seed=1)

    def test_a_spline_follows_it(self):
        model = "m ~ normal(a, 1); y ~ normal(bspline(m, knots=2) @ w, 1e-9); c(a, w) ~ normal(0, 1)"
        got = qp.sim(qp.prior(model, data()), {"i": [1, 2]}, var=["m", "y"], post=at(a=0, w=[1, 3, 0, 2]), seed=1)
        curve = BSpline(np.repeat([data().m.min(), data().m.max()], 4), [1, 3, 0, 2], 3)
        within = got["m"].clip(data().m.min(), data().m.max())
        assert_allclose(got["y"], curve(within) + curve(within, nu=1) * (got["m"] - within), atol=1e-7)

    @pytest.mark.parametrize("rate", ["exp(b)*m", "exp(b*log(m))"])
    def test_one_that_takes_an_argument_out_of_its_domain_is_an_error(self, rate):
        before = qp.prior(f"m ~ normal(a, 1); k ~ poisson({rate}); c(a, b) ~ normal(0, 1)", {"m": [1], "k": [1]})
        with pytest.raises(qp.DataError, match="for some draws"):
            qp.sim(before, {})

    def test_half_of_a_multivariate_one_cannot_be_held(self):
        model = """c(m, t) ~ multi_normal(c(a, a), Rho, 1); Rho ~ lkj_corr(2)
            y ~ normal(b*(m + t), 1); c(a, b) ~ normal(0, 1)"""
        for var in ("y", ["m", "y"]):
            with pytest.raises(qp.DataError, match="has 'm' and lacks 't'"):
                qp.sim(qp.prior(model, data()), {"m": [1]}, var=var)

    def test_a_loop_cannot_be_simulated_and_has_no_default(self):
        before = qp.prior("m ~ normal(a*y, 1); y ~ normal(a*m, 1); a ~ normal(0, 1)", data())
        with pytest.raises(qp.DataError, match="depends on itself"):
            qp.sim(before, {}, var="y")
        with pytest.raises(qp.ModelError, match="Choose one with var="):
            qp.sim(before)
