"""Multilevel models, against R's mixed-model packages and against MCMC."""

from functools import partial
from pathlib import Path

import pandas as pd
from contestants import with_numpyro, with_quappy
from contestants.with_r import mixed_model
from harness.answers import Answer, Gap
from harness.contest import Comparison, Row
from harness.machine import CORES
from harness.markdown import Report
from harness.options import Options
from harness.scoreboard import scoreboard
from workloads.cases import Case, cases_in
from workloads.models import Model
from workloads.regressions import GROUPED_TRUTH, grouped_trials

INTRODUCTION = """\
quappy goes from text to `precis`. lme4 and glmmTMB maximise a likelihood, so they agree with a posterior mean only
roughly; each is timed once, after a small fit. On the reference cases every answer is checked against the recorded
means and sds of a long MCMC run. NumPyro's first call compiles the model, and its warm calls only sample. At 1e6 rows
the answer is checked against the simulation's true values."""

QUAPPY = with_quappy.entry(partial(with_quappy.first_fit, fitter=with_quappy.to_summary))
AGAINST_LIKELIHOOD = Gap(mean=1, sd=None)


def _varying_intercepts(rows: int, groups: int) -> Model:
    text = """
        y ~ bernoulli(p)
        logit(p) = a[g] + b*x
        a[g] ~ normal(a_bar, sigma)
        c(a_bar, b) ~ normal(0, 1.5)
        sigma ~ exponential(1)
    """
    return Model(text, grouped_trials(rows, groups))


def _course_ratings(file: Path) -> Model:
    text = """
        y ~ normal(a + b*service + student[s] + lecturer[d], sigma)
        student[s] ~ normal(0, sigma_s)
        lecturer[d] ~ normal(0, sigma_d)
        c(a, b) ~ normal(0, 5)
        c(sigma, sigma_s, sigma_d) ~ exponential(1)
    """
    return Model(text, pd.read_csv(file))


def _logistic_row() -> Row:
    arguments, names = "y ~ x + (1 | g), data = d, family = binomial", list(GROUPED_TRUTH.index)
    tmb = f"glmmTMB({arguments}, control = glmmTMBControl(parallel = {{}}))"
    glmer = f"glmer({arguments}, control = glmerControl('nloptwrap', calc.derivs = FALSE), nAGQ = {{}})"
    contestants = [
        QUAPPY,
        *(mixed_model("glmmTMB", f"parallel = {n}", tmb.format(n), names) for n in sorted({1, CORES})),
        *(mixed_model("lme4", f"glmer, nAGQ = {n}", glmer.format(n), names) for n in (0, 1)),
    ]
    return Row(
        "Logistic, 1e5 rows, 5,000 groups",
        partial(_varying_intercepts, 100_000, 5_000),
        contestants,
        [Comparison(3, "glmmTMB"), Comparison(rival="lme4")],
        tolerance=AGAINST_LIKELIHOOD,
    )


def _million_row() -> Row:
    return Row(
        "Logistic, 1e6 rows, 50,000 groups",
        partial(_varying_intercepts, 1_000_000, 50_000),
        [QUAPPY],
        reference=Answer(GROUPED_TRUTH),
        tolerance=Gap(mean=4, sd=None),
        memory_limit=1.5e9,
    )


def _insteval_row(file: Path) -> Row:
    lmer = "lmer(y ~ service + (1 | s) + (1 | d), data = d, control = lmerControl('{}', calc.derivs = FALSE))"
    names = ["a", "b", "sigma_s", "sigma_d"]
    peers = [mixed_model("lme4", f"lmer, {method}", lmer.format(method), names) for method in ("nloptwrap", "bobyqa")]
    workload = partial(_course_ratings, file)
    return Row("InstEval, crossed", workload, [QUAPPY, *peers], [Comparison(2)], tolerance=AGAINST_LIKELIHOOD)


def _case_row(case: Case) -> Row:
    return Row(
        f"Case {case.name}",
        case.model,
        [QUAPPY, with_numpyro.nuts(case.name, chains=4, warmup=1000, draws=1000)],
        [Comparison(50, with_compilation=True), Comparison()],
        reference=case.reference("mean"),
        tolerance=Gap(mean=0.2, sd=0.15),
    )


def rows(options: Options) -> list[Row]:
    simulated = [_logistic_row(), _million_row()]
    if options.cases is None:
        return simulated
    cases = cases_in(options.cases / "multilevel")
    return [*simulated, _insteval_row(options.cases / "insteval.csv"), *map(_case_row, cases)]


def run(options: Options) -> Report:
    skipped = [] if options.cases else ["InstEval and the reference cases were skipped: they need `--cases`."]
    return scoreboard(INTRODUCTION, rows, options) + Report(skipped)
