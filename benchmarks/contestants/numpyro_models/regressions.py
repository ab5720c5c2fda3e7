"""Regressions: one for any design, and the linear ones of posteriordb."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpyro import deterministic, factor, sample
from numpyro.distributions import (
    Binomial,
    Distribution,
    Exponential,
    FoldedDistribution,
    HalfCauchy,
    HalfNormal,
    ImproperUniform,
    Normal,
    StudentT,
    constraints,
)

from contestants.numpyro_models.parts import Columns, normals

Terms = Mapping[str, ArrayLike]
"""The column that each coefficient multiplies."""
FLAT_SCALE = ImproperUniform(constraints.positive, (), ())


def regression(design: Array, y: Array, prior_sd: ArrayLike, trials: np.ndarray | None) -> None:
    eta = design @ normals("beta", design.shape[1], sd=prior_sd)
    sample("y", Normal(eta, sample("sigma", Exponential(1))) if trials is None else Binomial(trials, logits=eta), obs=y)


def _linear(y: np.ndarray, terms: Terms, sigma: Distribution = FLAT_SCALE) -> Array:
    """The coefficients, with flat priors so far.

    They are sampled on the orthogonal columns of a QR decomposition, in units of the residual sd, where the posterior
    is round whatever the data's scales and correlations.
    """
    q, r = np.linalg.qr(np.column_stack([np.broadcast_to(column, len(y)) for column in terms.values()]))
    unit = np.sqrt(len(y)) * np.std(y - q @ (q.T @ y))
    rotated = unit * sample("rotated", ImproperUniform(constraints.real, (), (len(terms),)))
    sample("y", Normal(q @ rotated, sample("sigma", sigma)), obs=y)
    coefficients = np.linalg.inv(r) @ rotated
    for name, coefficient in zip(terms, coefficients, strict=True):
        deterministic(name, coefficient)
    return coefficients


def _prior(name: str, prior: Distribution, values: Array) -> None:
    factor(f"{name}_prior", prior.log_prob(values).sum())


def _matrix(data: Columns) -> Terms:
    return {f"b[{k}]": column for k, column in enumerate(data["X"].T, 1)}


def autoregression(data: Columns) -> None:
    lags = {f"b{k}": data[f"lag{k}"] for k in range(1, 6)}
    _prior("b", Normal(0, 10), _linear(data["y"], {"a": 1, **lags}, HalfCauchy(2.5)))


def diamonds(data: Columns) -> None:
    coefficients = _linear(data["y"], {"a": 1, **_matrix(data)}, FoldedDistribution(StudentT(3, 0, 10)))
    _prior("a", StudentT(3, 8, 10), coefficients[0])
    _prior("b", Normal(0, 1), coefficients[1:])


def kilpisjarvi(data: Columns) -> None:
    prior = Normal(np.array([9.31290322580645, 0]), np.array([100, 0.1 / 3]))
    _prior("b", prior, _linear(data["y"], {"a": 1, "b": data["x"]}))


def simulated(data: Columns) -> None:
    _prior("b", Normal(0, 10), _linear(data["y"], _matrix(data), HalfNormal(10)))


def _with_flat_priors(outcome: str, terms: Mapping[str, str], sigma: Distribution, data: Columns) -> None:
    """The outcome and the terms are expressions for `DataFrame.eval`."""
    columns = {f"b_{name}": data.table.eval(term).to_numpy(float) for name, term in terms.items()}
    _linear(data.table.eval(outcome).to_numpy(float), {"a": 1, **columns}, sigma)


def _flat(outcome: str, sigma: Distribution = FLAT_SCALE, **terms: str) -> Callable[[Columns], None]:
    return partial(_with_flat_priors, outcome, terms, sigma)


def _interaction(**pair: str) -> dict[str, str]:
    return {**pair, "both": "({})*({})".format(*pair.values())}


def _centred(column: str) -> str:
    return f"({column} - {column}.mean())"


def _standardised(column: str) -> str:
    return f"{_centred(column)}/{column}.std()"


_SIZES = ("diam1", "diam2", "canopy_height", "total_height", "density")
_VOLUME = {"volume": "log(diam1*diam2*canopy_height)"}
_AREA = {**_VOLUME, "area": "log(diam1*diam2)", "group": "group"}
_SHAPE = {**_AREA, "shape": "log(diam1/diam2)", "height": "log(total_height)"}
_AGES = {"30": "age_discrete == 2", "45": "age_discrete == 3", "65": "age_discrete == 4"}
_ELECTION = _flat(
    "partyid7", ideology="real_ideo", race="race_adj", **_AGES, educ="educ1", gender="gender", income="income"
)

POSTERIORDB = {
    "arK": autoregression,
    "diamonds": diamonds,
    "kilpisjarvi": kilpisjarvi,
    "sblrc": simulated,
    "sblri": simulated,
    "earn_height": _flat("earn", height="height"),
    "log10earn_height": _flat("log10(earn)", height="height"),
    "logearn_height": _flat("log(earn)", height="height"),
    "logearn_height_male": _flat("log(earn)", height="height", male="male"),
    "logearn_interaction": _flat("log(earn)", **_interaction(height="height", male="male")),
    "logearn_interaction_z": _flat("log(earn)", **_interaction(height=_standardised("height"), male="male")),
    "logearn_logheight_male": _flat("log(earn)", height="log(height)", male="male"),
    "kidscore_momhs": _flat("kid_score", HalfCauchy(2.5), hs="mom_hs"),
    "kidscore_momiq": _flat("kid_score", HalfCauchy(2.5), iq="mom_iq"),
    "kidscore_momhsiq": _flat("kid_score", HalfCauchy(2.5), hs="mom_hs", iq="mom_iq"),
    "kidscore_interaction": _flat("kid_score", HalfCauchy(2.5), **_interaction(hs="mom_hs", iq="mom_iq")),
    "kidscore_interaction_c": _flat("kid_score", **_interaction(hs=_centred("mom_hs"), iq=_centred("mom_iq"))),
    "kidscore_interaction_c2": _flat("kid_score", **_interaction(hs="mom_hs - 0.5", iq="mom_iq - 100")),
    "kidscore_interaction_z": _flat(
        "kid_score", **_interaction(hs=_standardised("mom_hs") + "/2", iq=_standardised("mom_iq") + "/2")
    ),
    "kidscore_mom_work": _flat("kid_score", **{f"work{k}": f"mom_work == {k}" for k in (2, 3, 4)}),
    "mesquite": _flat("weight", **{size: size for size in _SIZES}, group="group"),
    "logmesquite": _flat("log(weight)", **{size: f"log({size})" for size in _SIZES}, group="group"),
    "logmesquite_logvolume": _flat("log(weight)", **_VOLUME),
    "logmesquite_logva": _flat("log(weight)", **_AREA),
    "logmesquite_logvash": _flat("log(weight)", **_SHAPE),
    "logmesquite_logvas": _flat("log(weight)", **_SHAPE, density="log(density)"),
    **{f"nes{year}": _ELECTION for year in range(1972, 2001, 4)},
}
