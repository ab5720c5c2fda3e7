"""One suite for every record. A new family fails here until it has an entry in references.py."""

from itertools import count

import numpy as np
import pytest
from numerical import assert_derivatives, compiled, nested
from numpy.testing import assert_allclose
from references import RECORDS, REFERENCES, Truncated, log_density_of

from quappy.distributions import FAMILIES
from quappy.distributions.family import PROBABILITY, UNIT, Family
from quappy.distributions.quantiles import mean_between, quantile_between
from quappy.distributions.tails import ends, log_ccdf, log_cdf, on_arrays
from quappy.graph import functions as fn
from quappy.graph.node import constant, given, variable

CASES = [
    pytest.param(RECORDS[name], reference.distribution(*arguments), arguments, id=f"{name}-{number}")
    for name, reference in REFERENCES.items()
    for number, arguments in enumerate(reference.arguments)
]
PROPER = [case for case in CASES if case.values[0].sample]
QUANTILES = [1e-9, 0.1, 0.45, 0.8, 1 - 1e-7]
DRAWS = 20_000

every_case = pytest.mark.parametrize(("family", "reference", "arguments"), CASES)
every_proper_case = pytest.mark.parametrize(("family", "reference", "arguments"), PROPER)
every_family = pytest.mark.parametrize(
    ("family", "entry"), [(RECORDS[name], REFERENCES[name]) for name in REFERENCES], ids=list(REFERENCES)
)
every_case_with_tails = pytest.mark.parametrize(
    ("family", "reference", "arguments"), [case for case in CASES if case.values[0].log_tail]
)


def outcomes(reference):
    return reference.points if hasattr(reference, "points") else sorted({float(reference.ppf(q)) for q in QUANTILES})


def symbolic(family, x, arguments, function=Family.log_density_at):
    """The log density with a leaf for every number, then its variables and their values, and its given leaves."""
    values, serial = {}, count()

    def leaves(value, is_fixed):
        def leaf(number):
            values[node := (given if is_fixed else variable)(next(serial))] = float(number)
            return node

        return nested(leaf, [value])[0]

    # A zero may be an atom, which has no slope.
    nodes = [leaves(x, family.support.whole or x == 0)]
    nodes += [
        leaves(value, argument.domain.whole or argument.domain.infinite)
        for argument, value in zip(family.arguments, arguments, strict=True)
    ]
    variables = {node: value for node, value in values.items() if node.degree}
    known = {node: value for node, value in values.items() if not node.degree}
    return function(family, *nodes), list(variables), list(variables.values()), known


def sample(family, arguments, size=(DRAWS,)):
    size = (3, *size) if family.shape == "correlation" else size
    with np.errstate(all="ignore"):
        return np.asarray(family.sample(np.random.default_rng(1), size, *nested(np.float64, arguments)), float)


def test_every_record_has_a_reference():
    assert set(RECORDS) == set(REFERENCES)
    assert len(FAMILIES) == sum(1 + len(family.aliases) for family in set(FAMILIES.values()))


@every_case
def test_density(family, reference, arguments):
    for x in outcomes(reference):
        node, variables, point, known = symbolic(family, x, arguments)
        folded = family.log_density_at(*nested(constant, [x, *arguments]))
        actual = [compiled(node, variables, known)(*point), folded.value]
        assert_allclose(actual, log_density_of(reference, x), rtol=1e-9, atol=1e-10)


@every_case
def test_first_and_second_derivatives(family, reference, arguments):
    for x in outcomes(reference):
        node, variables, point, known = symbolic(family, x, arguments)
        # A combination has many arguments, and only rules that its parts have been through.
        order = 2 if family.name in FAMILIES else 1
        assert_derivatives(node, variables, [point], known=known, order=order, steps=small_steps, noise=1e-12)


def test_every_scalar_family_has_tails():
    assert {name for name, family in RECORDS.items() if family.shape == "scalar" and not family.log_tail} == {
        "flat",
        "ordered_logistic",
        "categorical",
    }


