"""ulam's declarations and its index ``[i]``, as the indices and sizes that they imply."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from quappy.errors import ModelError
from quappy.language.calls import family_of
from quappy.language.leaves import stand_in
from quappy.language.spec import Kind
from quappy.syntax.tree import Call, Chain, Declaration, Expression, Index, Name, Number, Statement, names_in, parts_of

MATRIX_COLUMN = stand_in("column").name
"""The second index of a declared matrix. The first, like a declared vector's, is the row index."""

ORDERED = ("ordered", "positive_ordered")
_VECTORS = ("vector", "row_vector", "simplex", *ORDERED)


def row_index(statements: Sequence[Statement], columns: Collection[str]) -> str:
    """``i``, unless the data or the model has that name."""
    taken = {*columns, *(name.name for statement in statements for name in introduced(statement.left))}
    name = "i"
    while name in taken:
        name += "_"
    return name


def is_row_index(name: str) -> bool:
    """Whether the row index could have had this name."""
    return name.rstrip("_") == "i"


def introduced(left: Expression) -> list[Name]:
    """The names on the left of a statement, without their indices and links."""
    while isinstance(left, Index):
        left = left.base
    if isinstance(left, Call):
        return [name for part in left.positional if not isinstance(part, Call) for name in introduced(part)]
    return [left] if isinstance(left, Name) else []


def rank_of(declaration: Declaration | None) -> int:
    """How many indices a declaration adds. A correlation matrix is one whole, and adds none."""
    if declaration is None or declaration.kind == "corr_matrix":
        return 0
    return len(declaration.sizes) or (2 if declaration.kind == "matrix" else 1 if declaration.kind in _VECTORS else 0)


def with_indices(statement: Statement, row: str, columns: Mapping[str, Kind]) -> Statement:
    """``vector[4]:a[g]`` as ``a[g, i]``, and the outcome ``y[i]`` as ``y``."""
    left, declaration = statement.left, statement.declaration
    if declaration is None and not isinstance(left, Index):
        return statement
    family = family_of(statement.right)
    match left:
        case Index(_, Name(_, name) as outcome, [Name(_, key)]) if family and name in columns and key == row:
            left = outcome
            statement = replace(statement, left=left)
    if declaration is None:
        return statement
    if family and any(name.name in columns for name in introduced(left)):
        if declaration.kind in ORDERED:
            raise ModelError("An outcome cannot be an ordered vector.", declaration.span, "Use ordered_logistic.")
        return replace(statement, declaration=None)
    _check_kind(declaration, statement)
    if isinstance(left, Index) and declaration.sizes and rank_of(declaration) == 1 and _is_size(left.keys, columns):
        # ulam's vector[2]:v[N] is N vectors.
        declaration = replace(declaration, sizes=[*left.keys, *declaration.sizes])
        left = left.base
        statement = replace(statement, left=left, declaration=declaration)
    # Without a size, the vector's uses tell whether its last index has been written.
    if not rank_of(declaration) or (not declaration.sizes and declaration.kind in (*ORDERED, "simplex")):
        return statement
    keys: list[Expression] = [Name(declaration.span, name) for name in (row, MATRIX_COLUMN)[: rank_of(declaration)]]
    return replace(statement, left=_indexed(left, keys))


def _is_size(keys: Sequence[Expression], columns: Mapping[str, Kind]) -> bool:
    key, *others = keys
    return not others and (isinstance(key, Number) or columns.get(key.span.text) == "scalar")


def _indexed(left: Expression, keys: list[Expression]) -> Expression:
    if isinstance(left, Call) and left.function.name != "c" and len(left.positional) == 1:
        return replace(left, positional=[_indexed(left.positional[0], keys)])
    if not isinstance(left, Index):
        return Index(left.span, left, keys)
    is_written = [key.span.text for key in left.keys] == [key.name for key in keys if isinstance(key, Name)]
    return left if is_written else Index(left.span, left.base, [*left.keys, *keys])


def _check_kind(declaration: Declaration, statement: Statement) -> None:
    kind, family = declaration.kind, family_of(statement.right)
    if family is None:
        if kind in ORDERED:
            raise ModelError("Only a prior can be ordered.", declaration.span, "Write mu ~ ordered(normal(0, 1)).")
        return
    if kind == "int":
        raise ModelError("A parameter is continuous, so it cannot be an int.", declaration.span, "Remove the type.")
    if kind in ORDERED and family.shape != "scalar":
        raise ModelError(f"A {family.name} vector cannot be ordered.", declaration.span, "Order a normal, for example.")
    for needs, shape, prior in (("simplex", "simplex", "dirichlet(2)"), ("corr_matrix", "correlation", "lkj_corr(2)")):
        if kind == needs and family.shape != shape:
            raise ModelError(f"{family.name} cannot be the prior of a {kind}.", statement.right.span, f"Write {prior}.")


def ranks_in(statements: Sequence[Statement]) -> dict[str, int]:
    """How many indices each name is written with, anywhere."""
    ranks: dict[str, int] = {}
    for name, rank in _written_ranks(statements):
        ranks[name] = max(rank, ranks.get(name, 0))
    return ranks


def _written_ranks(statements: Sequence[Statement]) -> Iterator[tuple[str, int]]:
    for statement in statements:
        family = family_of(statement.right)
        if rank_of(statement.declaration) or (family and family.shape == "simplex"):
            yield from ((name.name, 1) for name in introduced(statement.left))
        for part in parts_of(statement.left) + parts_of(statement.right):
            if isinstance(part, Index):
                yield from ((name.name, len(part.keys)) for name in introduced(part.base))
            elif isinstance(part, Chain) and "@" in part.operators:
                vectors = (x for sign, x in zip(part.operators, part.operands[1:], strict=True) if sign == "@")
                yield from ((name.name, 1) for vector in vectors for name in names_in(vector)[:1])
