"""A model as inference sees it: an objective, its space, and a plan for finding its modes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.builder import TermBuilder, eliminable, form_of
from quappy.density.log_posterior import LogPosterior
from quappy.density.many_points import row_log_densities
from quappy.density.row_term import RowTerm
from quappy.density.shortcuts import subsample
from quappy.density.term import Term
from quappy.density.unconstrained import Unconstrained
from quappy.distributions.continuous import FLAT, UNIFORM
from quappy.inference.optimize.newton import is_near, newton
from quappy.language.spec import Density, flatten
from quappy.model.groups import spread_parameters
from quappy.model.model import Model
from quappy.model.priors import Prior
from quappy.model.reader import Reader
from quappy.partitioned.survey import Survey
from quappy.starts import centres
from quappy.starts.equation_spans import starts_by_growing_spans
from quappy.starts.guesses import guesses
from quappy.starts.mixture_search import mixture_starts
from quappy.starts.periods import scanned_starts
from quappy.starts.residuals import Residuals, is_linear_gaussian, least_squares, residuals_of, with_scales_fitted
from quappy.transforms.constraints import NO_ELEMENTS

_LINKS = ("exp", "expit", "ndtr", "inv_cloglog")
_SUBSAMPLE_ROWS = 20_000
_WIDE = 100
_ROW_TRIALS = 32
_MOST_RETREATS = 3
_CONFLICT = 3.0  # A fall in a prior's log-density beyond which it may hold a mode of its own.
_CANDIDATES, _GENERATIONS, _MOST_GUESSES = 256, 6, 24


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
        self.model, self.constraints, self.start = model, model.constraints, start
        self.reader, self.builder = reader or model.reader(), TermBuilder()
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
        self.objective = self._objective([*self.likelihood_terms, *self.prior_terms])
        self._softened: dict[float, LogPosterior] = {}
        self._informed: Array | None = None

    def _likelihood_terms(self, builder: TermBuilder) -> list[RowTerm]:
        return [builder.term(each, self.reader, self.model.rows_of(each)) for each in self.model.spec.likelihoods]

    def _on_all_rows(self, terms: list[RowTerm], builder: TermBuilder) -> Sequence[Term]:
        return self.survey.on_all_rows(terms, builder) if self.survey else terms

    def _objective(self, terms: Sequence[Term]) -> LogPosterior:
        return LogPosterior(terms, self.model.layout.size, self.local)

    def independent_blocks(self) -> LogPosterior | None:
        """The objective, if the posterior is a product of one small factor for each label."""
        local = eliminable(self.model, fewest=0)
        is_product = local is not None and local.size == self.constraints.size and len(local) > 1
        return LogPosterior(self.objective.terms, self.constraints.size, local) if is_product else None

    def without(self, prior: Prior) -> LogPosterior:
        others = self.builder.priors([each for each in self.model.priors if each is not prior])
        return self._objective([*self.likelihood_terms, *others])

    @property
    def dense_size(self) -> int:
        """How many elements share a dense Hessian."""
        return self.constraints.size - (0 if self.local is None else self.local.size)

    def impossible_row(self) -> tuple[Density, str] | None:
        """A row that has no density at any of many scattered points, though another row of its likelihood has."""
        points = guesses(self.model, self.full_terms, self.centre, np.random.default_rng(0), _ROW_TRIALS)
        for likelihood, term in zip(self.model.spec.likelihoods, self.full_terms, strict=True):
            is_possible = np.any([np.isfinite(row_log_densities(term, point[None])[0]) for point in points], axis=0)
            if is_possible.any() and not is_possible.all():
                return likelihood, self.model.reader_of(likelihood).table.row_name(int(is_possible.argmin()))
        return None

    def log_likelihood(self, point: Array) -> float:
        return float(self._objective(self.likelihood_terms).log_density(point[None])[0])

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
        return self.is_linear and any(term.width > _WIDE for term in self.row_terms)

    @cached_property
    def subsample_objective(self) -> LogPosterior | None:
        fewest = _SUBSAMPLE_ROWS if self.is_linear and not self.is_wide else _SUBSAMPLE_ROWS // 4
        size = max(fewest, 20 * self.model.layout.size)
        if self.survey:
            return self._sampled(size)
        # A single row that a subsample leaves out can rule its mode out.
        if any(each.risks for each in self.model.spec.likelihoods):
            return None
        if self.cost < (3 if self.is_wide else 5) * size:
            return None
        return self._sampled(size)

    @property
    def larger_subsample(self) -> LogPosterior | None:
        return self._sampled(self.cost // 8) if self.cost > 24 * _SUBSAMPLE_ROWS else None

    def _sampled(self, size: int) -> LogPosterior:
        return self._objective([*(subsample(term, size) for term in self.row_terms), *self.prior_terms])

    def softened(self, softness: float) -> LogPosterior | None:
        if not any(term.is_rough for term in self.objective.terms):
            return None
        if softness not in self._softened:
            builder = TermBuilder(softness)
            self._softened[softness] = self._objective(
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
        if not (self._has_linear_arguments and all(density.family.log_concave for density in modelled)):
            return False
        return all(
            prior.density.family.log_concave or self.is_spread[prior.elements].all() for prior in self.model.priors
        )

    @cached_property
    def _has_linear_arguments(self) -> bool:
        spec = self.model.spec
        nodes = flatten(
            value
            for density in (*spec.likelihoods, *spec.priors)
            for argument, value in zip(density.family.arguments, density.arguments, strict=False)
            if argument.shape != "log_weights"
        )
        return all((node.args[0] if node.op in _LINKS else node).degree <= 1 for node in nodes)

    @cached_property
    def centre(self) -> Array:
        return centres.prior_centres(self.model)

    @cached_property
    def _residuals(self) -> list[Residuals]:
        return residuals_of(self.model.spec.likelihoods, self.full_terms)

    def _with_scales(self, points: Array) -> Array:
        return with_scales_fitted(points, self._residuals, self.constraints)

    def collapsed(self, point: Array) -> Array:
        exact = [each.density for each in self._residuals if each.has_collapsed(point)]
        return (
            self.model.layout.elements(name for each in exact for name in spread_parameters(each))
            if exact
            else NO_ELEMENTS
        )

    @cached_property
    def _mixture_starts(self) -> list[Array]:
        return mixture_starts(
            self.model, self.full_terms, lambda terms: self._objective([*terms, *self.prior_terms]), self.centre
        )

    @cached_property
    def _equation_starts(self) -> list[Array]:
        if not (self.model.spec.scope.dynamics and self.full_terms):
            return []
        return starts_by_growing_spans(
            self.model, self.reader, self.full_terms, lambda terms: self._objective([*terms, *self.prior_terms])
        )

    def first_starts(self) -> Iterator[Array]:
        if self.start:
            yield centres.user_start(self.model, self.start, self.centre)
        if own := self._equation_starts or self._mixture_starts:
            yield from own
            return
        likelihoods = self.model.spec.likelihoods
        if likelihoods and all(map(is_linear_gaussian, likelihoods)):
            objective = self.subsample_objective or self.objective
            self._informed = least_squares(self.centre, self._residuals, objective, self.constraints, self.is_spread)
        yield self._with_scales(self.centre if self._informed is None else self._informed)

    def further_starts(self, peak: Array | None) -> Iterator[Array]:
        if peak is not None and self._equation_starts:
            # Scattered guesses were among those. Over the whole span of time they find only poor modes, and slowly.
            return
        if self._informed is not None and (peak is None or self._has_conflict(self._informed)):
            yield self._with_scales(self.centre)
        if peak is not None and (self.is_linear or (self._mixture_starts and self._has_linear_arguments)):
            return
        if peak is not None:
            yield from scanned_starts(self.model, peak, self._log_density)
            yield from self._either_side_of_a_conflict(peak)
        if peak is not None and (mirrored := self._mirrored(peak)) is not None:
            yield mirrored
        yield from self._screened_guesses(generations=0 if peak is not None else _GENERATIONS)

    def _has_conflict(self, point: Array) -> bool:
        """Whether the priors and the data are so far apart that a large sigma could reconcile them instead."""
        pair = np.array([self.centre, np.where(self.is_spread, self.centre, point)])
        log_densities = self._objective(self.prior_terms).log_density(pair)
        return not log_densities[0] - log_densities[1] < _CONFLICT + 0.5 * len(point)

    def _either_side_of_a_conflict(self, peak: Array) -> Iterator[Array]:
        """With heavy tails, the data and a prior can each hold a mode: try the data's own, and each prior's."""
        heavy = (
            self._mask(name for prior in self.model.spec.priors if not prior.family.log_concave for name in prior.names)
            & ~self.is_spread
        )
        if not heavy.any() and all(each.family.log_concave for each in self.model.spec.likelihoods):
            return
        alone = self._objective([subsample(term, _SUBSAMPLE_ROWS // 4) for term in self.row_terms])
        u = self.constraints.unconstrain(peak)
        own = newton(Unconstrained(alone, self.constraints), u, tolerance=1e-2, iterations=15)
        if not is_near(u, own, 1.0) and self.constraints.contains(point := self.constraints.constrain(own.u)):
            yield point
        for element in np.flatnonzero(heavy)[:_MOST_RETREATS]:
            yield np.where(np.arange(len(peak)) == element, self.centre, peak)

    def _mirrored(self, peak: Array) -> Array | None:
        """The peak with the signs of its factors changed, if that is nearly as good: b*d is (-b)*(-d)."""
        signed = [
            parameter
            for _, parameter in sorted(self.model.layout.parameters.items())
            if self.constraints.lower[parameter.start] < 0
        ][:12]
        flips = [{a.name, b.name} for i, a in enumerate(signed) for b in signed[i:]]
        if not flips:
            return None
        points = np.where([self._mask(names) for names in flips], -peak, peak)
        log_densities = self._log_density(np.vstack([peak, points]))
        is_close = log_densities[1:] > log_densities[0] - 10
        # A sign change near 0 stays on the same hill, where the halfway point is higher.
        across = is_close & (self._log_density((points + peak) / 2) < log_densities[1:])
        return points[np.where(across, log_densities[1:], -np.inf).argmax()] if across.any() else None

    def _log_density(self, points: Array) -> Array:
        objective = self.subsample_objective or self.objective
        return np.where(
            self.constraints.contains(points),
            np.nan_to_num(objective.log_density(points), nan=-np.inf, posinf=-np.inf, neginf=-np.inf),
            -np.inf,
        )

    def _screened_guesses(self, generations: int) -> Iterator[Array]:
        rng = np.random.default_rng(0)
        pool = guesses(self.model, self.full_terms, self.centre, rng, (1 + generations) * _CANDIDATES)
        points = self._with_scales(pool[:_CANDIDATES])
        log_densities = self._log_density(points)
        # On a plateau, several elements must be right at once. The best guesses pass on half their values.
        for fresh in pool[_CANDIDATES:].reshape(generations, _CANDIDATES, self.constraints.size):
            parents = points[rng.choice(np.argsort(-log_densities)[: _CANDIDATES // 8], _CANDIDATES)]
            children = self._with_scales(np.where(rng.random(fresh.shape) < 0.5, parents, fresh))
            points, log_densities = np.vstack([points, children]), np.append(log_densities, self._log_density(children))
        order = np.argsort(-log_densities, kind="stable")
        order = order[np.isfinite(log_densities[order])]
        # The best few, and then ever fewer of the rest, since a guess can be low and still lead to the top.
        ranks = np.unique(np.rint(np.geomspace(1, max(len(order) // 2, 1), 2 * _MOST_GUESSES)).astype(int) - 1)[
            : len(order)
        ]
        yield from points[order[np.concatenate([ranks[::4], ranks[2::4], ranks[1::2]])[:_MOST_GUESSES]]]
