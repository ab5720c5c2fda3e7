"""Turn a model's densities into terms."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from quappy import limits
from quappy.arrays import Array
from quappy.density.design import Design, Indexed, design_of
from quappy.density.field_builder import covariance_term, field_terms
from quappy.density.form import Form, input_slot, predictor_slot, split
from quappy.density.grouped_rows import reduce_within_groups
from quappy.density.kernel import Kernel, grouping_of, kernel_for
from quappy.density.matrix_forms import check_unrolled
from quappy.density.row_term import RowTerm
from quappy.density.shortcuts import collapse_repeats, reduce_linear_gaussian
from quappy.distributions.continuous import FLAT, NORMAL
from quappy.distributions.correlated import LKJ_CORR, MULTI_NORMAL
from quappy.distributions.family import Family
from quappy.errors import ModelError
from quappy.graph.node import leaves
from quappy.language.leaves import Column, Element, Product, parameters_in
from quappy.language.spec import Density, flatten
from quappy.model.fields import row_field, structured
from quappy.model.model import Model
from quappy.model.priors import Prior
from quappy.model.reader import Reader
from quappy.structures.records import Structure

_WORTH_ELIMINATING = 100  # Elements. With fewer, a dense factorisation takes less time than the calls that avoid it.
_WORTH_SHRINKING = 1500  # Rows. With fewer, the handful of passes that a search makes do not repay it.
_WORTH_SHRINKING_TO_SAMPLE = 50


def form_of(density: Density) -> tuple[Form, tuple[int | None, ...]]:
    values = [density.outcome, *density.arguments]
    focused = density.family.focus(*values) if density.family.focus else values
    form = split(tuple(flatten(focused)))
    # Correlations have a limit of their own.
    if len(form.predictors) > limits.NONLINEAR_PARTS and density.family not in (MULTI_NORMAL, LKJ_CORR):
        raise ModelError(
            f"This statement has {len(form.predictors):,} separate nonlinear parts, "
            f"and the limit is {limits.NONLINEAR_PARTS}.",
            density.span,
            "Terms that are linear in the parameters are free. Write like parts once, with an index: exp(b[g]).",
        )
    return form, grouping_of(focused)


@dataclass(frozen=True)
class TermBuilder:
    softness: float = 0.0
    outer: Collection[str] = field(default_factory=tuple)
    """Parameters whose curvature among themselves is not wanted."""

    def kernel(self, density: Density) -> tuple[Form, Kernel]:
        form, grouping = form_of(density)
        latent = tuple(
            not self.outer or any(leaf.name not in self.outer for leaf, _ in each.terms) for each in form.predictors
        )
        return form, kernel_for(
            density.family, form.skeleton, grouping, len(form.inputs), latent, density.walls, is_soft=self.softness > 0
        )

    def term(self, density: Density, reader: Reader, size: int) -> RowTerm:
        reader = reader.where(density.condition)
        if isinstance(density.family, Structure):
            return covariance_term(density, row_field(density, reader), reader, self.outer)
        form, kernel = self.kernel(density)
        inputs = [*map(reader.value, form.inputs), *self._softness(size)]
        term = RowTerm(kernel, [design_of(affine, reader, size) for affine in form.predictors], inputs, size)
        check_unrolled(term, density.span)
        return term

    def shrunk(self, likelihood: Density, term: RowTerm, *, is_sampled: bool) -> RowTerm:
        """A term that `is_sampled` is evaluated thousands of times, so far fewer rows repay the effort."""
        if term.size < (_WORTH_SHRINKING_TO_SAMPLE if is_sampled else _WORTH_SHRINKING):
            return term
        if likelihood.family is NORMAL:
            outcome, mean, sigma = form_of(likelihood)[0].skeleton
            if (
                outcome is input_slot(0)
                and mean.op == "leaf"
                and mean.degree
                and {mean.value, outcome.value}.isdisjoint(leaves([sigma]))
            ):
                term = reduce_linear_gaussian(term, mean.value[1])
                term = reduce_within_groups(term, mean.value[1]) if is_sampled else term
        return collapse_repeats(term)

    def priors(self, priors: Sequence[Prior]) -> list[RowTerm]:
        """Priors of one family with constant arguments become one term."""
        terms, alike = list[RowTerm](), dict[tuple[Family, bool], list[Prior]]()
        for prior in priors:
            if isinstance(prior.density.family, Structure):
                terms += field_terms(prior, self.outer)
            elif prior.constants is None:
                terms.append(self.term(prior.density, prior.reader, prior.elements.shape[1]))
            elif prior.density.family is not FLAT:
                is_latent = prior.density.names[0] not in self.outer
                alike.setdefault((prior.density.family, is_latent), []).append(prior)
        return terms + [self._constant_priors(*kind, group) for kind, group in alike.items()]

    def _constant_priors(self, family: Family, is_latent: bool, priors: Sequence[Prior]) -> RowTerm:
        count = len(family.arguments)
        skeleton = (predictor_slot(0), *map(input_slot, range(count)))
        kernel = kernel_for(family, skeleton, (None,) * (count + 1), count, (is_latent,), is_soft=self.softness > 0)
        elements = np.concatenate([prior.elements[0] for prior in priors])
        inputs, start = np.empty((count, len(elements))), 0
        for prior in priors:
            end = start + prior.elements.shape[1]
            for row, value in zip(inputs, prior.constants or (), strict=True):
                row[start:end] = value
            start = end
        return RowTerm(kernel, [Design(None, [Indexed(elements)])], [*inputs, *self._softness(1)], len(elements))

    def _softness(self, size: int) -> tuple[np.float64, np.float64]:
        # The barriers of all rows together weigh no more than one observation.
        return np.float64(self.softness), np.float64(self.softness / size)


def eliminable(
    model: Model, among: Callable[[str], bool] | None = None, fewest: int = _WORTH_ELIMINATING
) -> Array | None:
    """The largest set of vectors whose curvature is block-diagonal, as labels x vectors.

    Vectors qualify together if they share an index, and no density uses two of their labels in one row.
    """
    spec, layout = model.spec, model.layout
    alike: dict[object, list[str]] = {}
    for name, shape in spec.shapes.items():
        if shape.axes and not shape.labels and not shape.matrices and (among is None or among(name)):
            index = tuple(frozenset(axis.columns) for axis in shape.axes)
            alike.setdefault(index if all(index) else name, []).append(name)
    densities = [*spec.likelihoods, *(prior.density for prior in model.priors if prior.constants is None)]
    ordered = {leaf.name for chain in spec.orderings for leaf in chain}
    joined = {leaf.name for each, _ in structured(densities) for leaf in parameters_in(each.nodes)}
    alike = {index: own for index, names in alike.items() if (own := [name for name in names if name not in joined])}
    for names in sorted(alike.values(), key=lambda names: (-len(names) * layout[names[0]].size, min(names))):
        if len(names) * layout[names[0]].size < fewest:
            break
        sizes = layout[names[0]].shape
        # Effects that are correlated along a short last axis make one block for each of the other labels.
        is_wide = len(sizes) > 1 and sizes[-1] <= limits.CORRELATED_EFFECTS
        for axes in [len(sizes), len(sizes) - 1] if is_wide else [len(sizes)]:
            if ordered.isdisjoint(names) and all(
                _uses_one_label(parameters_in(density.nodes), names, axes) for density in densities
            ):
                return np.hstack([layout[name].elements.reshape(math.prod(sizes[:axes]), -1) for name in names])
    return None


def _uses_one_label(used: Sequence[Element | Product], names: Collection[str], axes: int) -> bool:
    keys = {leaf.keys[:axes] for leaf in used if isinstance(leaf, Element) and leaf.name in names}
    return len(keys) <= 1 and all(Column in map(type, each) for each in keys)


def check_dense_size(model: Model, local: Array | None) -> None:
    dense = model.layout.size - (0 if local is None else local.size)
    if dense > limits.DENSE_ELEMENTS:
        raise ModelError(
            f"The model has {dense:,} elements that need a dense Hessian, and the limit is {limits.DENSE_ELEMENTS:,}.",
            remedy="One index may have any number of labels, if each row uses just one of them. "
            "Merge rare labels of the others.",
        )
