"""Lower the arguments that are vectors: cutpoints, probabilities, and those of multi_normal and dirichlet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

from quappy import limits
from quappy.data.labels import Label
from quappy.distributions.correlated import dimension_of
from quappy.distributions.family import Argument
from quappy.errors import ModelError, Span
from quappy.graph import functions as fn
from quappy.graph.node import Node, constant, given
from quappy.language.calls import match_arguments
from quappy.language.leaves import EVERY, Column, Element, Lookup
from quappy.language.lowerer import Lowerer, WholeVectors
from quappy.language.lowering import correlation_label
from quappy.language.reductions import each_of, size_of, whole_parameter, whole_simplex, whole_vector
from quappy.language.spec import Counted, Scope, Size, Vector
from quappy.syntax.tree import Call, Declaration, Expression, Name


def correlation_labels(size: int) -> tuple[Label, ...]:
    return tuple(correlation_label(i + 1, j + 1) for i, j in combinations(range(size), 2))


@dataclass
class VectorArguments:
    """Each is a tuple of nodes. If only the data can give its length, that is one `Across` leaf until unrolled."""

    scope: Scope
    labels: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    """The parameters whose labels a distribution fixes."""
    pairs_of: dict[str, str] = field(default_factory=dict)
    """The correlation matrices that take their size from a parameter's last axis."""
    ordered: dict[str, Declaration | None] = field(default_factory=dict)
    """The parameters that increase along their last axis."""
    orderings: list[tuple[Element, ...]] = field(default_factory=list)
    """The cutpoints that are listed one by one."""

    def lower(
        self, lowering: Lowerer, argument: Argument, expression: Expression, names: tuple[str, ...]
    ) -> tuple[Node, ...]:
        """`names` are those on the statement's left."""
        if argument.shape in ("cutpoints", "scores"):
            return self._for_categories(lowering, expression, names[0], is_ordered=argument.shape == "cutpoints")
        if argument.shape != "concentrations" and lowering.is_parameter(expression):
            self._check_place(argument, expression, len(names))
        if len(names) == 1:
            return self._along_last_axis(lowering, argument, expression, names[0])
        labels = correlation_labels(len(names)) if argument.shape == "correlation" else range(1, len(names) + 1)
        is_in_place = (expression.span.text in self.scope.correlations) == (argument.shape == "correlation")
        if isinstance(expression, Name) and lowering.is_parameter(expression) and is_in_place:
            return self._labelled(lowering, expression, labels)
        items = _listed(lowering, expression) or (lowering.node(expression),) * len(labels)
        if len(items) != len(labels):
            raise ModelError(
                f"{argument.name!r} needs {len(labels)} values here, but has {len(items)}.",
                expression.span,
                "Give one for each name on the left.",
            )
        return items

    def declare_correlation(self, name: str, size: int, span: Span) -> None:
        if not 2 <= size <= limits.CORRELATED_EFFECTS:
            raise ModelError(f"A correlation matrix has from 2 to {limits.CORRELATED_EFFECTS} rows.", span)
        self._fix_labels(name, correlation_labels(size), span)

    def _fix_labels(self, name: str, labels: tuple[Label, ...], span: Span) -> None:
        if self.labels.setdefault(name, labels) != labels:
            raise ModelError(f"{name!r} has one size here and another elsewhere.", span, "Use two parameters.")

    def _check_place(self, argument: Argument, name: Expression, count: int) -> None:
        is_correlation = argument.shape == "correlation"
        # Two names have one correlation, which may be a plain parameter.
        if (name.span.text in self.scope.correlations) != is_correlation and not (is_correlation and count <= 2):
            raise ModelError(
                f"{name.span.text!r} cannot be multi_normal's {argument.name!r}.",
                name.span,
                "The order is multi_normal(means, Rho, scales), with Rho ~ lkj_corr(2).",
            )

    def _labelled(self, lowering: Lowerer, name: Name, labels: Sequence[Label]) -> tuple[Node, ...]:
        self._fix_labels(name.name, tuple(labels), name.span)
        return tuple(lowering.element(name.name, (label,), name.span) for label in labels)

    def _along_last_axis(
        self, lowering: Lowerer, argument: Argument, expression: Expression, along: str
    ) -> tuple[Node, ...]:
        """For ``alpha[actor, tid] ~ multi_normal(...)`` and ``p ~ dirichlet(...)``."""
        span = expression.span
        if argument.shape == "correlation":
            if isinstance(expression, Name) and expression.name in self.scope.correlations:
                self.pairs_of.setdefault(expression.name, along)
                return each_of(lowering, lowering.element(expression.name, (EVERY,), span), span, along, "pairs")
            items = _listed(lowering, expression) or (lowering.node(expression),)
            self.scope.lengths[along].append(Size(span, constant(_dimension(len(items), span))))
            return items
        is_data = lowering.is_column(expression) and self.scope.kinds.get(span.text) == "rows"
        if is_data and argument.shape == "concentrations":
            self.scope.lookups.setdefault(span.text, span)
            self.scope.lengths[along].append(Size(span, span.text))
            return each_of(lowering, given(Lookup(span.text, (EVERY,))), span, along)
        if isinstance(expression, Call) and expression.function.name == "rep_vector":
            length = match_arguments(expression, ["x", "n"], ["x", "n"])["n"]
            self.scope.lengths[along].append(size_of(lowering, length))
            return each_of(lowering, lowering.node(expression), span, along)
        if not _is_list(expression):
            takes_all = lowering.is_parameter(expression) and argument.shape != "concentrations"
            with lowering.taking_whole(WholeVectors("every", (EVERY,), takes_all)):
                if not isinstance(lowering.value(expression), Vector):
                    return each_of(lowering, lowering.node(expression), span, along)
        items = _listed(lowering, expression) or (lowering.node(expression),)
        self.scope.lengths[along].append(Size(span, constant(len(items))))
        return items

    def _for_categories(
        self, lowering: Lowerer, expression: Expression, outcome: str, *, is_ordered: bool
    ) -> tuple[Node, ...]:
        span = expression.span
        element = (whole_parameter if is_ordered else whole_simplex)(lowering, expression)
        if element is not None:
            self.scope.counted.append(Counted(span, outcome, is_ordered, element.value.name))
            if is_ordered:
                self.ordered.setdefault(element.value.name, None)
            return each_of(lowering, element if is_ordered else fn.log(element), span)
        value = lowering.value(expression)
        if not isinstance(value, Vector) or value.is_softmax == is_ordered:
            raise ModelError(
                f"This cannot be the {'cutpoints' if is_ordered else 'probabilities'} of {outcome!r}.",
                span,
                "Give a parameter's name, or c(a1, a2, a3)."
                if is_ordered
                else "Write categorical(softmax(0, s2, s3)), or categorical(p) with p ~ dirichlet(2).",
            )
        if (scores := whole_vector(value)) is not None:
            self.scope.counted.append(Counted(span, outcome, False, scores.name))
            return value.items
        count = len(value.items) + 1 if is_ordered else len(value.items)
        if not 2 <= count <= limits.CATEGORIES:
            raise ModelError(
                f"An outcome may have from 2 to {limits.CATEGORIES} categories, and this gives it {count}.",
                span,
                "Give each category a score: softmax(0, s2, s3)."
                if count < 2
                else "Merge some, or treat it as a number.",
            )
        self.scope.counted.append(Counted(span, outcome, is_ordered, len(value.items)))
        if is_ordered:
            self._note_ordering(tuple(item.value for item in value.items))
        return value.items

    def _note_ordering(self, chain: tuple[Element, ...]) -> None:
        if len(set(chain)) == len(chain) > 1 and all(isinstance(leaf, Element) for leaf in chain):
            is_fixed = not any(isinstance(key, Column) for leaf in chain for key in leaf.keys)
            if is_fixed and not any(set(chain) & set(other) for other in self.orderings):
                self.orderings.append(chain)


def _listed(lowering: Lowerer, expression: Expression) -> tuple[Node, ...]:
    """The items of ``c(...)``, or of a name for one. Anything else has none."""
    value = lowering.value(expression)
    return value.items if isinstance(value, Vector) and not value.is_softmax else ()


def _is_list(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function.name == "c"


def _dimension(correlations: int, span: Span) -> int:
    size = dimension_of(correlations)
    if len(correlation_labels(size)) != correlations:
        raise ModelError(
            f"No correlation matrix has {correlations} entries above its diagonal.", span, "Write Rho ~ lkj_corr(2)."
        )
    return size
