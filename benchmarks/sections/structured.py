"""Time series, Gaussian processes, smooths and maps, and how their cost grows."""

import math
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from contestants import with_numpyro, with_quappy
from harness.answers import Answer, Gap
from harness.contest import Comparison, Contestant, Role, Row
from harness.markdown import Report
from harness.options import Options
from harness.scoreboard import scoreboard
from harness.timing import Measurement, measure
from scipy import fft, sparse
from workloads.models import Model

import quappy as qp

INTRODUCTION = """\
quappy goes from text to a verified posterior and its `precis`. statsmodels, scikit-learn and mgcv maximise a marginal
likelihood, so they agree with a posterior mean only roughly. `bam` with `discrete = TRUE` rounds x to a grid, and is
shown for scale. NumPyro counts once compiled, and at any effective sample size. The last two rows show how the cost
grows, and are checked against the true values."""

AGAINST_LIKELIHOOD = Gap(mean=1, sd=None)
AGAINST_TRUTH = Gap(mean=4, sd=None)
SCRIPT = Path(__file__).parents[1] / "contestants" / "smooth.R"
LEVEL_TRUTH = pd.Series({"sigma": 1.0, "tau": 0.3})
MAP_TRUTH = pd.Series({"a": 0.0, "tau": 0.4})
MIDDLE = "the curve at 5"
TENTH = "a tenth of the size"


def local_level(steps: int) -> Model:
    text = """
        y ~ normal(a + level[t], sigma)
        level[t] ~ random_walk(tau)
        a ~ normal(0, 1000)
        c(sigma, tau) ~ exponential(1)
    """
    rng = np.random.default_rng(0)
    level = rng.normal(0, LEVEL_TRUTH["tau"], steps).cumsum()
    return Model(text, pd.DataFrame({"t": np.arange(steps), "y": rng.normal(level, LEVEL_TRUTH["sigma"])}))


def noisy_curve(points: int) -> Model:
    text = """
        y ~ normal(f, sigma)
        f ~ gp(x, eta, length)
        c(sigma, eta) ~ exponential(1)
        length ~ lognormal(0, 1)
    """
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, points)
    return Model(text, pd.DataFrame({"x": x, "y": rng.normal(np.sin(x) + np.sin(3 * x) / 2, 0.3)}))


def smooth_counts(rows: int) -> Model:
    text = """
        y ~ poisson(exp(curve))
        curve = a + bspline(x, knots=20) @ w
        w ~ random_walk(tau, order=2)
        a ~ normal(0, 2)
        tau ~ exponential(1)
    """
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, rows)
    return Model(text, pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + np.sin(x)))}))


def counts_on_a_map(rows: int, columns: int) -> Model:
    text = """
        y ~ poisson(expected*exp(a + u[area]))
        u[area] ~ icar(W, tau)
        a ~ normal(0, 1)
        tau ~ exponential(1)
    """
    rng = np.random.default_rng(0)
    lines = [sparse.diags_array([np.ones(size - 1)] * 2, offsets=[1, -1]) for size in (columns, rows)]
    # The cosine transform diagonalises a lattice's precision.
    eigenvalues = np.add.outer(*(2 - 2 * np.cos(math.pi * np.arange(size) / size) for size in (rows, columns)))
    eigenvalues[0, 0] = np.inf
    u = MAP_TRUTH["tau"] * fft.idctn(rng.normal(size=eigenvalues.shape) / np.sqrt(eigenvalues), norm="ortho").ravel()
    expected = rng.uniform(2, 20, len(u))
    counts = rng.poisson(expected * np.exp(u))
    return Model(
        text, {"area": np.arange(len(u)), "expected": expected, "y": counts, "W": sparse.kronsum(*lines, "csr")}
    )


def _read_quappy(posterior: qp.Posterior) -> Answer:
    table = qp.precis(posterior, depth=1)[["mean", "sd"]]
    if "curve" in posterior.text:
        curve = qp.link(posterior, {"x": [5]}, var="curve")
        table.loc[MIDDLE] = curve.mean(), curve.std()
    return Answer(table["mean"], table["sd"])


def _measure_quappy(model: Model) -> Measurement:
    with_quappy.warm_up(qp.quap)

    def fit() -> qp.Posterior:
        posterior = qp.quap(model.text, model.data)
        qp.precis(posterior, depth=1)
        return posterior

    return measure(fit, _read_quappy)


def _measure_statsmodels(model: Model) -> Measurement:
    from statsmodels.tsa.api import UnobservedComponents

    return measure(
        lambda: UnobservedComponents(np.asarray(model.data["y"]), "local level").fit(disp=False),
        lambda fit: Answer.of(["sigma", "tau"], np.sqrt(fit.params)),
    )


