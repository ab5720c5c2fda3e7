"""The nested approximation, against quadrature that shares no code with it."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import quappy as qp
from quappy.fit import progress

# Rubin (1981), as in Gelman et al., Bayesian Data Analysis.
EFFECTS, ERRORS = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
SCHOOLS = {"y": EFFECTS, "se": ERRORS, "g": range(8)}
HYPER = "; mu ~ normal(0, 5); tau ~ half_normal(10)"
CENTRED = "y ~ normal(theta[g], se); theta[g] ~ normal(mu, tau)" + HYPER
NON_CENTRED = "y ~ normal(theta[g], se); theta[g] = mu + z[g]*tau; z[g] ~ normal(0, 1)" + HYPER


def on_a_grid(log_density, **axes):
    """The points, their masses, and the log of the density's integral."""
    points = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
    heights = log_density(**points)
    total = special.logsumexp(heights)
    return points, np.exp(heights - total), total + sum(np.log(axis[1] - axis[0]) for axis in axes.values())


def assert_moments(fit, points, mass, mean=0.06, sd=0.06):
    table = qp.precis(fit, pars=list(points))
    for name, values in points.items():
        centre = (mass * values).sum()
        spread = np.sqrt((mass * (values - centre) ** 2).sum())
        assert table.loc[name, "mean"] == pytest.approx(centre, abs=mean * spread), name
        assert table.loc[name, "sd"] == pytest.approx(spread, rel=sd), name


def midpoints(low, high, count):
    return np.linspace(low, high, 2 * count + 1)[1::2]


@pytest.mark.parametrize("text", [CENTRED, NON_CENTRED])
def test_eight_schools(text):
    def log_density(mu, tau):
        rows = stats.norm.logpdf(EFFECTS, mu[..., None], np.hypot(ERRORS, tau[..., None])).sum(axis=-1)
        return rows + stats.norm.logpdf(mu, 0, 5) + stats.halfnorm.logpdf(tau, 0, 10)

    points, mass, log_evidence = on_a_grid(log_density, mu=midpoints(-20, 30, 100), tau=midpoints(0, 50, 400))
    fit = qp.quap(text, SCHOOLS)
    assert fit.method == "nested"
    assert_moments(fit, points, mass)
    assert fit.log_evidence == pytest.approx(log_evidence, abs=0.02)
    cumulative = mass.sum(axis=0).cumsum()
    assert_allclose(
        qp.precis(fit).loc["tau"].iloc[2:], np.interp([0.055, 0.945], cumulative, points["tau"][0]), atol=0.35
    )
    trust = points["tau"] ** 2 / (points["tau"] ** 2 + 15**2)
    first = (mass * (trust * 28 + (1 - trust) * points["mu"])).sum()
    assert qp.draws(fit, "theta")[:, 0].mean() == pytest.approx(first, abs=0.25)
    assert_allclose(fit.corr, qp.extract_samples(fit, 40_000)[fit.coef.index].corr(), atol=0.1)


def binomial_groups(k, n, mu, sigma):
    """Each group's likelihood at many values of its effect, times their probabilities."""
    z = np.linspace(-6, 6, 121)
    effects = mu[..., None, None] + sigma[..., None, None] * z
    return effects, stats.binom.pmf(k[:, None], n, special.expit(effects)) * stats.norm.pdf(z) * 0.1


@pytest.mark.parametrize(("n", "spread"), [(2, 2.0), (12, 1.5)])
def test_binomial_groups(n, spread):
    rng = np.random.default_rng(1)
    k = rng.binomial(n, special.expit(rng.normal(0.7, spread, 60)))
    counts, axes = np.bincount(k, minlength=n + 1), {"mu": midpoints(-1.5, 3.5, 40), "sigma": midpoints(0, 6, 60)}

    def log_density(mu, sigma):
        return np.log(binomial_groups(np.arange(n + 1), n, mu, sigma)[1].sum(axis=-1)) @ counts - mu**2 / 8 - sigma

    points, mass, _ = on_a_grid(log_density, **axes)
    text = f"k ~ binomial({n}, p); logit(p) = a[g]; a[g] ~ normal(mu, sigma); mu ~ normal(0, 2); sigma ~ exponential(1)"
    fit = qp.quap(text, {"k": k, "g": range(60)})
    assert_moments(fit, points, mass)
    # A group of successes alone has a skewed effect, and its lower tail decides WAIC.
    effects, weights = binomial_groups(np.array([n]), n, **points)
    weights = weights / weights.sum(axis=-1, keepdims=True) * mass[..., None, None]
    ends = np.quantile(effects.ravel(), [0.055, 0.945], weights=weights.ravel(), method="inverted_cdf")
    assert_allclose(qp.precis(fit).loc[f"a[{k.argmax()}]"].iloc[2:], ends, atol=0.04 * np.ptp(ends))


