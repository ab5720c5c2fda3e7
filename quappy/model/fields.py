"""Bind each structure to the elements or rows that it covers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from quappy import limits
from quappy.arrays import Array
from quappy.data.labels import Levels
from quappy.errors import DataError, ModelError
from quappy.language import editions
from quappy.language.leaves import Process, Product, Spline, readings
from quappy.language.spec import Density, Spec
from quappy.model import splines
from quappy.model.bound_field import BoundField
from quappy.model.field_matrices import OF_ROWS, over_rows, squares_of
from quappy.model.field_points import first_points, points_key
from quappy.model.field_times import clock_of, in_order
from quappy.model.layout import Layout, Parameter
from quappy.model.reader import Reader
from quappy.structures.covariance import Covariance, root
from quappy.structures.field import Field
from quappy.structures.intrinsic import Map, SplineWalk, Walk
from quappy.structures.markov import Markov
from quappy.structures.process import Points, process_field
from quappy.structures.records import GP, ICAR, RANDOM_WALK, Structure

_TRIALS = 24


def structured(densities: Sequence[Density]) -> Iterator[tuple[Density, Structure]]:
    return ((each, each.family) for each in densities if isinstance(each.family, Structure))


def process_leaf(spec: Spec, name: str) -> Product | None:
    """What a bare name stands for, if it is a Gaussian process."""
    matrices = spec.shapes[name].matrices if name in spec.shapes else []
    return next((Product(name, matrix) for matrix in matrices if isinstance(matrix, Process)), None)


def with_fields(spec: Spec, reader: Reader, masks: Mapping[str, Array], *, prior_only: bool) -> Reader:
    """A reader whose layout has every point of a process and area of a map, and that knows the fields."""
    if not any(structured(spec.priors)):
        return reader
    axes = {name: parameter.axes for name, parameter in reader.learned.layout.parameters.items()}
    for prior, structure in structured(spec.priors):
        (name,) = prior.names
        _check_axes(prior, structure, spec)
        if (leaf := process_leaf(spec, name)) is not None:
            learn = partial(first_points, prior, leaf, reader, masks, is_exact=prior_only)
            points = reader.learn(points_key(name), learn)
            axes[name] = (Levels(tuple(range(1, len(points["coordinates"]) + 1))),)
        elif structure.name == ICAR.name:
            axes[name] = (*axes[name][:-1], _all_areas(prior, axes[name][-1], reader))
    layout = Layout(axes, reader.learned.layout.cells)
    fields = {prior.names[0]: _bind(prior, each, layout, spec, reader) for prior, each in structured(spec.priors)}
    return Reader(replace(reader.learned, layout=layout, fields=fields), reader.table, reader.spans)


def _check_axes(prior: Density, structure: Structure, spec: Spec) -> None:
    (name,) = prior.names
    count = len(spec.shapes[name].axes)
    if sum(name in other.names for other in spec.priors) > 1:
        raise ModelError(
            f"{structure.name} is a prior for all of {name!r} together, so no element can have one of its own.",
            prior.span,
            "Remove the other prior.",
        )
    if not count and structure.name == GP.name:
        raise ModelError(f"Nothing uses {name!r}.", prior.span, f"Use it bare, as in mu = a + {name}.")
    if not count:
        raise ModelError(
            f"{name!r} is one number, but {structure.name} is a prior for a vector.",
            prior.span,
            f"Give it an index wherever it is used, as in {name}[t]. If it is an outcome, add it to the data.",
        )
    if count > 1 and structure.formula is not None:
        raise ModelError(
            f"A covariance matrix is over the labels of one index, but {name!r} has {count}.",
            prior.span,
            "To correlate effects along the last index, write multi_normal(0, Rho, tau).",
        )


def _all_areas(prior: Density, fitted: Levels, reader: Reader) -> Levels:
    """An area with no rows still joins its neighbours."""
    (square,) = squares_of(prior, reader.learned.facts)
    others = np.setdiff1d(np.arange(len(square)), square.places(fitted, repr(prior.names[0])))
    if square.labels is None or not len(others):
        return fitted
    return Levels((*fitted.labels, *(square.labels.labels[at] for at in others)))


def _bind(prior: Density, structure: Structure, layout: Layout, spec: Spec, reader: Reader) -> BoundField:
    (name,) = prior.names
    parameter = layout[name]
    labels = parameter.axes[-1]
    if structure.name == GP.name:
        points = Points.from_arrays(reader.learned.facts[points_key(name)])
        return BoundField(parameter, lambda _: process_field(structure.kernel, points.coordinates), in_order(labels))
    if structure.formula is not None:
        return _bind_covariance(prior, parameter, reader, is_declared=bool(spec.shapes[name].axes[-1].sizes))
    if structure.name == ICAR.name:
        (square,) = squares_of(prior, reader.learned.facts)
        neighbours = square.at(square.places(labels, repr(name)))
        return BoundField(
            parameter, lambda count: Map(sparse.kron(sparse.eye_array(count), neighbours, "csr")), in_order(labels)
        )
    clock = in_order(labels) if spec.shapes[name].matrices else clock_of(labels, name, prior.span)
    times = clock(labels)
    if structure.name == RANDOM_WALK.name and len(times) <= structure.order:
        raise DataError(
            f"A random walk of order {structure.order} needs {structure.order + 1} times or more, "
            f"but {name!r} has {len(times)}.",
            prior.span,
            "Its last index is the time.",
        )
    if (spline := _spacing_spline(prior, structure, spec)) is not None:
        knots = reader.learned.frozen[spline]
        places = splines.greville((knots - knots[0]) / np.diff(knots).mean(), spline.degree)
        return BoundField(parameter, lambda _: SplineWalk(np.column_stack([np.zeros(len(places)), places]), 2), clock)

    def of_series(count: int) -> Field:
        sites = np.column_stack([np.arange(count).repeat(len(times)), np.tile(times, count)])
        return Markov(sites, structure.transition) if structure.transition else Walk(sites, structure.order)

    return BoundField(parameter, of_series, clock)


def _spacing_spline(prior: Density, structure: Structure, spec: Spec) -> Spline | None:
    """The spline along whose x a walk is spaced. One with stated knots is the book's, and its steps are equal."""
    (name,) = prior.names
    matrices = set(spec.shapes[name].matrices)
    spline = matrices.pop() if len(matrices) == 1 else None
    if not isinstance(spline, Spline):
        if structure.spacing is not None:
            raise ModelError(
                f"spacing is for the weights of one spline, and {name!r} is not that.",
                prior.span,
                f"Leave it out, or use {name} only in bspline(x) @ {name}.",
            )
        return None
    is_default = structure.order == 2 and not spline.has_stated_knots and spec.scope.edition >= editions.SECOND
    return spline if structure.spacing == "x" or (structure.spacing is None and is_default) else None


