"""A covariance as an elementwise formula of matrices and scalars, with its derivatives in the scalars."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

from quappy.graph.codegen import Program, generate
from quappy.graph.derivative import gradients
from quappy.graph.functions import rebuild
from quappy.graph.node import ONE, ZERO, Node, given, leaves, variable

IDENTITY = given("identity")
"""1 between a site and itself."""


def scalar_slot(number: int) -> Node:
    return variable(("scalar", number))


def matrix_slot(number: int) -> Node:
    return given(("matrix", number))


@dataclass(frozen=True, eq=False)
class Formula:
    """Its programs are called with the identity and the matrices, and then with the scalars."""

    node: Node
    matrices: int
    scalars: int

    @cached_property
    def value(self) -> Program:
        return self._program([self.node])

    @cached_property
    def first_order(self) -> Program:
        return self._program([self.node, *self._slopes([self.node])[0]])

    @cached_property
    def second_order(self) -> Program:
        """The second derivatives alone, for each of `pairs`."""
        seconds = self._slopes(self._slopes([self.node])[0])
        return self._program([seconds[row][column] for row, column in self.pairs])

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(self.scalars), 2))

    @cached_property
    def separated(self) -> "tuple[Formula, Formula] | None":
        """A scale of the scalars alone and a shape of the matrices alone, if the formula is their product."""
        factors = _factors(self.node)
        if factors is None:
            return None
        return Formula(factors[0], self.matrices, self.scalars), Formula(factors[1], self.matrices, 0)

    def _slopes(self, nodes: list[Node]) -> list[list[Node]]:
        slots = [scalar_slot(number) for number in range(self.scalars)]
        return [[gradient.get(slot, ZERO) for slot in slots] for gradient in gradients(nodes)]

    def _program(self, outputs: list[Node]) -> Program:
        inputs = [IDENTITY, *map(matrix_slot, range(self.matrices))]
        return generate(outputs, inputs, [scalar_slot(number) for number in range(self.scalars)])


def _factors(node: Node) -> tuple[Node, Node] | None:
    if not node.degree:
        return ONE, node
    if all(leaf[0] == "scalar" for leaf in leaves([node])):
        return node, ONE
    if node.op not in ("multiply", "divide"):
        return None
    left, right = map(_factors, node.args)
    if left is None or right is None:
        return None
    return rebuild(node, [left[0], right[0]]), rebuild(node, [left[1], right[1]])
