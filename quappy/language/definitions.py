"""Lower the definitions, and tell which are quantities of the parameters alone."""

from collections.abc import Collection, Sequence

from quappy.errors import ModelError
from quappy.graph.node import Node, leaves, walk
from quappy.language.declarations import MATRIX_COLUMN, rank_of
from quappy.language.foreign_names import unknown_family
from quappy.language.leaves import Column, Lookup, Reading, Spline, Summary, columns_in, readings
from quappy.language.lowering import Lowering
from quappy.language.reductions import size_of
from quappy.language.roles import Defining, Roles
from quappy.language.shapes import Uses
from quappy.language.spec import Definition, Scope, Size, Value, Vector
from quappy.syntax.tree import Call, Name, Statement, names_in


def define_all(roles: Roles, statements: Sequence[Statement], scope: Scope) -> None:
    modelled = _modelled(roles, statements) if roles.definitions else set()
    for name, defining in roles.definitions.items():
        scope.definitions[name] = _define(defining, scope, is_modelled=name in modelled)


def _modelled(roles: Roles, statements: Sequence[Statement]) -> set[str]:
    """The names that a density depends on."""
    defining = {each.statement for each in roles.definitions.values()}
    others = (part for statement in statements if statement not in defining for part in statement.expressions)
    names = {name.name for part in others for name in names_in(part)}
    for name, each in reversed(roles.definitions.items()):
        if name in names:
            names |= {used.name for used in names_in(each.statement.right)}
    return names


def _define(defining: Defining, scope: Scope, *, is_modelled: bool) -> Definition:
    statement, name = defining.statement, defining.target.name.name
    keys = tuple(key.name for key in defining.target.keys if isinstance(key, Name))
    is_declared = rank_of(statement.declaration) > 0
    lowering = Lowering(scope, keys, is_declared=is_declared, allows_jumps=not is_modelled)
    is_one_value = (keys and not is_declared) or defining.inverse_link
    value: Value = lowering.node(statement.right) if is_one_value else lowering.value(statement.right)
    if statement.tilde and not any(node.degree for node in _nodes_of(value)):
        if isinstance(statement.right, Call):
            raise unknown_family(statement.right.function)
        raise ModelError(
            f"'~' needs a distribution on its right. As written, {name!r} would be a fixed value.",
            statement.right.span,
            f"Write {name} ~ normal(0, 1) for a prior, or {name} = {statement.right.span.text} to fix it.",
        )
    if defining.inverse_link and isinstance(value, Node):
        value = defining.inverse_link(value)
    implied = (scope.row, MATRIX_COLUMN)
    if keys and set(keys) <= set(implied):
        # With data in it, mu[i] is the mu of each row. Without, it is a vector that any index can pick from.
        keys = keys if isinstance(value, Node) and _indices(value, scope) == set(keys) else ()
        lookups = [leaf for leaf in leaves(_nodes_of(value)) if isinstance(leaf, Lookup)]
        if not keys and any(Column(scope.row) in lookup.keys for lookup in lookups):
            raise ModelError(
                f"{name!r} mixes data that has a value for each row with data of another length.",
                statement.right.span,
                "Index the shorter by a column, as in Z[g].",
            )
    elif keys and isinstance(value, Node):
        _refuse_unindexed_summary(defining, keys, value, scope)
    elif not keys and not is_modelled and isinstance(value, Node) and scope.declared:
        keys = (scope.row,) if _indices(value, scope) == {scope.row} else ()
    return Definition(statement.span, value, keys)


def _indices(value: Node, scope: Scope) -> set[str]:
    return {column for column in columns_in([value]) if scope.kinds.get(column) != "scalar"}


def _refuse_unindexed_summary(defining: Defining, keys: Sequence[str], value: Node, scope: Scope) -> None:
    summaries = [leaf for leaf in leaves([value]) if isinstance(leaf, Summary)]
    if summaries and _indices(value, scope).isdisjoint(keys):
        call = scope.frozen[summaries[0]]
        by = keys[0] if len(keys) == 1 else f"c({', '.join(keys)})"
        raise ModelError(
            f"{call.text} is taken over all rows, so {defining.target.span.text} would be the same for every label.",
            call,
            f"To take it within each label, write {call.text[:-1]}, by={by}).",
        )


def _nodes_of(value: Value) -> Sequence[Node]:
    return value.items if isinstance(value, Vector) else [value.operand if isinstance(value, Spline) else value]


def sizes_of(statement: Statement, scope: Scope) -> list[Size | Column]:
    """What a declaration says of each axis. As in ulam, a column in place of a size gives its labels."""
    sizes: list[Size | Column] = []
    lowering = Lowering(scope)
    for size in statement.declaration.sizes if statement.declaration and rank_of(statement.declaration) else ():
        if isinstance(size, Name) and scope.kinds.get(size.name) == "rows":
            sizes.append(Column(lowering.column(size)))
        else:
            sizes.append(size_of(lowering, size))
    return sizes


def uses_in_definitions(roles: Roles, scope: Scope) -> list[Uses]:
    uses = []
    for name, defining in roles.definitions.items():
        definition = scope.definitions[name]
        sizes = sizes_of(defining.statement, scope) if definition.keys else []
        keys = tuple(map(Column, definition.keys))
        uses.append(Uses(_nodes_of(definition.value), keys, sizes=sizes, is_modelled=False))
    return uses


def derived_in(scope: Scope, mentions: Collection[str]) -> dict[str, bool]:
    derived = {}
    # A definition's graph holds those of the definitions in it, so each is read once and then passed over.
    reads: dict[Node, set[tuple[str, Reading]]] = {}
    for name, definition in scope.definitions.items():
        if isinstance(value := definition.value, Node):
            parts = walk([value], descend=lambda node: node not in reads)
            own = readings(part for part in parts if part.op == "leaf")
            reads[value] = {read for read in own if scope.kinds.get(read[0]) != "scalar"}.union(
                *(reads[part] for part in parts if part in reads)
            )
            if value.degree and reads[value] == {(key, "labels") for key in definition.keys}:
                derived[name] = name not in mentions
    return dict(sorted(derived.items(), key=lambda item: scope.definitions[item[0]].span.start))
