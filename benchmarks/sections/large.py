"""A million rows and more, hundreds of columns, thousands of labels."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from contestants import by_hand, with_estimators, with_quappy, with_scipy, with_statsmodels
from harness.answers import Answer, Gap
from harness.contest import Comparison, Contestant, Role, Row
from harness.markdown import Report
from harness.options import Options
from harness.scoreboard import scoreboard
from harness.timing import Measurement, timed
from workloads import regressions
from workloads.models import Model
from workloads.regressions import Regression, in_a_matrix, in_columns

import quappy as qp

MILLION = 10**6
INTRODUCTION = """\
quappy goes from text and a DataFrame, or a matrix, to the covariance; with 10,000 labels, to every element's sd. Peers
are handed the arrays that they prefer. statsmodels and SciPy give a covariance, and scikit-learn and glum do not. The
rival is the fastest setting of any peer that comes within 0.05 sd of quappy's answer. At 1e7 rows the answer is
checked against the simulation's true values, and the limit on memory is 1.5 times the data's size."""

TWICE_THE_FASTEST = Comparison(2)
QUAPPY = with_quappy.entry(with_quappy.first_fit)
SEPARATE = """
    y ~ normal(a[g] + b[g]*x, sigma[g])
    a[g] ~ normal(0, 2)
    b[g] ~ normal(0, 2)
    sigma[g] ~ exponential(1)
"""


def _regression_row(
    name: str, family: str, simulate: Callable[[str], Regression], *targets: Comparison, has_floor: bool = True
) -> Row:
    floor = [by_hand.REGRESSION] if has_floor else []
    contestants = [QUAPPY, *floor, *with_estimators.on_arrays(family), *with_statsmodels.on_arrays(family)]
    return Row(name, partial(simulate, family), contestants, [*targets, Comparison(rival=by_hand.NAME)])


def _scaling_row(name: str, family: str) -> Row:
    rows, predictors = 10 * MILLION, 10
    tenth = Contestant(
        "quappy at 1e6 rows", lambda _: with_quappy.first_fit(in_columns(family, MILLION)), role=Role.YARDSTICK
    )
    return Row(
        name,
        partial(in_columns, family, rows),
        [QUAPPY, tenth],
        [Comparison(1 / 12, tenth.name)],
        reference=Answer.of(regressions.coefficient_names(predictors), regressions.true_coefficients(predictors)),
        tolerance=Gap(mean=4, sd=None),
        memory_limit=1.5 * rows * (predictors + 1) * 8,
    )


def _separate_regressions(count: int, rows_each: int) -> Model:
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(count), rows_each)
    x, noise = rng.normal(size=(2, len(g)))
    a, b = rng.normal(size=(2, count))
    return Model(SEPARATE, pd.DataFrame({"g": g, "x": x, "y": a[g] + b[g] * x + noise}))


def _loop_of_refits(model: Model) -> Measurement:
    groups = [group for _, group in model.data.groupby("g")]
    fit = qp.quap(model.text.replace("[g]", ""), groups[0])
    return Measurement(timed(lambda: [fit.refit(group).coef for group in groups])[0])


def rows(options: Options) -> list[Row]:
    tall, wide = partial(in_columns, rows=MILLION), partial(in_a_matrix, rows=100_000, predictors=500)
    summary = with_quappy.entry(partial(with_quappy.first_fit, fitter=with_quappy.to_summary))
    return [
        _regression_row("Logistic, 1e6 x 10", "binomial", tall, TWICE_THE_FASTEST),
        _regression_row("Poisson, 1e6 x 10", "poisson", tall, TWICE_THE_FASTEST),
        _regression_row("Gamma-Poisson, 1e6 x 10", "gamma_poisson", tall, TWICE_THE_FASTEST, has_floor=False),
        _regression_row("Linear, 1e6 x 10", "normal", tall, Comparison(5, "statsmodels"), Comparison()),
        Row(
            "Nonlinear, 1e6 rows",
            partial(regressions.decay, MILLION),
            [QUAPPY, *with_scipy.CURVE_FITS],
            [TWICE_THE_FASTEST],
        ),
        _regression_row("Linear matrix, 1e5 x 500", "normal", wide, TWICE_THE_FASTEST),
        # A Hessian at every step is no floor at this width: gradient methods beat it.
        _regression_row("Logistic matrix, 1e5 x 500", "binomial", wide, TWICE_THE_FASTEST, has_floor=False),
        Row(
            "10,000 labels, 1e6 binary rows",
            partial(regressions.with_labels, MILLION, 10_000),
            [summary, by_hand.LABELLED, *with_estimators.on_labels()],
            [TWICE_THE_FASTEST, Comparison(rival=by_hand.NAME)],
        ),
        Row(
            "10,000 separate regressions of 30 rows",
            partial(_separate_regressions, 10_000, 30),
            [summary, Contestant("a loop of refit", _loop_of_refits, role=Role.YARDSTICK)],
            [Comparison(10, "a loop of refit")],
        ),
        _scaling_row("Logistic, 1e7 x 10", "binomial"),
        _scaling_row("Linear, 1e7 x 10", "normal"),
    ]


def run(options: Options) -> Report:
    return scoreboard(INTRODUCTION, rows, options)
