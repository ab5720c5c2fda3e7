"""Bind each prior to the elements that it covers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Labelled
from quappy.distributions.family import POSITIVE, Domain
from quappy.distributions.tails import ends
from quappy.errors import ModelError, Span, listing
from quappy.graph.node import AFFINE, Node
from quappy.language.leaves import Column, Element, parameters_in
from quappy.language.spec import Density, Spec
from quappy.model.by_label import label_reader
from quappy.model.fields import check_field
from quappy.model.reader import Reader
from quappy.model.validation import check_arguments
from quappy.structures.records import Structure
from quappy.transforms.constraints import Constraints
from quappy.transforms.correlation import Correlation
from quappy.transforms.ordered import ordering
from quappy.transforms.simplex import Simplex
from quappy.transforms.transform import JointTransform


@dataclass(frozen=True)
class Prior:
    density: Density
    elements: Array
    """Components x rows. There is one component unless the family is multivariate."""
    reader: Reader
    """Has a row for each element, unless the arguments are `constants`."""
    constants: tuple[Any, ...] | None


def bind_priors(spec: Spec, reader: Reader) -> list[Prior]:
    layout = reader.learned.layout
    is_covered = np.zeros(layout.size, bool)
    bound = {}
    # A prior for one label goes before the prior for all.
    for density in sorted(spec.priors, key=_count_of_labels, reverse=True):
        first = layout[density.names[0]]
        if not first.axes and len(density.names) == 1:
            # A scalar has just this prior, since a repeat has been refused.
            is_covered[first.start] = True
            bound[density] = _bind(density, np.array([[first.start]]), reader)
            continue
        elements = first.select(density.keys).reshape(-1, 1)
        if density.family.shape != "correlation":
            own = elements[~is_covered[elements]]
            if density.is_along_last_axis:
                if np.ptp(is_covered[elements].reshape(-1, first.shape[-1]).view(np.int8), axis=1).any():
                    raise _own_prior(density)
                elements = own.reshape(-1, first.shape[-1]).T
            else:
                elements = np.array([own - first.start + layout[name].start for name in density.names])
        if len(density.names) > 1 and (is_covered[elements].any() or elements.shape[1] < first.size):
            raise _own_prior(density)
        is_covered[elements] = True
        if elements.size:
            bound[density] = _bind(density, elements, reader)
    if not is_covered.all():
        missing = np.flatnonzero(~is_covered)
        name = layout.names[missing[0]].partition("[")[0]
        raise ModelError(
            f"There is no prior for {layout.describe(missing)}.",
            remedy=f"A prior for {name} alone covers every element that has none.",
        )
    return [bound[density] for density in spec.priors if density in bound]


def _count_of_labels(prior: Density) -> int:
    return len([key for key in prior.keys if not isinstance(key, Column)])


def _own_prior(density: Density) -> ModelError:
    what = "a simplex" if density.family.shape == "simplex" else "correlated effects"
    return ModelError(f"An element of {what} cannot have a prior of its own.", density.span, "Remove the other prior.")


def _check_labels(density: Density, reader: Reader) -> None:
    """In ``w[j] ~ normal(0, lam[j])``, lam needs every label of w."""
    for leaf in parameters_in(density.argument_nodes):
        for column, (row, levels) in reader.unseen_columns(leaf).items() if isinstance(leaf, Element) else ():
            raise ModelError(
                f"{density.names[0]!r} has the label {reader.table.labels[column].label(row)!r}, "
                f"but {leaf.name!r}, which its prior uses, has {listing(levels.labels)}.",
                reader.spans.get(leaf, density.span),
                "Index both by the same columns, or give them the same length.",
            )


def _bind(density: Density, elements: Array, reader: Reader) -> Prior:
    nodes = density.argument_nodes
    if density.valid_constants is not None:
        return Prior(density, elements, reader, density.valid_constants)
    own = element_reader(density, elements, reader)
    _check_labels(density, own)
    check_arguments(density, own)
    is_constant = density.family.shape == "scalar" and not density.parents
    return Prior(density, elements, own, tuple(own.value(node) for node in nodes) if is_constant else None)


def element_reader(prior: Density, elements: Array, reader: Reader) -> Reader:
    """A reader with a row for each element that a prior covers."""
    parameter, keys = reader.learned.layout[prior.names[0]], {}
    if prior.keys:
        codes = parameter.positions(elements[0])
        keys = {
            k.name: Labelled(c, axis)
            for k, c, axis in zip(prior.keys, codes, parameter.axes, strict=True)
            if isinstance(k, Column)
        }
    name = f"{prior.names[0]}:{prior.span.text}"
    return label_reader(keys, elements.shape[1], prior.argument_columns, reader, prior.span, name)


def support_of(prior: Prior) -> tuple[Any, Any]:
    family = prior.density.family
    if family.limits is None:
        return family.support.lower, family.support.upper
    low, high = map(prior.reader.value, ends(family, *prior.density.arguments))
    return low, high


def _scaled_uses(spec: Spec, reader: Reader) -> Iterator[tuple[Element, Domain, Span]]:
    """In ``poisson(exposure*rate)``, the rate is as positive as if it stood alone."""
    for density, position in ((each, position) for each in spec.likelihoods for position in each.risks):
        node, span = density.arguments[position], density.argument_spans[position]
        if not isinstance(node, Node) or density.family.arguments[position].domain.lower != 0:
            continue
        factors = []
        while node.op in ("multiply", "divide") and node.degree == AFFINE:
            factor, node = sorted(node.args, key=lambda arg: arg.degree)
            factors.append(factor)
        if isinstance(node.value, Element) and all(name in reader.table for name in density.argument_columns):
            key = f"positive factors {position}:{density.span.text}"
            if reader.learn(key, partial(_are_positive, factors, density, reader)):
                yield node.value, POSITIVE, span


def _are_positive(factors: Sequence[Node], density: Density, reader: Reader) -> bool:
    own = reader.where(density.condition) if all(name in reader.table for name in density.columns) else reader
    return all(np.all(own.value(factor) >= 0) for factor in factors)


def constraints_of(spec: Spec, priors: Sequence[Prior], reader: Reader) -> Constraints:
    """Bounds come from the priors, and from the use of a name as a scale, a rate or a probability."""
    layout = reader.learned.layout
    lower = np.empty(layout.size)
    upper = np.empty(layout.size)
    for prior in priors:
        lower[prior.elements], upper[prior.elements] = support_of(prior)
    for leaf, domain, span in (*spec.uses, *_scaled_uses(spec, reader)):
        if leaf.name in layout.parameters:
            parameter = layout[leaf.name]
            at = parameter.select(leaf.keys) if parameter.axes else parameter.start
            lower[at] = np.maximum(lower[at], domain.lower)
            upper[at] = np.minimum(upper[at], domain.upper)
            if np.count_nonzero(lower[at] >= upper[at]):
                raise ModelError(
                    f"Here {leaf.name!r} must be {domain.description}, which its prior rules out.",
                    span,
                    "Change the prior.",
                )
    chains = [np.array(list(map(reader.position, chain))) for chain in spec.orderings]
    joint: list[JointTransform] = [ordering(chain, lower, upper) for chain in chains]
    joint += [Correlation(prior.elements[:, 0]) for prior in priors if prior.density.family.shape == "correlation"]
    joint += [Simplex(each) for prior in priors if prior.density.family.shape == "simplex" for each in prior.elements.T]
    for prior in priors:
        if isinstance(prior.density.family, Structure):
            check_field(prior.density, prior.reader, lower, upper)
            joint += reader.learned.fields[prior.density.names[0]].sums()
    return Constraints(lower, upper, joint)
