"""What `link`'s var= can name: a definition, an outcome's main argument, or a parameter row by row."""

from dataclasses import dataclass
from typing import Any

from quappy.errors import ModelError, Span, listing, suggest
from quappy.graph.node import Node, variable
from quappy.language.leaves import Column, Element, readings
from quappy.language.spec import Density, flatten
from quappy.model.model import Model
from quappy.predictive.evaluator import Block
from quappy.predictive.outcomes import outcome_named, outcomes_of, spelling


@dataclass(frozen=True)
class Target:
    node: Node
    span: Span
    likelihood: Density | None = None
    """The likelihood of which it is an argument, which gives it a domain."""
    position: int = 0

    def value(self, block: Block) -> Any:
        if self.likelihood is not None:
            return block.arguments(self.likelihood, [self.position])[0]
        (values,) = block.values([self.node])
        block.check_defined(self.node, values, self.span)
        return values


def target_named(model: Model, name: str | None) -> Target:
    spec = model.spec
    if name in spec.scope.definitions:
        node, span = _definition(model, name)
    elif name in model.layout.parameters:
        node, span = _parameter(model, name)
    elif name is None or spelling(name) in map(spelling, outcomes_of(model)):
        node, span = _main_argument(*outcome_named(model, name))
    else:
        known = [*spec.scope.definitions, *outcomes_of(model)]
        remedy = suggest(name, known, f"It has {listing(known)}.")
        raise ModelError(f"var names {name!r}, which is not a definition or an outcome of the model.", remedy=remedy)
    for likelihood in spec.likelihoods:
        if node in likelihood.arguments:
            return Target(node, span, likelihood, likelihood.arguments.index(node))
    return Target(node, span)


def _main_argument(likelihood: Density, outcome: str) -> tuple[Node, Span]:
    family = likelihood.family
    if not family.arguments or family.arguments[family.main].shape == "scores":
        remedy = "Use probs, or name a definition with var=."
        raise ModelError(f"{outcome!r} has no single linear model.", likelihood.span, remedy)
    return flatten([likelihood.arguments[family.main]])[likelihood.names.index(outcome)], likelihood.span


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
    if not all(len(axis.columns) == 1 for axis in shape.axes):
        raise _without_rows(name, shape.span)
    return variable(Element(name, tuple(Column(axis.columns[0]) for axis in shape.axes))), shape.span


def _without_rows(name: str, span: Span) -> ModelError:
    return ModelError(
        f"No single column says which element of {name!r} a row has.", span, f'Use qp.draws(fit, "{name}").'
    )
