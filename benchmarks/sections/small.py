"""Models of a few rows, where the time goes on reading and compiling them, and the cost of the import."""

import compileall
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from contestants import by_hand, with_numpyro, with_pymc, with_quappy, with_statsmodels
from harness.contest import Comparison, Contestant, Role, Row
from harness.markdown import Report
from harness.options import Options
from harness.scoreboard import scoreboard
from harness.timing import Measurement, measure
from workloads import book
from workloads.models import Model
from workloads.regressions import Regression

import quappy as qp

INTRODUCTION = """\
A first fit runs from text to covariance in a warm process, under parameter and column names that are new at every
call, for statsmodels too. PyMC and NumPyro build and compile their model at every call. statsmodels has no priors, so
it agrees only roughly. The import row times a whole interpreter, and fails if matplotlib or scipy.stats is loaded."""

COMPILED = "NumPyro, compiled"
DEPENDENCIES = "import numpy, pandas, lark, scipy.special, scipy.linalg"
IMPORT_AND_FIT = """
import sys
import quappy
quappy.quap({text!r}, {data!r}).vcov
loaded = {{"matplotlib", "scipy.stats"}} & set(sys.modules)
assert not loaded, f"a fit loaded {{loaded}}"
"""


def _time_script(script: str) -> Measurement:
    measurement = measure(partial(subprocess.check_call, [sys.executable, "-c", script]), seconds=5)
    return replace(measurement, memory=None)  # That of this process, which only waits.


def _import_and_fit(model: Model) -> Measurement:
    # pip compiles what it installs, and so the dependencies, but not a checkout.
    compileall.compile_dir(Path(qp.__file__).parent, quiet=1)
    return _time_script(IMPORT_AND_FIT.format(text=model.text, data=model.data.to_dict("list")))


def _rows_for(name: str, workload: Callable[[], Regression]) -> list[Row]:
    against_floor = Comparison(rival=by_hand.NAME)
    numpyro = with_numpyro.laplace("NumPyro", reuse=False)
    either_fit = [with_statsmodels.FORMULA, by_hand.REGRESSION]
    refit = Contestant(
        "quappy's refit", lambda model: replace(with_quappy.refit(model), answer=None), role=Role.YARDSTICK
    )
    return [
        Row(
            f"First fit, {name}",
            workload,
            [with_quappy.entry(with_quappy.first_fit), *either_fit, *with_pymc.LAPLACE, *numpyro],
            [Comparison(2, "statsmodels"), Comparison(rival="PyMC"), Comparison(rival="NumPyro"), against_floor],
        ),
        Row(
            f"Refit, {name}",
            workload,
            [with_quappy.entry(with_quappy.refit), *either_fit, *with_numpyro.laplace(COMPILED, reuse=True)],
            [Comparison(6, "statsmodels"), Comparison(rival=COMPILED), against_floor],
        ),
        Row(
            f"Predict one row, {name}",
            workload,
            [with_quappy.entry(with_quappy.predict_one_row), refit, with_statsmodels.PREDICTION],
            [Comparison(1, refit.name), Comparison()],
        ),
    ]


def rows(options: Options) -> list[Row]:
    dependencies = Contestant("its dependencies alone", lambda _: _time_script(DEPENDENCIES))
    importing = [with_quappy.entry(_import_and_fit), dependencies]
    return [
        *_rows_for("m5.3", book.divorces),
        *_rows_for("brute force", book.brute_force),
        Row("Import and one fit", book.brute_force, importing, [Comparison(1 / 1.3)]),
    ]


def run(options: Options) -> Report:
    return scoreboard(INTRODUCTION, rows, options)
