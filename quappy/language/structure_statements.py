"""Lower a statement whose right is a structure: its settings go into the record, and its scalars become arguments."""

from collections.abc import Mapping
from dataclasses import replace

from quappy.distributions.family import NON_NEGATIVE, POSITIVE, REAL, Domain
from quappy.errors import ModelError, Span, listing, suggest
from quappy.graph.functions import rebuild
from quappy.graph.node import Node, walk
from quappy.language.calls import SUMMARIES, match_arguments
from quappy.language.leaves import Column, Element, Key, readings
from quappy.language.lowerer import Lowerer
from quappy.language.lowering import Lowering
from quappy.language.roles import Roles
from quappy.language.spec import Density, Kind, Nodes, Scope, Value, Vector
from quappy.language.structure_names import matrix_definitions, written_arguments
from quappy.structures.formula import IDENTITY, matrix_slot, scalar_slot
from quappy.structures.process import KERNELS
from quappy.structures.records import (
    COVARIANCE,
    COVARIANCE_FUNCTIONS,
    GP,
    ICAR,
    RANDOM_WALK,
    SPACINGS,
    Structure,
    with_covariance,
)
from quappy.syntax.tree import Call, Expression, Name, Statement, String

_DISTANCE_ARGUMENTS = {"etasq": POSITIVE, "rhosq": POSITIVE, "delta": NON_NEGATIVE}


def structured_names(roles: Roles, kinds: Mapping[str, Kind]) -> dict[str, Statement]:
    """The Gaussian processes, and the definitions that are covariance matrices."""
    covariances = [each.call for each, _ in (*roles.likelihoods, *roles.priors) if each.family is COVARIANCE]
    definitions = {name: defining.statement for name, defining in roles.definitions.items()}
    processes = {targets[0].name.name: each.statement for each, targets in roles.priors if each.family is GP}
    return processes | matrix_definitions(covariances, definitions, kinds)


def structured_density(
    statement: Statement, structure: Structure, lowering: Lowerer, name: str, outcome: Nodes, keys: tuple[Key, ...]
) -> Density:
    """A prior has no `outcome` yet."""
    assert isinstance(statement.right, Call)
    _check_left(statement, structure, lowering.scope, name, keys, is_likelihood=outcome != ())
    matched = written_arguments(structure, statement.right)
    if structure is GP and isinstance(lowering.value(matched["length"]), Vector):
        raise ModelError(
            "The inputs of a gp share one length.",
            matched["length"].span,
            "Give one number or parameter. To let an input reach further, divide it by a number: gp(c(x, z/2), ...).",
        )
    nodes = [lowering.node(matched[argument.name]) for argument in structure.arguments]
    spans = [matched[argument.name].span for argument in structure.arguments]
    if structure is COVARIANCE:
        structure, scalars = _covariance(matched["K"], lowering)
        nodes += scalars
        spans += [matched["K"].span] * len(scalars)
    else:
        structure = _with_settings(structure, matched, lowering)
    if structure.formula is not None or structure.name == GP.name:
        for position in structure.spread:
            _check_single(nodes[position], spans[position], lowering.scope)
    return Density(statement.span, (name,), structure, outcome, tuple(nodes), tuple(spans), keys)


def _check_left(
    statement: Statement, structure: Structure, scope: Scope, name: str, keys: tuple[Key, ...], *, is_likelihood: bool
) -> None:
    if is_likelihood and structure is not COVARIANCE:
        effect = {GP.name: "f", ICAR.name: "u[area]"}.get(structure.name, "e[t]")
        raise ModelError(
            f"{structure.name} is a prior for an effect, but {name!r} is in the data.",
            statement.left.span,
            f"Write {name} ~ normal(a + {effect}, s), and {effect} ~ {structure.name}(...).",
        )
    if structure is GP:
        indexed = (span for leaf, span in scope.spans.items() if isinstance(leaf, Element) and leaf.name == name)
        if place := statement.left.span if keys else next(indexed, None):
            raise ModelError(
                f"{name!r} is a function of its inputs, so it takes no index.", place, f"Write {name} alone."
            )
    if not all(isinstance(key, Column) for key in keys):
        raise ModelError(
            f"{structure.name} is a prior for all of {name!r} together, so it cannot be given to one label.",
            statement.left.span,
            "Index it by columns of the data.",
        )


