"""Report every name that lacks a prior in one error."""

from collections.abc import Iterator
from contextlib import contextmanager

from quappy.errors import ModelError, Span, listing, nearest
from quappy.language.advice import unknown_name
from quappy.language.spec import Scope
from quappy.syntax.tree import Name

_MOST_NAMES = 20  # Each one's suggestion searches every name.


@contextmanager
def reporting_missing_priors(scope: Scope) -> Iterator[None]:
    """Inside, lowering goes on past an unknown name. Any later error may follow from that, so it gives way."""
    unknown: dict[str, Span] = {}
    scope.unknown = unknown
    try:
        yield
    except ModelError:
        if not unknown:
            raise
    finally:
        scope.unknown = None
    if unknown:
        raise _missing_priors(sorted(unknown.items(), key=lambda item: item[1].start), scope)


def _missing_priors(names: list[tuple[str, Span]], scope: Scope) -> ModelError:
    first, span = names[0]
    if len(names) == 1:
        return unknown_name(Name(span, first), scope)
    known = [*scope.kinds, *scope.parameters, *scope.definitions]
    matches = {name: nearest(name, known) for name, _ in names[:_MOST_NAMES]}
    remedy = [f"For {name!r}, did you mean {match!r}?" for name, match in matches.items() if match]
    remedy.append(f"Give each parameter a prior, as in {span.text} ~ normal(0, 1), or exponential(1) for a scale.")
    return ModelError(
        f"{listing([name for name, _ in names], _MOST_NAMES)} are not in the data and have no priors.",
        span,
        "\n".join(remedy),
    )
