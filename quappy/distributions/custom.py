"""A log-density that the user writes out."""

from functools import cache

from quappy.distributions.family import REAL, Argument, Family


@cache
def custom(bounded: tuple[Argument, ...] = ()) -> Family:
    """Its first argument is the log-density.

    The others are the `bounded` arguments of the distributions in it, which keep their parameters in range as usual.
    """
    return Family(
        name="custom",
        arguments=(Argument("log_density", REAL), *bounded),
        support=REAL,
        log_density=lambda x, log_density, *_: log_density,
        sample=None,
        mean=None,
    )
