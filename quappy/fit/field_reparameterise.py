"""Build the change of variable that takes the funnel out of a field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy import limits
from quappy.arrays import Array
from quappy.density.row_functions import RowFunctions
from quappy.density.unconstrained import Unconstrained
from quappy.fit.compiled_problem import CompiledProblem
from quappy.graph.functions import rewrite
from quappy.graph.node import ONE, ZERO, Node, constant
from quappy.inference.mcmc.field_centring import CholeskyCentring, Functions, SpectralCentring
from quappy.inference.mcmc.field_change import FieldChange
from quappy.model.groups import find_groups
from quappy.model.priors import Prior
from quappy.model.reader import Reader
from quappy.structures.covariance import Covariance, inverse_root
from quappy.structures.formula import scalar_slot
from quappy.structures.intrinsic import Intrinsic
from quappy.structures.markov import Markov
from quappy.structures.records import Structure
from quappy.transforms.constraints import NO_ELEMENTS

_SHORT = 50


@dataclass(frozen=True)
class _Constants:
    """Stands in for `RowFunctions` where no parameter enters."""

    values: Sequence[Any]
    elements = NO_ELEMENTS

    def forward(self, u: Array) -> tuple[Sequence[Any], Any]:
        return self.values, None

    def pull_back(self, tape: Any, adjoints: Sequence[Array], gradient: Array) -> None:
        pass


def field_centring(problem: CompiledProblem, prior: Prior) -> FieldChange | None:
    """None if a dense basis would be too large."""
    if (centring := _centring(problem, prior)) is None:
        return None
    return FieldChange(centring, Unconstrained(problem.only(prior), problem.constraints))


def _centring(problem: CompiledProblem, prior: Prior) -> SpectralCentring | CholeskyCentring | None:
    model, structure = problem.model, prior.density.family
    assert isinstance(structure, Structure)
    bound = model.learned.fields[prior.density.names[0]]
    if bound.parameter.size * bound.length > limits.DENSE_ELEMENTS**2:
        return None
    field = bound.of_series(1)
    arguments = prior.density.argument_nodes
    mean = ZERO if structure.formula is None else arguments[0]
    scalars = [arguments[position] for position in structure.spread]
    blocks = prior.elements.reshape(-1, bound.length)
    owner = next((name for name, each in model.learned.fields.items() if each.parameter.size == each.length), None)
    if owner == bound.parameter.name:
        blocks = np.append(blocks, _coefficients(problem))[None]
    rows = np.minimum(np.arange(blocks.size), bound.parameter.size - 1)
    reader = Reader(model.learned, prior.reader.table.take(rows), prior.reader.spans)

    def functions(nodes: Sequence[Node]) -> Functions:
        if any(node.degree for node in nodes):
            return RowFunctions(nodes, reader, blocks.size, model.constraints)
        return _Constants([value[:, None] if np.ndim(value) else value for value in map(reader.value, nodes)])

    if isinstance(field, Covariance) and field.separated is None and any(node.degree for node in scalars):
        return CholeskyCentring(blocks, bound.length, functions([mean, *scalars]), field)
    if isinstance(field, Covariance):
        terms = _of_covariance(field, scalars, prior)
    elif isinstance(field, Markov):
        terms = _of_markov(field, scalars)
    else:
        assert isinstance(field, Intrinsic)
        terms = [(1 / scalars[0] ** 2, field.precision.toarray())]
    members = field.sums[:, None] == np.arange(field.sums.max() + 1)
    weights, shapes = zip(*terms, strict=True)
    spare = members / np.sqrt(members.sum(axis=0))
    return SpectralCentring(blocks, bound.length, functions([mean, *weights]), shapes, spare, mean is not ZERO)


def _coefficients(problem: CompiledProblem) -> Array:
    """Short parameters with fixed priors that are no scale, and that no other change depends on."""
    model = problem.model
    groups = find_groups(model, None)
    assert groups is not None
    names = {name for likelihood in model.spec.likelihoods for name in likelihood.parents}
    names -= {name for prior in model.spec.priors if prior.parents for name in (*prior.names, *prior.parents)}
    names -= {*groups.effects, *groups.scales}
    is_chosen = model.layout.mask(name for name in names if model.layout[name].size <= _SHORT) & ~problem.is_spread
    for transform in model.constraints.joint:
        is_chosen[transform.elements] = False
    return np.flatnonzero(is_chosen)


def _of_covariance(field: Covariance, scalars: Sequence[Node], prior: Prior) -> list[tuple[Node, Array]]:
    """One that is fixed, but perhaps for a scale."""
    if field.separated is None or field.formula.separated is None:
        scale, matrix = ONE, field.value(*map(prior.reader.value, scalars))[0]
    else:
        slots = {scalar_slot(number): node for number, node in enumerate(scalars)}
        (scale,) = rewrite([field.formula.separated[0].node], lambda node: slots.get(node, node))
        matrix = field.separated[1]
    whitener = inverse_root(matrix)
    return [(1 / scale, whitener.T @ whitener)]


def _of_markov(field: Markov, scalars: Sequence[Node]) -> list[tuple[Node, Array]]:
    """With the decay φ and the variance v of a step, v x'Qx = (1 - φ)² Σx² + φ Σ(Δx)² + φ (1 - φ) (x₁² + xₙ²).

    That is exact for equal gaps. Unequal ones weigh the sums, as they would integrals.
    """
    order = np.argsort(field.sites[:, 1])
    gaps = np.diff(field.sites[order, 1])
    if not len(gaps):
        return [(1 / field.transition.variance(*scalars), np.eye(1))]
    # A negative φ needs whole gaps, and weights that keep the first sum the larger.
    unit = gaps.min() if (gaps == np.rint(gaps)).all() else gaps.mean()
    decay, variance = field.transition.step(constant(unit), *scalars)
    places = np.argsort(order)
    identity = np.eye(len(order))
    steps = np.diff(identity[order], axis=0)
    widths = np.convolve(np.concatenate([[unit], gaps, [unit]]), [0.5, 0.5], "valid") / unit
    ends = identity[order[[0, -1]]]
    return [
        ((1 - decay) ** 2 / variance, np.diag(widths[places])),
        (decay / variance, steps.T * (unit / gaps) @ steps),
        (decay * (1 - decay) / variance, ends.T @ ends),
    ]
