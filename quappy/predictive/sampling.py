"""Draws from one density: new outcomes, and effects for labels that were not fitted."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Label
from quappy.density.kernel import grouping_of, regroup
from quappy.errors import DataError
from quappy.graph.node import Node
from quappy.language.leaves import Column, Element, reindexed
from quappy.language.spec import Density, Spec
from quappy.model.model import Model
from quappy.model.reader import Reader

CHOICES = ("new", "average", "all new", "all average")

_TINY, _HUGE = 1e-150, 1e150  # So that a sampler's ratio of two arguments is finite.
_MOST_REDRAWS = 2000


def sample_from(density: Density, rng: Any, size: tuple[int, ...], arguments: Sequence[Any]) -> list[Array]:
    """One array for each component of the outcome."""
    family = density.family
    if family.sample is None:
        raise DataError(
            f"{density.names[0]!r} is flat(), which cannot be drawn from.",
            density.span,
            "Give it a proper distribution.",
        )
    # Behind a link, a vague prior can round an argument to the very edge of an open domain.
    inside = [
        np.clip(value, a.domain.lower + _TINY, min(a.domain.upper - 1e-16, _HUGE))
        if a.shape == "scalar" and a.domain.is_bounded and not a.domain.closed
        else value
        for a, value in zip(family.arguments, arguments, strict=True)
    ]
    try:
        drawn = family.sample(rng, size, *inside)
    except ValueError:
        raise DataError(
            f"For some draws, the arguments are too extreme to simulate {density.names[0]!r}.",
            density.span,
            "Predict nearer the fitted data, or tighten the priors.",
        ) from None
    return [np.asarray(each, float) for each in (drawn if isinstance(drawn, tuple) else [drawn])]


def population_of(leaf: Element, spec: Spec) -> tuple[Density, list[Node]]:
    """The prior that an unseen label's element would have, and its arguments on the rows that use `leaf`."""
    general = [prior for prior in spec.priors if leaf.name in prior.names and Column in map(type, prior.keys)]
    if not general or general[0].family.sample is None:
        raise DataError(
            f"{leaf.name!r} has no proper prior for a label that was not fitted.", remedy="Give all its elements one."
        )
    prior = max(general, key=lambda prior: sum(isinstance(key, Column) for key in prior.keys))
    return prior, reindexed(prior.argument_nodes, dict(zip(prior.keys, leaf.keys, strict=True)))


@dataclass(frozen=True)
class _Apart:
    """Gives each call a stream of its own, so that draw i does not depend on how many draws an earlier call took."""

    rng: np.random.Generator

    def __getattr__(self, method: str) -> Any:
        return getattr(self.rng.spawn(1)[0], method)


@dataclass(frozen=True)
class Newcomers:
    """Gives effects to the labels that were not fitted."""

    model: Model
    choices: Mapping[str, str]
    """For each index column, one of `CHOICES`."""
    entropy: int

    def replaces_fitted(self, leaf: Element) -> bool:
        return any(choice.startswith("all") for choice in self._choices_of(leaf))

    def draws_any(self, leaf: Element) -> bool:
        return leaf.name in self.model.layout.cells or any(choice.endswith("new") for choice in self._choices_of(leaf))

    def components(self, leaf: Element, prior: Density, reader: Reader, rows: Array) -> Array:
        """Which component of its prior each row's element is."""
        if not prior.is_along_last_axis:
            return np.full(len(rows), prior.names.index(leaf.name))
        key, axis = leaf.keys[-1], self.model.layout[leaf.name].axes[-1]
        if not isinstance(key, Column):
            return np.full(len(rows), axis.position(key))
        column = reader.table.labels[key.name]
        positions = axis.positions(column.levels)[column.codes[rows]]
        if positions.min() < 0 or self._choices_of(leaf)[-1].startswith("all"):
            raise DataError(
                f"The labels of {key.name!r} are the components of the prior of {leaf.name!r}, so it has no others.",
                prior.span,
                f"Give {key.name!r} fitted labels, and leave it out of groups.",
            )
        return positions

    def average(self, leaf: Element, prior: Density, flat: Sequence[Array], component: int) -> Array:
        """The centre of the population, given draws of its prior's arguments."""
        centre = prior.family.centre or prior.family.mean
        assert centre is not None
        values = centre(*regroup(flat, grouping_of(prior.arguments)))
        values = values[component] if isinstance(values, tuple) else values
        lower, upper = self._bounds(leaf)
        if not np.all((values > lower) & (values < upper)):
            raise self._out_of_bounds(leaf, prior)
        return np.broadcast_to(values, flat[0].shape)

    def effect(
        self, leaf: Element, labels: Sequence[Label], prior: Density, flat: Sequence[Array], component: int
    ) -> Array:
        """Draws of one element, given draws of its prior's arguments. They depend on its labels, not on its row."""
        axes = self.model.layout[leaf.name].axes
        # The choices that apply. With none, these are fitted labels that no row had together.
        choices = [
            choice
            for choice, axis, label in zip(self._choices_of(leaf), axes, labels, strict=True)
            if choice.startswith("all") or axis.position(label) < 0
        ]
        if choices and not any(choice.endswith("new") for choice in choices):
            return self.average(leaf, prior, flat, component)
        arguments = regroup(flat, grouping_of(prior.arguments))
        lower, upper = self._bounds(leaf)
        # The components of one joint draw share their random numbers.
        labels = labels[:-1] if prior.is_along_last_axis else labels
        words = hashlib.sha256(ascii([prior.names[0], *map(str, labels)]).encode()).digest()
        rng = np.random.default_rng([self.entropy, int.from_bytes(words[:8])])
        values = np.full(flat[0].shape, np.nan)
        for _ in range(_MOST_REDRAWS):
            drawn = sample_from(prior, _Apart(rng), values.shape, arguments)[component]
            values = np.where((values > lower) & (values < upper), values, drawn)
            if ((values > lower) & (values < upper)).all():
                return values
        raise self._out_of_bounds(leaf, prior)

    def _choices_of(self, leaf: Element) -> list[str]:
        return [self.choices.get(key.name, "") if isinstance(key, Column) else "" for key in leaf.keys]

    def _bounds(self, leaf: Element) -> tuple[float, float]:
        parameter, constraints = self.model.layout[leaf.name], self.model.constraints
        own = slice(parameter.start, parameter.start + parameter.size)
        return constraints.lower[own].min(), constraints.upper[own].max()

    def _out_of_bounds(self, leaf: Element, prior: Density) -> DataError:
        lower, upper = self._bounds(leaf)
        return DataError(
            f"For some draws, the population of {leaf.name!r} lies outside {lower:g} to {upper:g}, "
            "where its use requires it to be.",
            prior.span,
            "Give it a prior on that range, such as lognormal or beta2.",
        )
