"""One row's log-density and its derivatives in the predictors, as generated code."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

from quappy.density.form import input_slot, predictor_slot
from quappy.distributions.family import Family
from quappy.graph.codegen import Program, generate
from quappy.graph.derivative import gradients
from quappy.graph.functions import log, rewrite, sqrt
from quappy.graph.node import ZERO, Node, add, apply, given, walk
from quappy.language.spec import Nodes

# Two more inputs of every kernel: how far kinks are rounded, and the weight of a barrier at each wall.
ROUNDING, BARRIER = given("rounding"), given("barrier")

Grouping = tuple[int | None, ...]


def grouping_of(values: Sequence[Nodes]) -> Grouping:
    return tuple(len(value) if isinstance(value, tuple) else None for value in values)


def regroup(flat: Sequence[Any], grouping: Grouping) -> list[Any]:
    """Undo `flatten`."""
    items: Iterator[Any] = iter(flat)
    return [next(items) if length is None else tuple(islice(items, length)) for length in grouping]


class Kernel:
    """`root` is the `family`'s log-density of the `skeleton`. Each function is generated when it is first needed."""

    def __init__(
        self,
        root: Node,
        inputs: int,
        latent: tuple[bool, ...],
        family: Family,
        skeleton: tuple[Node, ...],
        grouping: Grouping,
    ) -> None:
        self.root = root
        self.latent = latent
        self.family = family
        self.skeleton = skeleton
        self.grouping = grouping
        self.inputs = [*map(input_slot, range(inputs)), ROUNDING, BARRIER]
        self.predictors = [predictor_slot(k) for k in range(len(latent))]
        operations = {node.op for node in walk([root]) if node.degree}
        self.is_rough = not operations.isdisjoint(["abs", "maximum", "wall"])
        self.is_singular = not operations.isdisjoint(["power", "sqrt"])

    @cached_property
    def slopes(self) -> list[Node]:
        (gradient,) = gradients([self.root])
        return [gradient.get(predictor, ZERO) for predictor in self.predictors]

    @cached_property
    def curvatures(self) -> dict[tuple[int, int], Node]:
        """Minus the second derivatives that do not vanish, and that involve a latent predictor."""
        return {
            (row, column): -gradient[predictor]
            for row, gradient in enumerate(gradients(self.slopes))
            for column, predictor in enumerate(self.predictors[: row + 1])
            if predictor in gradient and (self.latent[row] or self.latent[column])
        }

    @cached_property
    def latent_pairs(self) -> list[tuple[int, int]]:
        return [(row, column) for row, column in self.curvatures if self.latent[row] and self.latent[column]]

    @cached_property
    def value(self) -> Program:
        return generate([self.root], self.inputs, self.predictors)

    @cached_property
    def first_order(self) -> Program:
        return generate([self.root, *self.slopes], self.inputs, self.predictors)

    @cached_property
    def second_order(self) -> Program:
        return generate([self.root, *self.slopes, *self.curvatures.values()], self.inputs, self.predictors)

    @cached_property
    def volume_slopes(self) -> list[Node]:
        """The derivatives of -1/2 tr(V C), for a fixed covariance V of the latent predictors: third order."""
        trace = add(*(given(pair) * self.curvatures[pair] for pair in self.latent_pairs))
        (gradient,) = gradients([-0.5 * trace])
        return [gradient.get(predictor, ZERO) for predictor in self.predictors]

    @cached_property
    def third_order(self) -> Program:
        return generate(self.volume_slopes, [*self.inputs, *map(given, self.latent_pairs)], self.predictors)

    @property
    def is_gaussian(self) -> bool:
        return all(slope is ZERO for slope, latent in zip(self.volume_slopes, self.latent, strict=True) if latent)


@lru_cache(maxsize=512)
def kernel_for(
    family: Family,
    skeleton: tuple[Node, ...],
    grouping: Grouping,
    inputs: int,
    latent: tuple[bool, ...],
    walls: tuple[int, ...] = (),
    *,
    is_soft: bool = False,
) -> Kernel:
    """The kernel depends on the family and the link alone, so most models find theirs here."""
    values = regroup(skeleton, grouping)
    root = family.log_density(*values)
    # A formula can be finite outside its domain: a Poisson zero has log-density -rate, even for a negative rate.
    for position in walls if family.focus is None else ():
        domain, argument = family.arguments[position].domain, values[position + 1]
        slacks = [argument - domain.lower, *([domain.upper - argument] if domain.upper < float("inf") else [])]
        root = add(root, *(apply("wall", slack) for slack in slacks))
    return Kernel(rewrite([root], _soften)[0] if is_soft else root, inputs, latent, family, skeleton, grouping)


def _soften(node: Node) -> Node:
    def rounded_abs(x: Node) -> Node:
        return sqrt(x * x + ROUNDING * ROUNDING)

    match node.op if node.degree else None:
        case "abs":
            return rounded_abs(node.args[0])
        case "maximum":
            return 0.5 * add(*node.args, rounded_abs(node.args[0] - node.args[1]))
        case "wall":
            # The small shift lets a row whose slack is always 0 stand.
            return BARRIER * log(node.args[0] + 1e-100)
    return node
