"""Check a Gaussian process that was fitted on a grid, and fit it again on a finer one until that changes nothing.

Two things are asked. At the lengths that the posterior holds, is the error of interpolation small beside the
posterior's own spread? And do the rows' scores cluster within the grid's cells, as they would if the data varied on a
scale that the grid hides, so that the posterior could not know of it?
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from quappy.arrays import Array
from quappy.density.builder import TermBuilder, form_of
from quappy.density.row_term import Batch
from quappy.fit.inputs import Inputs
from quappy.fit.result import Result
from quappy.graph.node import variable
from quappy.language.leaves import Product
from quappy.model.field_points import inputs_of, points_at, points_key, stencil_of
from quappy.model.fields import process_leaf
from quappy.model.model import Model, rebind
from quappy.model.priors import Prior
from quappy.model.reader import Reader
from quappy.predictive.evaluator import Evaluator
from quappy.structures.process import Points, interpolation_error
from quappy.structures.records import Structure

_DRAWS = 100
_ROWS = 400
# What interpolation leaves out adds in squares, so this share of an sd takes 3% off it.
_LARGEST_ERROR = 0.25
_MARGIN = 0.6  # A finer grid aims at this share of the largest error, since the posterior will move.
_CLUSTERED = 5.0  # In standard errors.
_BIN_SHARES = (1 / 2, 1 / 8, 1 / 32)  # Of the spacing.
_MOST_EXPLORED = 800  # Points of a grid that is tried only in case the data prefers it.


def on_fine_grids(
    inputs: Inputs, reader: Reader | None, fit: Callable[[Inputs, Reader | None], Result]
) -> tuple[Inputs, Result]:
    explored: set[str] = set()
    while True:
        result = fit(inputs, reader)
        model = inputs.model
        grids = [(prior, leaf) for prior in model.priors if (leaf := _on_a_grid(model, prior))]
        if not grids:
            return inputs, result
        draws = result.approximation.sample(np.random.default_rng(0), _DRAWS)
        finer = {}
        for prior, leaf in grids:
            points = Points.from_arrays(model.learned.facts[points_key(leaf.name)])
            spacing = _needed_spacing(model, prior, leaf, points, draws)
            if spacing == points.spacing and leaf.name not in explored:
                explored.add(leaf.name)
                spacing = _spacing_to_explore(model, leaf, points, draws.mean(axis=0))
            if spacing < points.spacing:
                distinct = np.unique(
                    inputs_of(leaf, model.reader())[stencil_of(leaf, model.reader()).is_covered], axis=0
                )
                finer[points_key(leaf.name)] = points_at(prior.density, distinct, spacing).to_arrays()
        if not finer:
            return inputs, result
        written = model.as_written()
        facts = written.learned.facts | finer
        model = rebind(written.text, written.table, facts, needs_likelihood=bool(model.spec.likelihoods))
        inputs, reader = replace(inputs, model=model), None


def _on_a_grid(model: Model, prior: Prior) -> Product | None:
    leaf = process_leaf(model.spec, prior.density.names[0]) if model.learned.fields else None
    return leaf if leaf and model.learned.facts[points_key(leaf.name)]["counts"] else None


def _needed_spacing(model: Model, prior: Prior, leaf: Product, points: Points, draws: Array) -> float:
    assert isinstance(prior.density.family, Structure)
    kernel = prior.density.family.kernel
    columns = np.ascontiguousarray(draws.T)
    arguments = Evaluator(model.spec, prior.reader, columns).whole().values(prior.density.argument_nodes)
    sigmas, lengths = (np.broadcast_to(np.atleast_2d(each)[0], len(draws)) for each in arguments)
    rows = np.flatnonzero(stencil_of(leaf, model.reader()).is_covered)
    some = model.reader(model.table.take(rows[:: max(len(rows) // _ROWS, 1)]))
    values = Evaluator(model.spec, some, columns).whole().value(variable(leaf))
    # An intercept leaves the level of the process far less certain than what the data sees of it.
    allowed = _LARGEST_ERROR * np.quantile((values - values.mean(axis=0)).std(axis=1), 0.1)

    def error(spacing: float) -> float:
        return float(
            np.sqrt(np.mean((sigmas * interpolation_error(kernel, len(points.counts), spacing, lengths)) ** 2))
        )

    spacing = points.spacing
    if error(spacing) <= allowed:
        return spacing
    # A grid that is too coarse distorts the lengths, so it is not trusted to say how much finer the next must be.
    while error(spacing) > _MARGIN * allowed and spacing > points.spacing / 4 ** (1 / len(points.counts)):
        spacing /= 1.2
    return spacing


def _spacing_to_explore(model: Model, leaf: Product, points: Points, point: Array) -> float:
    """That of the bins in which the scores cluster most, or the present one if they cluster in none."""
    places, scores = _scores(model, leaf, point)
    strengths = []
    for share in _BIN_SHARES:
        bins = _codes(np.floor((places - points.coordinates[0]) / (share * points.spacing)))
        sums, squares, fourths = (np.bincount(bins, scores**power) for power in (1, 2, 4))
        # The sum of the products within bins, over its standard error if the signs are random.
        strengths.append((sums**2 - squares).sum() / np.sqrt(2 * (squares**2 - fourths).sum() + 1e-300))
    finest = points.spacing * (len(points.coordinates) / _MOST_EXPLORED) ** (1 / len(points.counts))
    if not np.max(strengths) > _CLUSTERED or finest > points.spacing:
        return points.spacing
    return float(max(_BIN_SHARES[np.argmax(strengths)] * points.spacing / 2, finest))


def _scores(model: Model, leaf: Product, point: Array) -> tuple[Array, Array]:
    """The distinct inputs, and the slope of the log-likelihood in the process at each."""
    places, scores = [np.empty((0, inputs_of(leaf, model.reader()).shape[1]))], [np.empty(0)]
    for likelihood in model.spec.likelihoods:
        if leaf.name not in likelihood.parents or isinstance(likelihood.family, Structure):
            continue
        reader = model.reader_of(likelihood)
        term = TermBuilder().term(likelihood, model.reader(), model.rows_of(likelihood))
        slopes = Batch(term, None).run(term.kernel.first_order, point)[1:]
        for affine, slope in zip(form_of(likelihood)[0].predictors, slopes, strict=True):
            if (coefficient := dict(affine.terms).get(leaf)) is not None:
                places.append(inputs_of(leaf, reader))
                scores.append(np.broadcast_to(slope * reader.value(coefficient), term.size))
    every = np.concatenate(places)
    codes = _codes(every)
    return every[np.unique(codes, return_index=True)[1]], np.bincount(codes, np.concatenate(scores))


def _codes(rows: Array) -> Array:
    """A number for each distinct row, of one or two columns."""
    return np.unique(rows @ np.array([1, 1j])[: rows.shape[1]], return_inverse=True)[1]
