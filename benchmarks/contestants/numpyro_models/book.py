"""The book's models, and the classic multilevel ones."""

from collections.abc import Sequence

from jax import Array
from numpyro import sample
from numpyro.distributions import Bernoulli, Binomial, Exponential, HalfCauchy, LogNormal, Normal, Uniform

from contestants.numpyro_models.parts import Columns, noncentred, normals, partner


def heights(data: Columns) -> None:
    mu = sample("a", Normal(178, 20)) + sample("b", LogNormal(0, 1)) * (data["weight"] - 45)
    sample("height", Normal(mu, sample("sigma", Uniform(0, 50))), obs=data["height"])


def _divorce_rate(data: Columns) -> Normal:
    a, b_m, b_a = sample("a", Normal(0, 0.2)), sample("bM", Normal(0, 0.5)), sample("bA", Normal(0, 0.5))
    return Normal(a + b_m * data["M"] + b_a * data["A"], sample("sigma", Exponential(1)))


def divorces(data: Columns) -> None:
    sample("D", _divorce_rate(data), obs=data["D"])


def measurement_error(data: Columns) -> None:
    """The data has one row for each state, in order."""
    data.index("state", "D_true")
    sample("D_obs", Normal(sample("D_true", _divorce_rate(data)), data["D_sd"]), obs=data["D_obs"])


def _pulls(data: Columns, propensity: Array) -> None:
    treatment, treatments = data.index("treatment", "b")
    logits = propensity + normals("b", treatments, sd=0.5)[treatment]
    sample("pulled_left", Bernoulli(logits=logits), obs=data["pulled_left"])


def chimpanzees(data: Columns) -> None:
    actor, actors = data.index("actor", "a")
    _pulls(data, normals("a", actors, sd=1.5)[actor])


def chimps(data: Columns) -> None:
    (actor, actors), (block, blocks) = data.index("actor", "a"), data.index("block_id", "g")
    a = normals("a", actors, sample("a_bar", Normal(0, 1.5)), sample("sigma_a", Exponential(1)))
    _pulls(data, a[actor] + noncentred("g", blocks, 0, sample("sigma_g", Exponential(1)))[block])


def chimps_noncentred(data: Columns) -> None:
    (actor, actors), (block, blocks) = data.index("actor", "z"), data.index("block_id", "x")
    a = sample("a_bar", Normal(0, 1.5)) + normals("z", actors) * sample("sigma_a", Exponential(1))
    _pulls(data, a[actor] + normals("x", blocks)[block] * sample("sigma_g", Exponential(1)))


def eight_schools(data: Columns, outcome: str = "effect") -> None:
    school, schools = data.index("school", "theta")
    theta = noncentred("theta", schools, sample("mu", Normal(0, 5)), sample("tau", HalfCauchy(5)))
    sample(outcome, Normal(theta[school], data["se"]), obs=data[outcome])


def frogs(data: Columns) -> None:
    tank, tanks = data.index("tank", "a")
    a = normals("a", tanks, sample("a_bar", Normal(0, 1.5)), sample("sigma", Exponential(1)))
    sample("S", Binomial(data["N"], logits=a[tank]), obs=data["S"])


def _correlated(data: Columns, group: str, names: Sequence[str], means: Sequence[Array], tau: Array) -> list[Array]:
    """Each row's intercept, which is centred, and its slope."""
    codes, size = data.index(group, *names)
    a = normals(names[0], size, means[0], tau[0])
    b = partner(names[1], (a - means[0]) / tau[0], means[1], tau[1], eta=2)
    return [a[codes], b[codes]]


def cafes(data: Columns) -> None:
    means = sample("a", Normal(5, 2)), sample("b", Normal(-1, 0.5))
    a, b = _correlated(data, "cafe", ("a_cafe", "b_cafe"), means, data.numbered("sigma_cafe", Exponential(1), 2))
    sample("wait", Normal(a + b * data["afternoon"], sample("sigma", Exponential(1))), obs=data["wait"])


def sleepstudy(data: Columns) -> None:
    means = sample("a_bar", Normal(250, 100)), sample("b_bar", Normal(0, 20))
    a, b = _correlated(data, "Subject", ("a", "b"), means, data.numbered("tau", Exponential(0.05), 2))
    sample("Reaction", Normal(a + b * data["Days"], sample("sigma", Exponential(0.05))), obs=data["Reaction"])
