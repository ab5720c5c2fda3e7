"""Lower the stochastic statements: their left sides, and each family's arguments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from quappy import limits
from quappy.distributions.family import CATEGORY, Family
from quappy.errors import ModelError
from quappy.graph.node import Node, apply, given
from quappy.language.advice import not_in_the_data
from quappy.language.declarations import ORDERED, rank_of
from quappy.language.family_lowering import FamilyLowering
from quappy.language.leaves import Category, Key, is_logical
from quappy.language.lowering import Lowering
from quappy.language.roles import Stochastic, Target
from quappy.language.spec import Density, Nodes, Scope
from quappy.language.structure_statements import structured_density
from quappy.language.vector_arguments import VectorArguments
from quappy.structures.records import Structure
from quappy.syntax.tree import Declaration, Expression, Index, Name, Number


@dataclass
class Densities:
    """Builds densities. `vectors` collects what their arguments imply about the lengths of parameters."""

    scope: Scope
    vectors: VectorArguments

    def likelihood(self, stochastic: Stochastic, outcomes: Sequence[Expression]) -> Density:
        lowering, family, first = Lowering(self.scope), stochastic.family, outcomes[0]
        names = tuple(outcome.name if isinstance(outcome, Name) else outcome.span.text for outcome in outcomes)
        if family.shape == "simplex":
            raise ModelError(
                f"{names[0]!r} is data, and {family.name} can only be a prior.",
                first.span,
                "If it is meant as a parameter, rename it. For counts of categories, use categorical.",
            )
        if family.support is CATEGORY:
            if not (isinstance(first, Name) and lowering.is_column(first)):
                raise ModelError(
                    f"The outcome of {family.name} must be a column.",
                    first.span,
                    "Add it to the data. Its labels need no recoding.",
                )
            nodes = [given(Category(lowering.column(first)))]
        else:
            nodes = [lowering.node(outcome) for outcome in outcomes]
        for outcome, node in zip(outcomes, nodes, strict=True):
            if node.degree or node.op == "constant":
                raise _not_an_outcome(outcome, self.scope)
        if family.shape == "vector" and len(names) == 1:
            raise _wrong_number_of_names(stochastic)
        if family.support.whole and nodes[0].args:
            nodes = [apply("snap", nodes[0])]
        density = self._density(stochastic, lowering, names, tuple(nodes) if family.shape == "vector" else nodes[0], ())
        condition = stochastic.statement.condition
        return replace(density, condition=_row_condition(lowering, condition, first, family)) if condition else density

    def prior(self, stochastic: Stochastic, targets: Sequence[Target]) -> Density:
        """The outcome is a stand-in, until the parameters' shapes are known."""
        family, first = stochastic.family, targets[0]
        if family.support.whole:
            raise not_in_the_data(
                first.name.name,
                first.span,
                self.scope,
                f"A parameter is continuous, so {family.name} cannot be its prior.",
            )
        lowering = Lowering(
            self.scope,
            [key.name for key in first.keys if isinstance(key, Name) and key.name not in self.scope.definitions],
            is_declared=rank_of(stochastic.statement.declaration) > 0,
        )
        keys = [tuple(lowering.key(key) for key in target.keys) for target in targets]
        if len(set(keys)) > 1 and len({target.name.name for target in targets}) > 1:
            raise ModelError(
                "Correlated effects must share one index.", stochastic.statement.left.span, "Write c(a, b)[g]."
            )
        names = tuple(target.name.name for target in targets)
        if len(set(names)) < len(names) or (family.shape == "correlation" and first.keys):
            raise ModelError(
                f"{family.name} needs whole, distinct parameters on its left.",
                stochastic.statement.left.span,
                "Write c(a, b)[g] ~ multi_normal(c(a_bar, b_bar), Rho, tau) and Rho ~ lkj_corr(2).",
            )
        declaration = stochastic.statement.declaration
        if declaration and declaration.kind in ORDERED:
            self.vectors.ordered[names[0]] = declaration
        match declaration:
            case Declaration(span, "corr_matrix", [Number(integer=int(size))]):
                self.vectors.declare_correlation(names[0], size, span)
        return self._density(stochastic, lowering, names, (), keys[0])

    def _density(
        self, stochastic: Stochastic, lowering: Lowering, names: tuple[str, ...], outcome: Nodes, keys: tuple[Key, ...]
    ) -> Density:
        if isinstance(stochastic.family, Structure):
            return structured_density(stochastic.statement, stochastic.family, lowering, names[0], outcome, keys)
        if len(names) > limits.CORRELATED_EFFECTS:
            raise _wrong_number_of_names(stochastic)
        vector = partial(self.vectors.lower, lowering, names=names)
        family, values, spans = FamilyLowering(lowering, vector, outcome).lower(stochastic.call)
        return Density(stochastic.statement.span, names, family, outcome, values, spans, keys)


def _wrong_number_of_names(stochastic: Stochastic) -> ModelError:
    return ModelError(
        f"{stochastic.family.name} needs from 2 to {limits.CORRELATED_EFFECTS} names on its left.",
        stochastic.statement.left.span,
        "Write c(a, b)[g] ~ multi_normal(c(a_bar, b_bar), Rho, tau).",
    )


def _row_condition(lowering: Lowering, condition: Expression, outcome: Expression, family: Family) -> Node:
    node = lowering.condition(condition)
    # With an outcome of 0s and 1s, a | b may be meant as a logical or.
    if node.op == "constant" or (family.name in ("bernoulli", "binomial") and not is_logical(node)):
        text = condition.span.text
        raise ModelError(
            "Here '|' must be followed by a comparison of data, which chooses the rows of this likelihood.",
            condition.span,
            f"To choose rows, write {outcome.span.text} | {text} == 1. "
            f"If the outcome is a logical or, write ({outcome.span.text} | {text}).",
        )
    return node


def _not_an_outcome(outcome: Expression, scope: Scope) -> ModelError:
    base = outcome.base if isinstance(outcome, Index) else outcome
    if isinstance(base, Name) and base.name in scope.definitions:
        return ModelError(f"{base.name!r} has both a definition and a distribution.", base.span, "Keep one of them.")
    return ModelError(
        "The left of '~' must be a parameter's name, or an expression of data alone.",
        outcome.span,
        "For a prior on a transformed scale, name that scale: log_sigma ~ normal(0, 1) and sigma = exp(log_sigma).",
    )
