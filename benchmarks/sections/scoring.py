"""Fit at night and score later: a million rows at once, and one row at a time."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from contestants import with_quappy
from harness.answers import Answer, Gap
from harness.contest import Comparison, Contestant, Role, Row
from harness.markdown import Report
from harness.options import Options
from harness.scoreboard import scoreboard
from harness.timing import Measurement, measure
from workloads.regressions import Regression, in_columns

import quappy as qp

FITTED_ROWS = 20_000
COMPARED_ROWS = 50
GROUPS = 50_000
INTRODUCTION = """\
Only `predict` is timed, on a fit to 20,000 rows. Both libraries give the mean and its 89% interval. quappy also reads
and checks a DataFrame, and gives the interval of a new outcome, which statsmodels does only for the linear model. With
50,000 groups, each call asks about a label that no earlier call did."""

GROUPED = """
y ~ normal(a + u[g] + b*x, sigma)
u[g] ~ normal(0, tau)
c(a, b) ~ normal(0, 10)
c(sigma, tau) ~ exponential(1)
"""
PLAIN = "y ~ normal(a + b*x, sigma); c(a, b) ~ normal(0, 10); sigma ~ exponential(1)"


@dataclass(frozen=True)
class Scoring:
    model: Regression
    new: pd.DataFrame


def _scoring(family: str, rows: int, predictors: int) -> Scoring:
    model = in_columns(family, FITTED_ROWS, predictors)
    columns = model.data.keys()[1:]
    return Scoring(model, pd.DataFrame(np.random.default_rng(1).normal(size=(rows, predictors)), columns=columns))


def _answer(table: pd.DataFrame, lower: str, upper: str) -> Answer:
    first = table.head(COMPARED_ROWS).reset_index(drop=True)
    return Answer(first["mean"], (first[upper] - first[lower]) / with_quappy.SDS_IN_INTERVAL)


def _with_quappy(work: Scoring) -> Measurement:
    fit = qp.quap(work.model.text, work.model.data)
    return measure(partial(qp.predict, fit, work.new), partial(_answer, lower="lower", upper="upper"))


def _with_statsmodels(work: Scoring) -> Measurement:
    import statsmodels.api as sm

    y, design = work.model.y.astype(float), work.model.design()
    family = {"normal": None, "binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}[work.model.family]
    result = (sm.OLS(y, design) if family is None else sm.GLM(y, design, family)).fit()
    new = np.column_stack([np.ones(len(work.new)), work.new])
    return measure(
        lambda: result.get_prediction(new).summary_frame(alpha=0.11),
        partial(_answer, lower="mean_ci_lower", upper="mean_ci_upper"),
    )


def _grouped() -> pd.DataFrame:
    rng = np.random.default_rng(2)
    g = np.arange(4 * GROUPS) % GROUPS
    x = rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "x": x, "y": rng.normal(size=GROUPS)[g] + x + rng.normal(size=len(g))})


def _one_row(text: str, data: pd.DataFrame) -> Measurement:
    fit = qp.quap(text, data)
    rows = iter(range(len(data)))

    def fresh() -> tuple[Any, ...]:
        return fit, data.iloc[[next(rows)]]

    return measure(qp.predict, fresh=fresh)


def rows(options: Options) -> list[Row]:
    contestants = [
        with_quappy.entry(_with_quappy),
        Contestant("statsmodels", _with_statsmodels, "get_prediction", needs="statsmodels"),
    ]
    batches = [
        ("Linear, 1e6 x 2", "normal", 10**6, 2),
        ("Linear, 1e6 x 10", "normal", 10**6, 10),
        ("Logistic, 1e6 x 2", "binomial", 10**6, 2),
        ("Logistic, 1e6 x 10", "binomial", 10**6, 10),
        ("Poisson, 8e5 x 2", "poisson", 800_000, 2),
    ]
    plain = Contestant("quappy without groups", partial(_one_row, PLAIN), role=Role.YARDSTICK)
    return [
        *(
            Row(name, partial(_scoring, *shape), contestants, [Comparison(1 / 2)], tolerance=Gap(mean=0.05, sd=0.02))
            for name, *shape in batches
        ),
        Row(
            "One row, 50,000 groups",
            _grouped,
            [with_quappy.entry(partial(_one_row, GROUPED)), plain],
            [Comparison(1 / 3, plain.name)],
        ),
    ]


def run(options: Options) -> Report:
    return scoreboard(INTRODUCTION, rows, options)