def test_gamma_effects():
    # Pump failures: Gaver and O'Muircheartaigh (1987).
    hours = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])
    failures = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])

    def log_density(shape, rate):
        odds = rate[..., None] / (rate[..., None] + hours)
        return stats.nbinom.logpmf(failures, shape[..., None], odds).sum(axis=-1) - shape - rate

    points, mass, _ = on_a_grid(log_density, shape=midpoints(0, 4, 150), rate=midpoints(0, 8, 200))
    text = "y ~ poisson(r[g]*t); r[g] ~ gamma(shape, rate); c(shape, rate) ~ exponential(1)"
    fit = qp.quap(text, {"y": failures, "t": hours, "g": range(10)})
    assert_moments(fit, points, mass)
    last = (mass * (points["shape"] + 22) / (points["rate"] + 10.5)).sum()
    assert fit.coef["r[9]"] == pytest.approx(last, rel=0.01)


def test_beta_effects():
    k = np.random.default_rng(2).binomial(12, np.random.default_rng(3).beta(2, 5, 40))

    def log_density(m, theta):
        return stats.betabinom.logpmf(k, 12, (m * theta)[..., None], ((1 - m) * theta)[..., None]).sum(-1) - theta / 10

    points, mass, _ = on_a_grid(log_density, m=midpoints(0.1, 0.5, 50), theta=midpoints(0, 100, 200))
    text = "k ~ binomial(12, p[g]); p[g] ~ beta2(m, theta); m ~ uniform(0, 1); theta ~ exponential(0.1)"
    assert_moments(qp.quap(text, {"k": k, "g": range(40)}), points, mass, sd=0.1)


@pytest.mark.parametrize("rows", [150, 4000])
def test_crossed_gaussian_effects(rows):
    rng = np.random.default_rng(4)
    first, second = rows // 10, 12 if rows < 1000 else 100
    g, h = rng.integers(first, size=rows), rng.integers(second, size=rows)
    y = rng.normal(size=first)[g] + 0.6 * rng.normal(size=second)[h] + rng.normal(size=rows)
    design = np.hstack([np.eye(first)[g], np.eye(second)[h]])
    gram, pull = design.T @ design, design.T @ y
    # The first factor's block is diagonal, so its Schur complement gives the determinant cheaply.
    sizes, coupling = gram.diagonal()[:first], gram[:first, first:]

    @np.vectorize
    def log_density(s, t):
        diagonal = sizes + s**-2
        schur = gram[first:, first:] + np.eye(second) / t**2 - coupling.T / diagonal @ coupling
        rest = pull[first:] - coupling.T @ (pull[:first] / diagonal)
        gain = pull[:first] @ (pull[:first] / diagonal) + rest @ np.linalg.solve(schur, rest)
        return (
            (gain - np.log(diagonal).sum() - np.linalg.slogdet(schur)[1]) / 2
            - first * np.log(s)
            - second * np.log(t)
            - s
            - t
        )

    axes = [(0.3, 2.5, 30), (0, 2, 30)] if rows < 1000 else [(0.8, 1.2, 10), (0.4, 0.9, 10)]
    points, mass, _ = on_a_grid(log_density, s=midpoints(*axes[0]), t=midpoints(*axes[1]))
    text = "y ~ normal(a[g] + b[h], 1); a[g] ~ normal(0, s); b[h] ~ normal(0, t); c(s, t) ~ exponential(1)"
    assert_moments(qp.quap(text, {"y": y, "g": g, "h": h}), points, mass)


