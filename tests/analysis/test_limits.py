import tracemalloc

import numpy as np
import pytest
from fixtures.zoo import fitted

import quappy as qp

MANY = {"x": np.zeros(100_000), "y": 0, "rating": 1}


def crossed(labels):
    model = "y ~ normal(pair[g, h], 1); pair[g, h] = a[g] + b[h]; c(a, b) ~ normal(0, 1)"
    return qp.prior(model, {"g": range(labels), "h": range(labels)})


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: qp.link(fitted("line"), MANY, n=10_000), "predict"),
        (lambda: qp.link(fitted("line"), MANY, post={"a": np.ones(10_000), "b": 1}), "predict"),
        (lambda: qp.sim(fitted("line"), MANY, n=10_000), "predict"),
        (lambda: qp.probs(fitted("ordered"), MANY), "predict"),
        (lambda: qp.log_lik(fitted("line"), MANY, n=10_000), "lppd"),
        (lambda: qp.predict(fitted("ordered"), n=1e12), "fewer draws"),
        (lambda: qp.WAIC(fitted("line"), n=10**400), "fewer draws"),
        (lambda: qp.extract_samples(fitted("line"), 1e12), "pars="),
        (lambda: qp.draws(fitted("line"), "mu", 1e7), "fewer draws"),
        (lambda: qp.ensemble({"line": fitted("line")}, n=1e12), "fewer draws"),
        (lambda: qp.ensemble({"line": fitted("line")}, MANY, n=10_000), "fewer draws or rows"),
        (lambda: qp.extract_samples(crossed(3000), 1), "Leave it out with pars="),
        (lambda: qp.draws(crossed(3000), "pair", 1), "single elements"),
    ],
)
def test_too_large_a_result_is_refused_before_it_is_allocated(call, remedy):
    tracemalloc.start()
    try:
        with pytest.raises(qp.QuappyError, match=f"the limit is .*\n(.|\n)*{remedy}"):
            call()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5e7


def test_a_huge_derived_quantity_costs_nothing_until_it_is_asked_for():
    assert qp.extract_samples(crossed(3000), 2, pars="a").shape == (2, 3000)
