"""A model's outcomes, as analyses and plots see them: which one is meant, and what it is made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from quappy.arrays import Array
from quappy.data.labels import Label
from quappy.distributions.family import Family
from quappy.errors import ModelError, QuappyError, Span, listing, suggest
from quappy.graph.node import ONE, Node, given, leaves, walk
from quappy.language.leaves import Column, Element, readings
from quappy.language.spec import Density, flatten
from quappy.model.groups import find_groups
from quappy.model.model import Model
from quappy.options import brief
from quappy.predictive.likelihoods import Piece, generative, trials_position, with_argument


@dataclass(frozen=True, eq=False)
class Outcome:
    model: Model
    name: str
    likelihoods: tuple[Density, ...]
    """There are several if each has a row condition."""

    @property
    def names(self) -> tuple[str, ...]:
        """This one, and any that a multivariate likelihood joins to it."""
        return self.likelihoods[0].names

    @property
    def span(self) -> Span:
        return self.likelihoods[0].span

    @cached_property
    def pieces(self) -> list[Piece]:
        """What prediction evaluates. A likelihood that cannot be simulated needs only to be placed."""
        laws = map(generative, self.likelihoods)
        return [Piece(law.argument_nodes if law.family.sample else [], law.condition) for law in laws]

    @cached_property
    def argument_nodes(self) -> list[Node]:
        return [node for piece in self.pieces for node in piece.all_nodes]

    @cached_property
    def argument_columns(self) -> list[str]:
        """The columns that prediction reads."""
        return columns_in(self.argument_nodes)

    @cached_property
    def own_columns(self) -> list[str]:
        """The columns that it is a model of. In (p*N) ~ binomial(N, ...) or y/scale ~ ..., N and a scalar are given."""
        columns = []
        for node in flatten([self.likelihoods[0].outcome]):
            own = columns_in([node])
            own = [name for name in own if name not in self.argument_columns] or own
            columns += [name for name in own if name not in self.model.table.scalars] or own
        return columns

    @property
    def can_be_simulated(self) -> bool:
        return all(each.family.uncensored.sample is not None for each in self.likelihoods)

    @property
    def is_discrete(self) -> bool:
        return any(each.family.support.whole for each in self.likelihoods)

    @property
    def categories(self) -> tuple[Label, ...] | None:
        levels = self.model.learned.categories.get(self.name)
        return None if levels is None else levels.labels

    @property
    def is_ordered(self) -> bool:
        return any(each.family.is_ordinal for each in self.likelihoods)

    @property
    def families(self) -> frozenset[str]:
        return frozenset(each.family.uncensored.name for each in self.likelihoods)

    @property
    def links_to_its_mean(self) -> bool:
        return all(_links_to_its_mean(each.family.uncensored) for each in self.likelihoods)

    def scores(self) -> Array | None:
        """The numbers that an ordered outcome's categories stand for."""
        if self.categories is None:
            return None
        if not self.is_ordered or any(isinstance(label, str) for label in self.categories):
            raise ModelError(
                f"The categories of {self.name!r} are not amounts, so it has no mean.", self.span, "Use probs or sim."
            )
        return np.array(self.categories, float)

    def labelled(self, values: Array) -> Array:
        """Values as the data has them: a category's position becomes its label."""
        if self.categories is None:
            return values
        is_absent = np.isnan(values)
        labels = self.model.reader().outcome_values(self.name, np.where(is_absent, 0, values))
        return np.where(is_absent, np.nan, labels) if is_absent.any() else labels

    @property
    def trials(self) -> tuple[Node, str] | None:
        """The number of trials and its text, if the outcome is a count out of the same trials on every row."""
        found = {}
        for likelihood in self.likelihoods:
            if (position := trials_position(likelihood)) is None:
                return None
            text = " ".join(likelihood.argument_spans[position].text.split())
            found[flatten([likelihood.arguments[position]])[0]] = text
        return found.popitem() if len(found) == 1 else None

    @property
    def trials_columns(self) -> list[str]:
        return [] if self.trials is None else columns_in([self.trials[0]])

    def for_prediction(self, has: Callable[[str], bool]) -> "Outcome":
        """With the laws of new outcomes, on rows that have the columns for which `has` is true.

        If just one likelihood can be simulated, new rows need not say that it is theirs.
        """
        laws = tuple(map(generative, self.likelihoods))
        usable = [law for law in laws if law.family.sample is not None]
        if len(usable) == 1 and (condition := usable[0].condition) is not None:
            columns = columns_in([condition])
            if not any(map(has, columns)) and set(columns).isdisjoint(self.own_columns):
                laws = (replace(usable[0], condition=None),)
        return self if laws == self.likelihoods else replace(self, likelihoods=laws)

    def per_trial(self, has: Callable[[str], bool]) -> "Outcome":
        """With one trial a row, if the rows do not say how many and the model cannot simulate that."""
        laws = []
        for law in self.likelihoods:
            position = trials_position(law)
            columns = [] if position is None else columns_in(flatten([law.arguments[position]]))
            if position is not None and columns and not any(map(has, columns)):
                others = [each for each in joint_outcomes(self.model) if each.names != self.names]
                if not any(column in each.own_columns for each in others for column in columns):
                    law = with_argument(law, position, ONE)
            laws.append(law)
        return self if tuple(laws) == self.likelihoods else replace(self, likelihoods=tuple(laws))

    def is_code(self, column: str) -> bool:
        """Whether the model tests the column for equality, as in ``arm == 2``."""
        tests = (node for node in walk(self.argument_nodes) if node.op == "equal")
        return any(side.value == Column(column) for node in tests for side in node.args)

    def has_average(self, column: str, integrate: tuple[str, ...] | None = None) -> bool:
        """Whether the column picks only group effects, from a population that is the same for all rows."""
        picked = set()
        for leaf in leaves(self.argument_nodes):
            if isinstance(leaf, Element):
                picked |= {leaf.name} if Column(column) in leaf.keys else set()
            elif any(name == column for name, _ in readings([given(leaf)])):
                return False
        groups = find_groups(self.model, integrate)
        priors = [prior for prior in self.model.spec.priors if picked & set(prior.names)]
        if any(prior.is_along_last_axis and prior.keys[-1] == Column(column) for prior in priors):
            return False
        is_pooled = groups is not None and picked <= set(groups.effects)
        return bool(picked) and is_pooled and not any(prior.argument_columns for prior in priors)


