"""A model as inference sees it: an objective, its constraints, and what its structure says about its modes."""

import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.builder import TermBuilder, eliminable, form_of
from quappy.density.log_posterior import LogPosterior
from quappy.density.row_term import RowTerm
from quappy.density.shortcuts import subsample
from quappy.density.term import Term
from quappy.distributions.continuous import FLAT, UNIFORM
from quappy.fit.start_plan import StartPlan
from quappy.graph.primitives import INVERSE_LINKS
from quappy.language.spec import Density, flatten
from quappy.model.groups import spread_parameters
from quappy.model.model import Model
from quappy.model.priors import Prior
from quappy.model.reader import Reader
from quappy.partitioned.probing_posterior import ProbingPosterior
from quappy.partitioned.survey import Survey
from quappy.starts import centres
from quappy.starts.guesses import guesses
from quappy.starts.residuals import Residuals, residuals_of
from quappy.transforms.constraints import NO_ELEMENTS

_ROW_TRIALS = 32

_SUBSAMPLE_ROWS = 20_000  # Under this, a pass over the rows costs little more than the calls that make it.
_ROWS_PER_ELEMENT = 20  # With fewer, a subsample's mode is too far from the true one.
_WIDE = 100  # Elements in a row, beyond which a Hessian costs many gradients.
_WIDE_BESIDE_READING = 1000  # The same, if each gradient reads the rows again.
# How many times its own size the data must be, for a subsample to repay the extra steps.
_WORTH_SUBSAMPLING, _WORTH_SUBSAMPLING_WIDE = 5, 3
_SMALLEST_SHARE = 2500  # One row in this many puts a mode some 50 sds off, from where plain Newton steps are trusted.
_LARGER_SHARE = 8  # The larger subsample holds one row in this many.


