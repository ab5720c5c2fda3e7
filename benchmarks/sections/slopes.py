"""Many correlated slopes, against lme4."""

from functools import partial

import numpy as np
import pandas as pd
from contestants import with_quappy
from contestants.with_r import mixed_model
from harness.answers import Gap
from harness.contest import Comparison, Row
from harness.markdown import Report
from harness.options import Options
from harness.scoreboard import scoreboard
from workloads.models import Model

INTRODUCTION = """\
A linear model of 3,000 rows, in which the intercept and every slope vary by group and are correlated. quappy goes from
text to `precis`, and lmer maximises the restricted likelihood. The population means and sds are compared."""

QUAPPY = with_quappy.entry(partial(with_quappy.first_fit, fitter=with_quappy.to_summary))
ROWS = 3000


def _workload(effects: int, groups: int) -> Model:
    rng = np.random.default_rng(0)
    group = np.arange(ROWS) % groups
    design = np.column_stack([np.ones(ROWS), rng.normal(size=(ROWS, effects - 1))])
    slopes = rng.multivariate_normal(np.ones(effects), 0.2 * np.eye(effects) + 0.1, groups)
    data = pd.DataFrame(design, columns=[f"x{k}" for k in range(effects)])
    data = data.assign(g=group, y=np.vecdot(slopes[group], design) + rng.normal(size=ROWS))
    means = ", ".join(f"m{k}" for k in range(effects))
    text = f"""
        y ~ normal(b0[g] + {" + ".join(f"b{k}[g]*x{k}" for k in range(1, effects))}, sigma)
        c({", ".join(f"b{k}" for k in range(effects))})[g] ~ multi_normal(c({means}), Rho, tau)
        c({means}) ~ normal(0, 5)
        c(tau, sigma) ~ exponential(1)
        Rho ~ lkj_corr(2)
    """
    return Model(text, data)


def _row(effects: int, groups: int) -> Row:
    terms = " + ".join(f"x{k}" for k in range(1, effects))
    call = f"lmer(y ~ {terms} + ({terms} | g), data = d, control = lmerControl(calc.derivs = FALSE))"
    lmer = mixed_model(
        "lme4", "lmer", call, [*(f"m{k}" for k in range(effects)), *(f"tau[{k + 1}]" for k in range(effects))]
    )
    return Row(
        f"{effects} effects, {groups} groups",
        partial(_workload, effects, groups),
        [QUAPPY, lmer],
        [Comparison(1)],
        tolerance=Gap(mean=1, sd=None),
    )


def rows(options: Options) -> list[Row]:
    return [_row(3, 100), _row(4, 100), _row(6, 100), _row(3, 30)]


def run(options: Options) -> Report:
    return scoreboard(INTRODUCTION, rows, options)
