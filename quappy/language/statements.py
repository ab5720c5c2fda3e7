"""Lower the stochastic statements: match each family's arguments, and give vector arguments their length."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations

from quappy import limits
from quappy.data.labels import Label
from quappy.distributions.family import CATEGORY, Argument
from quappy.errors import ModelError
from quappy.graph.node import Node, apply, given
from quappy.language.advice import not_in_the_data
from quappy.language.family_lowering import FamilyLowering
from quappy.language.leaves import Category, Column, Element, Key, is_logical
from quappy.language.lowering import Lowering, correlation_label
from quappy.language.roles import Stochastic, Target
from quappy.language.spec import Density, Nodes, Scope, Vector
from quappy.syntax.tree import Expression, Index, Name


@dataclass
class Densities:
    """Builds densities, and collects what their arguments imply about parameters and outcomes."""

    scope: Scope
    known_categories: Mapping[str, int]
    categories: dict[str, int] = field(default_factory=dict)
    counted: set[str] = field(default_factory=set)
    labels: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    """The parameters whose labels a distribution fixes."""
    orderings: list[tuple[Element, ...]] = field(default_factory=list)

    def likelihood(self, stochastic: Stochastic, outcomes: Sequence[Expression]) -> Density:
        lowering, family, first = Lowering(self.scope), stochastic.family, outcomes[0]
        names = tuple(outcome.name if isinstance(outcome, Name) else outcome.span.text for outcome in outcomes)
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
        if family.support.whole and nodes[0].args:
            nodes = [apply("snap", nodes[0])]
        density = self._density(stochastic, lowering, names, tuple(nodes) if family.shape == "vector" else nodes[0], ())
        condition = stochastic.statement.condition
        return replace(density, condition=_row_condition(lowering, condition, first)) if condition else density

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
        return self._density(stochastic, lowering, names, (), keys[0])

    def _density(
        self, stochastic: Stochastic, lowering: Lowering, names: tuple[str, ...], outcome: Nodes, keys: tuple[Key, ...]
    ) -> Density:
        family, call = stochastic.family, stochastic.call
        if family.shape == "vector" and not 2 <= len(names) <= limits.CORRELATED_EFFECTS:
            raise ModelError(
                f"{family.name} needs from 2 to {limits.CORRELATED_EFFECTS} names on its left.",
                stochastic.statement.left.span,
                "Write c(a, b)[g] ~ multi_normal(c(a_bar, b_bar), Rho, tau).",
            )
        vector = partial(self._vector, lowering, names=names)
        family, values, spans = FamilyLowering(lowering, vector, outcome).lower(call)
        return Density(stochastic.statement.span, names, family, outcome, values, spans, keys)

    def _vector(
        self, lowering: Lowering, argument: Argument, expression: Expression, names: tuple[str, ...]
    ) -> tuple[Node, ...]:
        if argument.shape in ("cutpoints", "scores"):
            return self._category_argument(lowering, argument, expression, names[0])
        pairs = [correlation_label(i + 1, j + 1) for i, j in combinations(range(len(names)), 2)]
        labels: Sequence[Label] = pairs if argument.shape == "correlation" else list(range(1, len(names) + 1))
        if isinstance(expression, Name) and lowering.is_parameter(expression):
            if (expression.name in self.scope.correlations) == (argument.shape == "correlation"):
                return self._counted(lowering, expression, labels)
            if len(labels) > 1:
                raise ModelError(
                    f"{expression.name!r} cannot be multi_normal's {argument.name!r}.",
                    expression.span,
                    "The order is multi_normal(means, Rho, scales), with Rho ~ lkj_corr(2).",
                )
        value = lowering.value(expression)
        items = value.items if isinstance(value, Vector) else (lowering.node(expression),) * len(labels)
        if len(items) != len(labels):
            raise ModelError(
                f"{argument.name!r} needs {len(labels)} values here, but has {len(items)}.",
                expression.span,
                "Give one for each name on the left.",
            )
        return items

    def _category_argument(
        self, lowering: Lowering, argument: Argument, expression: Expression, outcome: str
    ) -> tuple[Node, ...]:
        is_cutpoints = argument.shape == "cutpoints"
        if is_cutpoints and isinstance(expression, Name) and lowering.is_parameter(expression):
            self.counted.add(outcome)
            # Until the data has been read, any count will do.
            items = self._counted(lowering, expression, range(1, self.known_categories.get(outcome, 2)))
        elif isinstance(value := lowering.value(expression), Vector) and value.is_softmax != is_cutpoints:
            items = value.items
        else:
            remedy = (
                "Give a parameter's name, or c(a1, a2, a3)."
                if is_cutpoints
                else "Write categorical(softmax(0, s2, s3))."
            )
            raise ModelError(
                f"This cannot be the {'cutpoints' if is_cutpoints else 'probabilities'} of {outcome!r}.",
                expression.span,
                remedy,
            )
        self.categories[outcome] = len(items) + is_cutpoints
        if not 2 <= (count := self.categories[outcome]) <= limits.CATEGORIES:
            raise ModelError(
                f"An outcome may have from 2 to {limits.CATEGORIES} categories, and this gives it {count}.",
                expression.span,
                "Give each category a score: softmax(0, s2, s3)."
                if count < 2
                else "Merge some, or treat it as a number.",
            )
        chain = tuple(item.value for item in items)
        if is_cutpoints and len(set(chain)) == len(chain) > 1 and all(isinstance(leaf, Element) for leaf in chain):
            is_whole = not any(isinstance(key, Column) for leaf in chain for key in leaf.keys)
            if is_whole and not any(set(chain) & set(other) for other in self.orderings):
                self.orderings.append(chain)
        return items

    def _counted(self, lowering: Lowering, name: Name, labels: Sequence[Label]) -> tuple[Node, ...]:
        if self.labels.setdefault(name.name, tuple(labels)) != tuple(labels):
            raise ModelError(
                f"{name.name!r} has one size here and another elsewhere.", name.span, "Use two parameters."
            )
        return tuple(lowering.element(name.name, (label,), name.span) for label in labels)


def _row_condition(lowering: Lowering, condition: Expression, outcome: Expression) -> Node:
    node = lowering.condition(condition)
    # A bare column is refused: y | n is brms's way to give trials, and a | b may be meant as a logical or.
    if not is_logical(node) or node.op == "constant":
        text = condition.span.text
        raise ModelError(
            "After '|' comes a comparison of data, which chooses the rows of this likelihood.",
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
