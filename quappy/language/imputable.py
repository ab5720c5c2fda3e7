"""What a gap in a column means for a model, as far as its text can say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from quappy.distributions.family import BINARY, CATEGORY, Family
from quappy.distributions.tails import INFINITY, ends
from quappy.errors import Span
from quappy.graph.node import ZERO, Node, given, lift, walk
from quappy.language.leaves import Across, Column, Element, columns_in
from quappy.language.spec import Density, Spec, flatten

Treatment: TypeAlias = Literal["left out", "estimated", "summed"]

KEY_PREFIX = "\ngaps in "  # No column of the data can have such a name.

_JUMPS = ("less", "less_equal", "equal", "both", "either", "snap")
_LINEAR = ("add", "negative", "multiply", "divide")


class NotImputable(Exception):
    """Why a column's gaps cannot be unknowns. It finishes the sentence "It cannot be imputed, because ..."."""

    def __init__(self, reason: str, span: Span | None, remedy: str = "") -> None:
        self.reason = reason
        self.span = span
        self.remedy = remedy


@dataclass(frozen=True)
class Unknown:
    """A column whose gaps are unknowns."""

    column: str
    likelihoods: tuple[Density, ...]
    """Those of which it is the outcome."""
    treatment: Treatment

    @property
    def name(self) -> str:
        return f"{self.column}_impute"

    @property
    def key(self) -> str:
        """A column that is 1 on the gaps. As labels it names them, and has the code -1 on other rows."""
        return KEY_PREFIX + self.column

    @property
    def element(self) -> Element:
        return Element(self.name, (Column(self.key),))

    @property
    def is_observed(self) -> Node:
        return 1 - given(Column(self.key))

    def outcome_in(self, likelihood: Density) -> Node:
        return next(node for node in flatten([likelihood.outcome]) if self.column in columns_in([node]))

    def limits_in(self, likelihood: Density) -> tuple[Node, Node]:
        """The least and the greatest value that the column can have under one of its likelihoods."""
        if _scale(self.outcome_in(likelihood), self.column) == "log":
            return ZERO, INFINITY
        return ends(likelihood.family, *likelihood.arguments)


def unknown_in(column: str, spec: Spec) -> Unknown:
    """How the column's gaps are to be treated. It raises NotImputable if there is no way."""
    own = tuple(each for each in spec.likelihoods if column in _outcome_columns(each))
    if not own or column in spec.needs.matrices or spec.scope.kinds[column] == "scalar":
        raise NotImputable(
            "it is not a column with a likelihood of its own",
            spec.scope.spans.get(column),
            f"Give it one, as in {column} ~ normal(mu_{column}, sigma_{column}), with priors for those.",
        )
    for prior in spec.priors:
        if column in prior.argument_columns:
            raise NotImputable("a prior depends on it", prior.span)
    for likelihood in spec.likelihoods:
        if likelihood.condition is not None and column in columns_in([likelihood.condition]):
            raise NotImputable("it chooses the rows of a likelihood", likelihood.span)
    readers = [each for each in spec.likelihoods if each not in own and column in each.columns]
    if not readers and all(each.family.shape in ("scalar", "field") for each in own):
        return Unknown(column, own, "left out")

    unknown = Unknown(column, own, "summed" if own[0].family.support.whole else "estimated")
    if unknown.treatment == "estimated" and column in spec.needs.labels:
        raise NotImputable("it is an amount, but is also read as labels", spec.needs.labels[column])
    for likelihood in own:
        _check_own(unknown, likelihood)
    for likelihood in (*own, *readers):
        (_check_summable if unknown.treatment == "summed" else _check_smooth)(column, likelihood)
    return unknown


def _outcome_columns(likelihood: Density) -> set[str]:
    """In ``p*N ~ binomial(N, ...)``, N is given."""
    columns = set(columns_in(flatten([likelihood.outcome])))
    return columns - set(likelihood.argument_columns) or columns


