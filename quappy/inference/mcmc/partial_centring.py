"""Group effects without their funnel, whichever way the model writes them.

An effect u has a prior with location m and scale s, and the likelihood sees f u: f is 1 for a centred effect, and the
group's scale for a non-centred one. Take the likelihood as a bell curve in f u, exp(h f u - p (f u)² / 2). Then

    u = m + s w,    w = r t (h - p f m) + sqrt(r) z,    t = f s,    r = 1 / (1 + p t²)

makes z a standard normal for every m, s and f. With little data (p t² near 0) that is the non-centred form, and with
much it is the centred one, so each effect gets the form that suits it, at each value of the scale.
Correlated effects are taken one after another, each with its conditional prior given those before it. Where the
likelihood sees f u + o, for an offset o of coarser effects, h becomes h - p o.

Arrays here are labels x points.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from quappy.arrays import Array
from quappy.density.row_functions import RowFunctions
from quappy.density.unconstrained import Unconstrained
from quappy.graph.functions import LOG_SQRT_TAU
from quappy.inference.mcmc.label_sums import LabelSums
from quappy.inference.mcmc.reparameterisation import Reparameterised
from quappy.transforms.constraints import NO_ELEMENTS
from quappy.transforms.correlation import Correlation

_STEP = 0.3  # For the likelihood's curvature, as a share of the draws' spread. A tiny step would miss every kink.
_FAR_OUT = 2.0  # In scales of the prior.
_FARTHEST_PEAK = 3.0  # In its own sds from the draws. A likelihood that is nearly a slope gets this much curvature.


class _Component(NamedTuple):
    """One effect of each label, with the names of the formulas above."""

    m: Array
    s: Array
    f: Array
    tau: Array
    explained: Any
    """The part of (u - location)/tau that the earlier components explain."""
    p: Array
    r: Array
    pull: Array
    """h - p f m."""
    w: Array
    z: Array


@dataclass(frozen=True)
class PartialCentring:
    blocks: Array
    """Components x labels: the elements."""
    arguments: RowFunctions
    """For each component: its location, its scale, and f."""
    correlation: Correlation | None
    prior: Unconstrained | None
    """None for a normal one. That is -w²/2 - log s, which is cheaper to count here, and exact however small s is."""
    p: Array
    """Components x labels x 1, as is h."""
    h: Array
    site: LabelSums | None = None
    """Gives p and h in their place, for one component with f = 1."""
    offsets: LabelSums | None = None
    """Gives o, for all components."""
    emphasis: Array | None = None
    """Multiplies p and h. Far out in a heavy tail, a prior pulls less than a normal would, so the data counts more."""

    @property
    def elements(self) -> Array:
        return self.blocks.ravel()

    @property
    def parents(self) -> Array:
        correlations = self.correlation.elements if self.correlation else NO_ELEMENTS
        sums = self.site or self.offsets
        return np.concatenate([self.arguments.parents, correlations, sums.parents if sums else NO_ELEMENTS])

    def forward(self, u: Array) -> tuple[Array, Any]:
        components, tape = self._components(u, is_inverse=False)
        log_jacobian = 0.0
        for elements, each in zip(self.blocks, components, strict=True):
            u.T[elements] = each.m + each.s * each.w
            if self.prior is None:
                log_jacobian += 0.5 * (np.log(each.r) - each.w**2).sum(axis=0) - len(elements) * LOG_SQRT_TAU
            else:
                log_jacobian += np.log(each.s * np.sqrt(each.r)).sum(axis=0)
        return log_jacobian, (components, *tape)

    def inverse(self, u: Array, z: Array) -> None:
        for elements, each in zip(self.blocks, self._components(u, is_inverse=True)[0], strict=True):
            z.T[elements] = each.z

    def _components(self, u: Array, *, is_inverse: bool) -> tuple[list[_Component], tuple[Any, ...]]:
        outputs, argument_tape = self.arguments.forward(u)
        partials = u[:, self.correlation.elements] if self.correlation else None
        cholesky = self.correlation.cholesky(partials)[0] if self.correlation else None
        ps, hs, site_tape = self._bell_curves(u)
        if self.emphasis is not None:
            ps, hs = self.emphasis * ps, self.emphasis * hs
        components: list[_Component] = []
        for k, elements in enumerate(self.blocks):
            p, h = ps[k], hs[k]
            m, tau, f = outputs[3 * k : 3 * k + 3]
            s = tau
            explained: Any = 0.0
            if cholesky is not None and k:
                explained = sum(cholesky[:, k, j] * earlier.w for j, earlier in enumerate(components))
                m = m + tau * explained
                s = tau * cholesky[:, k, k]
            t = f * s
            r = 1 / (1 + p * t**2)
            pull = h - p * (f * m)
            if is_inverse:
                w = (u.T[elements] - m) / s
                z = (w - r * t * pull) / np.sqrt(r)
            else:
                z = u.T[elements]
                w = r * t * pull + np.sqrt(r) * z
            components.append(_Component(m, s, f, tau, explained, p, r, pull, w, z))
        return components, (argument_tape, site_tape, partials, cholesky)

    def _bell_curves(self, u: Array) -> tuple[Array, Array, Any]:
        """p and h for each component, and a tape."""
        if self.site:
            (p, h), tape = self.site.forward(u)
            return p[None], h[None], tape
        if self.offsets:
            offsets, tape = self.offsets.forward(u)
            return self.p, self.h - self.p * offsets.reshape(*self.blocks.shape, -1), tape
        return self.p, self.h, None

    def pull_back(self, tape: Any, gradient: Array) -> None:
        """Reverse mode through `forward`. d_x is the derivative of the log-density in x."""
        components, argument_tape, site_tape, partials, cholesky = tape
        d_cholesky = None if cholesky is None else np.zeros_like(cholesky)
        d_ws: list[Any] = [-each.w if self.prior is None else 0.0 for each in components]
        d_outputs: list[Any] = []
        d_offsets: list[Array] = []
        for k in reversed(range(len(components))):
            m, s, f, tau, explained, p, r, pull, w, z = components[k]
            d_u = gradient.T[self.blocks[k]]
            d_w = d_u * s + d_ws[k]
            gradient.T[self.blocks[k]] = d_z = d_w * np.sqrt(r)
            ptr = p * (f * s) * r
            d_t = d_w * r * pull * (2 * r - 1) - ptr * (d_z * z + 1)
            d_fm = -d_w * ptr
            d_m = d_u + d_fm * f
            d_s = d_u * w + d_t * f
            d_tau = d_s = d_s if self.prior is None else d_s + 1 / s
            if d_cholesky is not None and k:
                d_tau = d_s * cholesky[:, k, k] + d_m * explained
                d_cholesky[:, k, k] = (d_s * tau).sum(axis=0)
                d_explained = d_m * tau
                for j in range(k):
                    d_cholesky[:, k, j] = (d_explained * components[j].w).sum(axis=0)
                    d_ws[j] = d_ws[j] + d_explained * cholesky[:, k, j]
            if self.site:
                d_h = d_w * r * s
                d_p = -d_h * (m + r * s**2 * pull) - 0.5 * r * s**2 * (d_z * z + 1)
                emphasis = 1.0 if self.emphasis is None else self.emphasis[k]
                self.site.pull_back(site_tape, [emphasis * d_p, emphasis * d_h], gradient)
            d_f = d_t * s + d_fm * m if np.ndim(f) else None
            d_outputs[:0] = [d_m, d_tau, d_f]
            d_offsets[:0] = [d_fm]
        if self.offsets:
            self.offsets.pull_back(site_tape, [np.concatenate(d_offsets)], gradient)
        self.arguments.pull_back(argument_tape, d_outputs, gradient)
        if self.correlation:
            gradient[:, self.correlation.elements] += self.correlation.pull_back_cholesky(partials, d_cholesky)

    def adapted(self, u: Array, rest: Reparameterised) -> Self:
        """p is the likelihood's mean curvature in f u, and h gives the bell curve its mean slope.

        Later effects follow meanwhile, which as good as integrates them out.
        """
        emphasis = None if self.prior is None else self._emphasis(u)
        if self.site:
            return replace(self, emphasis=emphasis)
        factors = self.arguments.forward(u)[0][2::3]
        offsets = self.offsets.forward(u)[0].reshape(*self.blocks.shape, -1) if self.offsets else np.zeros_like(self.h)
        rest = replace(rest, changes=[each for each in rest.changes if np.isin(each.parents, self.elements).any()])
        z = rest.inverse(u)
        slopes = self._likelihood_slopes(rest, z)
        # Random signs cancel, on average, the curvature between labels.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (self.blocks.shape[1], len(u)))
        p, h = np.zeros_like(self.p), np.zeros_like(self.h)
        for k, (elements, f) in enumerate(zip(self.blocks, factors, strict=True)):
            effects = u.T[elements]
            steps = _STEP * signs * effects.std(axis=1, keepdims=True)
            moved = z.copy(order="F")
            moved.T[elements] += steps
            curvatures = (slopes[elements] - self._likelihood_slopes(rest, moved)[elements]) / steps
            slope = _typical(slopes[elements] / f)
            p[k] = np.maximum(_typical(curvatures / f**2), (slope / _FARTHEST_PEAK) ** 2)
            h[k] = slope + p[k] * _typical(f * effects + offsets[k])
        return replace(self, p=p, h=h, emphasis=emphasis)

    def _emphasis(self, u: Array) -> Array | None:
        squares = np.array([_typical(each.w**2) for each in self._components(u, is_inverse=True)[0]]) / _FAR_OUT**2
        return np.maximum(squares, 1) if squares.max() > 1 else None

    def _likelihood_slopes(self, rest: Reparameterised, z: Array) -> Array:
        _, slopes, u = rest.gradient(z)
        return slopes.T if self.prior is None else (slopes - self.prior.gradient(u)[1]).T


def _typical(values: Array) -> Array:
    """The mean over points, but for the highest and lowest twentieth, which a stray chain could decide."""
    ordered = np.sort(np.where(np.isfinite(values), values, 0.0), axis=1)
    trimmed = ordered.shape[1] // 20
    return ordered[:, trimmed : ordered.shape[1] - trimmed].mean(axis=1, keepdims=True)
