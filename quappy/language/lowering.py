"""Expressions to graph nodes. Definitions are substituted as shared nodes, so nesting them costs nothing."""

from collections.abc import Callable

from quappy import limits
from quappy.data.labels import Label, text_label
from quappy.errors import ModelError, Span
from quappy.graph import functions as fn
from quappy.graph.node import ONE, ZERO, Node, add, apply, constant, given, variable
from quappy.language.advice import misplaced_text, needs_index, unknown_comparand, unknown_name
from quappy.language.call_lowering import lower_call
from quappy.language.declarations import MATRIX_COLUMN
from quappy.language.effect_terms import is_terms, lower_terms
from quappy.language.instances import instance_of
from quappy.language.leaves import Column, Key, Lookup, Matches, Product, Spline, Whole
from quappy.language.lowerer import Lowerer
from quappy.language.spec import CONSTANTS, Value
from quappy.language.structure_names import lower_structured
from quappy.syntax.postlexer import too_deep
from quappy.syntax.tree import OUTCOME, Call, Chain, Expression, Index, Name, Number, String, Unary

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
                case _:
                    raise misplaced_text(expression.span)
        finally:
            self.depth -= 1

    def _name(self, name: Name) -> Value:
        if name.name == OUTCOME and self.outcome is not None:
            return self.outcome
        if (definition := self.scope.definitions.get(name.name)) is not None:
            if not definition.keys:
                return definition.value
            if self.whole and self.whole.borrows_keys:
                self.whole.keys = self.whole.keys or tuple(map(Column, definition.keys))
            keys = self._bare_keys(name, len(definition.keys), is_declared=self.scope.row in definition.keys)
            if not keys:
                raise needs_index(name.name, definition.keys, name.span)
            return instance_of(self.scope, name, keys, name.span)
        if name.name in self.scope.structured:
            return lower_structured(self, name)
        if name.name in self.scope.parameters:
            rank = self.scope.ranks.get(name.name, 1 if self.whole and self.whole.takes_all else 0)
            keys = self._bare_keys(name, rank, is_declared=name.name in self.scope.declared) if rank else ()
            return self.element(name.name, keys, name.span)
        if name.name in self.scope.by_label and self.is_declared and not self.whole:
            return self._lookup(name, (Column(self.scope.row),), name.span)
        if name.name in self.scope.kinds:
            return given(Column(self.column(name)))
        if name.name in CONSTANTS:
            return constant(CONSTANTS[name.name])
        return self._unknown(name)

    def _bare_keys(self, name: Name, rank: int, *, is_declared: bool) -> tuple[Key, ...]:
        """The index that a vector has when none is written, if it may go without."""
        if self.whole:
            return self.whole.keys_for(rank, name.span)
        keys = (self.scope.row, MATRIX_COLUMN) if MATRIX_COLUMN in self.placeholders else (self.scope.row,)
        return tuple(map(Column, keys)) if (is_declared or self.is_declared) and rank == len(keys) else ()

    def _unknown(self, name: Name) -> Node:
        if self.scope.unknown is None:
            raise unknown_name(name, self.scope)
        self.scope.unknown.setdefault(name.name, name.span)
        return self.element(name.name, (), name.span)

    def _chain(self, chain: Chain) -> Node:
        first, operands = chain.operators[0], chain.operands
        if first in "+-":
            terms = zip(["+", *chain.operators], map(self.node, operands), strict=True)
            return add(*[term if sign == "+" else -term for sign, term in terms])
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
        return self._factors(operands, chain.operators)

    def _factors(self, operands: list[Expression], operators: list[str]) -> Node:
        """As in R, a matrix product binds tighter than * and /."""
        signs = ["*", *operators, "*"]
        result = ONE
        at = 0
        while at < len(operands):
            if signs[at] == "@":
                raise ModelError(
                    "Matrix products cannot be chained.",
                    operands[at].span,
                    "Write X @ w, for data X and a parameter w.",
                )
            width = 2 if signs[at + 1] == "@" else 1
            factor = self._product(*operands[at : at + 2]) if width == 2 else self.node(operands[at])
            result = factor if at == 0 else result * factor if signs[at] == "*" else result / factor
            at += width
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
        for operand in (left, right) if operator in ("&", "|") else ():
            if isinstance(operand, Number):
                raise ModelError(
                    f"'{operator}' joins two conditions, and {operand.span.text} is a number.",
                    operand.span,
                    "Write each comparison out, as in g == 1 | g == 2.",
                )
        self.scope.has_comparisons = True
        return _LOGIC[operator](self._comparand(left), self._comparand(right))

    def _comparand(self, expression: Expression) -> Node:
        """An id keeps all its digits."""
        is_negated = isinstance(expression, Unary) and expression.operator == "-"
        number = expression.operand if isinstance(expression, Unary) and is_negated else expression
        if isinstance(number, Number) and number.integer is not None and 2**53 <= number.integer < 2**64:
            return given(Whole(-number.integer if is_negated else number.integer))
        return self.condition(expression)

    def _product(self, left: Expression, right: Expression) -> Node:
        if isinstance(left, Unary) and left.operator == "-" and not isinstance(left.operand, Unary):
            return -self._product(left.operand, right)
        if is_terms(left):
            return lower_terms(self, left, right)
        rescaling = None
        if isinstance(left, Call) and left.function.name in ("standardize", "normalize"):
            rescaling = left.function.name
            if left.keywords or len(left.positional) != 1 or not self.is_column(left.positional[0]):
                raise ModelError(
                    f"Before @, {rescaling} takes one matrix of data.", left.span, f"Write {rescaling}(X)."
                )
            left = left.positional[0]
        matrix = self.column(left) if isinstance(left, Name) and self.is_column(left) else self.value(left)
        if not (isinstance(matrix, str | Spline) and isinstance(right, Name) and self.is_parameter(right)):
            if not (isinstance(right, Name) and self.is_defined(right)):
                self.value(right)
            raise ModelError(
                "A matrix product needs a matrix of data on the left and a parameter's name on the right.",
                left.span.through(right.span),
                "Write X @ w. To scale it, write (X @ w)*s, or give w the prior w[j] ~ normal(0, s[j]).",
            )
        leaf = Product(right.name, matrix, rescaling)
        self.scope.spans.setdefault(leaf, right.span)
        return variable(leaf)

    def _index(self, index: Index) -> Value:
        base = index.base
        if not isinstance(base, Name):
            raise ModelError(
                "Only a name can be indexed.", base.span, "Index each parameter: exp(a[g]), or a[g, h] for two ways."
            )
        if not (self.is_column(base) or self.is_defined(base) or self.is_parameter(base)):
            return self._unknown(base)
        keys = tuple(self.key(key) for key in index.keys)
        # What has a value for each row already has the index i.
        is_by_row = keys == (Column(self.scope.row),)
        if self.is_column(base):
            is_plain = is_by_row and not (base.name in self.scope.by_label and self.scope.row in self.placeholders)
            return self._name(base) if is_plain else self._lookup(base, keys, index.span)
        if self.is_defined(base):
            is_plain = is_by_row and not self.scope.definitions[base.name].keys
            return self._name(base) if is_plain else instance_of(self.scope, base, keys, index.span)
        if base.name in self.scope.correlations:
            return self._correlation(base.name, keys, index.span)
        return self.element(base.name, keys, index.span)

    def _lookup(self, name: Name, keys: tuple[Key, ...], span: Span) -> Node:
        if Column(self.scope.row) in keys and self.scope.row not in self.placeholders:
            raise ModelError(
                "A matrix of data cannot be indexed by its rows.",
                span,
                f"Write {name.name} @ w, or put each of its columns in the data under a name of its own.",
            )
        leaf = Lookup(name.name, keys)
        self.scope.lookups.setdefault(name.name, span)
        self.scope.spans.setdefault(leaf, span)
        return given(leaf)

    def _correlation(self, name: str, keys: tuple[Key, ...], span: Span) -> Node:
        numbers = sorted(key for key in keys if isinstance(key, int))
        if len(numbers) != 2 or len(keys) != 2:
            raise ModelError(
                f"{name!r} is a correlation matrix.", span, f"Pick an entry by row and column: {name}[1, 2]."
            )
        return constant(1) if numbers[0] == numbers[1] else self.element(name, (correlation_label(*numbers),), span)


def correlation_label(row: int, column: int) -> Label:
    return f"{row},{column}"
