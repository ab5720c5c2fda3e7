"""The calls that turn a model's text and its data into a posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from quappy.arrays import Seed, quietly
from quappy.errors import QuappyError
from quappy.fit.field_grids import on_fine_grids
from quappy.fit.gridded import grid_settings
from quappy.fit.inputs import inputs_of
from quappy.options import check_choice, check_count, generator, plain_seed
from quappy.posterior.base import Fit, Posterior, as_posterior, fitted


@quietly
def quap(
    model: str,
    data: Any,
    *,
    constants: Mapping[str, Any] | None = None,
    start: Mapping[str, Any] | None = None,
    missing: str = "raise",
    method: str = "auto",
    integrate: Sequence[str] | None = None,
) -> Fit:
    """Fit a model by quadratic approximation.

    Parameters
    ----------
    model
        The model's text.
    data
        A DataFrame, or a mapping of columns, scalars and matrices.
    constants
        More values that the text names. They are remembered for prediction and for `refit`.
    start
        One more place to search from. A name that has a start value and no prior gets a flat one.
    missing
        ``"drop"`` leaves out the rows that are incomplete in the columns used. ``"impute"`` treats a gap as
        unknown, in any column that has a likelihood of its own.
    method
        ``"auto"`` is the bell curve at the mode where that is a fair sketch, and otherwise a verified answer.
        ``"laplace"`` is always the bell curve, and ``"nested"`` the nested approximation, unverified.
    integrate
        The group effects, if not those that are recognised.

    Examples
    --------
    >>> fit = qp.quap("water ~ binomial(9, p); p ~ uniform(0, 1)", {"water": 6})
    >>> qp.precis(fit).round(2)
       mean    sd  5.5%  94.5%
    p  0.67  0.16  0.42   0.92
    """
    check_choice("method", method, ("auto", "laplace", "nested"))
    inputs, reader = inputs_of(
        model, data, constants=constants, start=start, missing=missing, method=method, integrate=integrate
    )
    return Fit(*on_fine_grids(inputs, reader, fitted))


@quietly
def ulam(
    model: str,
    data: Any,
    *,
    ess: int = 1000,
    seed: Seed = None,
    constants: Mapping[str, Any] | None = None,
    start: Mapping[str, Any] | None = None,
    missing: str = "raise",
) -> Fit:
    """The posterior itself, by importance sampling where its diagnostics allow, and otherwise by MCMC.

    It needs no mode, and no likelihood. `precis` gains `ess`, and after MCMC `rhat`.

    Parameters
    ----------
    ess
        The least effective sample size, in every element.
    seed
        Without one, the same call gives the same answer every time.

    Raises
    ------
    FitError
        If the posterior is improper, or sampling does not converge. In that case `.posterior` holds the attempt.

    Examples
    --------
    >>> qp.ulam("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6}).coef.round(2).to_dict()  # Exactly, 7/11.
    {'p': 0.64}
    """
    settings = {"ess": check_count("ess", ess), "seed": _sampler_seed(seed)}
    inputs, reader = inputs_of(
        model, data, constants=constants, start=start, missing=missing, method="ulam", settings=settings
    )
    return Fit(*on_fine_grids(inputs, reader, fitted))


@quietly
def refine(fit: Posterior) -> Fit:
    """The posterior itself, as `ulam` gives it, for the model and data of a fit.

    Examples
    --------
    >>> fit = qp.quap("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6})
    >>> qp.refine(fit).coef.round(2).to_dict()  # The exact mean is 7/11.
    {'p': 0.64}
    """
    posterior = as_posterior(fit, "refine")
    if not isinstance(posterior, Fit):
        raise QuappyError(
            f"Only an approximation can be refined or checked, and a posterior by {posterior.method} is none.",
            remedy="Pass what quap returned.",
        )
    if posterior.method in ("refined", "sampled"):
        return posterior
    inputs = replace(posterior.inputs, options=replace(posterior.inputs.options, method="ulam"))
    return Fit(inputs, fitted(inputs))


@quietly
def grid(
    model: str,
    data: Any,
    *,
    points: int | None = None,
    axes: Mapping[str, Any] | None = None,
    constants: Mapping[str, Any] | None = None,
    missing: str = "raise",
) -> Posterior:
    """The exact posterior of up to four elements, on a grid.

    Parameters
    ----------
    points
        How many values each element gets. Their ranges are found from the posterior.
    axes
        The values to use for some or all elements, by name. Draws of those are then these values.

    Examples
    --------
    >>> posterior = qp.grid("k ~ binomial(2, p); p ~ uniform(0, 1)", {"k": 2}, axes={"p": [0, 0.5, 1]})
    >>> posterior.table
         p  posterior
    0  0.0        0.0
    1  0.5        0.2
    2  1.0        0.8
    """
    inputs, reader = inputs_of(
        model, data, constants=constants, missing=missing, method="grid", settings=grid_settings(points, axes)
    )
    return Posterior(*on_fine_grids(inputs, reader, fitted))


@quietly
def nuts(
    model: str,
    data: Any,
    *,
    chains: int = 4,
    draws: int = 1000,
    seed: Seed = None,
    constants: Mapping[str, Any] | None = None,
    start: Mapping[str, Any] | None = None,
    missing: str = "raise",
) -> Posterior:
    """Sample the posterior with the No-U-Turn sampler. It needs the extra ``quappy[mcmc]``.

    `precis` gains `rhat` and `ess`, and it is a FitError if they or the divergences are bad.

    Examples
    --------
    >>> posterior = qp.nuts("k ~ binomial(9, p); p ~ uniform(0, 1)", {"k": 6}, seed=1)
    >>> qp.precis(posterior).loc["p", ["mean", "rhat"]].round(1).tolist()
    [0.6, 1.0]
    """
    settings = {
        "chains": check_count("chains", chains),
        "draws": check_count("draws", draws, 10),
        "seed": _sampler_seed(seed),
    }
    inputs, reader = inputs_of(
        model, data, constants=constants, start=start, missing=missing, method="nuts", settings=settings
    )
    return Posterior(*on_fine_grids(inputs, reader, fitted))


def _sampler_seed(seed: Seed) -> int | None:
    """Not the user's own int, whose stream later picks the draws from what was sampled."""
    return None if seed is None else plain_seed(generator(seed))
