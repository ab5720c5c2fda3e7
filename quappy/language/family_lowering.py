"""Lower a call of a distribution to a family and its arguments. Combinations are lowered from the inside out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from quappy.distributions import FAMILIES
from quappy.distributions.continuous import FLAT, STUDENT_T
from quappy.distributions.custom import custom
from quappy.distributions.family import Argument, Family
from quappy.distributions.mixtures import CHANCE, mixture
from quappy.distributions.observed import LEFT, RIGHT, UNTIL, WEIGHT, censored, weighted
from quappy.distributions.tails import ends
from quappy.distributions.truncated import LOWER, UPPER, truncated
from quappy.distributions.zeros import ZERO_CHANCE, hurdle, zero_inflated
from quappy.errors import ModelError
from quappy.graph.node import Node, constant, leaves
from quappy.language.advice import SCALE_WORDS
from quappy.language.calls import match_arguments
from quappy.language.family_names import COMBINATORS, family_called
from quappy.language.family_spellings import respelled
from quappy.language.foreign_names import unknown_family
from quappy.language.leaves import Column, columns_in
from quappy.language.lowerer import Lowerer
from quappy.language.mixture_arguments import check_component, lower_weights
from quappy.language.spec import Lowered, Nodes, flatten
from quappy.structures.records import STRUCTURES
from quappy.syntax.tree import Call, Expression

_USAGE = {
    "truncated": "truncated(normal(mu, sigma), lower = 0)",
    "censored": "censored(weibull(shape, scale), right = died == 0)",
    "weighted": "weighted(normal(mu, sigma), w)",
    "mixture": "mixture(p, normal(mu1, sigma1), normal(mu2, sigma2))",
    "zero_inflated": "zero_inflated(p, poisson(rate))",
    "hurdle": "hurdle(p, poisson(rate))",
}
_ONLY_FOR_OUTCOMES = ("censored", "weighted", "zero_inflated", "hurdle", "custom")
_DEEPEST = 8  # Each truncation doubles the formula of the one around it.
_LIMIT_NAMES = {"lb": "lower", "low": "lower", "min": "lower", "ub": "upper", "high": "upper", "max": "upper"}


@dataclass(frozen=True)
class FamilyLowering:
    lowerer: Lowerer
    vector: Callable[[Argument, Expression], tuple[Node, ...]]
    """Lowers an argument that is not a scalar."""
    outcome: Nodes
    """Empty for a prior."""
    depth: int = 0

    def lower(self, call: Call) -> Lowered:
        call = respelled(call)
        name = call.function.name
        if not self.outcome and (name in _ONLY_FOR_OUTCOMES or (name in FAMILIES and FAMILIES[name].has_zero_mass)):
            raise _not_a_prior(call)
        if name in COMBINATORS or name == "custom":
            return getattr(self, f"_{name}")(call)  # type: ignore[no-any-return]
        return self._plain(call, FAMILIES[name])

    def _plain(self, call: Call, family: Family) -> Lowered:
        matched = match_arguments(call, *_signature(family))
        values: list[Nodes] = []
        for argument in family.arguments:
            if argument.name not in matched:
                values.append(constant(argument.default or 0))
            elif argument.shape != "scalar":
                values.append(self.vector(argument, matched[argument.name]))
            elif argument.reciprocal and any(keyword.name == argument.reciprocal for keyword, _ in call.keywords):
                values.append(1 / self.lowerer.node(matched[argument.name]))
            else:
                values.append(self.lowerer.node(matched[argument.name]))
        for limit in ends(family, *values) if family.limits else ():
            if limit.degree:
                raise self._moving_limit(call, family, limit)
        if family is STUDENT_T and len(call.positional) == len(matched) == 2:
            self._refuse_forgotten_nu(call, flatten(values)[0])
        return Lowered(family, tuple(values), tuple([matched.get(each.name, call).span for each in family.arguments]))

    def _refuse_forgotten_nu(self, call: Call, nu: Node) -> None:
        """With sigma's default, student_t(mu, sigma) would be a model too."""
        first, second = (argument.span.text for argument in call.positional)
        varies = any(self.lowerer.scope.kinds.get(column) != "scalar" for column in columns_in([nu]))
        if varies or first in ("mu", "μ") or second.startswith(SCALE_WORDS):
            raise ModelError(
                f"With two arguments, {call.function.name} would take {first} as its 'nu', and {second} as its 'mu'.",
                call.span,
                f"Write {call.function.name}(nu, mu, sigma). For a sigma of 1, write the 1.",
            )

    def _moving_limit(self, call: Call, family: Family, limit: Node) -> ModelError:
        unknown = self.lowerer.first_unknown(limit)
        if family.support.whole:
            return ModelError(
                f"The number of trials of {family.name} must be data, but this uses {unknown}.",
                call.span,
                f"The order is {family.name}({', '.join(each.name for each in family.arguments)}).",
            )
        return ModelError(
            f"The limits of {family.name} cannot depend on {unknown}.",
            call.span,
            "The density would jump as the limit moved. Use fixed limits, "
            "or write the quantity as low + (high - low)*f with f ~ uniform(0, 1).",
        )

    def _inside(self, outer: Call, expression: Expression) -> Lowered:
        """A distribution within a combination. Weights go outermost, and then censoring."""
        name = outer.function.name
        if not isinstance(expression, Call):
            raise ModelError(f"{name} needs a distribution here.", expression.span, f"Write {_USAGE[name]}.")
        if expression.function.name in STRUCTURES:
            raise ModelError(
                f"{expression.function.name} ties its values together, so it cannot be inside {name}.",
                expression.function.span,
                "Give it a statement of its own, and use that effect in the likelihood's mean.",
            )
        if expression.function.name == "ordered":
            raise ModelError(
                f"ordered cannot be inside {name}.", expression.function.span, f"Write ordered({name}(...))."
            )
        if family_called(expression) is None:
            raise unknown_family(expression.function)
        if self.depth == _DEEPEST:
            raise ModelError(
                f"Distributions may be nested {_DEEPEST} deep.",
                expression.function.span,
                "One mixture takes any number of components, and one truncation both limits.",
            )
        inner = replace(self, depth=self.depth + 1).lower(expression)
        if inner.family.is_weighted or (inner.family.is_censored and name != "weighted"):
            kind = expression.function.name
            raise ModelError(
                f"{kind} says how rows were recorded, so it cannot be inside {name}.",
                expression.function.span,
                f"Write it once, outside: {kind}({name}(...), ...)." if kind != name else "Write it once.",
            )
        return inner

    def _of_numbers(self, outer: Call, expression: Expression, *, may_be_flat: bool = False) -> Lowered:
        """A distribution with a CDF."""
        inner = self._inside(outer, expression)
        if inner.family.log_tail is None and not (may_be_flat and inner.family is FLAT):
            raise ModelError(
                f"{outer.function.name} needs a distribution with a CDF, and {inner.family.name} has none.",
                expression.span,
                "Write the log-density out, with custom(...).",
            )
        return inner

    def _data(self, what: str, expression: Expression) -> Node:
        node = self.lowerer.node(expression)
        if node.degree:
            raise ModelError(
                f"{what} must be a number or data, but this uses {self.lowerer.first_unknown(node)}.",
                expression.span,
                "Use a column of the data, or a fixed value.",
            )
        return node

    def _truncated(self, call: Call) -> Lowered:
        matched = match_arguments(call, ["d", "lower", "upper"], ["d"], _LIMIT_NAMES)
        if len(matched) == 1:
            raise ModelError("truncated needs lower=, upper= or both.", call.span, f"Write {_USAGE['truncated']}.")
        inner = self._of_numbers(call, matched["d"], may_be_flat=True)
        limits = {
            each: node
            for each, no_limit in ((LOWER, -math.inf), (UPPER, math.inf))
            if each.name in matched and (node := self._data("A limit", matched[each.name])) is not constant(no_limit)
        }
        family = truncated(inner.family, tuple(limits)) if limits else inner.family
        return _extended(inner, family, [(node, matched[each.name]) for each, node in limits.items()])

    def _censored(self, call: Call) -> Lowered:
        if len(call.positional) > 1 or len(call.positional) + len(call.keywords) < 2:
            raise ModelError(
                "censored needs right=, left= or until=, by name.",
                call.span,
                f"Write {_USAGE['censored']}, where the condition holds on the rows whose true value is higher.",
            )
        matched = match_arguments(call, ["d", "right", "left", "until"], ["d"])
        inner = self._of_numbers(call, matched["d"])
        marks = {
            each: self._data("until" if each is UNTIL else "A condition", matched[each.name])
            for each in (RIGHT, LEFT, UNTIL)
            if each.name in matched
        }
        for side, node in marks.items():
            if side is not UNTIL:
                self._refuse_limit_as_condition(side, matched[side.name], node)
        # With right = y >= 5, a true count of 5 would meet the condition too, so it is among those censored.
        conditions = [node for each, node in marks.items() if each is not UNTIL]
        reads_outcome = not set(columns_in(conditions)).isdisjoint(columns_in(flatten([self.outcome])))
        has_masses = inner.family.support.whole or inner.family.has_zero_mass
        family = censored(inner.family, tuple(marks), inclusive=has_masses and reads_outcome)
        return _extended(inner, family, [(node, matched[each.name]) for each, node in marks.items()])

    def _refuse_limit_as_condition(self, side: Argument, written: Expression, node: Node) -> None:
        """R's tobit and censReg take left = 0 for the limit. As a condition it would censor no row."""
        kinds = self.lowerer.scope.kinds
        outcomes = [name for name in columns_in(flatten([self.outcome])) if kinds.get(name) == "rows"]
        is_number = node.op == "constant" and written.span.text.casefold() not in ("true", "false")
        if is_number or (outcomes and isinstance(node.value, Column) and kinds.get(node.value.name) == "scalar"):
            comparison = f"{next(iter(outcomes), 'y')} {'>=' if side is RIGHT else '<='} {written.span.text}"
            raise ModelError(
                f"{side.name}= takes a condition that says which rows are censored, and not a limit.",
                written.span,
                f"Write {side.name} = {comparison}. If every row is censored, write {side.name} = TRUE.",
            )

    def _weighted(self, call: Call) -> Lowered:
        matched = match_arguments(call, ["d", "w"], ["d", "w"], dict.fromkeys(WEIGHT.aliases, "w"))
        inner = self._inside(call, matched["d"])
        return _extended(inner, weighted(inner.family), [(self._data("A weight", matched["w"]), matched["w"])])

    def _zero_inflated(self, call: Call) -> Lowered:
        return self._with_zeros(call, zero_inflated)

    def _hurdle(self, call: Call) -> Lowered:
        return self._with_zeros(call, hurdle)

    def _with_zeros(self, call: Call, combine: Callable[[Family], Family]) -> Lowered:
        name = call.function.name
        matched = match_arguments(call, ["p", "d"], ["p", "d"], dict.fromkeys(ZERO_CHANCE.aliases, "p"))
        if family_called(matched["p"]):
            raise ModelError(f"{name} takes the chance of a zero first.", call.span, f"Write {_USAGE[name]}.")
        inner = self._of_numbers(call, matched["d"])
        if inner.family.has_zero_mass:
            raise ModelError(f"{inner.family.name} already has a chance of zero.", matched["d"].span, "Keep just one.")
        chance = self.lowerer.node(matched["p"])
        return Lowered(combine(inner.family), (chance, *inner.values), (matched["p"].span, *inner.spans))

    def _mixture(self, call: Call) -> Lowered:
        named = [value for keyword, value in call.keywords if keyword.name in (CHANCE.name, *CHANCE.aliases)]
        operands = [*named, *call.positional]
        if len(named) < len(call.keywords) or len(operands) < 3 or family_called(operands[0]):
            raise ModelError(
                "mixture takes the weights, and then two or more distributions.",
                call.span,
                f"Write {_USAGE['mixture']}.",
            )
        weights, *calls = operands
        components = [self._inside(call, each) for each in calls]
        for expression, component in zip(calls, components, strict=True):
            check_component(component, components[0], expression.span, is_prior=not self.outcome)
        argument, value = lower_weights(self.lowerer, weights, len(components))
        return Lowered(
            mixture(argument, tuple(each.family for each in components)),
            (value, *(value for each in components for value in each.values)),
            (weights.span, *(span for each in components for span in each.spans)),
        )

    def _custom(self, call: Call) -> Lowered:
        expression = match_arguments(call, ["log_density"], ["log_density"])["log_density"]
        assert isinstance(self.outcome, Node)
        self.lowerer.outcome = self.outcome
        node = self.lowerer.node(expression)
        read = set(leaves([node]))
        bounded = {use: span for use, span in self.lowerer.scope.bounded.items() if read.issuperset(leaves([use[1]]))}
        return Lowered(
            custom(tuple(argument for argument, _ in bounded)),
            (node, *(value for _, value in bounded)),
            (expression.span, *bounded.values()),
        )


@cache
def _signature(family: Family) -> tuple[list[str], list[str], dict[str, str]]:
    """The names of its arguments, those that are required, and their aliases."""
    arguments = family.arguments
    aliases = {alias: each.name for each in arguments for alias in (*each.aliases, each.reciprocal) if alias}
    required = [each.name for each in arguments if each.default is None]
    return [each.name for each in arguments], required, aliases


def _extended(inner: Lowered, family: Family, own: Sequence[tuple[Node, Expression]]) -> Lowered:
    return Lowered(family, (*inner.values, *(node for node, _ in own)), (*inner.spans, *(each.span for _, each in own)))


def _not_a_prior(call: Call) -> ModelError:
    return ModelError(
        f"{call.function.name} is for an outcome, and the name on its left is not in the data.",
        call.function.span,
        "Add the outcome to the data, or correct its name. A prior may be truncated, or a mixture.",
    )
