"""`ulam`, and `quap` beyond its bell curve, against closed forms and quadrature."""

import _thread
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import quappy as qp
from quappy.inference.mcmc import run

pytestmark = pytest.mark.filterwarnings("ignore:.*this fit is not the bell curve")

# Rubin (1981).
SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18], "g": range(8)}
HYPERPRIORS = "; mu ~ normal(0, 5); tau ~ half_normal(10)"
CENTRED = "y ~ normal(theta[g], se); theta[g] ~ normal(mu, tau)" + HYPERPRIORS


def moments(values, log_density):
    weights = special.softmax(log_density)
    mean = (weights * values).sum()
    return mean, np.sqrt((weights * (values - mean) ** 2).sum())


def assert_verified(posterior, name, exact):
    mean, sd = qp.precis(posterior).loc[name, ["mean", "sd"]]
    assert mean == pytest.approx(exact[0], abs=0.15 * exact[1])
    assert sd == pytest.approx(exact[1], rel=0.15)


@pytest.mark.parametrize("noise", [1, 0.02], ids=["little_data", "much_data"])
@pytest.mark.parametrize("text", [CENTRED, "y ~ normal(mu + tau*z[g], se); z ~ normal(0, 1)" + HYPERPRIORS])
def test_a_funnel_whichever_way_it_is_written(text, noise):
    y, se, tau = np.array(SCHOOLS["y"]), noise * np.array(SCHOOLS["se"]), np.linspace(0.01, 60, 600)
    marginal = [stats.multivariate_normal.logpdf(y, cov=25 + np.diag(se**2 + t**2)) for t in tau]
    posterior = qp.ulam(text, SCHOOLS | {"se": se})
    assert_verified(posterior, "tau", moments(tau, marginal + stats.norm.logpdf(tau, 0, 10)))
    table = qp.precis(posterior)
    assert posterior.method == "sampled" and table["ess"].min() >= 1000 and table["rhat"].max() < 1.02


def test_noise_and_effects_that_only_their_priors_tell_apart():
    y = np.random.default_rng(0).normal(size=40)
    s, t = np.meshgrid(*[np.linspace(0.005, 2.5, 250)] * 2)
    marginal = stats.norm.logpdf(y[:, None, None], 0, np.hypot(s, t)).sum(axis=0) - s - t
    posterior = qp.ulam("y ~ normal(u[i], s); u[i] ~ normal(0, t); c(s, t) ~ exponential(1)", {"y": y})
    assert_verified(posterior, "s", moments(s, marginal))


def test_a_prior_alone():
    post = qp.extract_samples(qp.ulam("v ~ normal(0, 3); x ~ normal(0, exp(v))", {}))
    assert_allclose([post["v"].std(), (post["x"] / np.exp(post["v"])).std()], [3, 1], rtol=0.1)


def test_it_repeats_unless_the_seed_differs():
    first, again, other = (qp.ulam(CENTRED, SCHOOLS, ess=100, seed=seed).coef for seed in (None, None, 1))
    assert first.equals(again) and not first.equals(other)


