"""Split expressions into their affine predictors, their data, and the skeleton that joins those."""

from dataclasses import dataclass
from functools import cache, lru_cache

from quappy.graph.derivative import gradients
from quappy.graph.functions import rebuild, rewrite
from quappy.graph.node import AFFINE, NONLINEAR, ONE, ZERO, Node, add, given, variable, walk
from quappy.language.leaves import Element, Product


@dataclass(frozen=True, slots=True)
class Affine:
    """offset + sum of coefficient * parameter. Offset and coefficients are expressions of data."""

    offset: Node
    terms: tuple[tuple[Element | Product, Node], ...]


@dataclass(frozen=True, slots=True)
class Form:
    skeleton: tuple[Node, ...]
    """The expressions, with numbered slots for the predictors and inputs. Many models share one."""
    predictors: tuple[Affine, ...]
    inputs: tuple[Node, ...]


@cache
def predictor_slot(number: int) -> Node:
    return variable(("predictor", number))


@cache
def input_slot(number: int) -> Node:
    return given(("input", number))


@lru_cache(maxsize=256)
def split(roots: tuple[Node, ...]) -> Form:
    predictors: dict[Node, Node] = {}
    inputs: dict[Node, Node] = {}
    skeleton: dict[Node, Node] = {}

    def slot(node: Node) -> Node:
        if node.degree == NONLINEAR:
            return skeleton[node]
        if node.degree == AFFINE:
            return predictors.setdefault(node, predictor_slot(len(predictors)))
        return inputs.setdefault(node, input_slot(len(inputs)))

    for node in walk(
        [root for root in roots if root.degree == NONLINEAR], descend=lambda node: node.degree == NONLINEAR
    ):
        if node.degree == NONLINEAR:
            args = node.args
            if node.op == "add":
                args = (
                    add(*(arg for arg in args if arg.degree < NONLINEAR)),
                    *(arg for arg in args if arg.degree == NONLINEAR),
                )
            # Constants stay, because they simplify: x^2 is a product.
            skeleton[node] = rebuild(node, [arg if arg.op == "constant" else slot(arg) for arg in args])
    return Form(
        tuple(root if root is ONE else slot(root) for root in roots), tuple(map(_affine, predictors)), tuple(inputs)
    )


def _affine(node: Node) -> Affine:
    if node.op == "leaf":
        return Affine(ZERO, ((node.value, ONE),))
    (slopes,) = gradients([node])
    (offset,) = rewrite([node], lambda part: ZERO if part.op == "leaf" and part.degree else part)
    return Affine(offset, tuple((leaf.value, slope) for leaf, slope in slopes.items()))
