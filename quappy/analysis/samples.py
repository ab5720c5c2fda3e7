"""Draws of the parameters, and of functions of them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array, Seed, quietly
from quappy.compiler.quantities import quantity_of
from quappy.distributions.correlated import dimension_of
from quappy.errors import DataError, listing, warn
from quappy.options import check_count, check_output
from quappy.posterior.base import Posterior, as_posterior
from quappy.posterior.prior import prior
from quappy.posterior.selection import Pars, select


@quietly
def extract_samples(x: Posterior, n: int = 10_000, *, pars: Pars = None, seed: Seed = None) -> pd.DataFrame:
    """Draws in rows, with a column for each element and derived quantity.

    Without a seed, or with the same int, draw i is the same in every call on `x`, whatever `n` is.

    Examples
    --------
    >>> fit = qp.quap("k ~ binomial(9, p); p ~ uniform(0, 1); odds = p/(1 - p)", {"k": 6})
    >>> qp.extract_samples(fit, 100).columns.tolist()
    ['p', 'odds']
    """
    posterior, n = as_posterior(x, "extract_samples"), check_count("n", n)
    selection = select(posterior.model, pars, all_derived=True)
    check_output(n, len(selection.names), "Ask for fewer draws with n=, or fewer columns with pars=.")
    values = _joined(map(selection.values, posterior.batches(n, seed)), len(selection.names), n)
    if selection.derived:
        _warn_if_undefined(selection.names, values)
    return pd.DataFrame(values.T, columns=selection.names, copy=False)


def extract_prior(fit: Posterior, n: int = 1000, *, pars: Pars = None, seed: Seed = None) -> pd.DataFrame:
    """Draws from a fit's prior, as `extract_samples` gives them.

    Examples
    --------
    >>> fit = qp.quap("y ~ normal(mu, 1); mu ~ normal(50, 10)", {"y": [41, 43]})
    >>> qp.extract_prior(fit).std().round(-1).to_dict()
    {'mu': 10.0}
    """
    return extract_samples(prior(as_posterior(fit, "extract_prior")), n, pars=pars, seed=seed)


@quietly
def draws(x: Posterior, expression: str, n: int = 10_000, *, seed: Seed = None) -> Array:
    """Draws of an expression in the model language, with the draws on the first axis.

    A vector's bare name stands for all its elements, in label order. A correlation gives whole matrices.

    Examples
    --------
    >>> fit = qp.quap("y ~ normal(a[sex], 1); a ~ normal(0, 10)", {"y": [1, 2, 5, 6], "sex": list("ffmm")})
    >>> qp.draws(fit, "a", 100).shape
    (100, 2)
    >>> print(qp.draws(fit, 'a["m"] - a["f"]').mean().round())
    4.0
    """
    posterior, n = as_posterior(x, "draws"), check_count("n", n)
    quantity = quantity_of(posterior.model, expression)
    check_output(n, quantity.size, "Ask for fewer draws with n=.")
    values = _joined(map(quantity.values, posterior.batches(n, seed)), quantity.size, n)
    if expression.strip() in posterior.model.spec.scope.correlations:
        size = dimension_of(quantity.size)
        matrices, (rows, columns) = np.ones((n, size, size)), np.triu_indices(size, 1)
        matrices[:, rows, columns] = matrices[:, columns, rows] = values.T
        return matrices
    _warn_if_undefined([expression], values.reshape(1, -1))
    return values.T.reshape(n, *map(len, quantity.axes))


def _joined(batches: Iterable[Array], rows: int, n: int) -> Array:
    values, filled = np.empty((rows, n)), 0
    for batch in batches:
        values[:, filled : filled + batch.shape[1]] = batch
        filled += batch.shape[1]
    return values


def _warn_if_undefined(names: list[str], values: Array) -> None:
    if len(undefined := np.flatnonzero(np.isnan(values).any(axis=1))):
        warn(
            f"{listing([names[i] for i in undefined])} is undefined (NaN) for some draws.",
            remedy="Look for the log or root of a quantity that can be negative.",
        )


def points_of(posterior: Posterior, n: int, post: Any, seed: Seed) -> Array:
    """Elements x draws: those of `post`, or else the posterior's own. Elements that `post` lacks are NaN."""
    if post is None:
        return posterior.points(n, seed)
    if isinstance(post, Posterior):
        post = extract_samples(post, n, seed=seed)
    layout, table = posterior.model.layout, _as_frame(post, posterior)
    if not len(table) or table.columns.has_duplicates:
        raise DataError("post must have one or more draws, and each column once.", remedy="Start from extract_samples.")
    try:
        points = np.ascontiguousarray(table.reindex(columns=layout.names).to_numpy(float, na_value=np.nan).T)
    except (TypeError, ValueError):
        raise DataError("post must hold numbers.", remedy="Start from extract_samples.") from None
    return points


def _as_frame(post: Any, posterior: Posterior) -> pd.DataFrame:
    if isinstance(post, pd.Series):
        return post.to_frame().T
    if isinstance(post, pd.DataFrame):
        return post
    if not isinstance(post, Mapping):
        raise DataError(
            f"post must be a DataFrame of draws, not a {type(post).__name__}.", remedy="Use extract_samples."
        )
    layout, columns = posterior.model.layout, dict[str, Array]()
    try:
        for name, values in post.items():
            names = [layout.names[i] for i in layout[name].elements] if name in layout.parameters else [name]
            columns |= dict(zip(names, np.reshape(values, (-1, len(names))).T, strict=True))
        return pd.DataFrame(dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True)))
    except ValueError:
        raise DataError("The draws in post differ in number or shape.", remedy="Start from extract_samples.") from None


def draws_table(x: Any, function: str) -> pd.DataFrame:
    """A posterior's draws, a mapping of draws, an array, or a DataFrame's numeric columns, as float columns."""
    if isinstance(x, Posterior):
        return extract_samples(x)
    if isinstance(x, pd.DataFrame):
        columns = list(x.select_dtypes(["number", "bool"], exclude="timedelta").items())
    else:
        named = x if isinstance(x, Mapping) else {getattr(x, "name", None) or "x": x}
        columns = []
        for name, raw in named.items():
            values = np.atleast_1d(as_numbers(raw, function))
            for key in np.ndindex(values.shape[1:]):
                label = f"{name}[{','.join(str(i + 1) for i in key)}]" if key else name
                columns.append((label, pd.Series(values[(slice(None), *key)])))
    if not columns:
        raise DataError(f"{function} found no numeric column.", remedy="Pass a posterior, or a table of draws.")
    table = pd.concat([column.reset_index(drop=True).astype(float) for _, column in columns], axis=1)
    return table.set_axis([name for name, _ in columns], axis=1)


def as_numbers(x: Any, function: str) -> Array:
    try:
        is_pandas = isinstance(x, pd.Series | pd.DataFrame)
        values: Array = x.to_numpy(float, na_value=np.nan) if is_pandas else np.asarray(x, float)
    except (TypeError, ValueError):
        raise DataError(f"{function} needs numbers, in an array, a Series or a DataFrame.") from None
    if not values.size:
        raise DataError(f"{function} was given no values.")
    return values
