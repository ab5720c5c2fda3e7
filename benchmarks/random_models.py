"""Random models with simulated data, each as text and as a log-posterior written without quappy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, expit, gammaln, ndtr, xlog1py, xlogy

Values = dict[str, Any]


@dataclass(frozen=True)
class Unknown:
    truth: float
    unit: float
    positive: bool = False


@dataclass(frozen=True)
class Curve:
    text: str
    unknowns: dict[str, Unknown]
    value: Callable[[Values], np.ndarray]
    data: dict[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    kind: str
    text: str
    data: dict[str, Any]
    unknowns: dict[str, Unknown]
    log_posterior: Callable[[Values], float]


def linear_curve(rng: np.random.Generator, rows: int, height: float) -> tuple[str, Curve]:
    """Varies by about `height`, around 0."""
    unit, kind = 10.0 ** rng.integers(-9, 10), rng.choice(["linear", "offset", "polynomial", "groups"])
    x = unit * (rng.normal(size=rows) + {"offset": 200, "polynomial": 6}.get(kind, 0))
    slope, middle = height * rng.normal(0, 0.6) / unit, x.mean()
    line = {"a": Unknown(-slope * middle, height * (1 + abs(middle / unit))), "b": Unknown(slope, height / unit)}
    if kind == "polynomial":
        bend = height * rng.normal(0, 0.2) / unit**2
        unknowns = {
            "a": Unknown(bend * middle**2 - slope * middle, 20 * height),
            "b": Unknown(slope - 2 * bend * middle, 5 * height / unit),
            "d": Unknown(bend, height / unit**2),
        }
        return kind, Curve("a + b*x + d*x^2", unknowns, lambda v: v["a"] + v["b"] * x + v["d"] * x**2, {"x": x})
    if kind == "groups":
        g = rng.permutation(np.arange(rows) % 3)
        unknowns = {f"a[{label}]": Unknown(height * rng.normal(0, 0.5), height) for label in range(3)}

        def value(v: Values) -> np.ndarray:
            return np.array([v[name] for name in unknowns])[g] + v["b"] * x

        return kind, Curve("a[g] + b*x", unknowns | {"b": line["b"]}, value, {"x": x, "g": g})
    w = rng.normal(size=rows) + rng.choice([0, 5]) * (x - middle) / unit
    unknowns = line | {"d": Unknown(height * rng.normal(0, 0.1), height)}
    return kind, Curve("a + b*x + d*w", unknowns, lambda v: v["a"] + v["b"] * x + v["d"] * w, {"x": x, "w": w})


def nonlinear_curve(rng: np.random.Generator, rows: int, height: float) -> tuple[str, Curve]:
    """Positive, and up to about `height`."""
    unit = 10.0 ** rng.integers(-4, 6)
    x = unit * rng.uniform(0.2, 10, rows)

    def near(value: float) -> Unknown:
        return Unknown(value * np.exp(rng.normal(0, 0.25)), value, positive=True)

    top, rate, middle = {"A": near(height)}, {"k": near(0.4 / unit)}, {"m": near(4 * unit)}
    curves: dict[str, tuple[str, dict[str, Unknown], Callable[[Values], np.ndarray]]] = {
        "decay": (
            "A*exp(-k*x) + B",
            top | rate | {"B": near(height / 4)},
            lambda v: v["A"] * np.exp(-v["k"] * x) + v["B"],
        ),
        "saturation": ("A*x/(m + x)", top | middle, lambda v: v["A"] * x / (v["m"] + x)),
        "growth": ("A*(1 - exp(-k*x))", top | rate, lambda v: v["A"] * -np.expm1(-v["k"] * x)),
        "sigmoid": (
            "A*inv_logit(2*k*(x - m))",
            top | rate | middle,
            lambda v: v["A"] * expit(2 * v["k"] * (x - v["m"])),
        ),
        "gompertz": (
            "A*exp(-h*exp(-k*x))",
            top | rate | {"h": near(3)},
            lambda v: v["A"] * np.exp(-v["h"] * np.exp(-v["k"] * x)),
        ),
        "power": ("A*(x/max(x))^h", top | {"h": near(0.7)}, lambda v: v["A"] * (x / x.max()) ** v["h"]),
        "hill": ("A/(1 + (m/x)^h)", top | middle | {"h": near(2)}, lambda v: v["A"] / (1 + (v["m"] / x) ** v["h"])),
        "bump": (
            "A*exp(-(k*(x - m))^2) + B",
            top | rate | middle | {"B": near(height / 4)},
            lambda v: v["A"] * np.exp(-((v["k"] * (x - v["m"])) ** 2)) + v["B"],
        ),
    }
    kind = str(rng.choice(list(curves)))
    return kind, Curve(*curves[kind], {"x": x})


def normal(y: Any, mu: Any, s: Any) -> Any:
    return -0.5 * ((y - mu) / s) ** 2 - np.log(s) - 0.5 * np.log(2 * np.pi)


def student(y: Any, mu: Any, s: Any, nu: float = 3) -> Any:
    return -betaln(nu / 2, 0.5) - np.log(s * np.sqrt(nu)) - (nu + 1) / 2 * np.log1p(((y - mu) / s) ** 2 / nu)


def poisson(y: Any, mu: Any, _: Any = None) -> Any:
    return xlogy(y, mu) - mu - gammaln(y + 1)


def log_choose(n: Any, k: Any) -> Any:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


@dataclass(frozen=True)
class Outcome:
    text: str
    mean: str
    """Whether `mu` is real, positive, a count's mean or a probability."""
    spread: float | None
    sample: Callable[..., np.ndarray]
    log_density: Callable[..., np.ndarray]
    spread_has_units: bool = False


