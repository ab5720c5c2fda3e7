"""Check a model as a whole: give each statement its role, lower it, and infer the parameters' shapes."""

from collections.abc import Collection, Mapping, Sequence

from quappy.data.labels import Label
from quappy.data.table import Needs
from quappy.distributions.continuous import FLAT
from quappy.distributions.family import POSITIVE
from quappy.errors import ModelError, Span
from quappy.graph.node import Node
from quappy.language.declarations import ORDERED, rank_of, ranks_in, row_index, with_indices
from quappy.language.definitions import define_all, derived_in, sizes_of, uses_in_definitions
from quappy.language.domains import unbounded_columns, with_domains
from quappy.language.equation_lowering import defining_states
from quappy.language.equations import split_equations
from quappy.language.foreign import refuse_foreign
from quappy.language.leaves import EVERY, Across, Element, Summary
from quappy.language.lowering import Lowering
from quappy.language.missing_priors import reporting_missing_priors
from quappy.language.prior_keys import with_outcome
from quappy.language.roles import Roles, assign_roles, in_dependency_order
from quappy.language.shapes import Uses, infer_shapes
from quappy.language.slips import (
    no_likelihood,
    r_differences,
    refuse_counted_amounts,
    refuse_fixed_likelihoods,
    refuse_repeats,
    refuse_scalars_that_vary,
    refuse_unknown_outcomes,
    without_leftovers,
)
from quappy.language.spec import Density, Kind, Scope, Shape, Spec
from quappy.language.stan_code import refuse_stan_code
from quappy.language.statements import Densities
from quappy.language.structure_statements import structured_names
from quappy.language.vector_arguments import VectorArguments
from quappy.syntax.tree import Statement, names_in


def check(
    statements: Sequence[Statement],
    kinds: Mapping[str, Kind],
    *,
    started: Collection[str] = (),
    needs_likelihood: bool = True,
    keeps_leftovers: bool = False,
    term_labels: Mapping[str, list[Label]] | None = None,
    with_gaps: Collection[str] = (),
    by_label: Collection[str] = (),
) -> Spec:
    """`kinds` has the names in the data, and `started` those with start values.

    `term_labels` has the labels of the columns in ``terms(...)``, and `with_gaps` the outcomes to impute.
    `by_label` has the vectors in the data that do not go with its rows.
    """
    refuse_stan_code(statements)
    refuse_foreign(statements, kinds)
    row = row_index(statements, kinds)
    statements = [with_indices(statement, row, kinds) for statement in statements]
    equations, others = split_equations(statements)
    roles = assign_roles(others, kinds)
    mentions: dict[str, Span] = {}
    for statement in statements:
        for used in names_in(statement.right):
            mentions.setdefault(used.name, used.span)
    scope = _scope_of(roles, statements, kinds, row)
    flat = {name: mentions[name] for name in started if name in mentions and _is_free(name, scope, roles)}
    scope.parameters |= flat
    scope.term_labels = dict(term_labels or {})
    scope.by_label = frozenset(by_label)
    scope.states = tuple(each.state.name for each in equations)
    scope.structured = structured_names(roles, kinds)
    roles.definitions = {name: each for name, each in roles.definitions.items() if name not in scope.structured}

    vectors = VectorArguments(scope)
    builder = Densities(scope, vectors)
    with reporting_missing_priors(scope):
        with defining_states(equations, Lowering(scope)):
            define_all(roles, statements, scope)
        refuse_unknown_outcomes(roles, scope)
        likelihoods = [builder.likelihood(*each) for each in roles.likelihoods]
        priors = [builder.prior(*each) for each in roles.priors]
    sizes = {
        prior: sizes_of(each.statement, scope)
        for prior, (each, _) in zip(priors, roles.priors, strict=True)
        if each.statement.declaration
    }
    refuse_fixed_likelihoods(likelihoods, with_gaps)
    priors += [Density(span, (name,), FLAT, (), (), ()) for name, span in flat.items()]
    refuse_repeats(likelihoods, priors)
    refuse_counted_amounts(likelihoods, scope)
    if not likelihoods and (needs_likelihood or not priors):
        raise no_likelihood(statements, priors, mentions, scope)
    refuse_scalars_that_vary(priors, mentions, scope)

    warnings = list(r_differences(roles))
    definitions = uses_in_definitions(roles, scope)
    defined = [node for uses in definitions for node in uses.nodes]
    if likelihoods and not keeps_leftovers:
        priors = without_leftovers(priors, likelihoods, defined, scope, warnings)
    uses = [Uses(likelihood.argument_nodes) for likelihood in likelihoods]
    uses += [Uses(prior.argument_nodes, prior.keys, prior.names, sizes.get(prior, ())) for prior in priors]
    shapes = infer_shapes(scope, priors, [*uses, *definitions], vectors)
    scope.ranks = {name: len(shape.axes) for name, shape in shapes.items() if shape.axes}
    scope.has_row_index = any(row in axis.columns for shape in shapes.values() for axis in shape.axes)
    for likelihood in likelihoods if scope.lookups and not scope.has_row_index else ():
        if row in likelihood.columns:
            raise ModelError("This uses a vector of data without an index.", likelihood.span, "Index it: Z[g].")
    priors = [with_outcome(prior, shapes, scope) for prior in _parents_first(priors)]
    scope.unbounded = unbounded_columns([*likelihoods, *priors])
    ordered = {name: declaration for name, declaration in vectors.ordered.items() if name in shapes}
    spec = Spec(
        text=statements[0].span.source,
        scope=scope,
        likelihoods=tuple(likelihoods),
        priors=tuple(priors),
        shapes=shapes,
        uses=tuple(
            (Element(name), POSITIVE, declaration.span)
            for name, declaration in ordered.items()
            if declaration and declaration.kind == "positive_ordered"
        ),
        orderings=(
            *(chain for chain in vectors.orderings if not any(leaf.name in ordered for leaf in chain)),
            *((Element(name, (EVERY,)),) for name in ordered),
        ),
        categories={},
        derived=derived_in(scope, mentions),
        needs=_needs(scope, [*likelihoods, *priors], defined, shapes),
        warnings=tuple(warnings),
        is_open=bool(ordered) or any(isinstance(leaf, Across) for leaf in scope.spans),
    )
    return spec if spec.is_open else with_domains(spec)


