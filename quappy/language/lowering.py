"""Expressions to graph nodes. Definitions are substituted as shared nodes, so nesting them costs nothing."""

from collections.abc import Callable, Collection

from quappy import limits
from quappy.data.labels import Label, text_label
from quappy.errors import ModelError, Span
from quappy.graph import functions as fn
from quappy.graph.node import ZERO, Node, add, apply, constant, given, variable, walk
from quappy.language.advice import needs_index, unknown_comparand, unknown_name
from quappy.language.call_lowering import lower_call
from quappy.language.leaves import (
    Column,
    Element,
    Key,
    Matches,
    Product,
    Spline,
    Whole,
    readings,
    reindexed,
)
from quappy.language.lowerer import Lowerer
from quappy.language.spec import CONSTANTS, Definition, Value
from quappy.syntax.postlexer import too_deep
from quappy.syntax.tree import OUTCOME, Blank, Call, Chain, Expression, Index, Name, Number, String, Unary

_LOGIC: dict[str, Callable[[Node, Node], Node]] = {
    "<": lambda a, b: apply("less", a, b),
    ">": lambda a, b: apply("less", b, a),
    "<=": lambda a, b: apply("less_equal", a, b),
    ">=": lambda a, b: apply("less_equal", b, a),
    "==": fn.equal,
    "!=": lambda a, b: 1 - fn.equal(a, b),
    "&": lambda a, b: apply("both", a, b),
    "|": lambda a, b: apply("either", a, b),
}


