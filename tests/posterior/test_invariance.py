"""What must not change the answer."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import quappy as qp

OUTCOMES = {
    "y ~ normal(eta, s); s ~ exponential(1)": lambda rng, eta: rng.normal(eta),
    "y ~ student_t(4, eta, s); s ~ exponential(1)": lambda rng, eta: eta + rng.standard_t(4, len(eta)),
    "y ~ poisson(exp(eta))": lambda rng, eta: rng.poisson(np.exp(eta)),
    "y ~ binomial(8, pnorm(eta))": lambda rng, eta: rng.binomial(8, 1 / (1 + np.exp(-eta))),
    "y ~ gamma2(exp(eta), s); s ~ exponential(1)": lambda rng, eta: rng.gamma(2 * np.exp(eta), 0.5),
}


@st.composite
def regressions(draw):
    outcome, rng = draw(st.sampled_from(list(OUTCOMES))), np.random.default_rng(draw(st.integers(0, 10_000)))
    x, g = rng.normal(size=45), np.arange(45) % 3
    data = pd.DataFrame({"x": x, "g": g, "y": OUTCOMES[outcome](rng, 0.3 * g + 0.5 * x)})
    return [*outcome.split("; "), "eta = a[g] + b*x", "a ~ normal(0, 2)", "b ~ flat()"], data


def summary(lines, data):
    return qp.precis(qp.quap("\n".join(lines), data))[["mean", "sd"]].sort_index()


def assert_same(first, second):
    assert_allclose((first.to_numpy() - second.to_numpy()) / first[["sd"]].to_numpy(), 0, atol=1e-4)


@settings(max_examples=10)
@given(regressions(), st.randoms())
def test_order_of_rows_and_lines(case, random):
    lines, data = case
    shuffled = data.iloc[random.sample(range(45), 45)]
    assert_same(summary(lines, data), summary(random.sample(lines, len(lines)), shuffled))


@settings(max_examples=10)
@given(regressions(), st.permutations(["u", "v", "w"]))
def test_labels(case, labels):
    lines, data = case
    renamed = summary(lines, data.assign(g=np.array(labels)[data.g]))
    names = {f"a[{label}]": f"a[{number}]" for number, label in enumerate(labels)}
    assert_same(summary(lines, data), renamed.rename(names).sort_index())


@settings(max_examples=10)
@given(regressions(), st.integers(-9, 9))
def test_units(case, power):
    lines, data = case
    rescaled = summary(lines, data.assign(x=data.x * 10.0**power))
    rescaled.loc["b"] *= 10.0**power
    assert_same(summary(lines, data), rescaled)


@settings(max_examples=10)
@given(regressions())
def test_inlining_a_definition(case):
    lines, data = case
    inlined = [line.replace("eta", "(a[g] + b*x)") for line in lines if not line.startswith("eta")]
    assert_same(summary(lines, data), summary(inlined, data))
