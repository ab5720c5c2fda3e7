import pytest

import quappy as qp
from quappy import limits
from quappy.graph.node import walk
from quappy.language.checker import check
from quappy.syntax.parser import parse_model

DATA = {"y": [1.0, 3.0], "x": [1.0, 2.0], "g": ["u", "v"]}
NESTINGS = {
    "brackets": lambda depth: "(" * depth + "a" + ")" * depth,
    "calls": lambda depth: "I(" * depth + "a" + ")" * depth,
    "summaries": lambda depth: "a*" + "mean(" * depth + "x" + ")" * depth,
    "signs": lambda depth: "+" * depth + "a",
    "powers": lambda depth: "a" + "^1" * depth,
    "conditions": lambda depth: "a*(x" + " | x" * depth + ")",
}


def fit(mean, more=""):
    return qp.quap(f"y ~ normal({mean}, 1); a ~ normal(0, 1e4); {more}", DATA)


def test_long_text_is_refused_before_it_is_read():
    with pytest.raises(qp.ModelError, match=r"(?s)the limit is 500,000.*X @ w"):
        fit("a", "$" * limits.TEXT_CHARACTERS)


def test_text_up_to_the_limit_is_read():
    assert fit("a", "#" * (limits.TEXT_CHARACTERS - 100)).coef["a"] == pytest.approx(2)


@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting_up_to_the_limit_fits(kind):
    assert list(fit(NESTINGS[kind](limits.NESTING - 5)).coef.index) == ["a"]


@pytest.mark.parametrize("depth", [limits.NESTING + 1, 3000])
@pytest.mark.parametrize("kind", NESTINGS)
def test_deeper_nesting_is_refused_in_a_short_message(kind, depth):
    with pytest.raises(qp.ModelError, match=r"(?s)nested more than 100 levels.*definitions") as caught:
        fit(NESTINGS[kind](depth))
    assert len(str(caught.value)) < 500


def doubling(levels):
    """Written out, d0 would have 2^levels terms."""
    return "\n".join([*(f"d{i} = (d{i + 1} + d{i + 1})/2" for i in range(levels)), f"d{levels} = a"])


def test_definitions_that_double_stay_linear():
    spec = check(parse_model("y ~ normal(d0, 1); a ~ flat();" + doubling(1500)), {"y": "rows"})
    assert len(walk(spec.likelihoods[0].nodes)) < 3 * 1500
    assert fit("d0", doubling(200)).coef["a"] == pytest.approx(2)


def test_indexed_definitions_that_double_stay_small():
    levels = "\n".join(f'd{i}[j] = (d{i + 1}[j] + d{i + 1}["u"])/2' for i in range(30))
    assert list(fit("d0[g]", levels + "\nd30[j] = a[j]").coef.index) == ["a[u]", "a[v]"]


def test_the_expansion_of_indexed_definitions_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "GRAPH_NODES", 200)
    levels = "\n".join(f'd{i}[j] = d{i + 1}[j]*d{i + 1}["u"]' for i in range(30))
    with pytest.raises(qp.ModelError, match="expand to more than 200 operations"):
        fit("d0[g]", levels + "\nd30[j] = a[j]")


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (f"g ~ categorical(softmax(a{', 0' * limits.CATEGORIES}))", "from 2 to 200 categories"),
        (f"y ~ normal(bspline(x, knots={limits.SPLINE_KNOTS + 1}) @ a, 1)", "from 2 to 2,000"),
        ("y ~ normal(bspline(x, knots=1e30) @ a, 1)", "from 2 to 2,000"),
        (
            f"c({', '.join(f'b{i}' for i in range(limits.CORRELATED_EFFECTS + 1))})[g] ~ multi_normal(a, 0, 1)",
            "from 2 to 32 names",
        ),
        (
            f"y ~ normal({' + '.join(f'exp(a*x + b[{i}])' for i in range(limits.NONLINEAR_PARTS + 1))}, 1); b ~ flat()",
            "the limit is 200",
        ),
    ],
    ids=["categories", "knots", "huge knots", "correlated effects", "nonlinear parts"],
)
def test_counts_in_the_text_are_limited(model, complaint):
    with pytest.raises(qp.ModelError, match=complaint):
        qp.quap(model + "; a ~ normal(0, 1)", DATA)


def test_reductions_cannot_nest_without_end():
    chain = "".join(f"d{k + 1} = sum(a*d{k}) + max(a*d{k}); " for k in range(400))
    with pytest.raises(qp.ModelError, match="nested more than 10 deep"):
        qp.quap(f"y ~ normal(a[y], 1); a ~ normal(0, 1); {chain} d0 = 1", {"y": [1, 2]})
