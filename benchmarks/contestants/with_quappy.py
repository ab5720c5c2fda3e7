"""quappy, called as a user would call it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from harness.answers import Answer
from harness.contest import Contestant, Role
from harness.timing import Measurement, measure
from workloads.book import warm_ups
from workloads.models import Model, original, renamed

import quappy as qp

Fitter = Callable[[str, Any], qp.Posterior]
SDS_IN_INTERVAL = 2 * 1.598  # The central 89% of a normal distribution.


def entry(measure: Callable[[Any], Measurement], name: str = "quappy", setting: str = "") -> Contestant:
    return Contestant(name, measure, setting, Role.QUAPPY)


def answer_of(posterior: qp.Posterior) -> Answer:
    table = qp.precis(posterior).rename(index=original)
    ess = table["ess"].min() if "ess" in table else getattr(posterior, "ess", None)
    return Answer(table["mean"], table["sd"], ess)


def with_covariance(fit: qp.Posterior) -> qp.Posterior:
    _ = fit.vcov  # It is built on first use.
    return fit


def with_summary(fit: qp.Posterior) -> qp.Posterior:
    qp.precis(fit)
    return fit


def to_covariance(text: str, data: Any) -> qp.Posterior:
    return with_covariance(qp.quap(text, data))


def to_summary(text: str, data: Any) -> qp.Posterior:
    """For models with so many elements that nobody wants their dense covariance."""
    return with_summary(qp.quap(text, data))


def warm_up(fitter: Fitter) -> None:
    for model in warm_ups():
        fitter(model.text, model.data)


def first_fit(model: Model, fitter: Fitter = to_covariance) -> Measurement:
    """Every call meets a model that the process has never seen."""
    warm_up(fitter)
    return measure(fitter, answer_of, fresh=lambda: renamed(model.text, model.data))


def refit(model: Model) -> Measurement:
    fit = qp.quap(model.text, model.data)
    return measure(lambda: with_covariance(fit.refit(model.data)), answer_of)


def predict_one_row(model: Model) -> Measurement:
    def read(prediction: pd.DataFrame) -> Answer:
        mean, lower, upper = prediction.iloc[0][["mean", "lower", "upper"]]
        return Answer.of(["prediction"], [mean], np.square([[(upper - lower) / SDS_IN_INTERVAL]]))

    fit, row = qp.quap(model.text, model.data), model.data.head(1)
    return measure(lambda: qp.predict(fit, row), read)
