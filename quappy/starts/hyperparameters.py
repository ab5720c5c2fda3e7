"""Where a nested approximation starts its search."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.density.builder import TermBuilder
from quappy.density.log_posterior import LogPosterior
from quappy.density.row_term import RowTerm
from quappy.density.shortcuts import subsample
from quappy.model.groups import Groups
from quappy.model.model import Model
from quappy.starts import centres
from quappy.starts.far_groups import at_far_groups
from quappy.starts.field_lengths import with_lengths
from quappy.starts.field_steps import with_steps
from quappy.starts.guesses import guesses
from quappy.starts.residuals import residuals_of, with_scales_fitted

_CANDIDATES = 512
_SAMPLE_ROWS = 400
_RANKS = (0, 1, 2, 4, 8, 16)  # A guess can be low and still lead to the best mode.


class HierarchyStarts:
    """`terms` are the likelihoods'. Points are on the model's own scale."""

    def __init__(self, model: Model, groups: Groups, terms: Sequence[RowTerm]) -> None:
        self.model = model
        self.terms = terms
        self.centre = centres.prior_centres(model)
        self.residuals = residuals_of(model.spec.likelihoods, terms)
        self.scales = model.layout.elements(groups.scales)

    def first(self, start: Mapping[str, Any] | None) -> list[Array]:
        """In one the groups explain the outcome. In the other noise does, as it may when priors and data conflict."""
        given = [centres.user_start(self.model, start, self.centre)] if start else []
        scaled = with_steps(self.model, self._scaled_to_data(), self.residuals)
        return [
            *given,
            *(with_lengths(self.model, scaled) or [scaled]),
            with_scales_fitted(self.centre, self.residuals, self.model.constraints),
            *map(self._with_group_scales_of, at_far_groups(self.model, self.terms, self.centre)),
        ]

    def _with_group_scales_of(self, point: Array) -> Array:
        point[self.scales] = self._scaled_to_data()[self.scales]
        return point

    def _scaled_to_data(self) -> Array:
        """The priors' centres, with the scales at half the outcome's own spread, or at 1/2 behind a link."""
        point = self.centre.copy()
        constraints = self.model.constraints
        spread = next((each.sd for each in self.residuals), 0.0) or 1.0
        for each in self.residuals:
            each.set_scale(point, (each.sd or 1.0) / 2, constraints)
        at = self.scales[(constraints.lower[self.scales] == 0) & (constraints.upper[self.scales] > spread)]
        for transform in constraints.all_joint:
            at = at[~np.isin(at, transform.elements)]
        point[at] = spread / 2
        return point

    def further(self) -> Iterator[Array]:
        """Scattered guesses, screened by how well they fit before any effect departs from the others."""
        model = self.model
        points = guesses(model, self.terms, self.centre, np.random.default_rng(0), _CANDIDATES // self._thrift)
        points = with_scales_fitted(points, self.residuals, model.constraints)
        fixed = [prior for prior in model.priors if prior.constants is not None and prior.elements.size == 1]
        terms = [*(subsample(term, _SAMPLE_ROWS) for term in self.terms), *TermBuilder().priors(fixed)]
        log_densities = LogPosterior(terms, model.layout.size).log_density(points)
        usable = np.flatnonzero(np.isfinite(log_densities) & model.constraints.contains(points))
        order = usable[np.argsort(-log_densities[usable], kind="stable")]
        return iter(points[order[[rank for rank in _RANKS if rank < len(order)]]])

    @property
    def _thrift(self) -> int:
        """Every guess is a whole parameter vector, so a large model gets fewer."""
        return min(1 + self.model.layout.size // 10_000, 16)