def _bind_covariance(prior: Density, parameter: Parameter, reader: Reader, *, is_declared: bool) -> BoundField:
    """Labels that all its matrices have, and no row, can be predicted."""
    (fitted,) = parameter.axes
    owner = repr(parameter.name)
    if len(fitted) > limits.DENSE_FIELD:
        raise DataError(
            f"A covariance over the {len(fitted):,} labels of {owner} is too large for memory: "
            f"the limit is {limits.DENSE_FIELD:,}.",
            prior.span,
            "For distances between coordinates use gp, and for neighbours use icar.",
        )
    squares = squares_of(prior, reader.learned.facts)
    if is_declared:
        # As in ulam, the elements of vector[N] are the positions in a matrix that is labelled by words.
        squares = [
            replace(each, labels=None) if each.labels and each.labels.positions(fitted).max() < 0 else each
            for each in squares
        ]
    named = [square.labels for square in squares if square.labels is not None]
    candidates = named[0].labels if len(named) == len(squares) else ()
    others = [each for each in candidates if fitted.position(each) < 0 and all(n.position(each) >= 0 for n in named)]
    labels = Levels((*fitted.labels, *others))
    field = covariance_of(
        prior, [square.at(square.places(labels, owner)) for square in squares], np.arange(len(fitted))
    )
    if reader.table.size:
        check_definite(prior, field)
    return BoundField(parameter, lambda _: field, in_order(labels))


def covariance_of(density: Density, matrices: Sequence[Array], sites: Array) -> Covariance:
    assert isinstance(density.family, Structure)
    assert density.family.formula is not None

    def measure(left: Array, right: Array) -> list[Array]:
        return [left == right, *(matrix[left, right] for matrix in matrices)]

    return Covariance(density.family.formula, sites, measure)


def row_field(likelihood: Density, reader: Reader) -> Covariance:
    """The covariance of a likelihood over the reader's rows, which are some of those that the model was bound to."""
    assert isinstance(likelihood.family, Structure)
    names = likelihood.family.matrices
    facts = reader.learned.facts
    table = reader.table
    if absent := [name for name in names if OF_ROWS + name not in facts]:
        raise DataError(f"This needs the matrix {absent[0]!r}.", likelihood.span, "Pass data that has it.")
    matrices = [over_rows(name, facts[OF_ROWS + name], table.index, likelihood.span) for name in names]
    return covariance_of(likelihood, matrices, np.arange(table.size))


def check_definite(density: Density, field: Covariance) -> None:
    """Whether it is definite may depend on the scalars, so it is refused only if it is for none of a wide range."""
    trials = 10 ** np.random.default_rng(0).uniform(-6, 6, (_TRIALS, field.formula.scalars))
    trials[0] = 0.5
    with np.errstate(all="ignore"):
        for scalars in trials[:1] if field.separated else trials:
            if np.isfinite(root(field.value(*scalars)[0])).all():
                return
    assert isinstance(density.family, Structure)
    what = " and ".join(map(repr, density.family.matrices))
    fault = f"The covariance made from {what} is not positive definite"
    if field.separated:
        fault += f": its matrix has the eigenvalue {np.linalg.eigvalsh(field.separated[1])[0]:.3g}."
    else:
        fault += f", for any of {_TRIALS} values of its scalars between 1e-6 and 1e6."
    raise DataError(
        fault,
        density.span,
        "Distances go inside cov_GPL1 or cov_GPL2. If two labels are alike in every way, add a little to the diagonal.",
    )


def check_field(prior: Density, reader: Reader, lower: Array, upper: Array) -> None:
    """`reader` has a row for each element, and the bounds are those of all the model's elements."""
    (name,) = prior.names
    bound = reader.learned.fields[name]
    if np.isfinite([lower[bound.parameter.elements], upper[bound.parameter.elements]]).any():
        raise ModelError(
            f"{name!r} may take any value under {prior.family.name}, but is used where only some are allowed.",
            prior.span,
            f"Put a link around it, as in log(rate) = a + {name}[...].",
        )
    table = reader.table
    for position in prior.family.spread:
        for column, reading in readings([prior.argument_nodes[position]]):
            values = table.labels[column].codes if reading == "labels" else table.numbers.get(column, 0.0)
            if np.ndim(values) and np.ptp(values.reshape(-1, bound.length), axis=1).any():
                raise ModelError(
                    f"{prior.family.name}'s {prior.family.arguments[position].name!r} must be the same all along "
                    f"the last index, but it varies with {column!r}.",
                    prior.argument_spans[position],
                    f"It may vary with an earlier index, as in {name}[series, t].",
                )
