import numpy as np
from numpy.testing import assert_allclose
from scipy import special

from quappy.graph.codegen import generate
from quappy.graph.functions import expit, softplus
from quappy.graph.logits import with_shared_odds
from quappy.graph.node import variable, walk

X = variable("x")
OUTPUTS = [softplus(X), softplus(-X), expit(X), expit(-X), expit(2 * X)]


def test_shared_odds_keep_every_digit_in_both_tails():
    x = np.array([-np.inf, -800, -300, -40, -1, -1e-20, 0, 1e-20, 1, 40, 300, 800, np.inf, np.nan])
    expected = [-special.log_expit(-x), -special.log_expit(x), *special.expit([x, -x, 2 * x])]
    with np.errstate(over="ignore"):
        assert_allclose(generate(OUTPUTS, [], [X])()(x), expected, rtol=1e-14)


def test_one_exponential_serves_a_logit_and_its_negative():
    operations = [node.op for node in walk(with_shared_odds(OUTPUTS))]
    assert (operations.count("lesser_odds"), operations.count("expit"), operations.count("softplus")) == (1, 1, 0)