OUTCOMES = {
    "normal": Outcome("normal(mu, s)", "real", 0.15, lambda r, mu, s: r.normal(mu, s), normal, True),
    "student_t": Outcome(
        "student_t(3, mu, s)", "real", 0.1, lambda r, mu, s: mu + s * r.standard_t(3, len(mu)), student, True
    ),
    "cauchy": Outcome(
        "cauchy(mu, s)", "real", 0.05, lambda r, mu, s: mu + s * r.standard_cauchy(len(mu)),
        lambda y, mu, s: student(y, mu, s, nu=1), True,
    ),
    "lognormal": Outcome(
        "lognormal(log(mu), s)", "positive", 0.2, lambda r, mu, s: r.lognormal(np.log(mu), s),
        lambda y, mu, s: normal(np.log(y), np.log(mu), s) - np.log(y),
    ),
    "gamma": Outcome(
        "gamma(s, s/mu)", "positive", 10, lambda r, mu, s: r.gamma(s, mu / s),
        lambda y, mu, s: s * np.log(s / mu) - gammaln(s) + (s - 1) * np.log(y) - s * y / mu,
    ),
    "weibull": Outcome(
        "weibull(s, mu)", "positive", 3, lambda r, mu, s: mu * r.weibull(s, len(mu)),
        lambda y, mu, s: np.log(s / y) + s * np.log(y / mu) - (y / mu) ** s,
    ),
    "poisson": Outcome("poisson(mu)", "count", None, lambda r, mu, s: r.poisson(mu), poisson),
    "gamma_poisson": Outcome(
        "gamma_poisson(mu, s)", "count", 4, lambda r, mu, s: r.poisson(r.gamma(s, mu / s)),
        lambda y, mu, s: -betaln(s, y + 1) - np.log(y + s) + xlogy(y, mu / (mu + s)) - s * np.log1p(mu / s),
    ),
    "zero_inflated_poisson": Outcome(
        "zero_inflated_poisson(s/(1 + s), mu)", "count", 0.5,
        lambda r, mu, s: r.poisson(mu) * (r.random(len(mu)) > s / (1 + s)),
        lambda y, mu, s: np.where(y == 0, np.log(s + np.exp(-mu)), poisson(y, mu)) - np.log1p(s),
    ),
    "bernoulli": Outcome(
        "bernoulli(mu)", "probability", None, lambda r, mu, s: r.binomial(1, mu),
        lambda y, mu, s: xlogy(y, mu) + xlog1py(1 - y, -mu),
    ),
    "binomial": Outcome(
        "binomial(12, mu)", "probability", None, lambda r, mu, s: r.binomial(12, mu),
        lambda y, mu, s: log_choose(12, y) + xlogy(y, mu) + xlog1py(12 - y, -mu),
    ),
    "beta_binomial": Outcome(
        "beta_binomial(12, mu, s)", "probability", 5,
        lambda r, mu, s: r.binomial(12, r.beta(mu * s + 1e-9, (1 - mu) * s + 1e-9)),
        lambda y, mu, s: log_choose(12, y) + betaln(y + mu * s, 12 - y + (1 - mu) * s) - betaln(mu * s, (1 - mu) * s),
    ),
}  # fmt: skip

