import re
from pathlib import Path

import numpy as np
import pytest

import quappy as qp

DATA = {
    "y": [1.2, 0.4, 2.2, 1.9],
    "x": [1, 2, 3, 4],
    "k": [0, 1, 1, 0],
    "g": ["u", "u", "v", "v"],
    "h": [1, 2, 1, 2],
    "height": [150, 160, 170, 165],
    "weight": [50, 60, 70, 65],
    "body mass": [1, 2, 3, 4],
    "X": np.eye(4, 2),
}
CORPUS = Path(__file__).with_name("bad_models.txt").read_text(encoding="utf-8")
CASES = [
    pytest.param(*body.strip().split("\n---\n"), id=title)
    for title, body in (case.split("\n", 1) for case in re.split(r"(?m)^=== ", CORPUS)[1:])
]


@pytest.mark.parametrize(("model", "message"), CASES)
def test_the_whole_message(model, message):
    with pytest.raises(qp.QuappyError) as caught:
        qp.quap(model, DATA)
    assert f"{type(caught.value).__name__}: {caught.value}" == message


def test_no_data():
    with pytest.raises(qp.ModelError, match=r"(?s)There is no data.*qp\.prior"):
        qp.quap("y ~ normal(mu, 1); mu ~ normal(0, 1)", {})
