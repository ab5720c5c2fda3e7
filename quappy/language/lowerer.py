"""What the lowering of any one form may ask for: the meaning of its parts, and of the names in them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from quappy.data.labels import text_label
from quappy.errors import ModelError, Span
from quappy.graph.node import Node, variable, walk
from quappy.language.advice import unknown_index
from quappy.language.leaves import Column, Element, Key, Spline, is_logical, parameters_in, stand_in
from quappy.language.spec import Scope, Value
from quappy.syntax.tree import Blank, Expression, Index, Name, Number, String, names_in


@dataclass
class WholeVectors:
    """Inside ``sum(...)``, a vector's bare name stands for all its elements. ``a - b`` pairs them."""

    tag: object
    keys: tuple[Column, ...] = ()
    takes_all: bool = False
    """Whether every bare parameter is a vector, for want of any that is known to be."""
    borrows_keys: bool = False
    """Whether a definition's own keys serve, if it comes first."""

    def keys_for(self, rank: int, span: Span) -> tuple[Column, ...]:
        self.keys = self.keys or tuple(stand_in((self.tag, axis)) for axis in range(rank))
        if len(self.keys) != rank:
            raise ModelError(f"{span.text!r} has another number of indices.", span, "Index it: a[g].")
        return self.keys


@dataclass(frozen=True)
class Culprit:
    role: str
    name: str

    def __str__(self) -> str:
        return f"the {self.role} {self.name!r}"


class Lowerer(ABC):
    """Lowers expressions in a scope, noting there where each leaf came from."""

    def __init__(
        self, scope: Scope, placeholders: Sequence[str] = (), *, is_declared: bool = False, allows_jumps: bool = False
    ) -> None:
        self.scope = scope
        self.placeholders = placeholders
        """The indices on the statement's left."""
        self.is_declared = is_declared
        """Whether the statement declares a vector, and so works element by element."""
        self.allows_jumps = allows_jumps
        """Whether conditions may use parameters, as they may where no derivative is needed."""
        self.whole: WholeVectors | None = None
        self.depth = 0
        self.outcome: Node | None = None
        """What !Y stands for, inside custom(...)."""

    @contextmanager
    def taking_whole(self, vectors: WholeVectors) -> Iterator[WholeVectors]:
        outer, self.whole = self.whole, vectors
        try:
            yield vectors
        finally:
            self.whole = outer

    @abstractmethod
    def value(self, expression: Expression) -> Value: ...

    def condition(self, expression: Expression) -> Node:
        node = self.node(expression)
        if node.degree and not self.allows_jumps:
            raise ModelError(
                f"A condition may use only data, but this one uses {self.first_unknown(node)}.",
                expression.span,
                "A jump has no derivative. For a change of slope write pmax(x - knot, 0), "
                "and for a step, inv_logit((x - knot)/width).",
            )
        return node

    def first_unknown(self, node: Node) -> Culprit:
        """What keeps a node from being data."""
        for name in self.scope.states:
            if self.scope.definitions[name].value in walk([node]):
                return Culprit("state", name)
        return Culprit("parameter", parameters_in([node])[0].name)

    def node(self, expression: Expression) -> Node:
        value = self.value(expression)
        if isinstance(value, Node):
            return value
        if isinstance(value, Spline):
            raise ModelError("A spline basis is a matrix, not a number.", expression.span, "Write bspline(x) @ w.")
        raise ModelError(
            "This is a list of values where one is needed.",
            expression.span,
            "c(...) gives cutpoints or the vectors of multi_normal, and softmax(...) goes inside categorical(...).",
        )

    def element(self, name: str, keys: tuple[Key, ...], span: Span) -> Node:
        leaf = Element(name, keys)
        self.scope.spans.setdefault(leaf, span)
        return variable(leaf)

    def is_column(self, expression: Expression) -> bool:
        return isinstance(expression, Name) and expression.name in self.scope.kinds and not self.is_defined(expression)

    def is_parameter(self, expression: Expression) -> bool:
        return isinstance(expression, Name) and expression.name in self.scope.parameters

    def column(self, name: Name) -> str:
        self.scope.spans.setdefault(name.name, name.span)
        return name.name

    def key(self, expression: Expression) -> Key:
        if isinstance(expression, Name):
            if self.is_column(expression) or expression.name in (*self.placeholders, self.scope.row):
                return Column(self.column(expression))
            if self.is_defined(expression) and (alias := self._alias(expression)) is not None:
                return alias
            if self.scope.lacks(expression.name):
                raise unknown_index(expression, self.scope)
        elif isinstance(expression, Blank):
            return self.whole.keys_for(1, expression.span)[0] if self.whole else Column(self.scope.row)
        elif isinstance(expression, String):
            return text_label(expression.value)
        elif isinstance(expression, Number) and expression.integer is not None:
            return expression.integer
        elif self.scope.row in (name.name for name in names_in(expression)) and not isinstance(expression, Index):
            raise ModelError(
                "A statement cannot reach another row.",
                expression.span,
                "Add a shifted column to the data. For effects in time, see random_walk and ar1.",
            )
        node = self.node(expression)
        if isinstance(expression, Index) and isinstance(node.value, Column):
            return node.value
        if node.op == "constant" and node.value.is_integer():
            return int(node.value)
        if is_logical(node):
            raise ModelError(
                "A condition cannot be an index.",
                expression.span,
                f"To choose rows, write y | {expression.span.text} ~ ... To choose values, use ifelse.",
            )
        raise ModelError(
            "An index must be a column of the data, a whole number or a quoted label.",
            expression.span,
            "Labels need no arithmetic: they may start at 0 or be words. For anything else, add a column to the data.",
        )

    def _alias(self, name: Name) -> Column | None:
        value = self.scope.definitions[name.name].value
        return value.value if isinstance(value, Node) and isinstance(value.value, Column) else None

    def is_defined(self, name: Name) -> bool:
        return name.name in self.scope.definitions
