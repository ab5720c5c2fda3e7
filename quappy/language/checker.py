"""Check a model as a whole, so that a slip is an error and never another valid model."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from quappy.data.labels import Label
from quappy.data.table import Needs
from quappy.distributions.continuous import FLAT
from quappy.distributions.family import POSITIVE
from quappy.errors import ModelError, Span, nearest
from quappy.graph.node import Node
from quappy.language.advice import not_in_the_data
from quappy.language.declarations import ORDERED, rank_of, ranks_in, row_index, with_indices
from quappy.language.definitions import define_all, derived_in, sizes_of, uses_in_definitions
from quappy.language.domains import with_domains
from quappy.language.equation_lowering import defining_states
from quappy.language.equations import split_equations
from quappy.language.family_lowering import unbounded_columns
from quappy.language.foreign import refuse_foreign
from quappy.language.leaves import (
    EVERY,
    Across,
    Column,
    Element,
    Product,
    Summary,
    parameters_in,
)
from quappy.language.lowering import Lowering
from quappy.language.missing_priors import reporting_missing_priors
from quappy.language.prior_keys import with_outcome
from quappy.language.roles import Roles, assign_roles, in_dependency_order
from quappy.language.shapes import Uses, infer_shapes
from quappy.language.spec import Density, Kind, Notice, Scope, Shape, Spec
from quappy.language.stan_code import refuse_stan_code
from quappy.language.statements import Densities
from quappy.language.structure_statements import structured_names
from quappy.language.vector_arguments import VectorArguments
from quappy.syntax.tree import Index, Statement, names_in

_MOST_SUGGESTIONS = 10  # Each one searches every name.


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
    for used in (used for statement in statements for used in names_in(statement.right)):
        mentions.setdefault(used.name, used.span)
    scope = _scope_of(roles, statements, kinds, row)
    flat = {name: mentions[name] for name in started if name in mentions and _is_free(name, scope, roles)}
    scope.parameters |= flat
    scope.term_labels = dict(term_labels or {})
    scope.by_label = frozenset(by_label)
    scope.structured = structured_names(roles, kinds)
    roles.definitions = {name: each for name, each in roles.definitions.items() if name not in scope.structured}

    vectors = VectorArguments(scope)
    builder = Densities(scope, vectors)
    with reporting_missing_priors(scope):
        with defining_states(equations, Lowering(scope)):
            define_all(roles, statements, scope)
        _refuse_unknown_outcomes(roles, scope)
        likelihoods = [builder.likelihood(*each) for each in roles.likelihoods]
        priors = [builder.prior(*each) for each in roles.priors]
    sizes = {prior: sizes_of(each.statement, scope) for prior, (each, _) in zip(priors, roles.priors, strict=True)}
    _refuse_fixed_likelihoods(likelihoods, with_gaps)
    priors += [Density(span, (name,), FLAT, (), (), ()) for name, span in flat.items()]
    _refuse_repeats(likelihoods, priors)
    if not likelihoods and (needs_likelihood or not priors):
        raise _no_likelihood(statements, priors, mentions, scope)
    _refuse_scalars_that_vary(priors, mentions, scope)

    warnings = list(_r_differences(roles))
    definitions = uses_in_definitions(roles, scope)
    defined = [node for uses in definitions for node in uses.nodes]
    if likelihoods and not keeps_leftovers:
        priors = _without_leftovers(priors, likelihoods, defined, scope, warnings)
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


def _refuse_unknown_outcomes(roles: Roles, scope: Scope) -> None:
    """A name with a misplaced prior would otherwise be reported as having none, wherever it is first used."""
    for stochastic, outcomes in roles.likelihoods:
        for name in (name for outcome in outcomes if not isinstance(outcome, Index) for name in names_in(outcome)):
            if scope.lacks(name.name):
                match = nearest(name.name, scope.kinds)
                raise ModelError(
                    f"{name.name!r} is not in the data, so {stochastic.statement.left.span.text} cannot be an outcome.",
                    name.span,
                    f"Did you mean the column {match!r}?"
                    if match
                    else "A prior needs a parameter's name alone on its left. For one on another scale, "
                    "write log_sigma ~ normal(0, 1) and sigma = exp(log_sigma).",
                )


def _refuse_fixed_likelihoods(likelihoods: Sequence[Density], with_gaps: Collection[str]) -> None:
    """One without a parameter can still be the distribution of gaps that another reads."""
    imputed = {name for name in with_gaps if any(name in each.argument_columns for each in likelihoods)}
    idle = [each for each in likelihoods if imputed.isdisjoint(each.names) and not each.parents]
    if fixed := idle + [each for each in likelihoods if each.family.shape == "correlation"]:
        # A prior that was mistaken for a likelihood takes the parameter out of the true one too.
        culprit = min(fixed, key=lambda each: len(each.argument_columns))
        raise ModelError(
            f"{culprit.names[0]!r} is a column of the data, so this is a likelihood, but it has no parameter in it.",
            culprit.span,
            "If it is meant as a prior, rename the parameter or drop the column.",
        )


def _refuse_repeats(likelihoods: Sequence[Density], priors: Sequence[Density]) -> None:
    """Likelihoods that all have conditions may share an outcome. Only the data can tell whether they overlap."""
    conditions: dict[str, list[Node | None]] = {}
    for likelihood in likelihoods:
        for name in likelihood.names:
            earlier = conditions.setdefault(name, [])
            if earlier and (likelihood.condition is None or None in earlier):
                raise ModelError(
                    f"{name!r} has two likelihoods.",
                    likelihood.span,
                    f"Keep one of them, or give each its own rows: {name} | k == 1 ~ ...",
                )
            earlier.append(likelihood.condition)
    seen: set[object] = set()
    for prior in priors:
        literals = tuple((axis, str(key)) for axis, key in enumerate(prior.keys) if not isinstance(key, Column))
        for name in prior.names:
            if (name, literals) in seen:
                raise ModelError(f"{name!r} has two priors.", prior.span, "Keep one of them.")
            seen.add((name, literals))


def _no_likelihood(
    statements: Sequence[Statement], priors: Sequence[Density], mentions: Collection[str], scope: Scope
) -> ModelError:
    ends = [prior for prior in priors if prior.names[0] not in mentions]
    ends.sort(key=lambda prior: (not prior.parents, nearest(prior.names[0], scope.kinds) is None))
    if not scope.kinds and priors:
        return ModelError(
            "There is no data, so the model has no likelihood.", remedy="Pass the data, or use qp.prior or qp.ulam."
        )
    if outcomes := [name for name in scope.definitions if name in scope.kinds and name not in mentions]:
        return ModelError(
            f"{outcomes[0]!r} is given a definition and no distribution, so the model has no likelihood.",
            scope.definitions[outcomes[0]].span,
            f"Write {outcomes[0]} ~ normal(mu, sigma), and mu = ... on a line of its own.",
        )
    if ends:
        return not_in_the_data(
            ends[0].names[0], scope.parameters[ends[0].names[0]], scope, "That leaves the model with no likelihood."
        )
    return ModelError(
        "The model has no likelihood.",
        statements[0].span,
        "Give a column of the data a distribution: y ~ normal(mu, sigma).",
    )


def _refuse_scalars_that_vary(priors: Sequence[Density], mentions: Collection[str], scope: Scope) -> None:
    indexed = {leaf.name for leaf in scope.spans if isinstance(leaf, Element) and leaf.keys}
    indexed |= {leaf.name for leaf in scope.spans if isinstance(leaf, Product)} | scope.simplexes
    for prior in priors:
        name = prior.names[0]
        if prior.keys or name in indexed:
            continue
        if varying := [column for column in prior.argument_columns if scope.kinds.get(column) != "scalar"]:
            if name not in mentions or nearest(name, [each for each in scope.kinds if each not in mentions]):
                raise not_in_the_data(
                    name, scope.parameters[name], scope, f"Its prior cannot then vary with the column {varying[0]!r}."
                )
            raise ModelError(
                f"{name!r} is one number, but its prior varies with the column {varying[0]!r}.",
                prior.span,
                f"For a value in each row, declare it: vector:{name}. For one in each group, index it: {name}[g]. "
                f"Or use a summary, such as mean({varying[0]}). If it is an outcome, add it to the data.",
            )


def _without_leftovers(
    priors: list[Density], likelihoods: Sequence[Density], defined: Sequence[Node], scope: Scope, warnings: list[Notice]
) -> list[Density]:
    users = Counter(name for density in (*likelihoods, *priors) for name in density.parents)
    users.update(leaf.name for leaf in parameters_in(defined))
    leftovers = [prior for prior in priors if not any(users[name] for name in prior.names)]
    if not leftovers:
        return priors
    priors_of = defaultdict(list)
    for prior in priors:
        for name in prior.names:
            priors_of[name].append(prior)
    # The list grows as it is read: leaving a prior out can leave its parents unused.
    for prior in leftovers:
        name = prior.names[0]
        match = nearest(name, [*scope.kinds, *scope.parameters]) if len(warnings) < _MOST_SUGGESTIONS else None
        remedy = f"Use it or remove it. Did you mean {match!r}?" if match else "Use it or remove it."
        warnings.append((f"Nothing uses {name!r}, so its prior is left out.", prior.span, remedy))
        for parent in prior.parents:
            users[parent] -= 1
            leftovers += [other for other in priors_of[parent] if not any(users[each] for each in other.names)]
    left_out = set(leftovers)
    return [prior for prior in priors if prior not in left_out]


def _r_differences(roles: Roles) -> Iterator[Notice]:
    for stochastic, _ in roles.likelihoods:
        if stochastic.call.function.name == "dgampois":
            yield (
                "dgampois is gamma_poisson here, with variance mu + mu^2/phi, as in the book's text and in ulam. "
                "R's quap alone fits gamma_poisson_scale under that name.",
                stochastic.call.function.span,
                "Write gamma_poisson or gamma_poisson_scale to say which you mean.",
            )


def _parents_first(priors: Sequence[Density]) -> list[Density]:
    parents: dict[str, list[str]] = {}
    for prior in priors:
        for name in prior.names:
            parents.setdefault(name, []).extend(prior.parents)
    spans = {name: prior.span for prior in priors for name in prior.names}
    rank = {name: position for position, name in enumerate(in_dependency_order(parents, spans))}
    return sorted(priors, key=lambda prior: (min(rank[name] for name in prior.names), repr(prior.keys)))
