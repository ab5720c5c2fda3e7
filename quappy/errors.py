"""Errors, warnings, and the source spans that put a caret under their cause."""

import difflib
import inspect
import re
import traceback
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

_LINE_BREAK = re.compile(r"\r\n|[\r\n]")
_CONTEXT = 60
_is_silenced = ContextVar("is_silenced", default=False)
# The packages whose frames lie between a user's line and an error.
_LIBRARIES = ("quappy", "contextlib", "concurrent", "functools", "lark", "numpy", "IPython")


class Span(NamedTuple):
    """A stretch of model text."""

    source: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    def through(self, last: "Span") -> "Span":
        return Span(self.source, self.start, last.end)

    def show(self) -> str:
        """The span's first line, with carets beneath."""
        *earlier, before = _LINE_BREAK.split(self.source[: self.start])
        onward = _LINE_BREAK.split(self.source[self.start :], maxsplit=1)[0]
        width = min(self.end - self.start, len(onward), _CONTEXT)
        before = before.lstrip("\ufeff").lstrip()
        if len(before) > _CONTEXT:
            before = "..." + before[-_CONTEXT:]
        if len(onward) > width + _CONTEXT:
            onward = onward[: width + _CONTEXT] + "..."
        lead = f"  line {len(earlier) + 1}:  {before}"
        return (lead + onward).replace("\t", " ").rstrip() + "\n" + " " * len(lead) + "^" * max(width, 1)


def _compose(cause: str, span: Span | None, remedy: str) -> str:
    return "\n".join(part for part in (cause, span.show() if span else "", remedy) if part)


class QuappyError(ValueError):
    """The base of every error that quappy raises.

    Examples
    --------
    >>> issubclass(qp.DataError, qp.QuappyError)
    True
    """

    def __init__(self, cause: str, span: Span | None = None, remedy: str = "") -> None:
        super().__init__(_compose(cause, span, remedy))
        self.span = span

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of its own traceback: the user's lines and the message."""
        frames = [each for each in traceback.walk_tb(self.__traceback__) if not _is_library(each[0])]
        lines = [text.rstrip() for text in traceback.StackSummary.extract(frames).format()]
        return [*lines, f"{type(self).__name__}: {self}"]


class ModelError(QuappyError):
    """The model's text is at fault.

    Examples
    --------
    >>> qp.quap("y ~ normal(mu, 1)", {"y": [1, 2]})
    Traceback (most recent call last):
    quappy.errors.ModelError: 'mu' is not in the data and has no prior...
    """


class DataError(QuappyError):
    """The data is at fault.

    Examples
    --------
    >>> qp.quap("y ~ normal(mu, 1); mu ~ flat()", {"y": [1, None]})
    Traceback (most recent call last):
    quappy.errors.DataError: 'y' has a missing value in row 1...
    """


class FitError(QuappyError):
    """Model and data are well formed, but their posterior cannot be approximated.

    Attributes
    ----------
    posterior : Posterior or None
        The attempt, if sampling ran and did not converge. It is for diagnosis, and is no answer.

    Examples
    --------
    >>> qp.quap("y ~ normal(a + b, 1); c(a, b) ~ flat()", {"y": [1, 2]})
    Traceback (most recent call last):
    quappy.errors.FitError: 'a' and 'b' are not identified...
    """

    def __init__(self, cause: str, span: Span | None = None, remedy: str = "", *, posterior: Any = None) -> None:
        super().__init__(cause, span, remedy)
        self.posterior = posterior


class QuappyWarning(UserWarning):
    """There is a result, and something to know before using it.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=qp.QuappyWarning):
    ...     qp.quap("k ~ binomial(5, p); p ~ uniform(0, 1)", {"k": 5}).method
    'refined'
    """


def warn(cause: str, span: Span | None = None, remedy: str = "") -> None:
    """Warn, pointing at the first caller outside quappy."""
    if _is_silenced.get():
        return
    frame = inspect.currentframe()
    level = 1
    while frame and _is_library(frame):
        frame = frame.f_back
        level += 1
    warnings.warn(_compose(cause, span, remedy), QuappyWarning, stacklevel=level)


@contextmanager
def silenced() -> Iterator[None]:
    """For fits that the user never sees. Unlike a filter of warnings, it leaves other threads alone."""
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)


def _is_library(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `word` most likely misspells."""

    def plain(text: str) -> str:
        return unicodedata.normalize("NFKC", text[:100]).strip("\ufeff").strip().casefold()

    spellings = {plain(candidate): candidate for candidate in candidates if candidate != word}
    matches = difflib.get_close_matches(plain(word), spellings, n=1, cutoff=0.65)
    return spellings[matches[0]] if matches else None


def suggest(word: str, candidates: Iterable[str], otherwise: str = "") -> str:
    match = nearest(word, candidates)
    return otherwise if match is None else f"Did you mean {match!r}?"


def listing(items: Sequence[object], most: int = 6) -> str:
    """``'a', 'b' and 'c'``, cut short when there are many."""
    shown = [repr(str(item)) if isinstance(item, str) else str(item) for item in items[:most]]
    if len(items) > most:
        shown.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]])) or "none"