@every_case_with_tails
def test_tails(family, reference, arguments):
    x = np.array(outcomes(reference))
    x = np.append(x, x + 0.5) if family.support.whole else x
    # Next to a limit, a tail is a difference of nearly equal terms here and in the reference alike.
    noise = 1e-13 if family.parts or isinstance(reference, Truncated) else 0
    for function, expected in [
        (log_cdf, reference.cdf(x // 1 if family.support.whole else x)),
        (log_ccdf, reference.sf(x // 1 if family.support.whole else x)),
    ]:
        assert_allclose(np.exp(on_arrays(function, family, x, *arguments)), expected, rtol=1e-8, atol=noise)
    assert on_arrays(log_cdf, family, np.array([-np.inf, np.inf]), *arguments).tolist() == [-np.inf, 0]


@pytest.mark.parametrize("name", [name for name in REFERENCES if RECORDS[name].log_tail])
def test_slopes_of_tails(name):
    arguments = REFERENCES[name].arguments[0]
    reference = REFERENCES[name].distribution(*arguments)
    for function, x in [(log_cdf, reference.ppf(0.9)), (log_ccdf, reference.ppf(0.4))]:
        node, variables, point, known = symbolic(RECORDS[name], x, arguments, function)
        assert_derivatives(node, variables, [point], known=known, order=1, steps=small_steps, noise=1e-12)


@pytest.mark.parametrize("name", [name for name in REFERENCES if RECORDS[name].log_tail and not RECORDS[name].parts])
def test_between_limits(name):
    family, arguments = RECORDS[name], REFERENCES[name].arguments[0]
    whole = REFERENCES[name].distribution(*arguments)
    whole = getattr(whole, "base", whole)
    low, high = np.maximum(whole.ppf([0.3, 0.95]), [family.support.lower + 0.1, 1e-9])
    reference, shares = Truncated(whole, low, high), np.array([0.03, 0.41, 0.96])
    arguments = nested(np.float64, arguments)
    assert_allclose(mean_between(family, low, high, *arguments), reference.mean(), rtol=1e-6)
    assert_allclose(
        quantile_between(family, shares, low, high, *arguments), reference.ppf(shares), rtol=1e-9, atol=1e-10
    )


def small_steps(point):
    """Steps that cross neither 0, nor 1, nor another coordinate, where a density may end or have a kink."""
    gaps = [min(gap for other in (0, 1, *point) if (gap := abs(value - other))) for value in point]
    return [2.0 ** np.floor(np.log2(1e-3 * gap)) for gap in gaps]


@pytest.mark.parametrize("link", [fn.expit, fn.ndtr, fn.inv_cloglog, fn.exp], ids=lambda link: link.args[0])
@every_family
def test_a_fused_link_changes_nothing(family, entry, link):
    arguments, eta = entry.arguments[0], variable("eta")
    for position, argument in enumerate(family.arguments):
        if argument.shape == "scalar" and argument.domain.lower == 0 and not argument.domain.whole:
            linked, plain = nested(constant, arguments), list(arguments)
            linked[position], plain[position] = link(eta), link(constant(-0.4)).value
            reference = entry.distribution(*plain)
            for x in outcomes(reference)[:3]:
                node = family.log_density_at(*nested(constant, [x]), *linked)
                assert_allclose(compiled(node, [eta])(-0.4), log_density_of(reference, x), rtol=1e-9)
                assert_derivatives(node, [eta], [(-0.4,)], noise=1e-12)


@every_family
def test_a_logit_far_out_keeps_a_finite_density(family, entry):
    reference, eta = entry, variable("eta")
    for position, argument in enumerate(family.arguments):
        if argument.domain in (PROBABILITY, UNIT):
            linked = nested(constant, reference.arguments[0])
            linked[position] = fn.expit(eta)
            for x in outcomes(reference.distribution(*reference.arguments[0])):
                assert np.isfinite(compiled(family.log_density_at(constant(x), *linked), [eta])([-200, 200])).all()


@every_proper_case
def test_draws_follow_the_density(family, reference, arguments):
    draws = sample(family, arguments)
    assert family.support.contains(draws).all()
    if family.limits:
        low, high = (end.value for end in ends(family, *nested(constant, arguments)))
        assert ((low <= draws) & (draws <= high)).all()
    for values, margin in reference.margins(draws) if family.shape != "scalar" else [(draws, reference)]:
        cuts = np.array([margin.ppf(q) for q in (0.02, 0.15, 0.3, 0.5, 0.7, 0.85, 0.98)])
        # By the Dvoretzky-Kiefer-Wolfowitz inequality, a sound sampler misses this once in 14,000 times.
        assert_allclose((values <= cuts[:, None]).mean(axis=1), margin.cdf(cuts), atol=0.016)


@every_proper_case
def test_mean(family, reference, arguments):
    with np.errstate(all="ignore"):
        mean = family.mean(*nested(np.float64, arguments)) if family.mean else np.nan
    expected = reference.mean()
    if not np.isfinite(expected).all():
        assert np.isnan(mean)
        return
    assert_allclose(mean, expected, rtol=1e-9)
    if arguments == next(REFERENCES[name] for name in RECORDS if RECORDS[name] is family).arguments[0]:
        draws = sample(family, arguments)
        assert (abs(draws.mean(axis=-1) - mean) < 4.5 * draws.std(axis=-1) / np.sqrt(DRAWS)).all()


@every_case
def test_the_centre_is_a_typical_value(family, reference, arguments):
    assert family.mean or family.centre
    if family.centre:
        assert reference.ppf(0.05) < family.centre(*arguments) < reference.ppf(0.95)


@every_case
def test_probabilities_of_categories(family, reference, arguments):
    if family.probabilities:
        probabilities = family.probabilities(*arguments)
        assert_allclose(probabilities, reference.pmf(np.arange(len(probabilities))), rtol=1e-9)


@every_proper_case
def test_arguments_broadcast_over_draws_and_rows(family, reference, arguments):
    by_row = nested(lambda value: np.full(4, value), arguments)
    assert sample(family, by_row, (5, 4)).shape[-2:] == (5, 4)


@every_family
def test_a_vague_prior_gives_no_impossible_draw(family, entry):
    ordinary = entry.arguments[0]
    for position, argument in enumerate(family.arguments):
        if family.shape == argument.shape == "scalar" and not argument.domain.whole and not family.limits:
            for value in filter(argument.domain.contains, [1e-4, 1e4, 1e20]):
                draws = sample(family, [*ordinary[:position], value, *ordinary[position + 1 :]], (300,))
                assert family.support.contains(draws).all(), (argument.name, value)


@pytest.mark.parametrize("p", [0.0, 1.0])
def test_a_probability_that_rounds_to_an_end_can_be_sampled(p):
    assert_allclose(sample(FAMILIES["beta_binomial"], (7, p, 2), (50,)), 7 * p)
    assert_allclose(sample(FAMILIES["beta2"], (p, 2), (50,)), p, atol=1e-9)


@every_family
def test_r_names_and_defaults(family, entry):
    r_name, _, signature = entry.r_signature.rstrip(")").partition("(")
    assert family.aliases[:1] == ((r_name,) if r_name else ())
    if r_name:
        assert FAMILIES[r_name] is family
        for argument, r_argument in zip(family.arguments, signature.split(", "), strict=True):
            keyword, _, default = r_argument.partition("=")
            assert keyword in (argument.name, *argument.aliases)
            assert argument.default == (float(default) if default else None)


@pytest.mark.parametrize("name", sorted({family.name for family in FAMILIES.values()}))
def test_a_record_is_consistent(name):
    family = FAMILIES[name]
    keywords = [name for a in family.arguments for name in (a.name, *a.aliases, a.reciprocal) if name]
    assert len(set(keywords)) == len(keywords)
    assert all(position < max(len(family.arguments), 1) for position in (family.main, *family.spread))
    assert all(a.default is None or a.domain.contains(a.default) for a in family.arguments)
    assert family.support.is_bounded == (not family.support.contains(np.array([-1e9, 1e9])).all())