def _scope_of(roles: Roles, statements: Sequence[Statement], kinds: Mapping[str, Kind], row: str) -> Scope:
    priors = [(target, each) for each, targets in roles.priors for target in targets]
    return Scope(
        kinds,
        {target.name.name: target.span for target, _ in priors},
        frozenset(target.name.name for target, each in priors if each.family.shape == "correlation"),
        row=row,
        ranks=ranks_in(statements),
        declared=frozenset(target.name.name for target, each in priors if _is_declared_vector(each.statement)),
        simplexes=frozenset(target.name.name for target, each in priors if each.family.shape == "simplex"),
    )


def _is_declared_vector(statement: Statement) -> bool:
    declaration = statement.declaration
    return declaration is not None and rank_of(declaration) > 0 and declaration.kind not in (*ORDERED, "simplex")


def _is_free(name: str, scope: Scope, roles: Roles) -> bool:
    return not (name in scope.parameters or name in scope.kinds or name in roles.definitions)


def _needs(scope: Scope, densities: Sequence[Density], defined: Sequence[Node], shapes: Mapping[str, Shape]) -> Needs:
    """What to read from the data's rows."""
    axes = [axis for shape in shapes.values() for axis in shape.axes]
    nodes = [node for density in densities for node in (*density.nodes, *density.condition_nodes)]
    nodes += [*defined, *(frozen.operand for frozen in scope.frozen)]
    nodes += [size.count for axis in axes for size in axis.sizes if isinstance(size.count, Node)]
    needs = scope.needs(nodes)
    labels = [column for axis in axes for column in axis.columns]
    labels += [column for frozen in scope.frozen if isinstance(frozen, Summary) for column in frozen.by]
    needs.labels |= {column: scope.spans.get(column) for column in labels}
    return needs.without([scope.row]) if scope.has_row_index else needs


def _parents_first(priors: Sequence[Density]) -> list[Density]:
    parents: dict[str, list[str]] = {}
    for prior in priors:
        for name in prior.names:
            parents.setdefault(name, []).extend(prior.parents)
    spans = {name: prior.span for prior in priors for name in prior.names}
    rank = {name: position for position, name in enumerate(in_dependency_order(parents, spans))}
    return sorted(priors, key=lambda prior: (min(rank[name] for name in prior.names), repr(prior.keys)))