def _check_own(unknown: Unknown, likelihood: Density) -> None:
    family = likelihood.family
    column = unknown.column
    if not _is_plain(family):
        raise NotImputable(f"its own likelihood is {family.name}, and other statements need its value", likelihood.span)
    if column in likelihood.argument_columns:
        raise NotImputable("its own distribution depends on it", likelihood.span)
    if family.support.whole != (unknown.treatment == "summed"):
        raise NotImputable("its likelihoods mix counts with amounts", likelihood.span)
    if family.support.whole and family.support not in (BINARY, CATEGORY) and _is_open_ended(unknown, likelihood):
        raise NotImputable(
            "its counts have no upper limit, so they cannot be summed out",
            likelihood.span,
            "Give it one, as in truncated(..., upper=20), or model it as an amount.",
        )
    outcome = unknown.outcome_in(likelihood)
    is_free = not (family.support.is_bounded or family.limits)
    if outcome.args and not (is_free and _scale(outcome, column)):
        raise NotImputable(
            "its likelihood is of a formula, and not of the column itself",
            likelihood.span,
            "Add that formula to the data as a column, and use the new column throughout.",
        )
    if not outcome.args and family.support is not CATEGORY and not isinstance(outcome.value, Column):
        raise NotImputable("its likelihood is of a comparison", likelihood.span, "Code the column as 0 and 1.")


def _is_plain(family: Family) -> bool:
    """Whether the column holds one true value of a row, with a density or else a probability throughout."""
    is_drawable = family.shape == "field" or (family.sample is not None and family.shape in ("scalar", "vector"))
    return is_drawable and family.uncensored is family and not family.has_zero_mass


def _is_open_ended(unknown: Unknown, likelihood: Density) -> bool:
    return unknown.limits_in(likelihood)[1] is INFINITY


def _scale(outcome: Node, column: str) -> Literal["linear", "log"] | None:
    """Whether an outcome is a linear function of the column, or of its logarithm."""
    node = outcome
    while node.op in _LINEAR:
        inner, *others = (arg for arg in node.args if column in columns_in([arg]))
        if others or (node.op == "divide" and inner is not node.args[0]):
            return None
        node = inner
    if node.op == "log" and isinstance(node.args[0].value, Column):
        return "log"
    return "linear" if isinstance(node.value, Column) else None


def _parts(nodes: Sequence[Node]) -> Iterator[Node]:
    """Every node after its arguments, with the inside of each vector that is yet to be unrolled."""
    for node in walk(nodes):
        yield from _parts([node.value.operand]) if isinstance(node.value, Across) else [node]


def _leaves_that_read(column: str, likelihood: Density) -> Iterator[Node]:
    return (node for node in _parts(likelihood.nodes) if node.op == "leaf" and column in columns_in([node]))


def _check_summable(column: str, likelihood: Density) -> None:
    """A sum takes the column's values one by one, in each row on its own."""
    if likelihood.family.shape not in ("scalar", "vector"):
        raise NotImputable("it enters a likelihood that ties the rows together", likelihood.span)
    for leaf in _leaves_that_read(column, likelihood):
        if not isinstance(leaf.value, Element) and (leaf.degree or columns_in([leaf]) != [column]):
            raise NotImputable("it enters a spline, a process or an equation", likelihood.span)


def _check_smooth(column: str, likelihood: Density) -> None:
    """An unknown amount is a parameter, so it may stand only where one can."""
    for leaf in _leaves_that_read(column, likelihood):
        if not isinstance(leaf.value, Column):
            raise NotImputable("it is an amount that enters a spline, a process or an equation", likelihood.span)
    moving: set[Node] = set()
    for node in _parts(likelihood.nodes):
        if node.value == Column(column) or not moving.isdisjoint(node.args):
            moving.add(node)
            if node.op in _JUMPS or (node.op == "where" and node.args[0] in moving):
                raise NotImputable(
                    "it is an amount that enters a condition, and a jump has no derivative",
                    likelihood.span,
                    "For a change of slope write pmax(x - knot, 0), and for a step, inv_logit((x - knot)/width).",
                )
    if column in columns_in(_data_arguments(likelihood)):
        raise NotImputable("it is a limit, a weight or a count of trials, which must be known", likelihood.span)


def _data_arguments(likelihood: Density) -> list[Node]:
    family = likelihood.family
    pairs = zip(family.arguments, likelihood.arguments, strict=True)
    counts = [value for argument, value in pairs if argument.domain.whole]
    limits = map(lift, family.limits(*likelihood.arguments)) if family.limits else ()
    return flatten([*counts, *limits, *likelihood.arguments[len(family.uncensored.arguments) :]])
