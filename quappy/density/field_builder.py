"""Turn structures into terms, and say how a model that has them is to be factorised."""

from collections.abc import Collection
from functools import partial

import numpy as np

from quappy.arrays import Array
from quappy.density.design import Design, Indexed, design_of
from quappy.density.field_term import CovarianceTerm, Expression
from quappy.density.form import input_slot, predictor_slot, split
from quappy.density.kernel import kernel_for
from quappy.density.row_term import RowTerm
from quappy.distributions.continuous import NORMAL
from quappy.graph.node import ONE, ZERO, Node, add, apply
from quappy.language.spec import Density
from quappy.linalg.local import Arrangement
from quappy.linalg.sparse_factor import SparseStorage
from quappy.model.groups import spread_parameters
from quappy.model.model import Model
from quappy.model.priors import Prior
from quappy.model.reader import Reader
from quappy.structures.covariance import Covariance
from quappy.structures.field import Links
from quappy.structures.intrinsic import Intrinsic
from quappy.structures.markov import Markov
from quappy.structures.records import Structure

_MOST_DENSE_EFFECTS = 1500  # Up to here, a dense corner is quick whatever its pattern.
_MANY_LABELS = 30
_NO_SOFTNESS = (np.float64(0), np.float64(0))


def field_terms(prior: Prior, outer: Collection[str] = ()) -> list[RowTerm]:
    field = prior.reader.learned.fields[prior.density.names[0]].field
    if isinstance(field, Covariance):
        return [covariance_term(prior.density, field, prior.reader, outer)]
    assert isinstance(field, Intrinsic | Markov)
    return [_link_term(prior, links, outer) for links in field.links()]


def covariance_term(density: Density, field: Covariance, reader: Reader, outer: Collection[str]) -> RowTerm:
    assert isinstance(density.family, Structure)
    assert isinstance(density.outcome, Node)
    arguments = density.argument_nodes
    residual = density.outcome if density.family.formula is None else density.outcome - arguments[0]
    scalars = []
    for position in density.family.spread:
        node = arguments[position]
        if position in density.walls:
            # A square would hide a negative length. Past the wall, -inf less -inf is NaN.
            wall = apply("wall", node)
            node = add(node, wall, -wall)
        scalars.append(Expression(node, reader, 1, outer))
    rows = Expression(residual, reader, field.size, outer)
    kernel = kernel_for(
        NORMAL, (*rows.kernel.skeleton, ZERO, ONE), (None,) * 3, len(rows.inputs) - 2, rows.kernel.latent
    )
    return RowTerm(kernel, rows.designs, rows.inputs, field.size, joint=CovarianceTerm(field, rows, scalars))


def _link_term(prior: Prior, links: Links, outer: Collection[str]) -> RowTerm:
    """The arguments' slots come first, and those of the link's elements and inputs after them."""
    form = split(tuple(prior.density.argument_nodes))
    size = len(links.elements)
    reader = Reader(prior.reader.learned, prior.reader.table.take(links.elements), prior.reader.spans)
    ends = [prior.elements[0][each] for each in (links.elements, links.neighbours) if each is not None]
    own, *neighbour = (predictor_slot(len(form.predictors) + k) for k in range(len(ends)))
    inputs = [input_slot(len(form.inputs) + k) for k in range(len(links.inputs))]
    skeleton = (own, *form.skeleton, *neighbour, *inputs)
    latent = [any(leaf.name not in outer for leaf, _ in affine.terms) for affine in form.predictors]
    kernel = kernel_for(
        links.family,
        skeleton,
        (None,) * len(skeleton),
        len(form.inputs) + len(inputs),
        (*latent, *[True] * len(ends)),
        prior.density.walls,
    )
    designs = [design_of(affine, reader, size) for affine in form.predictors]
    # Beside an indexed argument, a part needs codes to say which cells they share.
    codes = np.arange(size) if any(isinstance(part, Indexed) for each in designs for part in each.parts) else None
    designs += [Design(None, [Indexed(elements, codes)]) for elements in ends]
    return RowTerm(kernel, designs, [*map(reader.value, form.inputs), *links.inputs, *_NO_SOFTNESS], size)


def has_dense_field(model: Model) -> bool:
    """One whose shape moves: its fine detail belongs to its own hyperparameters, and makes no sense beside others."""
    fields = (bound.field for bound in model.learned.fields.values())
    return any(isinstance(field, Covariance) and field.separated is None for field in fields)


def elimination(
    model: Model, effects: Collection[str], blocks: Array | None
) -> tuple[Array | None, Arrangement | None]:
    """The local elements and their storage: `blocks` if they leave few of the `effects`, and otherwise all of those.

    `blocks` are the labels x vectors whose curvature among themselves is block-diagonal.
    """
    layout = model.layout
    left = sum(layout[name].size for name in effects) - (0 if blocks is None else blocks.size)
    if not model.learned.fields and left <= _MOST_DENSE_EFFECTS:
        return blocks, None
    local = np.flatnonzero(layout.mask({*effects, *_fixed_effects(model)}))
    sums = np.full(layout.size, -1)
    transforms = (transform for bound in model.learned.fields.values() for transform in bound.sums())
    for number, transform in enumerate(transforms):
        sums[transform.elements] = number
    independent = local[:0] if blocks is None else np.searchsorted(local, blocks[:, 0])
    return local, partial(SparseStorage, sums[local], independent)


def _fixed_effects(model: Model) -> list[str]:
    """Long, unconstrained vectors that set no spread. In the dense corner, each element would cost a solve."""
    spec, constraints = model.spec, model.constraints
    is_constrained = np.isfinite(constraints.lower) | np.isfinite(constraints.upper)
    for transform in constraints.all_joint:
        is_constrained[transform.elements] = True
    others = {name for prior in spec.priors for name in prior.parents}
    others |= {name for likelihood in spec.likelihoods for name in spread_parameters(likelihood)}
    return [
        name
        for name, parameter in model.layout.parameters.items()
        if parameter.size > _MANY_LABELS
        and not (name in others or spec.shapes[name].matrices or is_constrained[parameter.elements].any())
    ]
