import tracemalloc

import numpy as np
import pandas as pd
import pytest
from fixtures.zoo import data, fitted
from numpy.testing import assert_allclose

import quappy as qp


def test_it_is_the_mean_of_the_outcome_and_not_the_link():
    fit = qp.quap("t ~ lognormal(a + b*x, s); c(a, b) ~ normal(0, 1); s ~ exponential(1)", data())
    assert_allclose(qp.expected(fit), np.exp(qp.link(fit) + qp.draws(fit, "s^2/2", 1000)[:, None]))


def test_averages_are_those_of_the_rows():
    fit, rows = fitted("counts"), pd.concat([data()] * 3).astype({"colour": "category"})
    each = qp.link(fit, rows)
    assert_allclose(qp.expected(fit, rows, average=True), each.mean(axis=1))
    by_colour = qp.expected(fit, rows[rows.colour != "green"], average="colour")
    assert list(by_colour.columns) == ["blue", "red"]
    assert_allclose(by_colour["red"], each[:, rows.colour == "red"].mean(axis=1))
    assert_allclose(qp.expected(fit, average="g")["c"], each[:, rows.g == "c"].mean(axis=1))


def test_the_noise_of_a_mediator_averages_out_and_cancels_in_a_contrast():
    fit = fitted("mediated")
    low, high = (qp.expected(fit, {"x": np.full(2000, x)}, average=True, n=200) for x in (0, 1))
    assert_allclose(low, qp.draws(fit, "a", 200), atol=0.12)
    assert_allclose(high - low, qp.draws(fit, "b*c", 200))


def test_without_trials_it_is_the_probability():
    fit, new = fitted("shares"), {"x": [0, 1]}
    assert_allclose(qp.expected(fit, new), qp.link(fit, new))
    assert_allclose(qp.expected(fit, new | {"n": 8}), 8 * qp.link(fit, new))
    assert_allclose(qp.predict(fit, new)["mean"], qp.link(fit, new).mean(axis=0), rtol=0.02)


@pytest.mark.parametrize(("average", "message"), [(["g"], "True, False or"), ("colour", "has not kept it")])
def test_refusals(average, message):
    with pytest.raises(qp.QuappyError, match=message):
        qp.expected(fitted("counts"), average=average)


def test_an_average_takes_no_memory_for_draws_by_rows():
    fit, new = fitted("line"), {"x": np.linspace(0, 1, 10_000), "part": np.arange(10_000) % 3}
    tracemalloc.start()
    try:
        qp.expected(fit, new, average="part")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10_000 * 1000 * 8 / 4