def test_correlated_effects():
    rng = np.random.default_rng(5)
    x = np.tile(np.arange(6.0) - 2, 25)
    effects = rng.multivariate_normal([0, 0], [[1, -0.3], [-0.3, 0.25]], 25).repeat(6, axis=0)
    y = effects[:, 0] + effects[:, 1] * x + rng.normal(size=150)
    design = np.column_stack([np.ones(6), x[:6]])

    def log_density(first, second, rho):
        covariances = np.moveaxis(
            [[first**2, rho * first * second], [rho * first * second, second**2]], (0, 1), (-2, -1)
        )
        marginal, rows = design @ covariances @ design.T + np.eye(6), y.reshape(25, 6)
        squares = np.einsum("...ij,ij", np.linalg.inv(marginal), rows.T @ rows)
        return -(squares + 25 * np.linalg.slogdet(marginal)[1]) / 2 - first - second + np.log1p(-(rho**2))

    axes = {"first": midpoints(0.3, 2.2, 22), "second": midpoints(0.1, 1.3, 22), "rho": midpoints(-1, 1, 40)}
    points, mass, _ = on_a_grid(log_density, **axes)
    text = (
        "y ~ normal(a[g] + b[g]*x, 1); c(a, b)[g] ~ multi_normal(0, Rho, tau); tau ~ exponential(1); Rho ~ lkj_corr(2)"
    )
    fit = qp.quap(text, {"y": y, "x": x, "g": np.arange(150) // 6})
    assert_moments(fit, dict(zip(["tau[1]", "tau[2]", "Rho[1,2]"], points.values(), strict=True)), mass, sd=0.08)
    assert_allclose(np.sqrt(np.diag(fit.vcov)), qp.precis(fit)["sd"])


def test_a_slope_on_a_latent_value_per_row():
    rng = np.random.default_rng(6)
    truth = rng.normal(size=60)
    x, y = truth + 0.6 * rng.normal(size=60), 0.8 * truth + 0.5 * rng.normal(size=60)

    def log_density(m, b, s, e):
        m, b, s, e = (each[..., None] for each in (m, b, s, e))
        trust = s**2 / (s**2 + 0.36)
        given_x = stats.norm.logpdf(y, b * (m + trust * (x - m)), np.sqrt(e**2 + b**2 * 0.36 * trust))
        return (stats.norm.logpdf(x, m, np.hypot(s, 0.6)) + given_x).sum(axis=-1) - (s + e)[..., 0]

    axes = {"m": (-0.7, 0.7, 12), "b": (0.3, 1.6, 22), "s": (0.4, 1.7, 16), "e": (0, 1.1, 22)}
    points, mass, _ = on_a_grid(log_density, **{name: midpoints(*each) for name, each in axes.items()})
    text = (
        "y ~ normal(b*u[i], e); x ~ normal(u[i], 0.6); u[i] ~ normal(m, s); c(m, b) ~ flat(); c(s, e) ~ exponential(1)"
    )
    assert_moments(qp.quap(text, {"x": x, "y": y, "i": range(60)}), points, mass, mean=0.1, sd=0.1)


def test_many_scales_are_sampled():
    rng = np.random.default_rng(7)
    y, block = rng.normal(0, 2, 100), np.arange(100) % 5
    fit = qp.quap(
        "y ~ normal(a[i], 1); a[i] ~ normal(0, s[k]); s ~ exponential(1)", {"y": y, "i": range(100), "k": block}
    )
    for k in range(5):

        def log_density(s, own=y[block == k]):
            return stats.norm.logpdf(own, 0, np.hypot(s, 1)[:, None]).sum(axis=1) - s

        points, mass, _ = on_a_grid(log_density, s=midpoints(0, 6, 300))
        assert_moments(fit, {f"s[{k}]": points["s"]}, mass, mean=0.1, sd=0.1)


def test_a_shared_scale_of_logistic_coefficients():
    rng = np.random.default_rng(8)
    design = rng.normal(size=(40, 2))
    y = rng.random(40) < special.expit(design @ [1.5, -1])

    def log_density(u, v, s):
        odds = u[..., None] * design[:, 0] + v[..., None] * design[:, 1]
        return stats.bernoulli.logpmf(y, special.expit(odds)).sum(-1) + stats.norm.logpdf([u, v], 0, s).sum(axis=0) - s

    points, mass, _ = on_a_grid(log_density, u=midpoints(-1, 5, 36), v=midpoints(-4, 2, 36), s=midpoints(0, 9, 45))
    fit = qp.quap("y ~ bernoulli(inv_logit(X @ w)); w ~ normal(0, s); s ~ exponential(1)", {"X": design, "y": y})
    assert_moments(fit, dict(zip(["w[1]", "w[2]", "s"], points.values(), strict=True)), mass, mean=0.1, sd=0.12)


def test_scalars_are_integrated_only_when_their_scale_would_collapse():
    text = "y ~ normal(a, 1); a ~ normal(0, t); t ~ exponential(1)"
    assert qp.quap(text, {"y": 30}).method == "laplace"
    points, mass, _ = on_a_grid(lambda t: stats.norm.logpdf(0.2, 0, np.hypot(1, t)) - t, t=midpoints(0, 15, 2000))
    assert_moments(qp.quap(text, {"y": 0.2}), points, mass)


def test_what_counts_as_a_group_effect():
    age, g = np.tile([1.0, 2, 4, 8], 8), np.arange(32) // 4
    data = {"age": age, "g": g, "y": (5 + g) * -np.expm1(-0.4 * age) + 0.1 * np.sin(age + g)}
    curve = "y ~ normal(k[g]*(1 - exp(-b*age)), 0.1); k[g] ~ normal(0, 10); b ~ exponential(1)"
    assert qp.quap(curve, data).method == "laplace"
    assert qp.quap(curve, data, integrate="k").method == "nested"
    with pytest.warns(qp.QuappyWarning, match="joint mode"):
        qp.quap("y ~ normal(a[g], 1); a[g] ~ normal(5, s); s ~ exponential(1)", data, method="laplace")


def test_an_improper_scale_is_refused():
    with pytest.raises(qp.FitError, match=r"improper.*'tau'"):
        qp.quap("y ~ normal(a[g], 1); a[g] ~ normal(mu, tau); c(mu, tau) ~ flat()", {"y": [1, 5], "g": [1, 2]})


@pytest.mark.parametrize(("n", "spread", "groups"), [(4, 0.7, 4000), (4, 0.4, 300), (12, 2.5, 40)])
def test_crossed_counts_are_corrected_beyond_laplaces_method(n, spread, groups):
    # The second factor is held at 0, so the first can be integrated group by group.
    rng = np.random.default_rng(9)
    k = rng.binomial(n, special.expit(rng.normal(0, spread, groups)))
    k[0] = n
    counts = np.bincount(k, minlength=n + 1)

    def log_density(s):
        return np.log(binomial_groups(np.arange(n + 1), n, 0 * s, s)[1].sum(axis=-1)) @ counts - s

    points, mass, log_evidence = on_a_grid(log_density, s=midpoints(0, 4 * spread, 200))
    text = f"k ~ binomial({n}, inv_logit(a[g] + b[h])); a ~ normal(0, s); b ~ normal(0, 1e-4); s ~ exponential(1)"
    fit = qp.quap(text, {"k": k, "g": range(groups), "h": np.arange(groups) % 7}, integrate=["a", "b"])
    assert fit.method == "nested"
    assert_moments(fit, points, mass, mean=0.05, sd=0.08)
    assert fit.log_evidence == pytest.approx(log_evidence, abs=0.15)
    effects, weights = binomial_groups(np.array([n]), n, 0 * points["s"], points["s"])
    weights = weights / weights.sum(axis=-1, keepdims=True) * mass[:, None, None]
    assert_moments(fit, {"a[0]": effects}, weights, sd=0.08)


def test_what_is_not_verified_is_sampled_unless_nested_is_asked_for():
    text, data = "y ~ normal(a[g], se); a[g] ~ laplace(0, s); s ~ exponential(1)", SCHOOLS
    assert qp.quap(text, data).method == "sampled"
    assert qp.quap(text.replace("laplace(", "student_t(1, "), data, method="nested").method == "nested"


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_shown_only_on_a_terminal(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    qp.quap(CENTRED, SCHOOLS)
    assert ("Integrating" in capsys.readouterr().err) == is_terminal


@pytest.mark.parametrize(
    "scale",
    ["abs(s)", "log1p(exp(s))", "exp(s + 0.3*u)", "ifelse(u > 0, s, 2*s)", "(s*(u > 0) + 2*s*(u <= 0))", "1/sqrt(s)"],
)
def test_any_positive_scale_gives_the_centred_answer(scale):
    data, rest = SCHOOLS | {"u": np.arange(8) - 3.5, "zero": 0}, "; s ~ gamma(4, 2)"
    centred = qp.quap(f"y ~ normal(a[g], se/4); a[g] ~ normal(0, {scale})" + rest, data)
    scaled = qp.quap(f"y ~ normal(z[g]*{scale}, se/4); z[g] ~ normal(zero, 1)" + rest, data)
    assert_allclose(qp.precis(scaled).loc["s", :"sd"], qp.precis(centred).loc["s", :"sd"], rtol=0.02)


def test_new_correlated_effects_line_up():
    data = {"y": np.sin(np.arange(40)), "x": np.arange(40) % 5, "g": np.arange(40) // 5}
    fit = qp.quap("y ~ normal(a[g] + b[g]*x, 1); c(a, b)[g] ~ multi_normal(0, 0.5, s); s ~ exponential(1)", data)
    few, many = (qp.link(fit, {"x": [2]}, groups={"g": "new"}, n=n) for n in (3, 100))
    assert_allclose(few, many[:3])


def test_a_predictor_that_is_measured_with_error_is_integrated_in_silence():
    rng = np.random.default_rng(5)
    x = rng.normal(size=40)
    data = {"m": rng.normal(x, 0.5), "y": rng.normal(x, 0.7)}
    text = "y ~ normal(b*x[i], s); m ~ normal(x[i], 0.5); x ~ normal(0, 1); b ~ normal(0, 1); s ~ exponential(1)"

    def log_density(b, s):
        # Given m, x is normal with the mean 0.8 m and the variance 0.2.
        rows = stats.norm.logpdf(data["y"], 0.8 * b[..., None] * data["m"], np.sqrt(s**2 + 0.2 * b**2)[..., None])
        return rows.sum(axis=-1) + stats.norm.logpdf(b) - s

    points, mass, _ = on_a_grid(log_density, b=midpoints(0, 2, 60), s=midpoints(0, 1.6, 60))
    assert_moments(qp.quap(text, data), points, mass, mean=0.1, sd=0.1)
