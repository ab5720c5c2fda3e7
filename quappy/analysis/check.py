"""`check`: whether a fit can be trusted."""

import html
from dataclasses import dataclass

import numpy as np
import pandas as pd

from quappy.arrays import Array, quietly
from quappy.errors import listing
from quappy.posterior.base import Posterior
from quappy.posterior.fitting import refine
from quappy.posterior.printout import to_precision
from quappy.posterior.second_opinions import sampled_again

_LARGEST_SHIFT = 0.25
_LARGEST_STRETCH = 0.2
_SMALL_SHARE = 0.1  # Of a mean. An error under this is told in percent, since it may not matter.


@dataclass(frozen=True, repr=False)
class Check:
    """The verdict of `check`."""

    ok: bool
    k: float
    """NaN if the comparison is with MCMC."""
    ess: float
    table: pd.DataFrame
    """The fit's means and sds beside the refined ones, the `shift` in refined sds, and the sds' `ratio`."""
    verdict: str

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"{self.verdict}\n\n{self._cells().to_string(max_rows=30)}"

    def _repr_html_(self) -> str:
        table = self._cells().to_html(max_rows=30, border=0)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(self.verdict)}</p>{table}</div>'

    def _cells(self) -> pd.DataFrame:
        cells = self.table.map("{:z.2f}".format)
        for column in ("mean", "sd", "refined_mean", "refined_sd"):
            cells[column] = [*map(to_precision, self.table[column], self.table["refined_sd"])]
        return cells


@quietly
def check(fit: Posterior) -> Check:
    """Compare a fit with the posterior itself, as `ulam` gives it.

    It is not `ok` if a mean is off by over 0.25 sd, or an sd by over 20%. A fit that was itself sampled is compared
    with a second run from another seed. Both have sampling error, so they may differ by √2 times as much.

    Examples
    --------
    >>> model = "k ~ binomial(n, inv_logit(a)); a ~ normal(0, 10)"
    >>> qp.check(qp.quap(model, {"k": 40, "n": 100})).ok, qp.check(qp.quap(model, {"k": 1, "n": 100})).ok
    (True, False)
    """
    better = refine(fit)
    is_sampled = better is fit
    if is_sampled:
        better = sampled_again(fit)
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
    if is_sampled:
        excess /= np.sqrt(2)
    off = table.index[np.argsort(-excess)[: np.count_nonzero(excess > 1)]].tolist()
    if off and is_sampled:
        verdict = f"Not ok: a second run of the sampler differs in {listing(off)}. Use qp.ulam with a larger ess."
    elif off:
        extent = _extent(table[excess > 1], fit.model.constraints.lower[excess > 1], len(table))
        verdict = f"Not ok: the approximation is off in {listing(off)}{extent}. Use qp.refine(fit)."
    else:
        reference = "a second run's" if is_sampled else "the refined one"
        verdict = (
            f"Ok: every mean is within {np.abs(shift).max():.2f} sd of {reference}, and every sd within "
            f"{np.abs(ratio - 1).max():.0%}."
        )
    return Check(not off, getattr(better, "k", np.nan), better.ess, table, verdict)


def _extent(off: pd.DataFrame, lower: Array, elements: int) -> str:
    """The errors in percent, if they are small. A percentage means something only for what is measured from 0."""
    mean, sd = (off["mean"] / off["refined_mean"] - 1).abs().max(), (off["ratio"] - 1).abs().max()
    if (lower < 0).any() or mean > _SMALL_SHARE or sd > _LARGEST_STRETCH:
        return ""
    others = ". The other elements are fine" * (len(off) < elements)
    return f", but only by {'up to ' * (len(off) > 1)}{100 * mean:.2g}% in the mean and {sd:.1%} in the sd{others}"
