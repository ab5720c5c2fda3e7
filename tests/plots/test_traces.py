from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quappy as qp
from quappy.approximations.chains import Chains
from quappy.fit.result import Result


def sampled(text, trace, ess, data=None):
    diverging = np.zeros(trace.shape[1:], bool)
    diverging[1, 6] = True
    chains = Chains(trace, diverging, np.ones(len(ess)), np.array(ess, float))
    return replace(qp.prior(text, data), result=Result("sampled", chains))


@pytest.fixture(scope="module")
def stuck():
    """The first of six chains lies above all the others."""
    trace = np.random.default_rng(0).normal(size=(1, 6, 120))
    trace[0, 0] += 100
    return sampled("a ~ normal(0, 1); twice = 2*a", trace, [7, 7])


def test_every_chain_and_divergence_is_drawn(stuck):
    element, derived = qp.traceplot(stuck).axes
    trace = stuck.chains(1)[0]
    others, ticks = element.collections
    assert_array_equal([line.get_ydata() for line in element.lines], trace[:4])
    assert_array_equal([path[:, 1] for path in others.get_segments()], trace[4:])
    assert [path[0, 0] for path in ticks.get_segments()] == [7]
    assert_array_equal(derived.lines[0].get_ydata(), 2 * trace[0])
    assert (derived.get_title("left"), derived.get_title("right")) == ("twice", "ess 7, R-hat 1.00")


def test_a_stuck_chain_holds_the_top_ranks(stuck):
    (ax,) = qp.trankplot(stuck, pars="a").axes
    assert_allclose(ax.lines[0].get_ydata()[::2], [0, 0, 0, 0, 0, 6])


def test_of_many_elements_the_slowest_are_shown():
    trace = np.random.default_rng(0).normal(size=(14, 2, 10))
    posterior = sampled("y ~ normal(a[g], 1); a ~ normal(0, 1)", trace, range(14, 0, -1), {"g": range(14)})
    assert [ax.get_title("left") for ax in qp.traceplot(posterior).axes] == [f"a[{g}]" for g in range(2, 14)]


def test_a_posterior_without_chains_says_so(line):
    with pytest.raises(qp.QuappyError, match=r"has none\. Its method is 'laplace'"):
        qp.trankplot(line)


def test_an_importance_sampled_fit_gets_chains():
    fit = qp.ulam("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6}, ess=200)
    figure = qp.traceplot(fit)
    assert fit.method == "refined"
    assert "run for this plot" in figure.get_supxlabel()
    assert np.mean([line.get_ydata() for line in figure.axes[0].lines]) == pytest.approx(7 / 11, abs=0.05)
