import contextlib
import re

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from numerical import assert_derivatives, compiled

from quappy.data.source import Source
from quappy.distributions import FAMILIES
from quappy.errors import QuappyError
from quappy.graph import node as graph
from quappy.language.calls import FUNCTIONS
from quappy.language.leaves import Column, Element
from quappy.language.lowering import Lowering
from quappy.language.spec import Scope
from quappy.model.model import bind, parse
from quappy.syntax.parser import parse_expression

DATA = {"y": [0.3, 1.2, 2.0], "x": [1, 2, 3], "g": ["u", "v", "u"], "X": np.eye(3, 2), "n": 4}
MODELS = [
    "y ~ normal(mu, s)\nmu = a[g] + b*standardize(x)\nc(a, b) ~ normal(0, 1)\ns ~ exponential(1)",
    "alist(x ~ dbinom(n, p), logit(p) <- X %*% b, b ~ dnorm(0, 1))",
    'x ~ ordered_logistic(b*(g == "u"), a); c(a, b) ~ normal(0, 1)',
    "y ~ normal(a[g] + b[g]*x, 1); c(a, b)[g] ~ multi_normal(0, p, s); p ~ lkj_corr(2); s ~ exponential(1)",
]
NAMES = st.sampled_from([*DATA, "a", "b", "s", "p", "mu", "0", "1", "0.5", "1e999", '"u"', "a[g]", "b[1]", "c(a, b)"])
PIECES = (
    NAMES | st.sampled_from([*"()[],;~=+-*/^@!&|<\n#`'", "<-", "==", ""]) | st.sampled_from([*FUNCTIONS, *FAMILIES])
)


def read(text, prior_only=False):
    """Any exception but quappy's own fails the test."""
    with contextlib.suppress(QuappyError), np.errstate(all="ignore"):
        bind(parse(text), Source(DATA), prior_only=prior_only)


@given(st.text() | st.lists(PIECES).map(" ".join))
def test_any_text_gives_a_model_or_a_clear_error(text):
    read(text)


@given(st.sampled_from(MODELS), st.lists(st.tuples(st.integers(0, 99), NAMES | PIECES), max_size=3), st.booleans())
def test_any_slip_gives_a_model_or_a_clear_error(model, slips, prior_only):
    parts = re.split(r"(\w+)", model)
    for position, piece in slips:
        parts[position % len(parts)] = piece
    read("".join(parts), prior_only)


# Each form is smooth and defined for any real operands, so that differences can be trusted.
FORMS = [
    *(f"({{0}} {operator} {{1}})" for operator in "+-*"),
    *(f"{name}({{0}})" for name in ["exp", "expm1", "sin", "cos", "tanh", "inv_logit", "pnorm", "-"]),
    *(f"{name}(2 + sin({{0}}))" for name in ["log", "log2", "log10", "log1p", "sqrt", "lgamma", "abs"]),
    "({0}/(1 + {1}^2))",
    "({0}^3)",
    "((2 + cos({0}))^{1})",
    "(x^{0})",
    "tan(tanh({0}))",
    "logit(pnorm({0}))",
    "log(inv_logit({0}))",
    "pmax(tanh({0}), 2 + sin({1}))",
    "pmin(tanh({0}), 2 + sin({1}))",
    "ifelse(x > 1, {0}, {1})",
    "ifelse(x < 1, {0}, {1})",
]
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "(a*b)", "(a - x)", "x", "2"]),
    lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
    max_leaves=8,
)
COORDINATES = st.floats(-1.5, 1.5)


@given(EXPRESSIONS, COORDINATES, COORDINATES)
def test_derivatives_of_any_expression(text, a, b):
    tree = parse_expression(text)
    node = Lowering(Scope({"x": "rows"}, dict.fromkeys("ab", tree.span))).node(tree)
    variables, known = [graph.variable(Element(name)) for name in "ab"], {graph.given(Column("x")): 1.3}
    assume(all(abs(compiled(part, variables, known)(a, b)) < 30 for part in graph.walk([node])))
    assert_derivatives(node, variables, [(a, b)], known=known, steps=lambda _: (1e-4, 1e-4), noise=1e-12)
