"""Take the left of a statement apart: ``save> vector[3]:a`` and ``y | k == 0``."""

from typing import TypeGuard

from quappy.errors import ModelError, suggest
from quappy.syntax.tree import Call, Chain, Declaration, Expression, Index, Name, Number, Statement

_BLOCKS = ("save", "gq", "transpars")
# Each of Stan's types, and the numbers of sizes that ulam lets it have.
_TYPES = {
    **dict.fromkeys(["real", "int"], (0, 1)),
    **dict.fromkeys(["vector", "row_vector", "simplex", "ordered", "positive_ordered"], (0, 1)),
    **dict.fromkeys(["corr_matrix", "cov_matrix", "cholesky_factor_corr"], (0, 1)),
    "matrix": (0, 2),
}


def statement_of(left: Expression, right: Expression, *, tilde: bool) -> Statement:
    left, condition = split_at_bar(left)
    left, declaration = _undeclared(_without_block(left))
    if isinstance(right, Call) and right.function.name == "ordered":
        declaration = _ordered(right, declaration)
        right = right.positional[0]
    return Statement(left, right, tilde, condition, declaration)


def _ordered(call: Call, declared: Declaration | None) -> Declaration:
    """``mu ~ ordered(d)`` is ulam's ``ordered:mu ~ d``."""
    if call.keywords or len(call.positional) != 1 or not isinstance(call.positional[0], Call):
        raise ModelError("ordered takes one distribution.", call.span, "Write mu ~ ordered(normal(0, 1)).")
    if declared and declared.kind not in ("vector", "row_vector", "real", "ordered"):
        raise ModelError(f"A {declared.kind} cannot also be ordered.", call.function.span, "Declare it as a vector.")
    return Declaration(call.function.span, "ordered", declared.sizes if declared else [])


def split_at_bar(expression: Expression) -> tuple[Expression, Expression | None]:
    """What stands before and after the first '|' outside brackets."""
    later: list[Expression] = []
    while _is_bare(expression, "|"):
        later.insert(0, expression.operands[1])
        expression = expression.operands[0]
    if not later:
        return expression, None
    after = later[0]
    for operand in later[1:]:
        after = Chain(after.span.through(operand.span), [after, operand], ["|"])
    return expression, after


def _is_bare(expression: Expression, operator: str) -> TypeGuard[Chain]:
    return isinstance(expression, Chain) and expression.operators == [operator] and not expression.is_bracketed


def _without_block(left: Expression) -> Expression:
    """Every definition can be read after fitting, so the block of Stan code that it would go in means nothing."""
    if _is_bare(left, ">"):
        block, rest = left.operands
        if isinstance(block, Name) and block.name in _BLOCKS and not isinstance(rest, Number):
            return rest
    return left


def _undeclared(left: Expression) -> tuple[Expression, Declaration | None]:
    if not _is_bare(left, ":"):
        return left, None
    declared, rest = left.operands
    kind, sizes = (declared.base, declared.keys) if isinstance(declared, Index) else (declared, [])
    if not isinstance(kind, Name) or kind.name not in _TYPES:
        raise ModelError(
            f"{kind.span.text!r} is not a type, so it cannot stand before ':'.",
            kind.span,
            suggest(kind.span.text, _TYPES, "A declaration is written as vector[N]:a or matrix[G, D]:a."),
        )
    if len(sizes) not in _TYPES[kind.name]:
        example = "matrix[G, D]" if kind.name == "matrix" else f"{kind.name}[N]"
        raise ModelError(f"This is the wrong number of sizes for {kind.name!r}.", declared.span, f"Write {example}.")
    return rest, Declaration(declared.span, kind.name, sizes)
