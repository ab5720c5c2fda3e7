import numpy as np
import pytest
from numpy.testing import assert_array_equal

import quappy as qp
from quappy.data.source import Source
from quappy.model.model import bind, parse, rebind

DATA = {"y": [1, 3, 2, 7], "x": [1.0, 2, 3, 6], "g": list("aabb"), "u": [2, 2, 5, 5], "site": "north"}


def test_a_model_is_bound_again_from_its_facts():
    text = """
        y ~ poisson(x*rate); x ~ normal(a[g] + b*standardize(y) + b*(site == "north"), 1)
        a[g] ~ normal(b*u, 1); c(b, rate) ~ normal(0, 1)
    """
    model, _ = bind(parse(text), Source(DATA))
    bare = model.without_rows()
    again = rebind(parse(text), bare.table, bare.learned.facts)
    assert not again.has_rows
    assert again.layout.names == ["a[a]", "a[b]", "b", "rate"]
    assert_array_equal(again.constraints.lower, [-np.inf, -np.inf, -np.inf, 0])
    assert sorted(again.learned.frozen.values()) == pytest.approx([np.std(DATA["y"], ddof=1), 3.25])
    assert_array_equal(next(p for p in again.priors if p.density.names == ("a",)).reader.table.numbers["u"], [2, 5])
    assert again.as_given("site") == "north"


@pytest.mark.parametrize("prior_only", [False, True])
def test_a_model_may_be_priors_alone(prior_only):
    text = parse("v ~ normal(0, s); x ~ normal(0, exp(v))")
    model, _ = bind(text, Source({}, {"s": 3}), prior_only=prior_only, needs_likelihood=False)
    assert model.layout.names == ["v", "x"]


def test_a_misspelt_outcome_is_not_taken_for_a_parameter():
    with pytest.raises(qp.ModelError, match="Did you mean the column 'height'"):
        bind(parse("hieght ~ normal(mu, 1); mu ~ flat()"), Source({"height": [1, 2]}), needs_likelihood=False)
