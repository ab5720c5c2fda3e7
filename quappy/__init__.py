"""Bayesian models as text, fitted in milliseconds by quadratic approximation."""

from typing import TYPE_CHECKING, Any

from quappy.analysis.check import check
from quappy.analysis.comparison import coeftab, compare, ensemble
from quappy.analysis.criteria import PSIS, WAIC, log_lik, lppd
from quappy.analysis.expected import expected
from quappy.analysis.export import to_arviz
from quappy.analysis.helpers import inv_logit, logit, normalize, standardize
from quappy.analysis.intervals import HPDI, PI, chainmode
from quappy.analysis.precis import precis
from quappy.analysis.predict import predict
from quappy.analysis.prediction import link, probs, sim
from quappy.analysis.samples import draws, extract_prior, extract_samples
from quappy.datasets import load_data
from quappy.errors import DataError, FitError, ModelError, QuappyError, QuappyWarning
from quappy.posterior.base import Fit, Posterior, load
from quappy.posterior.fitting import grid, nuts, quap, refine, ulam
from quappy.posterior.function import quap_function
from quappy.posterior.prior import prior
from quappy.predictive.spline_basis import bspline

if TYPE_CHECKING:
    from quappy.plots import (
        dens,
        pairs,
        plot_coefs,
        plot_compare,
        plot_fit,
        postcheck,
        shade,
        simplehist,
        traceplot,
        trankplot,
    )

__version__ = "0.2.0"
__all__ = [
    "HPDI", "PI", "PSIS", "WAIC", "DataError", "Fit", "FitError", "ModelError", "Posterior", "QuappyError",
    "QuappyWarning", "bspline", "chainmode", "check", "coeftab", "compare", "dens", "draws", "ensemble", "expected",
    "extract_prior", "extract_samples", "grid", "inv_logit", "link", "load", "load_data", "log_lik", "logit", "lppd",
    "normalize", "nuts", "pairs", "plot_coefs", "plot_compare", "plot_fit", "postcheck", "precis", "predict", "prior",
    "probs", "quap", "quap_function", "refine", "shade", "sim", "simplehist", "standardize", "to_arviz",
    "traceplot", "trankplot", "ulam",
]  # fmt: skip
_R_NAMES = {
    "coef": "Use fit.coef.",
    "vcov": "Use fit.vcov.",
    "plot": "Use qp.plot_coefs, qp.plot_compare or qp.plot_fit.",
}


def __getattr__(name: str) -> Any:
    """The plots are imported on first use, because matplotlib takes longer to load than a thousand fits."""
    if name not in __all__:
        pointer = f". {_R_NAMES[name]}" if name in _R_NAMES else ""
        raise AttributeError(f"module 'quappy' has no attribute {name!r}{pointer}")
    from quappy import plots

    return getattr(plots, name)


def __dir__() -> list[str]:
    return __all__
