"""`check`: whether a fit can be trusted."""

import html
from dataclasses import dataclass

import numpy as np
import pandas as pd

from quappy.arrays import quietly
from quappy.errors import listing
from quappy.posterior.base import Posterior
from quappy.posterior.refinement import refined

_LARGEST_SHIFT = 0.25
_LARGEST_STRETCH = 0.2


@dataclass(frozen=True, repr=False)
class Check:
    """The verdict of `check`."""

    ok: bool
    k: float
    ess: float
    table: pd.DataFrame
    """The fit's means and sds beside the refined ones, the `shift` in refined sds, and the sds' `ratio`."""
    verdict: str

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"{self.verdict}\n\n{self.table.to_string(max_rows=30, float_format='{:.3g}'.format)}"

    def _repr_html_(self) -> str:
        table = self.table.to_html(max_rows=30, float_format="{:.3g}".format, border=0)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self.verdict)}</p>{table}</div>'


@quietly
def check(fit: Posterior) -> Check:
    """Compare a fit with its correction by importance sampling.

    It is not `ok` if a mean is off by over 0.25 sd, an sd by over 20%, or the correction itself is unreliable.

    Examples
    --------
    >>> model = "k ~ binomial(n, inv_logit(a)); a ~ normal(0, 10)"
    >>> qp.check(qp.quap(model, {"k": 40, "n": 100})).ok, qp.check(qp.quap(model, {"k": 1, "n": 100})).ok
    (True, False)
    """
    better = refined(fit, "check")
    (mean, sd), (refined_mean, refined_sd) = fit.moments, better.moments
    shift, ratio = (mean - refined_mean) / refined_sd, sd / refined_sd
    columns = {
        "mean": mean,
        "sd": sd,
        "refined_mean": refined_mean,
        "refined_sd": refined_sd,
        "shift": shift,
        "ratio": ratio,
    }
    table = pd.DataFrame(columns, fit.model.layout.names, copy=True)
    excess = np.maximum(np.abs(shift) / _LARGEST_SHIFT, np.abs(ratio - 1) / _LARGEST_STRETCH)
    off = table.index[np.argsort(-excess)[: np.count_nonzero(excess > 1)]].tolist()
    if not better.cloud.is_reliable:
        verdict = (
            f"Not ok: importance sampling cannot confirm this fit (k = {better.k:z.2f}, effective sample size "
            f"{better.ess:,.0f}). Use qp.nuts."
        )
    elif off:
        verdict = f"Not ok: the approximation is off in {listing(off)}. Use qp.refine(fit)."
    else:
        verdict = (
            f"Ok: every mean is within {np.abs(shift).max():.2f} sd of the refined one, and every sd within "
            f"{np.abs(ratio - 1).max():.0%} (k = {better.k:z.2f})."
        )
    return Check(better.cloud.is_reliable and not off, better.k, better.ess, table, verdict)
