"""Decide what each statement is: a likelihood, a prior or a definition."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from quappy.distributions import FAMILIES
from quappy.distributions.family import Family
from quappy.errors import ModelError, Span, listing, suggest
from quappy.graph.node import Node
from quappy.language.advice import not_in_the_data, unknown_name
from quappy.language.calls import FUNCTIONS, INVERSE_LINKS, family_of
from quappy.language.declarations import ranks_in, row_index
from quappy.language.equations import with_states_as_definitions
from quappy.language.foreign_names import unknown_family
from quappy.language.spec import CONSTANTS, Kind, Scope
from quappy.language.structure_names import is_covariance, process_inputs
from quappy.structures.records import COVARIANCE, GP
from quappy.syntax.left_side import split_at_bar
from quappy.syntax.tree import Call, Expression, Index, Name, Statement, names_in


@dataclass(frozen=True)
class Target:
    """A name on the left, with its index."""

    name: Name
    keys: Sequence[Expression]
    span: Span


@dataclass(frozen=True)
class Defining:
    statement: Statement
    target: Target
    inverse_link: Callable[[Node], Node] | None


@dataclass(frozen=True)
class Stochastic:
    statement: Statement
    family: Family
    call: Call


@dataclass
class Roles:
    definitions: dict[str, Defining] = field(default_factory=dict)
    """Each after the definitions that it uses."""
    likelihoods: list[tuple[Stochastic, Sequence[Expression]]] = field(default_factory=list)
    priors: list[tuple[Stochastic, Sequence[Target]]] = field(default_factory=list)


def assign_roles(statements: Sequence[Statement], columns: Collection[str]) -> Roles:
    roles, stochastic = Roles(), []
    for statement in statements:
        if (family := family_of(statement.right)) is not None:
            assert isinstance(statement.right, Call)
            stochastic.append(
                Stochastic(statement, COVARIANCE if is_covariance(statement) else family, statement.right)
            )
            continue
        defining = _defining(statement, columns)
        if statement.condition:
            raise ModelError(
                "A definition holds on every row, so it takes no condition.",
                statement.condition.span,
                f"Write {statement.left.span.text} = ifelse({statement.condition.span.text}, yes, no).",
            )
        name = defining.target.name
        if name.name in roles.definitions:
            raise ModelError(f"{name.name!r} is defined twice.", name.span, "Keep one definition, or rename the other.")
        roles.definitions[name.name] = defining
    uses = {name: [used.name for used in names_in(d.statement.right)] for name, d in roles.definitions.items()}
    spans = {name: defining.statement.span for name, defining in roles.definitions.items()}
    # A process is lowered where it is used, so the definitions in its inputs must come before that.
    for each in (each for each in stochastic if each.family is GP):
        for target in _targets(each.statement.left) or ():
            uses.setdefault(target.name.name, [used.name for used in names_in(process_inputs(each.call))])
            spans.setdefault(target.name.name, each.statement.span)
    order = in_dependency_order(uses, spans)
    roles.definitions = {name: roles.definitions[name] for name in order if name in roles.definitions}

    for each in stochastic:
        left = each.statement.left
        targets = _targets(left)
        known = [t.name for t in targets or () if t.name.name in columns or t.name.name in roles.definitions]
        if targets and 0 < len(known) < len(targets):
            raise _mixed_targets(known[0], next(t.name for t in targets if t.name not in known), columns)
        if targets is None or known:
            outcomes = _listed(left) or [left]
            groups = [outcomes] if each.family.shape == "vector" else [[outcome] for outcome in outcomes]
            roles.likelihoods += [(each, group) for group in groups]
        elif each.statement.condition:
            name = targets[0].name
            scope = Scope(dict.fromkeys(columns, "rows"), {})
            raise not_in_the_data(name.name, name.span, scope, "Only an outcome can have a row condition.")
        else:
            parts = [targets] if each.family.shape == "vector" else [[target] for target in targets]
            roles.priors += [(each, part) for part in parts]
    return roles


def _mixed_targets(known: Name, other: Name, columns: Collection[str]) -> ModelError:
    what = "is a column of the data" if known.name in columns else "has a definition"
    return ModelError(
        f"{known.name!r} {what} and {other.name!r} is a parameter, so they cannot share a statement.",
        known.span,
        f"If {known.name!r} is meant as a parameter, rename it. If {other.name!r} is an outcome, add it to the data.",
    )


def in_dependency_order(uses: Mapping[str, Iterable[str]], spans: Mapping[str, Span]) -> list[str]:
    """Each name after those that it uses. The order does not depend on the order of the lines."""
    graph = {name: sorted(used for used in uses[name] if used in uses) for name in sorted(uses)}
    if not any(graph.values()):
        return list(graph)
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][:-1]
        cause = f"{cycle[0]!r} depends on itself." if len(cycle) == 1 else f"{listing(cycle)} depend on each other."
        raise ModelError(
            cause, spans[cycle[0]], "A name cannot be built from itself. Give the new quantity a new name."
        ) from None


def columns_to_come(statements: Sequence[Statement], columns: Mapping[str, Kind], needs_likelihood: bool) -> set[str]:
    """For a prior alone: the names that would be columns, had the data been complete.

    These are the outcomes and, if the data has no columns at all, every name that the text does not introduce.
    Unless it `needs_likelihood`, a model that can stand without data has none.
    """
    statements = with_states_as_definitions(statements)
    definitions = {
        d.target.name.name: d.statement for s in statements if not family_of(s.right) for d in [_defining(s, columns)]
    }
    stochastic = [(statement, family) for statement in statements if (family := family_of(statement.right))]
    drawn = {target.name.name for statement, _ in stochastic for target in _targets(statement.left) or ()}
    used = {name.name for statement in statements for name in names_in(statement.right)}
    unknown = {name.name for statement in statements for part in statement.expressions for name in names_in(part)}
    unknown -= {*columns, *definitions, *drawn, *CONSTANTS, *_stand_ins(statements, columns)}
    if not (needs_likelihood or unknown or any(family.support.whole for _, family in stochastic)):
        return set()
    rows = {name for name, kind in columns.items() if kind == "rows"}
    indexed = ranks_in(statements)
    coming = set() if rows else set(unknown)
    for statement, family in stochastic:
        targets = _targets(statement.left)
        if targets is None or statement.condition:
            coming |= {name.name for name in names_in(statement.left)} & (unknown | drawn if targets else unknown)
            continue
        reached: set[str] = set()
        pending = [statement.right]
        while pending:
            fresh = {name.name for name in names_in(pending.pop())} - reached
            reached |= fresh
            pending += [definitions[name].right for name in fresh & definitions.keys()]
        for name in (target.name.name for target in targets if not target.keys and not statement.declaration):
            is_mediator = (
                family is not GP and name not in indexed and any(other in unknown or other in rows for other in reached)
            )
            if family.support.whole or (reached & drawn and (name not in used or is_mediator)):
                coming.add(name)
    return coming - definitions.keys()


def _stand_ins(statements: Sequence[Statement], columns: Collection[str]) -> set[str]:
    """The indices that only the statements with them on the left use, and the row index."""
    on_left, elsewhere = set[str](), set[str]()
    for statement in statements:
        own = {key.span.text for target in _targets(statement.left) or () for key in target.keys}
        on_left |= own
        elsewhere |= {name.name for name in names_in(statement.right)} - own
    return on_left - elsewhere | {row_index(statements, columns)}


def _target(expression: Expression) -> Target | None:
    if isinstance(expression, Name):
        return Target(expression, (), expression.span)
    if isinstance(expression, Index) and isinstance(expression.base, Name):
        return Target(expression.base, expression.keys, expression.span)
    return None


def _listed(expression: Expression) -> list[Expression]:
    """The items of a well-formed ``c(...)``, and none for anything else."""
    if isinstance(expression, Call) and expression.function.name == "c" and not expression.keywords:
        return expression.positional
    return []


def _targets(left: Expression) -> list[Target] | None:
    """The names on the left of a stochastic statement, or None if it is an expression."""
    if (single := _target(left)) is not None:
        return [single]
    group, keys = (left.base, left.keys) if isinstance(left, Index) else (left, [])
    listed = _listed(group)
    members = [member for member in map(_target, listed) if member and not (member.keys and keys)]
    if not listed or len(members) < len(listed):
        return None
    return [Target(member.name, member.keys or keys, member.span) for member in members]


def _defining(statement: Statement, columns: Collection[str]) -> Defining:
    left, right, inverse_link = statement.left, statement.right, None
    if statement.tilde and isinstance(right, Call) and right.function.name not in FUNCTIONS:
        raise unknown_family(right.function)
    if isinstance(left, Call) and len(left.positional) == 1 and not left.keywords:
        link = left.function
        if link.name not in INVERSE_LINKS:
            remedy = suggest(link.name, INVERSE_LINKS, f"The links are {listing(list(INVERSE_LINKS))}.")
            raise ModelError(f"{link.name!r} is not a link.", link.span, remedy)
        left, inverse_link = left.positional[0], INVERSE_LINKS[link.name]
    target = _target(left)
    if target is None or not all(isinstance(key, Name) for key in target.keys):
        raise ModelError(
            "A definition needs a name on its left.",
            statement.left.span,
            "Write mu = ..., logit(p) = ... or a[g] = ... "
            "For a likelihood or a prior, put a distribution on the right.",
        )
    if statement.tilde and target.name.name in columns:
        if (named := _target(right)) and named.name.name in FAMILIES and named.keys:
            raise unknown_name(named.name, Scope({}, {}))
        distribution, condition = split_at_bar(right)
        if condition is not None and family_of(distribution):
            raise ModelError(
                "A row condition goes on the left.",
                condition.span,
                f"Write {left.span.text} | {condition.span.text} ~ {distribution.span.text}.",
            )
        raise ModelError(
            f"{target.name.name!r} is a column of the data, so '~' needs a distribution on its right.",
            right.span,
            f"Write {statement.left.span.text} ~ normal(mu, sigma), and mu = ... on a line of its own. "
            f"If {target.name.name!r} is meant as a definition, write '=' for '~'.",
        )
    return Defining(statement, target, inverse_link)
