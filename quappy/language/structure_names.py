"""Names that only a structure gives a meaning: a Gaussian process used bare, and a covariance matrix."""

from collections.abc import Iterator, Mapping

from quappy.errors import ModelError
from quappy.graph.node import Node, variable
from quappy.language.calls import SUMMARIES, match_arguments
from quappy.language.leaves import Process, Product
from quappy.language.lowerer import Lowerer
from quappy.language.spec import Kind, Vector
from quappy.structures.records import COVARIANCE, COVARIANCE_FUNCTIONS, GP, Structure
from quappy.syntax.tree import Call, Expression, Index, Name, Statement, parts_of


def is_covariance(statement: Statement) -> bool:
    """With one name on the left and two arguments, multi_normal takes a covariance matrix."""
    call = statement.right
    left = statement.left.base if isinstance(statement.left, Index) else statement.left
    return (
        isinstance(call, Call)
        and call.function.name == COVARIANCE.name
        and len(call.positional) + len(call.keywords) == len(COVARIANCE.written)
        and not (isinstance(left, Call) and left.function.name == "c")
    )


def written_arguments(structure: Structure, call: Call) -> dict[str, Expression]:
    aliases = {alias: argument.name for argument in structure.arguments for alias in argument.aliases}
    required = [name for name in structure.written if name not in ("order", "spacing", "kernel")]
    return match_arguments(call, structure.written, required, aliases)


def process_inputs(call: Call) -> Expression:
    return written_arguments(GP, call)["x"]


def matrix_definitions(
    covariances: list[Call], definitions: Mapping[str, Statement], kinds: Mapping[str, Kind]
) -> dict[str, Statement]:
    """Those that a covariance uses, and that are made of data other than scalars. Each follows those that it uses."""
    reached = {name for call in covariances for name in _operands(written_arguments(COVARIANCE, call)["K"])}
    for name in reversed([*definitions]) if covariances else ():
        if name in reached:
            reached.update(_operands(definitions[name].right))
    found: dict[str, Statement] = {}
    for name in (name for name in definitions if name in reached):
        operands = _operands(definitions[name].right)
        if any(each in found or (each not in definitions and kinds.get(each) == "rows") for each in operands):
            found[name] = definitions[name]
    return found


def _operands(expression: Expression) -> Iterator[str]:
    """Its names, but for indices and what is summarised."""
    passed: set[Expression] = set()
    for part in parts_of(expression):
        if part in passed:
            continue
        if isinstance(part, Index) or (isinstance(part, Call) and part.function.name in SUMMARIES):
            passed.update(parts_of(part))
        elif isinstance(part, Name):
            yield part.name


def lower_structured(lowering: Lowerer, name: Name) -> Node:
    """A name of `Scope.structured`, in an ordinary expression."""
    statement = lowering.scope.structured[name.name]
    if not lowering.is_parameter(name):
        raise ModelError(
            f"{name.name!r} is a covariance matrix, so it has no value for each row.",
            name.span,
            f"Use it only as in k[g] ~ multi_normal(0, {name.name}).",
        )
    assert isinstance(statement.right, Call)
    written = process_inputs(statement.right)
    value = lowering.value(written)
    inputs = value.items if isinstance(value, Vector) else (lowering.node(written),)
    if moving := [node for node in inputs if node.degree]:
        culprit = lowering.first_unknown(moving[0])
        raise ModelError(
            f"The inputs of a gp must be data, but {culprit.name!r} is a {culprit.role}.",
            written.span,
            "Write gp(x, sigma, length). To give two inputs like lengths, rescale one by a number.",
        )
    leaf = Product(name.name, Process(inputs))
    lowering.scope.spans.setdefault(leaf, name.span)
    return variable(leaf)


def misplaced_covariance(call: Call) -> ModelError:
    assert call.function.name in COVARIANCE_FUNCTIONS
    return ModelError(
        f"{call.function.name} makes a covariance matrix from a matrix of distances, and nothing takes one here.",
        call.span,
        f"Write k[g] ~ multi_normal(0, {call.span.text}), with the distances in the data.",
    )