def _measure_scikit_learn(model: Model) -> Measurement:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    def read(fit: Any) -> Answer:
        variance, length, noise = np.exp(fit.kernel_.theta)
        return Answer.of(["eta", "length", "sigma"], [math.sqrt(variance), length, math.sqrt(noise)])

    kernel = kernels.ConstantKernel() * kernels.RBF() + kernels.WhiteKernel()
    return measure(lambda: GaussianProcessRegressor(kernel).fit(np.c_[model.data["x"]], model.data["y"]), read)


def _measure_mgcv(call: str, name: str, model: Model) -> Measurement:
    with TemporaryDirectory() as folder:
        rows, pairs = Path(folder) / "rows.csv", Path(folder) / "pairs.csv"
        pd.DataFrame({key: values for key, values in model.data.items() if key != "W"}).to_csv(rows, index=False)
        command = ["Rscript", SCRIPT, rows, call]
        if "W" in model.data:
            pd.DataFrame(np.transpose(model.data["W"].nonzero()), columns=["from", "to"]).to_csv(pairs, index=False)
            command.append(pairs)
        seconds, estimate, error = map(float, subprocess.check_output(command, text=True).split())
    return Measurement(seconds, answer=Answer.of([name], [estimate], [[error**2]]))


def _measure_numpyro(model: Model) -> Measurement:
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions

    data = model.data
    first, second = sparse.triu(data["W"]).nonzero()

    def program() -> None:
        a = numpyro.sample("a", distributions.Normal(0, 1))
        tau = numpyro.sample("tau", distributions.Exponential(1))
        free = distributions.ImproperUniform(distributions.constraints.zero_sum(1), (), (len(data["y"]),))
        u = numpyro.sample("u", free)
        numpyro.factor(
            "neighbours", -0.5 * jnp.square((u[first] - u[second]) / tau).sum() - (len(u) - 1) * jnp.log(tau)
        )
        numpyro.sample("y", distributions.Poisson(data["expected"] * jnp.exp(a + u)), obs=data["y"])

    return with_numpyro.measure_program(program, chains=2, warmup=300, draws=1000)


def _mgcv(setting: str, call: str, name: str, role: Role = Role.PEER) -> Contestant:
    return Contestant("mgcv", partial(_measure_mgcv, call, name), setting, role, needs="R:mgcv")


def rows(options: Options) -> list[Row]:
    quappy = with_quappy.entry(_measure_quappy)
    bam = "bam(y ~ s(x, bs = 'ps', k = 22), family = poisson, data = d, discrete = {})"
    mrf = "bam(y ~ s(area, bs = 'mrf', xt = list(nb = neighbours)) + offset(log(expected)), family = poisson, data = d)"

    def contest(name: str, workload: Callable[[], Model], *peers: Contestant) -> Row:
        return Row(name, workload, [quappy, *peers], [Comparison(2)], tolerance=AGAINST_LIKELIHOOD)

    def growth(name: str, large: Callable[[], Model], small: Callable[[], Model], most: int, truth: pd.Series) -> Row:
        tenth = Contestant(TENTH, lambda _: _measure_quappy(small()), role=Role.YARDSTICK)
        comparison = Comparison(1 / most, rival=TENTH)
        return Row(name, large, [quappy, tenth], [comparison], Answer(truth), AGAINST_TRUTH, memory_limit=2e9)

    return [
        contest(
            "Local level, 80,000 steps",
            partial(local_level, 80_000),
            Contestant("statsmodels", _measure_statsmodels, "UnobservedComponents", needs="statsmodels"),
        ),
        contest(
            "gp, 2,000 points",
            partial(noisy_curve, 2000),
            Contestant("scikit-learn", _measure_scikit_learn, needs="scikit-learn"),
        ),
        contest(
            "Penalised Poisson spline, 1e5 rows",
            partial(smooth_counts, 100_000),
            _mgcv("bam", bam.format("FALSE"), MIDDLE),
            _mgcv("bam, discrete", bam.format("TRUE"), MIDDLE, Role.YARDSTICK),
        ),
        contest(
            "icar with counts, 3,000 areas",
            partial(counts_on_a_map, 50, 60),
            _mgcv("bam, mrf", mrf, "a"),
            Contestant("NumPyro", _measure_numpyro, "NUTS", needs="numpyro"),
        ),
        growth("Local level, 1e6 steps", partial(local_level, 10**6), partial(local_level, 10**5), 15, LEVEL_TRUTH),
        growth(
            "icar, 30,000 areas", partial(counts_on_a_map, 150, 200), partial(counts_on_a_map, 50, 60), 40, MAP_TRUTH
        ),
    ]


def run(options: Options) -> Report:
    return scoreboard(INTRODUCTION, rows, options)