def _links_to_its_mean(family: Family) -> bool:
    """Found by trying a value, with one trial where there are trials."""
    if family.mean is None or any(argument.shape != "scalar" for argument in family.arguments):
        return family.mean is None
    others = [1.0 if each.domain.whole else 0.5 if each.domain.upper == 1 else 3.0 for each in family.arguments]
    return bool(family.mean(*others[: family.main], 0.25, *others[family.main + 1 :]) == 0.25)


def columns_in(nodes: Iterable[Node]) -> list[str]:
    return list(dict.fromkeys(name for name, _ in readings(nodes)))


def outcomes_of(model: Model) -> dict[str, Outcome]:
    likelihoods: dict[str, list[Density]] = {}
    for likelihood in model.spec.likelihoods:
        for name in likelihood.names:
            likelihoods.setdefault(name, []).append(likelihood)
    return {name: Outcome(model, name, tuple(own)) for name, own in likelihoods.items()}


def joint_outcomes(model: Model) -> list[Outcome]:
    """With one to stand for all the components of a multivariate outcome."""
    return [outcome for outcome in outcomes_of(model).values() if outcome.name == outcome.names[0]]


def upstream_of(outcomes: Sequence[Outcome]) -> set[tuple[str, ...]]:
    """The `names` of the outcomes on which any other of these depends, directly or not."""
    found: set[tuple[str, ...]] = set()
    candidates = joint_outcomes(outcomes[0].model)
    pending = list(outcomes)
    for child in pending:
        read = {column for law in map(generative, child.likelihoods) for column in law.argument_columns}
        read.update(child.argument_columns)
        for parent in candidates:
            if parent.names != child.names and parent.names not in found and not read.isdisjoint(parent.own_columns):
                found.add(parent.names)
                pending.append(parent)
    return found


def spelling(name: str) -> str:
    """An expression may be named with other spacing, and without the brackets around it."""
    text = "".join(name.split())
    return text[1:-1] if text.startswith("(") and text.endswith(")") else text


def names_asked(var: Any) -> list[Any]:
    """What `var` lists. None stands for the default."""
    if var is None or isinstance(var, str):
        return [var]
    names = list(var) if isinstance(var, Iterable) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise QuappyError(f"var must be a name or a list of names, not {brief(var)}.", remedy='Write var="mu".')
    return names


def outcome_named(model: Model, var: Any, *, is_joint: bool = False) -> Outcome:
    """The outcome that `var` names, or else the only one that no other depends on.

    If `is_joint`, the components of a multivariate outcome need no telling apart.
    """
    outcomes = outcomes_of(model)
    if var is None:
        ends = joint_outcomes(model)
        if not ends:
            raise ModelError(
                "The model has no outcome.", remedy="Add a likelihood, or name a definition with link's var=."
            )
        if len(ends) > 1:
            upstream = upstream_of(ends)
            ends = [outcome for outcome in ends if outcome.names not in upstream]
        if len(ends) != 1 or (len(ends[0].names) > 1 and not is_joint):
            raise ModelError(f"The model has the outcomes {listing(list(outcomes))}.", remedy="Choose one with var=.")
        return ends[0]
    if isinstance(var, str):
        for name in [var] if var in outcomes else outcomes:
            if spelling(var) == spelling(name):
                return outcomes[name]
    remedy = suggest(
        str(var), outcomes, f"The outcomes are {listing(list(outcomes))}. link gives a definition's value."
    )
    raise ModelError(f"var names {brief(var)}, which is not an outcome of the model.", remedy=remedy)
