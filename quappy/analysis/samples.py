"""Draws of the parameters, and of functions of them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from quappy.arrays import Array, Seed, quietly
from quappy.errors import DataError, listing, warn
from quappy.options import as_numbers, check_count, check_output
from quappy.posterior.base import Posterior, as_posterior
from quappy.posterior.prior import prior
from quappy.predictive.quantities import correlation_matrices, quantity_of
from quappy.predictive.selection import Pars, select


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
    values = _joined(map(selection.values, posterior.batches_for(selection.reads, n, seed)), len(selection.names), n)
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
    quantity, shape = quantity_of(posterior.model, expression)
    quantity.check_size()
    check_output(n, quantity.size, "Ask for fewer draws with n=.")
    values = _joined(map(quantity.values, posterior.batches_for(quantity.size, n, seed)), quantity.size, n)
    if expression.strip().strip("`") in posterior.model.spec.scope.correlations:
        return correlation_matrices(values)
    _warn_if_undefined([expression], values.reshape(1, -1))
    return values.T.reshape(n, *shape)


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


def draws_table(x: Any, function: str) -> pd.DataFrame:
    """A posterior's draws, a mapping of draws, an array, or a DataFrame's numeric columns, as float columns.

    Where a mapping's draws differ in number, the shorter columns end in NaN.
    """
    if isinstance(x, Posterior):
        return extract_samples(x)
    columns = named_draws(x, function)
    table = np.full((len(columns), max(len(values) for _, values in columns)), np.nan)
    for row, (_, values) in zip(table, columns, strict=True):
        row[: len(values)] = values
    return pd.DataFrame(table.T, columns=[name for name, _ in columns], copy=False)


def named_draws(x: Any, function: str) -> list[tuple[Any, Array]]:
    """The columns of `draws_table`, each at its own length."""
    columns: list[tuple[Any, Array]] = []
    if isinstance(x, pd.DataFrame):
        inferred = x.infer_objects().items()
        columns += [(name, as_numbers(each, function)) for name, each in inferred if each.dtype.kind in "fiub"]
    else:
        own_name = getattr(x, "name", None)
        for name, raw in (x if isinstance(x, Mapping) else {"x" if own_name is None else own_name: x}).items():
            values = np.atleast_1d(as_numbers(raw, f"For {name!r}, {function}" if isinstance(x, Mapping) else function))
            for key in np.ndindex(values.shape[1:]):
                labels = [raw.columns[key[0]]] if isinstance(raw, pd.DataFrame) else [i + 1 for i in key]
                columns.append((f"{name}[{','.join(map(str, labels))}]" if key else name, values[:, *key]))
    if not columns:
        raise DataError(f"{function} found no numeric column.", remedy="Pass a posterior, or a table of draws.")
    return columns