INVERSE_LINKS = {
    "log": np.exp,
    "logit": expit,
    "probit": ndtr,
    # A probability of exactly 1 would leave the beta-binomial undefined.
    "cloglog": lambda eta: np.minimum(-np.expm1(-np.exp(eta)), 1 - 1e-15),
}


def random_prior(rng: np.random.Generator, style: str, unknown: Unknown) -> tuple[str, Callable[[float], float]]:
    width = float(unknown.unit * {"tight": 0.05, "vague": 1000}.get(style, 3))
    centre = float(unknown.truth + 2 * width * rng.normal()) if style == "tight" else 0.0
    if style == "flat" and not unknown.positive:
        return "flat()", lambda value: 0.0
    if style == "flat":
        return f"uniform(0, {300 * width!r})", lambda value: -np.log(300 * width) if value < 300 * width else -np.inf
    if not unknown.positive:
        if style == "heavy":
            return f"cauchy(0, {width!r})", lambda value: student(value, 0, width, 1)
        return f"normal({centre!r}, {width!r})", lambda value: normal(value, centre, width)
    if style == "heavy":
        return f"half_cauchy({width!r})", lambda value: np.log(2) + student(value, 0, width, 1)
    if style == "tight":
        middle = float(np.log(unknown.truth) + rng.normal(0, 0.2))
        return f"lognormal({middle!r}, 0.1)", lambda value: normal(np.log(value), middle, 0.1) - np.log(value)
    return f"exponential({1 / width!r})", lambda value: -value / width - np.log(width)


def random_case(seed: int) -> Case:
    rng = np.random.default_rng(seed)
    family, rows = str(rng.choice(list(OUTCOMES))), int(10 ** rng.uniform(1.1, 3.2))
    outcome = OUTCOMES[family]
    height = 10.0 ** rng.uniform(0.5, 2.5) if outcome.mean == "count" else 10.0 ** rng.integers(-4, 7)
    if outcome.mean != "probability" and rng.random() < 0.55:
        link, (shape, curve) = "", nonlinear_curve(rng, rows, height)
    else:
        link = {"real": "", "probability": str(rng.choice(["logit", "probit", "cloglog"]))}.get(outcome.mean, "log")
        shape, curve = linear_curve(rng, rows, 0.7 if link else height)
    unknowns, inverse = dict(curve.unknowns), INVERSE_LINKS.get(link, lambda eta: eta)
    if outcome.spread:
        spread = outcome.spread * (height if outcome.spread_has_units else 1)
        unknowns["s"] = Unknown(spread * np.exp(rng.normal(0, 0.4)), spread, positive=True)
    truth = {name: unknown.truth for name, unknown in unknowns.items()}
    y = outcome.sample(rng, inverse(curve.value(truth)), truth.get("s"))
    style = str(rng.choice(["weak", "tight", "vague", "heavy", "flat"]))
    priors = {name: random_prior(rng, style, unknown) for name, unknown in unknowns.items()}

    def log_posterior(values: Values) -> float:
        total = outcome.log_density(y, inverse(curve.value(values)), values.get("s")).sum()
        return float(total + sum(density(values[name]) for name, (_, density) in priors.items()))

    lines = [f"y ~ {outcome.text}", f"{f'{link}(mu)' if link else 'mu'} = {curve.text}"]
    lines += [f"{name} ~ {text}" for name, (text, _) in priors.items()]
    kind = f"{family}, {shape}, {style} priors, {rows} rows"
    return Case(kind, "\n".join(lines), {"y": y, **curve.data}, unknowns, log_posterior)
