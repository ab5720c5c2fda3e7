"""Lower an expression that is asked of a fitted model, as in ``draws(fit, 'p["B"] > max(p)')``."""

from dataclasses import replace
from typing import NamedTuple

from quappy.errors import ModelError
from quappy.graph.node import Node
from quappy.language.lowerer import WholeVectors
from quappy.language.lowering import Lowering
from quappy.language.spec import Scope, Vector
from quappy.language.unrolling import Unroller
from quappy.model.model import Model
from quappy.syntax.tree import Expression


class Question(NamedTuple):
    value: Node | Vector
    keys: list[str]
    """Those that its bare vectors were given."""
    scope: Scope
    """The model's, with what the expression adds."""


def lower_question(model: Model, expression: Expression) -> Question:
    fitted = model.spec.scope
    scope = replace(
        fitted, spans=dict(fitted.spans), frozen=dict(fitted.frozen), lookups={}, counted=[], negated=set(), work=0
    )
    lowering = Lowering(scope, allows_jumps=True)
    with lowering.taking_whole(WholeVectors("asked", borrows_keys=True)) as vectors:
        value = lowering.value(expression)
        value = value if isinstance(value, Vector) else lowering.node(expression)
    for name, span in scope.lookups.items():
        if name not in fitted.lookups:
            raise ModelError(f"The model does not index the data {name!r}.", span, f"Write {name} alone.")
    for counted in scope.counted:
        if not any((each.column, each.size) == (counted.column, counted.size) for each in fitted.counted):
            raise ModelError("The model has no such monotonic effect.", counted.span, "Use the model's own.")
    unroller = Unroller(scope, model.learned.axes)
    if isinstance(value, Vector):
        value = replace(value, items=tuple(unroller.nodes(value.items)))
    else:
        (value,) = unroller.nodes([value])
    return Question(value, [key.name for key in vectors.keys], scope)
