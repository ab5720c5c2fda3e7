"""The structures as the language has them. Each is a family whose arguments are the scalars of its field."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NoReturn

from quappy.distributions.family import CORRELATION, POSITIVE, REAL, Argument, Domain, Family
from quappy.graph.functions import exp
from quappy.graph.node import ONE, Node
from quappy.structures import process
from quappy.structures.formula import IDENTITY, Formula
from quappy.structures.markov import Transition

_SIGMA = Argument("sigma", POSITIVE, ("sd",))

SPACINGS = ("x", "equal")


@dataclass(frozen=True, eq=False)
class Structure(Family):
    """Its density is no sum over elements, so a `Field` gives that, and its draws."""

    written: tuple[str, ...] = ()
    """The arguments of a call, in order: its scalars, and the settings below."""
    order: int = 1
    spacing: str | None = None
    """One of `SPACINGS`, if the text says how a walk takes a spline's weights."""
    kernel: str = "rbf"
    matrices: tuple[str, ...] = ()
    """The names of the square matrices that it reads."""
    formula: Formula | None = field(default=None, repr=False)
    """A covariance of the matrices, and of the arguments after the mean."""
    transition: Transition | None = field(default=None, repr=False)
    """How a stationary series steps from one time to the next."""

    @property
    def runs_in_time(self) -> bool:
        return self.transition is not None or self.name == RANDOM_WALK.name


def _joint(*_: Any) -> NoReturn:
    raise TypeError("a structure has no density for one element alone")


def _structure(name: str, arguments: tuple[Argument, ...], written: tuple[str, ...], **settings: Any) -> Structure:
    has_mean = "formula" in settings
    return Structure(
        name=name,
        arguments=arguments,
        support=REAL,
        log_density=_joint,
        sample=_joint,
        mean=lambda *values: values[0] if has_mean else 0.0,
        spread=tuple(range(1 if has_mean else 0, len(arguments))),
        log_concave=True,
        shape="field",
        written=written,
        **settings,
    )


def stationary_series(name: str, transition: Transition) -> Structure:
    written = tuple(argument.name for argument in transition.arguments)
    return _structure(name, transition.arguments, written, transition=transition)


def _autoregress(gap: Node, rho: Node, sigma: Node) -> tuple[Node, Node]:
    if gap is ONE:
        return rho, sigma**2
    decay = rho**gap
    return decay, sigma**2 * (1 - decay**2) / (1 - rho**2)


AUTOREGRESSION = Transition(
    (Argument("rho", CORRELATION), _SIGMA), variance=lambda rho, sigma: sigma**2 / (1 - rho**2), step=_autoregress
)

RANDOM_WALK = _structure("random_walk", (_SIGMA,), ("sigma", "order", "spacing"))
AR1 = stationary_series("ar1", AUTOREGRESSION)
ICAR = _structure("icar", (_SIGMA,), ("W", "sigma"))
GP = _structure("gp", process.ARGUMENTS, ("x", "sigma", "length", "kernel"))
COVARIANCE = _structure("multi_normal", (Argument("mu", REAL, ("Mu", "mean")),), ("mu", "K"), formula=None)

STRUCTURES = {each.name: each for each in (RANDOM_WALK, AR1, ICAR, GP)}

COVARIANCE_FUNCTIONS: dict[str, Callable[..., Node]] = {
    "cov_GPL1": lambda distance, etasq, rhosq, delta: etasq * exp(-rhosq * distance) + delta * IDENTITY,
    "cov_GPL2": lambda distance, etasq, rhosq, delta: etasq * exp(-rhosq * distance**2) + delta * IDENTITY,
}


@cache
def with_covariance(node: Node, matrices: tuple[str, ...], scalars: tuple[tuple[str, Domain], ...]) -> Structure:
    """multi_normal with this formula. Models that share one share its generated code."""
    arguments = (*COVARIANCE.arguments, *(Argument(name, domain) for name, domain in scalars))
    formula = Formula(node, len(matrices), len(scalars))
    return _structure(COVARIANCE.name, arguments, COVARIANCE.written, matrices=matrices, formula=formula)
