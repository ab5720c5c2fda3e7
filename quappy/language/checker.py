"""Check a model as a whole, so that a slip is an error and never another valid model."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from quappy.distributions.continuous import FLAT
from quappy.errors import ModelError, Span, nearest
from quappy.graph.node import Node, walk
from quappy.language.advice import not_in_the_data
from quappy.language.domains import direct_uses, positive_parameters, with_risks
from quappy.language.equation_lowering import defining_states
from quappy.language.equations import split_equations
from quappy.language.family_lowering import unbounded_columns
from quappy.language.leaves import Column, Element, Product, Reading, Spline, parameters_in, readings
from quappy.language.lowering import Lowering
from quappy.language.roles import Defining, Roles, assign_roles, in_dependency_order, unknown_family
from quappy.language.shapes import infer_shapes, with_outcome
from quappy.language.spec import Definition, Density, Kind, Notice, Scope, Spec, Value, Vector
from quappy.language.statements import Densities
from quappy.syntax.tree import Call, Index, Name, Statement, names_in

_MOST_SUGGESTIONS = 10  # Each one searches every name.


def check(
    statements: Sequence[Statement],
    kinds: Mapping[str, Kind],
    *,
    started: Collection[str] = (),
    categories: Mapping[str, int] | None = None,
    needs_likelihood: bool = True,
    keeps_leftovers: bool = False,
) -> Spec:
    """`kinds` has the names in the data, `started` those with start values, and `categories` the outcomes' counts."""
    equations, others = split_equations(statements)
    roles = assign_roles(others, kinds)
    mentions: dict[str, Span] = {}
    for used in (used for statement in statements for used in names_in(statement.right)):
        mentions.setdefault(used.name, used.span)
    declared = {target.name.name: target.span for _, targets in roles.priors for target in targets}
    flat = {
        n: mentions[n] for n in started if n in mentions and not (n in declared or n in kinds or n in roles.definitions)
    }
    correlations = {targets[0].name.name for each, targets in roles.priors if each.family.shape == "correlation"}
    scope = Scope(kinds, declared | flat, frozenset(correlations))
    with defining_states(equations, Lowering(scope)):
        for name, defining in roles.definitions.items():
            scope.definitions[name] = _define(defining, scope)
    _refuse_unknown_outcomes(roles, scope)

    builder = Densities(scope, categories or {})
    likelihoods = [builder.likelihood(*each) for each in roles.likelihoods]
    _refuse_fixed_likelihoods(likelihoods)
    priors = [builder.prior(*each) for each in roles.priors]
    priors += [Density(span, (name,), FLAT, (), (), ()) for name, span in flat.items()]
    _refuse_repeats(likelihoods, priors)
    if not likelihoods and (needs_likelihood or not priors):
        raise _no_likelihood(statements, priors, mentions, scope)
    _refuse_scalars_that_vary(priors, mentions, scope)

    warnings = list(_r_differences(roles))
    defined = [node for definition in scope.definitions.values() for node in _nodes_of(definition.value)]
    if likelihoods and not keeps_leftovers:
        priors = _without_leftovers(priors, likelihoods, defined, scope, warnings)
    modelled = [node for density in (*likelihoods, *priors) for node in density.argument_nodes if node.degree]
    shapes = infer_shapes(scope, priors, [*modelled, *defined], builder.labels)
    uses = tuple(direct_uses([*likelihoods, *priors]))
    positive = positive_parameters(priors, uses)
    priors = [with_risks(with_outcome(prior, shapes), positive) for prior in _parents_first(priors)]
    likelihoods = [with_risks(likelihood, positive) for likelihood in likelihoods]
    scope.unbounded = unbounded_columns([*likelihoods, *priors])
    read = [node for density in (*likelihoods, *priors) for node in (*density.nodes, *density.condition_nodes)]
    return Spec(
        text=statements[0].span.source,
        scope=scope,
        likelihoods=tuple(likelihoods),
        priors=tuple(priors),
        shapes=shapes,
        uses=uses,
        orderings=tuple(builder.orderings),
        categories=builder.categories,
        counted=frozenset(builder.counted),
        derived=_derived(scope, mentions),
        needs=scope.needs([*read, *defined, *(frozen.operand for frozen in scope.frozen)]),
        warnings=tuple(warnings),
    )


def _define(defining: Defining, scope: Scope) -> Definition:
    statement, name = defining.statement, defining.target.name.name
    keys = tuple(key.name for key in defining.target.keys if isinstance(key, Name))
    lowering = Lowering(scope, keys)
    value: Value = lowering.node(statement.right) if keys or defining.inverse_link else lowering.value(statement.right)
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
    return Definition(statement.span, value, keys)


def _nodes_of(value: Value) -> Sequence[Node]:
    return value.items if isinstance(value, Vector) else [value.operand if isinstance(value, Spline) else value]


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


def _refuse_fixed_likelihoods(likelihoods: Sequence[Density]) -> None:
    if fixed := [each for each in likelihoods if not each.parents or each.family.shape == "correlation"]:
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
    indexed |= {leaf.name for leaf in scope.spans if isinstance(leaf, Product)}
    for prior in priors:
        name = prior.names[0]
        if prior.keys or name in indexed:
            continue
        if varying := [column for column in prior.argument_columns if scope.kinds.get(column) != "scalar"]:
            if name not in mentions or nearest(name, scope.kinds):
                raise not_in_the_data(
                    name, scope.parameters[name], scope, f"Its prior cannot then vary with the column {varying[0]!r}."
                )
            raise ModelError(
                f"{name!r} is one number, but its prior varies with the column {varying[0]!r}.",
                prior.span,
                f"Use a summary, such as mean({varying[0]}), or give it an index: {name}[g]. "
                "If it is an outcome, add it to the data.",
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


def _derived(scope: Scope, mentions: Collection[str]) -> dict[str, bool]:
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