class CompiledProblem:
    def __init__(
        self,
        model: Model,
        reader: Reader | None = None,
        start: Mapping[str, Any] | None = None,
        *,
        is_sampled: bool = False,
        survey: Survey | None = None,
    ) -> None:
        self.model = model
        self.constraints = model.constraints
        self.reader = reader or model.reader()
        self.builder = TermBuilder()
        self.local = eliminable(model)
        self.full_terms = self._likelihood_terms(self.builder)
        self.survey = survey
        self.row_terms = (
            survey.stand_ins(self.full_terms)
            if survey
            else [
                self.builder.shrunk(*each, is_sampled=is_sampled)
                for each in zip(model.spec.likelihoods, self.full_terms, strict=True)
            ]
        )
        self.likelihood_terms = self._on_all_rows(self.row_terms, self.builder)
        self.prior_terms = self.builder.priors(model.priors)
        self.objective = self.with_priors(self.likelihood_terms)
        if survey and not is_sampled:
            self.objective = ProbingPosterior(
                [*self.likelihood_terms, *self.prior_terms], model.layout.size, self.local
            )
        self._softened: dict[float, LogPosterior] = {}
        # Through a proxy, since a cycle would keep the rows in memory until the next garbage collection.
        self._plan = StartPlan(weakref.proxy(self), start)

    def _likelihood_terms(self, builder: TermBuilder) -> list[RowTerm]:
        return [builder.term(each, self.reader, self.model.rows_of(each)) for each in self.model.spec.likelihoods]

    def _on_all_rows(self, terms: list[RowTerm], builder: TermBuilder) -> Sequence[Term]:
        return self.survey.on_all_rows(terms, builder) if self.survey else terms

    def sum_of(self, terms: Sequence[Term]) -> LogPosterior:
        return LogPosterior(terms, self.model.layout.size, self.local)

    def with_priors(self, terms: Sequence[Term]) -> LogPosterior:
        return self.sum_of([*terms, *self.prior_terms])

    def independent_blocks(self) -> LogPosterior | None:
        """The objective, if the posterior is a product of one small factor for each label."""
        local = eliminable(self.model, fewest=0)
        is_product = local is not None and local.size == self.constraints.size and len(local) > 1
        return LogPosterior(self.objective.terms, self.constraints.size, local) if is_product else None

    def without(self, *priors: Prior) -> LogPosterior:
        others = [each for each in self.model.priors if not any(each is prior for prior in priors)]
        return self.sum_of([*self.likelihood_terms, *self.builder.priors(others)])

    def only(self, prior: Prior) -> LogPosterior:
        return self.sum_of(self.builder.priors([prior]))

    @property
    def dense_size(self) -> int:
        """How many elements share a dense Hessian."""
        return self.constraints.size - (0 if self.local is None else self.local.size)

    def impossible_row(self) -> tuple[Density, str] | None:
        """A row that has no density at any of many scattered points, though another row of its likelihood has."""
        points = guesses(self.model, self.full_terms, self.centre, np.random.default_rng(0), _ROW_TRIALS)
        for likelihood, term in zip(self.model.spec.likelihoods, self.full_terms, strict=True):
            is_possible = np.any([np.isfinite(term.row_log_densities(point[None])[0]) for point in points], axis=0)
            if is_possible.any() and self.survey:
                if row := self.survey.impossible_row(likelihood, points):
                    return likelihood, row
            elif is_possible.any() and not is_possible.all():
                return likelihood, self.model.reader_of(likelihood).table.row_name(int(is_possible.argmin()))
        return None

    def log_likelihood(self, point: Array) -> float:
        return float(self.sum_of(self.likelihood_terms).log_density(point[None])[0])

    @property
    def cost(self) -> int:
        return self.survey.count if self.survey else sum((term.joint or term).size for term in self.row_terms)

    @property
    def has_flat_prior(self) -> Array:
        return self._mask(
            name for prior in self.model.spec.priors if prior.family in (FLAT, UNIFORM) for name in prior.names
        )

    @property
    def is_wide(self) -> bool:
        widest = _WIDE_BESIDE_READING if self.survey else _WIDE
        return self.is_linear and any(term.width > widest for term in self.row_terms)

    @cached_property
    def subsample_objective(self) -> LogPosterior | None:
        # A search that takes many steps, or dear ones, gains from a smaller subsample.
        fewest = _SUBSAMPLE_ROWS if self.is_linear and not self.is_wide else _SUBSAMPLE_ROWS // 4
        size = max(fewest, _ROWS_PER_ELEMENT * self.model.layout.size)
        if self.survey:
            return self._sampled(max(size, self.cost // _SMALLEST_SHARE))
        # A single row that a subsample leaves out can rule its mode out.
        if any(each.risks for each in self.model.spec.likelihoods):
            return None
        if self.cost < (_WORTH_SUBSAMPLING_WIDE if self.is_wide else _WORTH_SUBSAMPLING) * size:
            return None
        return self._sampled(size)

    @property
    def larger_subsample(self) -> LogPosterior | None:
        size = self.cost // _LARGER_SHARE
        return self._sampled(size) if size > 3 * _SUBSAMPLE_ROWS else None

    def _sampled(self, size: int) -> LogPosterior:
        return self.with_priors([subsample(term, size) for term in self.row_terms])

    def softened(self, softness: float) -> LogPosterior | None:
        if not any(term.is_rough for term in self.objective.terms):
            return None
        if softness not in self._softened:
            builder = TermBuilder(softness)
            self._softened[softness] = self.sum_of(
                [*self._on_all_rows(self._likelihood_terms(builder), builder), *builder.priors(self.model.priors)]
            )
        return self._softened[softness]

    @cached_property
    def straight(self) -> Array:
        if not (self.constraints.edge_below & ~self.is_spread).any() or not self.is_linear:
            return NO_ELEMENTS
        predictors = [affine for each in self.model.spec.likelihoods for affine in form_of(each)[0].predictors]
        is_straight = self._mask(
            leaf.name for affine in predictors if len(affine.terms) > 1 for leaf, _ in affine.terms
        )
        for transform in self.constraints.joint:
            is_straight[transform.elements] = False
        return np.flatnonzero(is_straight & self.constraints.edge_below & ~self.is_spread)

    def _mask(self, names: Collection[str] | Iterator[str]) -> Array:
        return self.model.layout.mask(names)

    @cached_property
    def is_spread(self) -> Array:
        spec = self.model.spec
        return self._mask(
            name for each in (*spec.likelihoods, *spec.priors) if each.parents for name in spread_parameters(each)
        )

    @cached_property
    def is_linear(self) -> bool:
        """Whether the model is a generalised linear one, whose priors add no modes unless the data contradicts them."""
        spec = self.model.spec
        modelled = (*spec.likelihoods, *(prior for prior in spec.priors if prior.parents))
        if not (self.has_linear_arguments and all(density.family.log_concave for density in modelled)):
            return False
        return all(
            prior.density.family.log_concave or self.is_spread[prior.elements].all() for prior in self.model.priors
        )

    @cached_property
    def has_linear_arguments(self) -> bool:
        spec = self.model.spec
        nodes = flatten(
            value
            for density in (*spec.likelihoods, *spec.priors)
            for argument, value in zip(density.family.arguments, density.arguments, strict=False)
            if argument.shape != "log_weights"
        )
        return all((node.args[0] if node.op in INVERSE_LINKS else node).degree <= 1 for node in nodes)

    @cached_property
    def centre(self) -> Array:
        return centres.prior_centres(self.model)

    @cached_property
    def residuals(self) -> list[Residuals]:
        return residuals_of(self.model.spec.likelihoods, self.full_terms)

    def collapsed(self, point: Array) -> Array:
        exact = [each.density for each in self.residuals if each.has_collapsed(point)]
        names = dict.fromkeys(name for each in exact for name in spread_parameters(each))
        return self.model.layout.elements(names) if names else NO_ELEMENTS

    def first_starts(self) -> Iterator[Array]:
        yield from self._plan.first()

    def further_starts(self, peak: Array | None) -> Iterator[Array]:
        yield from self._plan.further(peak)