class Lowering(Lowerer):
    def value(self, expression: Expression) -> Value:
        self.depth += 1
        if self.depth > limits.NESTING:
            raise too_deep(expression.span)
        try:
            match expression:
                case Name():
                    return self._name(expression)
                case Number():
                    return constant(expression.value)
                case Chain():
                    return self._chain(expression)
                case Index():
                    return self._index(expression)
                case Call():
                    return lower_call(self, expression)
                case Unary(_, "!", operand):
                    return fn.equal(self.condition(operand), ZERO)
                case Unary(_, sign, operand):
                    return -self.node(operand) if sign == "-" else self.node(operand)
                case Blank():
                    raise ModelError("An index is missing here.", expression.span, "Give one for each axis: a[g, 1].")
                case _:
                    raise ModelError(
                        "Text in quotes is a label, not a number.",
                        expression.span,
                        'Use it as a["label"] or column == "label". A column\'s name goes in `backticks`.',
                    )
        finally:
            self.depth -= 1

    def _name(self, name: Name) -> Value:
        if name.name == OUTCOME and self.outcome is not None:
            return self.outcome
        if (definition := self.scope.definitions.get(name.name)) is not None:
            if definition.keys:
                raise needs_index(name.name, definition.keys, name.span)
            return definition.value
        if name.name in self.scope.parameters:
            return self.element(name.name, (), name.span)
        if name.name in self.scope.kinds:
            return given(Column(self.column(name)))
        if name.name in CONSTANTS:
            return constant(CONSTANTS[name.name])
        raise unknown_name(name, self.scope)

    def _chain(self, chain: Chain) -> Node:
        first, operands = chain.operators[0], chain.operands
        if first in "+-":
            signs = ["+", *chain.operators]
            return add(
                *[
                    self.node(term) if sign == "+" else -self.node(term)
                    for sign, term in zip(signs, operands, strict=True)
                ]
            )
        if first == ":":
            raise ModelError(
                "':' means nothing here.",
                chain.span,
                "Write an interaction as a product, b*x*z. An index is a column or one label, and never a range.",
            )
        if first == "^":
            return self.node(operands[0]) ** self.node(operands[1])
        if first in _LOGIC:
            return self._comparison(first, *operands)
        # As in R, a matrix product binds tighter than * and /.
        operators, result, at = ["*", *chain.operators, "*"], None, 0
        while at < len(operands):
            is_product = operators[at + 1] == "@"
            factor = self._product(*operands[at : at + 2]) if is_product else self.node(operands[at])
            if operators[at] == "@":
                raise ModelError(
                    "Matrix products cannot be chained.",
                    operands[at].span,
                    "Write X @ w, for data X and a parameter w.",
                )
            result = factor if result is None else result * factor if operators[at] == "*" else result / factor
            at += 1 + is_product
        assert result is not None
        return result

    def _comparison(self, operator: str, left: Expression, right: Expression) -> Node:
        for column, label in ((left, right), (right, left)):
            if isinstance(label, String) and isinstance(column, Name) and operator in ("==", "!="):
                if not self.is_column(column):
                    self.value(column)
                    break
                leaf = Matches(self.column(column), text_label(label.value))
                self.scope.spans.setdefault(leaf, label.span)
                return given(leaf) if operator == "==" else 1 - given(leaf)
        if operator in ("==", "!=") and isinstance(right, Name) and self.scope.lacks(right.name):
            raise unknown_comparand(right, self.scope)
        return _LOGIC[operator](self._comparand(left), self._comparand(right))

    def _comparand(self, expression: Expression) -> Node:
        """An id keeps all its digits."""
        is_negated = isinstance(expression, Unary) and expression.operator == "-"
        number = expression.operand if isinstance(expression, Unary) and is_negated else expression
        if isinstance(number, Number) and number.integer is not None and 2**53 <= number.integer < 2**64:
            return given(Whole(-number.integer if is_negated else number.integer))
        return self.condition(expression)

    def _product(self, left: Expression, right: Expression) -> Node:
        matrix = self.column(left) if isinstance(left, Name) and self.is_column(left) else self.value(left)
        if not (isinstance(matrix, str | Spline) and isinstance(right, Name) and self.is_parameter(right)):
            self.value(right)
            raise ModelError(
                "A matrix product needs a matrix of data on the left and a parameter's name on the right.",
                left.span.through(right.span),
                "Write X @ w. To scale it, write (X @ w)*s.",
            )
        leaf = Product(right.name, matrix)
        self.scope.spans.setdefault(leaf, right.span)
        return variable(leaf)

    def _index(self, index: Index) -> Node:
        base = index.base
        if not isinstance(base, Name):
            raise ModelError(
                "Only a name can be indexed.", base.span, "Index each parameter: exp(a[g]), or a[g, h] for two ways."
            )
        if self.is_column(base):
            raise ModelError(
                f"{base.name!r} is a column of the data, so it takes no index.",
                index.span,
                f"Write {base.name} alone: a statement applies to every row. If it is meant as a parameter, rename it.",
            )
        if not self.is_defined(base) and not self.is_parameter(base):
            raise unknown_name(base, self.scope)
        keys = tuple(self.key(key) for key in index.keys)
        if self.is_defined(base):
            return self._instance(base, self.scope.definitions[base.name], keys, index.span)
        if base.name in self.scope.correlations:
            return self._correlation(base.name, keys, index.span)
        return self.element(base.name, keys, index.span)

    def _correlation(self, name: str, keys: tuple[Key, ...], span: Span) -> Node:
        numbers = sorted(key for key in keys if isinstance(key, int))
        if len(numbers) != 2 or len(keys) != 2:
            raise ModelError(
                f"{name!r} is a correlation matrix.", span, f"Pick an entry by row and column: {name}[1, 2]."
            )
        return constant(1) if numbers[0] == numbers[1] else self.element(name, (correlation_label(*numbers),), span)

    def _instance(self, name: Name, definition: Definition, keys: tuple[Key, ...], span: Span) -> Node:
        """An indexed definition, with its own index replaced by `keys`."""
        if len(keys) != len(definition.keys) or not isinstance(definition.value, Node):
            raise ModelError(
                f"The number of indices of {name.name!r} is {len(definition.keys)} in its definition, "
                f"and {len(keys)} here.",
                span,
                f"Give the definition and its uses the same index, as in {name.name}[g] = a_bar + z[g]*sigma.",
            )
        swaps: dict[Key, Key] = {
            Column(old): new for old, new in zip(definition.keys, keys, strict=True) if Column(old) != new
        }
        if not swaps:
            return definition.value
        if others := self._columns_left_behind(definition.value, swaps, definition.keys):
            raise ModelError(
                f"{name.name!r} depends on the values of the column {others[0]!r}, "
                "so it can only be indexed as it was defined.",
                span,
                f"Write {name.name}[{', '.join(definition.keys)}].",
            )
        (instance,) = reindexed([definition.value], swaps)
        parts = walk([instance])
        self.scope.work += len(parts)
        if self.scope.work > limits.GRAPH_NODES:
            raise ModelError(
                f"The definitions expand to more than {limits.GRAPH_NODES:,} operations.",
                span,
                "Nest fewer indexed definitions.",
            )
        for part in parts:
            if isinstance(part.value, Element):
                self.scope.spans.setdefault(part.value, span)
        return instance

    def _columns_left_behind(self, value: Node, swaps: Collection[Key], keys: Collection[str]) -> list[str]:
        """The columns that would still follow the rows after a change of index, which reaches only other indices."""
        columns = []
        for part in walk([value]):
            for column, _ in readings([part]) if part.op == "leaf" else ():
                is_missed = Column(column) in swaps and not isinstance(part.value, Element)
                if is_missed or (column not in keys and self.scope.kinds[column] == "rows"):
                    columns.append(column)
        return columns


def correlation_label(row: int, column: int) -> Label:
    return f"{row},{column}"
