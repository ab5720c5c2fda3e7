"""What only the whole model shows to be a slip. Each is an error or a warning, and never another valid model."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from quappy.distributions.family import CATEGORY
from quappy.errors import ModelError, nearest
from quappy.graph.node import Node
from quappy.language.advice import not_in_the_data
from quappy.language.leaves import Column, Element, Product, parameters_in
from quappy.language.roles import Roles
from quappy.language.spec import Density, Notice, Scope
from quappy.syntax.tree import Index, Statement, names_in

_MOST_SUGGESTIONS = 10  # Each one searches every name.


def refuse_unknown_outcomes(roles: Roles, scope: Scope) -> None:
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


def refuse_fixed_likelihoods(likelihoods: Sequence[Density], with_gaps: Collection[str]) -> None:
    """One without a parameter can still be the distribution of gaps that another reads, or be that other."""
    imputed = {name for name in with_gaps if any(name in each.argument_columns for each in likelihoods)}
    idle = [
        each for each in likelihoods if not each.parents and imputed.isdisjoint([*each.names, *each.argument_columns])
    ]
    if fixed := idle + [each for each in likelihoods if each.family.shape == "correlation"]:
        # A prior that was mistaken for a likelihood takes the parameter out of the true one too.
        culprit = min(fixed, key=lambda each: len(each.argument_columns))
        raise ModelError(
            f"{culprit.names[0]!r} is a column of the data, so this is a likelihood, but it has no parameter in it.",
            culprit.span,
            "If it is meant as a prior, rename the parameter or drop the column.",
        )


def refuse_repeats(likelihoods: Sequence[Density], priors: Sequence[Density]) -> None:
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


def no_likelihood(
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


def refuse_scalars_that_vary(priors: Sequence[Density], mentions: Collection[str], scope: Scope) -> None:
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


def without_leftovers(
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


def r_differences(roles: Roles) -> Iterator[Notice]:
    for stochastic, _ in roles.likelihoods:
        if stochastic.call.function.name == "dgampois":
            yield (
                "dgampois is gamma_poisson here, with variance mu + mu^2/phi, as in the book's text and in ulam. "
                "R's quap alone fits gamma_poisson_scale under that name.",
                stochastic.call.function.span,
                "Write gamma_poisson or gamma_poisson_scale to say which you mean.",
            )


def refuse_counted_amounts(likelihoods: Sequence[Density], scope: Scope) -> None:
    """A simulated count or amount need not be one of the labels that `monotonic` knows."""
    for counted in scope.counted:
        for likelihood in likelihoods:
            if counted.column in likelihood.names and likelihood.family.support is not CATEGORY:
                raise ModelError(
                    f"{counted.column!r} is used as categories here, and as a number by {likelihood.family.name}.",
                    counted.span,
                    "Give it the distribution ordered_logistic, or put a copy of the column here.",
                )