def _with_settings(structure: Structure, matched: Mapping[str, Expression], lowering: Lowerer) -> Structure:
    if structure is RANDOM_WALK and "order" in matched:
        order = lowering.node(matched["order"])
        if order.op != "constant" or order.value not in (1, 2):
            raise ModelError(
                "The order of a random_walk must be 1 or 2, written in the text.",
                matched["order"].span,
                "Write random_walk(sigma, order=2).",
            )
        structure = replace(structure, order=int(order.value))
    if "spacing" in matched:
        spacing = matched["spacing"]
        if not (isinstance(spacing, String) and spacing.value in SPACINGS and structure.order == 2):
            raise ModelError(
                f"The spacing of a random_walk is one of {listing(SPACINGS)}, in quotes, and needs order=2.",
                spacing.span,
                'Write random_walk(sigma, order=2, spacing="x"), whatever the spline\'s column is called.',
            )
        return replace(structure, spacing=spacing.value)
    if structure is GP and "kernel" in matched:
        kernel = matched["kernel"]
        if not (isinstance(kernel, String) and kernel.value in KERNELS):
            choices = f"The kernels are {listing(list(KERNELS))}, in quotes."
            remedy = suggest(kernel.value, KERNELS, choices) if isinstance(kernel, String) else choices
            raise ModelError(f"{kernel.span.text} is not a kernel.", kernel.span, remedy)
        return replace(structure, kernel=kernel.value)
    if structure is ICAR:
        neighbours = matched["W"]
        if not (isinstance(neighbours, Name) and lowering.is_column(neighbours)):
            raise ModelError(
                f"icar needs a matrix of the data first, and {neighbours.span.text} is not one.",
                neighbours.span,
                'Write icar(W, sigma), and pass constants={"W": ...} with 1 for each pair of neighbours.',
            )
        return replace(structure, matrices=(lowering.column(neighbours),))
    return structure


def _check_single(node: Node, span: Span, scope: Scope) -> None:
    if varying := [name for name, _ in readings([node]) if scope.kinds.get(name) != "scalar"]:
        raise ModelError(
            f"This must be one number for the whole covariance, but it varies with {varying[0]!r}.",
            span,
            "To scale the effect row by row, multiply it where it is used.",
        )


class _MatrixLowering(Lowering):
    """Reads every name of the data, but for a scalar, as a square matrix."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.matrices: dict[str, Node] = {}
        self.definitions: dict[str, Node] = {}
        self.bounded: dict[Node, tuple[str, Domain]] = {}

    def value(self, expression: Expression) -> Value:
        if isinstance(expression, Call) and expression.function.name in COVARIANCE_FUNCTIONS:
            return self._of_distances(expression)
        if isinstance(expression, Call) and expression.function.name in SUMMARIES:
            return Lowering(self.scope).value(expression)
        if not isinstance(expression, Name):
            return super().value(expression)
        name = expression.name
        if name in self.scope.structured and not self.is_parameter(expression):
            if name not in self.definitions:
                self.definitions[name] = self.node(self.scope.structured[name].right)
            return self.definitions[name]
        if self.is_column(expression) and self.scope.kinds[name] != "scalar":
            return self.matrices.setdefault(self.column(expression), matrix_slot(len(self.matrices)))
        return super().value(expression)

    def _of_distances(self, call: Call) -> Node:
        names = ["D", *_DISTANCE_ARGUMENTS]
        nodes = {name: self.node(each) for name, each in match_arguments(call, names, names).items()}
        if set(self.matrices.values()).isdisjoint(walk([nodes["D"]])):
            raise ModelError(
                f"{call.function.name} needs a matrix of distances first.",
                call.span,
                f"The order is {call.function.name}({', '.join(names)}).",
            )
        for name, domain in _DISTANCE_ARGUMENTS.items():
            if nodes[name].op == "constant" and not domain.contains(nodes[name].value):
                raise ModelError(f"{call.function.name}'s {name!r} must be {domain.description}.", call.span)
            self.bounded[nodes[name]] = name, domain
        return COVARIANCE_FUNCTIONS[call.function.name](*(nodes[name] for name in names))


def _covariance(expression: Expression, outer: Lowerer) -> tuple[Structure, list[Node]]:
    """The record, and its scalars: the largest parts of the expression that hold no matrix."""
    lowering = _MatrixLowering(outer.scope)
    root = lowering.node(expression)
    if not lowering.matrices:
        raise ModelError(
            "With two arguments, multi_normal takes a covariance matrix, but this holds no matrix of the data.",
            expression.span,
            "Write multi_normal(0, R*sigma^2) for a matrix R. "
            "For correlated effects, write multi_normal(means, Rho, scales).",
        )
    formulas = {node: node for node in (IDENTITY, *lowering.matrices.values())}
    slots: dict[Node, Node] = {}

    def operand(node: Node) -> Node:
        if node in formulas or node.op == "constant":
            return formulas.get(node, node)
        return slots.setdefault(node, scalar_slot(len(slots)))

    for node in walk([root]):
        if any(arg in formulas for arg in node.args):
            formulas[node] = rebuild(node, [*map(operand, node.args)])
    # In R*s, the factor is as much a variance as any.
    is_factor = root.op == "multiply" and any(arg in lowering.matrices.values() for arg in root.args)
    scalars = tuple(lowering.bounded.get(node, ("K", POSITIVE if is_factor else REAL)) for node in slots)
    return with_covariance(formulas[root], tuple(lowering.matrices), scalars), [*slots]
