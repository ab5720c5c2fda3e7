import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fixtures.record import numbers_of
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import quappy as qp
from quappy.approximations.approximation import Approximation
from quappy.storage.archive import VERSION
from quappy.transforms.joint import JOINT_TRANSFORMS

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.glob("version_*/*.quap")), ids=lambda file: str(file.relative_to(FIXTURES))
)
def test_a_file_opens_with_its_recorded_numbers(file, reopened):
    recorded = json.loads(file.with_suffix(".json").read_bytes())
    for x in (qp.load(file), reopened(qp.load(file), data="index" in recorded)):
        found = numbers_of(x, has_rows="index" in recorded)
        assert found.keys() == recorded.keys()
        for key, expected in recorded.items():
            if key == "precis":
                assert_frame_equal(pd.DataFrame(**found[key]), pd.DataFrame(**expected), atol=1e-3)
            elif key in ("link", "log_evidence"):
                assert_allclose(found[key], expected, rtol=1e-6)
            else:
                assert found[key] == expected
    assert_allclose(qp.extract_samples(x, 2000)[x.coef.index].std(), np.diag(x.vcov) ** 0.5, rtol=0.1)


def test_every_kind_of_approximation_and_transform_has_a_file():
    saved = [qp.load(file) for file in FIXTURES.glob(f"version_{VERSION}/*.quap")]
    assert {x.approximation.kind for x in saved} == {kind.kind for kind in Approximation.__subclasses__()}
    assert {each.kind for x in saved for each in x.model.constraints.all_joint} == JOINT_TRANSFORMS.keys()
