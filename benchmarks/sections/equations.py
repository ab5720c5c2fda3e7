"""The lynx and the hare: a model with differential equations."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from contestants import with_numpyro, with_quappy
from harness.answers import Gap
from harness.contest import Comparison, Row
from harness.markdown import Report
from harness.options import Options
from harness.scoreboard import scoreboard
from harness.timing import Measurement, measure
from scipy.integrate import solve_ivp
from workloads.models import Model

import quappy as qp

ULAM, QUAP = "quappy ulam", "quappy quap"
MONTE_CARLO_ERROR = Gap(mean=0.2, sd=0.15)
SKETCH = Gap(mean=1.2, sd=0.5)  # The mode of a scale lies below its mean.
INTRODUCTION = """\
The book's m16.5, on data simulated in the shape of the book's. `ulam` and NumPyro run to an effective sample size of
1,000. NumPyro differentiates through JAX's `odeint` at a tolerance of 1e-6, and starts from the true rates."""
TRUTH = {"bH": 0.54, "mH": 0.0048, "bL": 0.0044, "mL": 0.8, "H0": 190.0, "L0": 34.0}
TEXT = """
    Lynx ~ lognormal(log(pL*L), sigmaL)
    Hare ~ lognormal(log(pH*H), sigmaH)
    d(H)/d(Year) = H*(bH - mH*L)
    d(L)/d(Year) = L*(bL*H - mL)
    H(1900) = H0
    L(1900) = L0
    c(bH, mL) ~ half_normal(1, 0.5)
    c(mH, bL) ~ half_normal(0.05, 0.05)
    c(H0, L0) ~ lognormal(log(10), 1)
    c(pH, pL) ~ beta(40, 200)
    c(sigmaH, sigmaL) ~ exponential(1)
"""


def lynx_and_hare() -> Model:
    def rates(_: float, y: np.ndarray) -> list[float]:
        hares, lynxes = y
        return [hares * (TRUTH["bH"] - TRUTH["mH"] * lynxes), lynxes * (TRUTH["bL"] * hares - TRUTH["mL"])]

    years = np.arange(1900, 1921)
    animals = solve_ivp(rates, years[[0, -1]], [TRUTH["H0"], TRUTH["L0"]], t_eval=years, rtol=1e-9).y
    hare, lynx = np.random.default_rng(0).lognormal(np.log(animals / 6), 0.25)
    return Model(TEXT, pd.DataFrame({"Year": years, "Hare": hare, "Lynx": lynx}))


def _measure(fitter: Callable[[str, Any], qp.Posterior], model: Model) -> Measurement:
    with_quappy.warm_up(qp.quap)
    return measure(lambda: with_quappy.with_summary(fitter(model.text, model.data)), with_quappy.answer_of)


def rows(options: Options) -> list[Row]:
    numpyro = partial(with_numpyro.nuts, "lynx_and_hare", chains=2, warmup=500, dense_mass=True, start=TRUTH)
    contestants = [
        with_quappy.entry(partial(_measure, qp.ulam), ULAM),
        replace(with_quappy.entry(partial(_measure, qp.quap), QUAP), tolerance=SKETCH),
        *(numpyro(draws=draws) for draws in (750, 1500)),
    ]
    comparisons = [Comparison(3, ours=ULAM, with_compilation=True), Comparison(ours=ULAM), Comparison(ours=QUAP)]
    return [Row("m16.5", lynx_and_hare, contestants, comparisons, tolerance=MONTE_CARLO_ERROR, least_ess=1000)]


def run(options: Options) -> Report:
    return scoreboard(INTRODUCTION, rows, options)
