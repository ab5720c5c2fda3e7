"""``terms(age + job*sex) @ w``: the main effects and interactions of R's formulas, written out as a sum.

Once expanded it is ordinary model text, ``w["age"]*age + w["job=B"]*(job == "B") + ...``.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from operator import mul
from typing import TypeAlias

from quappy import limits
from quappy.errors import ModelError, Span
from quappy.graph.node import Node, add, given
from quappy.language.leaves import Matches
from quappy.language.lowerer import Lowerer
from quappy.syntax.tree import Call, Chain, Expression, Name, Number, Statement, Unary, calls_in, parts_of

AS_LABELS = ("factor", "as.factor", "C")


@dataclass(frozen=True)
class Factor:
    """One variable of a formula. Those that are spelt alike are the same."""

    name: str
    expression: Expression = field(compare=False)


Term: TypeAlias = tuple[Factor, ...]


def is_terms(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function.name == "terms"


def columns_in_terms(statements: Iterable[Statement]) -> dict[str, bool]:
    """The bare names in every ``terms``, and whether ``factor()`` says that each holds labels."""
    found: dict[str, bool] = {}
    for variable in _variables(statements):
        if isinstance(variable, Name):
            found.setdefault(variable.name, False)
        elif (column := _marked_as_labels(variable)) is not None:
            found[column.name] = True
    return found


def bare_in_terms(statements: Iterable[Statement]) -> list[Name]:
    return [variable for variable in _variables(statements) if isinstance(variable, Name)]


def _variables(statements: Iterable[Statement]) -> list[Expression]:
    """The parts of the formulas, without what is inside their calls."""
    calls = [call for statement in statements for call in calls_in(statement.right) if is_terms(call)]
    parts = [part for call in calls for formula in call.positional for part in parts_of(formula)]
    in_calls = {inner for part in parts if isinstance(part, Call) for inner in parts_of(part)[1:]}
    return [part for part in parts if part not in in_calls]


def lower_terms(lowering: Lowerer, call: Expression, weights: Expression) -> Node:
    if not (isinstance(weights, Name) and lowering.is_parameter(weights)):
        # A name without a prior has an error of its own.
        lowering.value(weights)
        raise ModelError("terms(...) must be multiplied by a parameter's name.", weights.span, "Write terms(...) @ w.")
    terms = _terms_of(call)
    present = {frozenset(), *map(frozenset, terms)}
    columns: dict[str, Node] = {}
    for term in terms:
        # As in R, a factor loses its first label only where the term without it is there to stand for that label.
        codings = [_coding(lowering, factor, frozenset(term) - {factor} in present) for factor in term]
        _check_width(len(columns) + math.prod(map(len, codings)), call.span)
        for cell in product(*(coding.items() for coding in codings)):
            columns[":".join(name for name, _ in cell)] = reduce(mul, (node for _, node in cell))
    if lowering.scope.term_names.setdefault(weights.name, tuple(columns)) != tuple(columns):
        raise ModelError(f"{weights.name!r} multiplies other terms elsewhere.", weights.span, "Use two parameters.")
    return add(*(lowering.element(weights.name, (name,), weights.span) * node for name, node in columns.items()))


def _coding(lowering: Lowerer, factor: Factor, is_contrast: bool) -> dict[str, Node]:
    """The columns that a factor stands for, by name."""
    scope = lowering.scope
    column = _marked_as_labels(factor.expression) or factor.expression
    if isinstance(column, Name) and column.name in scope.term_labels and lowering.is_column(column):
        labels = scope.term_labels[column.name]
        if len(labels) < 2:
            raise ModelError(
                f"{column.name!r} has only the label {labels[0]!r}, so it has no effect to estimate.",
                column.span,
                "Leave it out of the terms.",
            )
        lowering.column(column)
        coded = labels[1:] if is_contrast else labels
        return {f"{column.name}={label}": given(Matches(column.name, label)) for label in coded}
    node = lowering.node(column)
    if node.degree:
        raise ModelError(
            f"terms works on data, but this uses {lowering.first_unknown(node)}.",
            column.span,
            "Add that part outside: terms(...) @ w + b*x.",
        )
    if column is not factor.expression:
        raise _not_a_column(column)
    return {factor.name: node}


def _marked_as_labels(expression: Expression) -> Name | None:
    if not isinstance(expression, Call) or expression.function.name not in AS_LABELS:
        return None
    if expression.keywords or len(expression.positional) != 1 or not isinstance(expression.positional[0], Name):
        raise _not_a_column(expression)
    return expression.positional[0]


def _not_a_column(expression: Expression) -> ModelError:
    return ModelError(
        "Here factor takes one column of the data, and nothing else.",
        expression.span,
        "To choose the first label, make the column a categorical with that label first.",
    )


def _terms_of(call: Expression) -> list[Term]:
    """Main effects come first, then pairs and so on, each in the order of the text."""
    assert isinstance(call, Call)
    if call.keywords or len(call.positional) != 1:
        raise ModelError("terms takes one formula.", call.span, "Join its parts with '+': terms(age + job*sex) @ w.")
    terms = _expand(call.positional[0], 0)
    if not terms:
        raise ModelError("No term is left in this formula.", call.span, "Remove fewer with '-'.")
    return sorted(terms, key=len)


def _expand(formula: Expression, depth: int) -> list[Term]:
    if depth > limits.NESTING:
        raise ModelError(f"The formula is nested over {limits.NESTING} deep.", formula.span, "Use fewer brackets.")
    if isinstance(formula, Number) or (isinstance(formula, Unary) and isinstance(formula.operand, Number)):
        raise ModelError(
            "terms has no intercept to add or remove, and takes no bare number.",
            formula.span,
            "Write the intercept outside: a + terms(...) @ w. For arithmetic, write I(2*x).",
        )
    if isinstance(formula, Name):
        if formula.name == ".":
            raise ModelError("terms has no '.' for all other columns.", formula.span, "List them, or write X @ w.")
        return [(Factor(formula.name, formula),)]
    if isinstance(formula, Call):
        column = _marked_as_labels(formula)
        return [(Factor(column.name if column else "".join(formula.span.text.split()), formula),)]
    if isinstance(formula, Chain) and formula.operators == ["^"]:
        return _power(formula, depth)
    if not isinstance(formula, Chain) or not set(formula.operators) <= {"+", "-", "*", ":"}:
        raise ModelError(
            "A formula in terms is made with +, -, *, : and (...)^2.",
            formula.span,
            "Wrap arithmetic or a condition: I(x/z), I(x > 0). For b within a, write a + a:b. "
            "A group effect goes outside: terms(...) @ w + u[g].",
        )
    terms = _expand(formula.operands[0], depth + 1)
    for operator, operand in zip(formula.operators, formula.operands[1:], strict=True):
        terms = _join(terms, operator, _expand(operand, depth + 1), operand.span)
    return terms


def _power(formula: Chain, depth: int) -> list[Term]:
    base, order = formula.operands
    terms = crossed = _expand(base, depth + 1)
    if len(terms) == 1 or not isinstance(order, Number) or not order.integer:
        raise ModelError(
            "In terms, (a + b + c)^2 crosses several effects up to a whole order. It is no power.",
            formula.span,
            f"For the power, write I({formula.span.text}).",
        )
    for _ in range(min(order.integer, len(terms)) - 1):
        crossed = _join(crossed, "*", terms, formula.span)
    return crossed


def _join(left: list[Term], operator: str, right: list[Term], span: Span) -> list[Term]:
    if operator == "-":
        removed = set(map(frozenset, right))
        if not removed <= set(map(frozenset, left)):
            raise ModelError(
                "'-' removes a term, and this one is not in the formula.", span, "For a difference, write I(x - z)."
            )
        return [term for term in left if frozenset(term) not in removed]
    if operator == "+":
        return _distinct([*left, *right], span)
    interactions = _distinct(_interactions(left, right), span)
    return interactions if operator == ":" else _distinct([*left, *right, *interactions], span)


def _interactions(left: Sequence[Term], right: Sequence[Term]) -> Iterator[Term]:
    return (tuple(dict.fromkeys(first + second)) for first, second in product(left, right))


def _distinct(terms: Iterable[Term], span: Span) -> list[Term]:
    found: dict[frozenset[Factor], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
        _check_width(len(found), span)
    return list(found.values())


def _check_width(count: int, span: Span) -> None:
    if count > limits.TERM_COLUMNS:
        raise ModelError(
            f"These terms make over {limits.TERM_COLUMNS:,} columns, which is the limit.",
            span,
            "Give a column with many labels an index, u[g], or leave out the highest interactions.",
        )