def test_an_easy_posterior_is_weighed_and_not_walked():
    posterior = qp.ulam("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6}, ess=20_000)
    assert posterior.method == "refined" and qp.precis(posterior).loc["p", "ess"] >= 20_000
    assert posterior.refit({"k": 2}).coef["p"] == pytest.approx(3 / 11, abs=0.002)


@pytest.fixture
def by_chains(monkeypatch):
    monkeypatch.setattr("quappy.fit.sampled.Sampler.by_importance", lambda self: None)


@pytest.mark.usefixtures("by_chains")
class TestChains:
    def test_a_hard_wall(self):
        a, b = np.meshgrid(np.linspace(-4, 0, 400), np.linspace(-1, 4, 400))
        with np.errstate(invalid="ignore"):
            log_density = stats.binom.logpmf(2, 10, np.exp(a)) + stats.binom.logpmf(10, 10, np.exp(a + b))
        log_density = np.nan_to_num(log_density, nan=-np.inf) - (a**2 + b**2) / 8
        posterior = qp.ulam("k ~ binomial(10, exp(a + b*x)); c(a, b) ~ normal(0, 2)", {"k": [2, 10], "x": [0, 1]})
        assert_verified(posterior, "b", moments(b, log_density))

    def test_kinks(self):
        mu = np.linspace(-15, 20, 3501)
        log_density = -np.abs(mu - np.array([[5], [9], [-1], [0]])).sum(axis=0)
        posterior = qp.ulam("y ~ laplace(mu, 1); mu ~ laplace(0, 1)", {"y": [5, 9, -1]})
        assert_verified(posterior, "mu", moments(mu, log_density))

    def test_heavy_tails(self):
        draws = qp.draws(qp.ulam("x ~ cauchy(0, 1)", {}), "x")
        ends = np.array([-30, -3, 3, 30])
        assert_allclose((draws[:, None] < ends).mean(axis=0), stats.cauchy.cdf(ends), atol=0.025)

    def test_modes_that_no_path_joins(self):
        y, mu = np.array([-30, -30.1, 30, 30.4]), np.linspace(-40, 40, 8001)
        weights = special.softmax(stats.t.logpdf(y[:, None], 3, mu, 0.3).sum(axis=0) + stats.norm.logpdf(mu, 1, 10))
        posterior = qp.ulam("y ~ student_t(3, mu, 0.3); mu ~ normal(1, 10)", {"y": y})
        assert (qp.draws(posterior, "mu") > 0).mean() == pytest.approx(weights[mu > 0].sum(), abs=0.05)


def test_mass_under_the_smallest_float():
    rate = qp.draws(qp.ulam("k ~ poisson(r); r ~ gamma(0.001, 0.001)", {"k": 0}), "r")
    assert (rate < 1e-100).mean() == pytest.approx(special.gammainc(0.001, 1e-100), abs=0.05)


@pytest.mark.parametrize("call", [qp.quap, qp.ulam])
def test_a_flipped_sign_is_one_mode_and_the_positive_one(call):
    fit = call("y ~ normal(b*d*x, 1); c(b, d) ~ normal(0, 2)", {"y": [4.1, 7.9, 12.2], "x": [1, 2, 3]})
    assert fit.coef["b"] > 1.5 and fit.coef["d"] > 1.5


def test_a_scale_that_may_be_negative_is_kept_positive():
    posterior = qp.quap(
        "y ~ normal(mu + tau*z[g], se); z ~ normal(0, 1); mu ~ normal(0, 5); tau ~ normal(0, 10)", SCHOOLS
    )
    assert qp.draws(posterior, "tau").min() > 0


def test_a_parameter_that_is_merely_symmetric_keeps_both_signs():
    posterior = qp.ulam("y ~ normal(exp(a)*a + b*x, 1); c(a, b) ~ normal(0, 1)", {"y": [1, 2], "x": [0, 0]})
    assert_verified(posterior, "b", (0, 1))


class TestAnUnfairBellCurve:
    def test_an_end_with_no_density(self):
        a = np.linspace(-60, 5, 6501)
        with pytest.warns(qp.QuappyWarning, match="'a' would end where"):
            fit = qp.quap("k ~ poisson(exp(a)); a ~ normal(0, 10)", {"k": [0] * 10})
        assert_verified(fit, "a", moments(a, -10 * np.exp(a) - a**2 / 200))

    def test_one_such_label_among_many(self):
        g = np.arange(1500) % 150
        with pytest.warns(qp.QuappyWarning, match=r"'a\[0\]' would end where"):
            qp.quap("k ~ poisson(exp(a[g])); a ~ normal(0, 10)", {"k": 5 * (g > 0), "g": g})

    def test_one_such_column_in_large_data(self, monkeypatch):
        monkeypatch.setattr("quappy.inference.fairness._CHEAP_CELLS", 0)
        rng = np.random.default_rng(0)
        data = {"X": rng.normal(size=(300, 3)), "rare": np.arange(300) < 10}
        data["k"] = np.where(data["rare"], 0, rng.poisson(1, 300))
        with pytest.warns(qp.QuappyWarning, match="'b' would end where"):
            qp.quap("k ~ poisson(exp(X @ w + b*rare)); c(w, b) ~ normal(0, 10)", data)

    def test_a_scale_among_many_elements(self):
        y, s = np.random.default_rng(1).normal(size=(30, 2)), np.linspace(0.3, 3, 300)
        marginal = [stats.multivariate_normal.logpdf(y, cov=9 + each**2 * np.eye(2)).sum() - each for each in s]
        data = {"y": y.ravel(), "g": np.arange(60) // 2}
        with pytest.warns(qp.QuappyWarning, match="mode of 's' is far from the mean"):
            fit = qp.quap("y ~ normal(a[g], s); a ~ normal(0, 3); s ~ exponential(1)", data)
        assert_verified(fit, "s", moments(s, marginal))

    def test_another_mode(self):
        with pytest.warns(qp.QuappyWarning, match="another mode, at mu = -3"):
            fit = qp.quap("y ~ cauchy(mu, 0.3); mu ~ normal(0.2, 5)", {"y": [-3, -3.1, 3, 3.1]})
        assert 0.4 < (qp.draws(fit, "mu") > 0).mean() < 0.6


@pytest.mark.parametrize("call", [qp.quap, qp.ulam])
@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("y ~ normal(a[g], 20); a[g] ~ normal(0, exp(log_tau)); log_tau ~ flat()", "log_tau"),
        ("y ~ normal(a[g], 1); a[g] ~ normal(mu, tau); c(mu, tau) ~ flat()", "tau"),
        ("y ~ normal(mu, sigma); c(mu, sigma) ~ flat()", "sigma"),
    ],
)
def test_an_improper_posterior_is_refused(call, text, name):
    with pytest.raises(qp.FitError, match=f"improper: however far '{name}'"):
        call(text, {"y": [1, 5], "g": [1, 2]})


