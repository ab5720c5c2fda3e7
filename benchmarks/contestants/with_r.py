"""R: lme4, glmmTMB and survival in an Rscript of their own, and the times on record for rethinking."""

import subprocess
from collections.abc import Sequence
from functools import partial
from math import isnan
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.answers import Answer
from harness.contest import Contestant
from harness.timing import Measurement
from workloads.models import Model

SCRIPT = Path(__file__).with_name("mixed_model.R")
RECORDED = "R's rethinking (recorded in a separate run)"


def mixed_model(package: str, setting: str, call: str, names: Sequence[str]) -> Contestant:
    """`names` are quappy's for the fixed effects, and then for each factor's sd, the factor with most labels first."""
    return Contestant(package, partial(_measure, package, call, names), setting, needs=f"R:{package}")


def survival_model(call: str, names: Sequence[str]) -> Contestant:
    """`names` are quappy's for the coefficients, and then for the shape."""
    return Contestant("survreg", partial(_measure, "survival", call, names), needs="R:survival")


def recorded(milliseconds: float) -> Contestant:
    return Contestant(RECORDED, lambda _: Measurement(milliseconds / 1000))


def _measure(package: str, call: str, names: Sequence[str], model: Model) -> Measurement:
    with TemporaryDirectory() as folder:
        file = Path(folder) / "data.csv"
        model.data.to_csv(file, index=False)
        output = subprocess.check_output(["Rscript", SCRIPT, package, file, call], text=True)
    seconds, memory, *estimates = map(float, output.split())
    return Measurement(seconds, memory=None if isnan(memory) else int(memory), answer=Answer.of(names, estimates))
