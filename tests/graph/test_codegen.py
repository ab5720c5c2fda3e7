import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from quappy.graph import functions as fn
from quappy.graph.codegen import generate, source_of
from quappy.graph.node import add, constant, given, variable
from quappy.graph.primitives import PRIMITIVES

X, Y, DATA = variable("x"), variable("y"), given("data")


def test_source_holds_only_generated_names():
    column, parameter = given("x'); raise SystemExit #"), variable("secret_name")
    source = source_of([fn.exp(parameter * fn.log(column)) - 2.5, constant(np.inf)], [column], [parameter])
    words = set(re.findall(r"[A-Za-z_]\w*", source)) - {"def", "bind", "run", "return", "float64", "inf", *PRIMITIVES}
    assert all(re.fullmatch(r"[dxt]\d+", word) for word in words)
    assert not set(source) & set("'\"#;")


def test_work_on_data_alone_is_done_once(monkeypatch):
    calls = []
    monkeypatch.setitem(PRIMITIVES, "log", lambda x: calls.append(x) or np.log(x))
    run = generate([X * fn.log(DATA)], [DATA], [X])(np.e)
    assert (run(2.0), run(3.0), len(calls)) == ((2,), (3,), 1)


def test_draws_broadcast_against_rows_and_inputs_are_not_changed():
    draws, rows = np.array([[1.0], [2.0]]), np.array([10.0, 20.0, 30.0])
    (result,) = generate([X + DATA + X * DATA], [DATA], [X])(rows)(draws)
    assert result.tolist() == [[21, 41, 61], [32, 62, 92]]
    assert (draws.tolist(), rows.tolist()) == ([[1], [2]], [10, 20, 30])


def test_reused_names_never_overwrite_a_value_still_needed():
    shared = fn.exp(X)
    outputs = [shared, -shared, Y - shared, -Y - shared, fn.tanh(shared * Y) / (shared + Y), X, constant(-2)]
    x, y = 0.3, 1.7
    e = np.exp(x)
    assert_allclose(generate(outputs, [], [X, Y])()(x, y), [e, -e, y - e, -y - e, np.tanh(e * y) / (e + y), x, -2])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sum_of_thousands_of_terms(sign):
    total = add(*(sign * (k * X) for k in range(1, 3001)))
    assert generate([total], [], [X])()(2.0) == (sign * 3000 * 3001,)