def test_a_spent_budget_is_an_error_that_holds_the_attempt(monkeypatch):
    monkeypatch.setattr(run, "_BUDGET", 0)
    with pytest.raises(qp.FitError, match="did not converge") as caught:
        qp.ulam(CENTRED, SCHOOLS, ess=100_000)
    assert qp.precis(caught.value.posterior)["ess"].max() < 100_000


def test_an_impossible_row_is_named():
    data = {"k": [2, 0, 3], "exposure": [1, 0, 0]}
    with pytest.raises(qp.FitError, match="'k' is impossible in row 2"):
        qp.quap("k ~ poisson(exposure*exp(a)); a ~ normal(0, 1)", data)


@pytest.mark.parametrize("name", ["ulam", "nuts"])
def test_ctrl_c_stops_a_long_run(name, request):
    # A job in the background inherits a Ctrl-C that is ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    if name == "nuts":
        pytest.importorskip("nutpie")
    timer = threading.Timer(0.7, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        getattr(qp, name)(CENTRED, SCHOOLS, **{"ulam": {"ess": 10**6}, "nuts": {"draws": 10**5}}[name])


@pytest.mark.parametrize("method", [qp.quap, qp.ulam])
def test_modes_on_opposite_sides_of_the_data_are_no_mirror_images(method):
    x, b = np.array([-0.5, 0, 0.5]), np.linspace(-5, 5, 2001)
    log_density = stats.norm.logpdf(4, b[:, None] ** 2 + b[:, None] * x).sum(axis=1) + stats.norm.logpdf(b, 1, 2)
    fit = method("y ~ normal(b^2 + b*x, 1); b ~ normal(1, 2)", {"y": [4, 4, 4], "x": x})
    assert fit.coef["b"] == pytest.approx(special.softmax(log_density) @ b, abs=0.15)
