"""PyMC, with the `fit_laplace` of pymc-extras."""

import warnings
from functools import partial
from typing import Any

from harness.answers import Answer, Gap
from harness.contest import Contestant
from harness.timing import Measurement, measure
from workloads.regressions import Regression

# BFGS estimates the covariance from its steps, and so is spared compiling a Hessian.
SETTINGS = (
    ("BFGS", "FAST_COMPILE"),
    ("trust-exact", "FAST_COMPILE"),
    ("BFGS", "FAST_RUN"),
    ("trust-exact", "FAST_RUN"),
)
TOLERANCE = Gap(mean=0.05, sd=0.05)


def _measure(method: str, mode: str, model: Regression) -> Measurement:
    warnings.filterwarnings("ignore", module="arviz|pytensor|pymc")
    import pymc as pm
    from pymc_extras import fit_laplace

    design = model.design()

    def fit() -> Any:
        with pm.Model():
            eta = design @ pm.Normal("beta", 0, model.prior_sd, shape=len(model.names))
            if model.family == "normal":
                pm.Normal("y", eta, pm.Exponential("sigma", 1), observed=model.y)
            else:
                pm.Binomial("y", model.trials, logit_p=eta, observed=model.y)
            return fit_laplace(method, draws=1, progressbar=False, compile_kwargs={"mode": mode}).fit

    def read(peak: Any) -> Answer:
        beta = [f"beta[{j}]" for j in range(len(model.names))]
        return Answer.of(model.names, peak["mean_vector"].loc[beta], peak["covariance_matrix"].loc[beta, beta])

    return measure(fit, read)


LAPLACE = [
    Contestant("PyMC", partial(_measure, *setting), ", ".join(setting), needs="pymc-extras", tolerance=TOLERANCE)
    for setting in SETTINGS
]
