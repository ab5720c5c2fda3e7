import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fixtures.record import numbers_of
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import quappy as qp

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.glob("version_*/*.quap")), ids=lambda file: str(file.relative_to(FIXTURES))
)
def test_a_file_opens_with_its_recorded_numbers(file, reopened):
    recorded = json.loads(file.with_suffix(".json").read_bytes())
    for x in (qp.load(file), reopened(qp.load(file), data="index" in recorded)):
        found = numbers_of(x, has_rows="index" in recorded)
        assert (found["method"], found.get("index")) == (recorded["method"], recorded.get("index"))
        assert_frame_equal(pd.DataFrame(**found["precis"]), pd.DataFrame(**recorded["precis"]), atol=1e-3)
        assert_allclose([*found["link"], found["log_evidence"]], [*recorded["link"], recorded["log_evidence"]])
    assert_allclose(qp.extract_samples(x)[x.coef.index].std(), np.diag(x.vcov) ** 0.5, rtol=0.1)
