"""What `link`'s var= can name: a definition, an outcome's main argument, or a parameter row by row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quappy.errors import ModelError, Span, listing, suggest
from quappy.graph.node import Node, variable
from quappy.language.leaves import Column, Element, readings
from quappy.language.spec import Density, flatten
from quappy.model.fields import process_leaf
from quappy.model.model import Model
from quappy.predictive.argument_checks import check_defined, checked_arguments
from quappy.predictive.evaluator import Block
from quappy.predictive.likelihoods import Piece, generative, piecewise
from quappy.predictive.outcomes import Outcome, outcome_named, outcomes_of, spelling
from quappy.predictive.prepared_rows import PreparedRows


@dataclass(frozen=True)
class Expression:
    """One expression for all rows."""

    node: Node
    span: Span
    likelihood: Density | None = None
    """The likelihood of which it is an argument, which gives it a domain."""
    position: int = 0

    @property
    def pieces(self) -> list[Piece]:
        return [Piece([self.node])]

    def check(self, prepared: PreparedRows) -> None:
        if self.likelihood is None:
            prepared.check_node(self.node, self.span)
        else:
            prepared.check_arguments(self.likelihood, [self.position])

    def value(self, block: Block) -> Any:
        if self.likelihood is not None:
            return checked_arguments(block, self.likelihood, [self.position])[0]
        (values,) = block.values([self.node])
        check_defined(block, self.node, values, self.span)
        return values


@dataclass(frozen=True)
class Cases:
    """An expression for the rows of each likelihood."""

    cases: dict[Density, Expression]

    @property
    def pieces(self) -> list[Piece]:
        return [Piece([case.node], likelihood.condition) for likelihood, case in self.cases.items()]

    def check(self, prepared: PreparedRows) -> None:
        for likelihood in self.cases:
            prepared.check_arguments(likelihood, [likelihood.family.main])

    def value(self, block: Block) -> Any:
        found = piecewise(block, [*self.cases], lambda likelihood, part: {0: self.cases[likelihood].value(part)})
        return found.get(0, np.nan)


def target_named(model: Model, name: str | None, has: Callable[[str], bool]) -> Expression | Cases:
    spec = model.spec
    if name in spec.scope.definitions:
        return _expression(*_definition(model, name), spec.likelihoods)
    if name in model.layout.parameters:
        return _expression(*_parameter(model, name), spec.likelihoods)
    if name is None or spelling(name) in map(spelling, outcomes_of(model)):
        return _main_argument(outcome_named(model, name).for_prediction(has))
    if name in spec.scope.structured and name not in spec.scope.parameters:
        raise ModelError(
            f"{name!r} is a covariance matrix, and link gives only what has one value for each row.",
            spec.scope.structured[name].span,
            "Build it in NumPy from the draws of its parameters, which qp.extract_samples gives.",
        )
    known = [*spec.scope.definitions, *outcomes_of(model)]
    remedy = suggest(name, known, f"It has {listing(known)}.")
    raise ModelError(f"var names {name!r}, which is not a definition or an outcome of the model.", remedy=remedy)


def _expression(node: Node, span: Span, likelihoods: Sequence[Density]) -> Expression:
    for likelihood in likelihoods:
        if node in likelihood.arguments and likelihood.condition is None:
            return Expression(node, span, likelihood, likelihood.arguments.index(node))
    return Expression(node, span)


def has_linear_model(outcome: Outcome) -> bool:
    return not any(map(_in_place_of_link, _linked_laws(outcome)))


def _linked_laws(outcome: Outcome) -> Sequence[Density]:
    laws = [*map(generative, outcome.likelihoods)]
    return [law for law in laws if law.family.sample is not None] or laws


def _main_argument(outcome: Outcome) -> Expression | Cases:
    """Likelihoods that share one linear model, as a censored row's custom density does, need no telling apart."""
    laws = _linked_laws(outcome)
    cases = {law: _expression(_main_node(law, outcome.name), law.span, [law]) for law in laws}
    return cases[laws[0]] if len({case.node for case in cases.values()}) == 1 else Cases(cases)


def _main_node(law: Density, name: str) -> Node:
    if remedy := _in_place_of_link(law):
        raise ModelError(f"{name!r} has no single linear model.", law.span, remedy)
    return flatten([law.arguments[law.family.main]])[law.names.index(name)]


def _in_place_of_link(law: Density) -> str | None:
    """What to do if it has no main argument."""
    family = law.family
    if family.sample is None or not family.arguments:
        return "Name a definition with var=."
    if family.memberships is not None:
        return "Use expected for its mean, or name a definition with var=."
    if family.arguments[family.main].shape == "scores":
        return "Use probs, or name a definition with var=."
    return None


def _definition(model: Model, name: str) -> tuple[Node, Span]:
    scope = model.spec.scope
    definition = scope.definitions[name]
    if not isinstance(definition.value, Node):
        remedy = "Use probs, or name one of its parts."
        raise ModelError(f"{name!r} has several values for each row.", definition.span, remedy)
    if definition.keys and any(column not in scope.kinds for column, _ in readings([definition.value])):
        raise _without_rows(name, definition.span)
    return definition.value, definition.span


def _parameter(model: Model, name: str) -> tuple[Node, Span]:
    shape = model.spec.shapes[name]
    if (process := process_leaf(model.spec, name)) is not None:
        return variable(process), shape.span
    if not all(len(axis.columns) == 1 for axis in shape.axes):
        raise _without_rows(name, shape.span)
    return variable(Element(name, tuple(Column(axis.columns[0]) for axis in shape.axes))), shape.span


def _without_rows(name: str, span: Span) -> ModelError:
    return ModelError(
        f"No single column says which element of {name!r} a row has.", span, f'Use qp.draws(fit, "{name}").'
    )
