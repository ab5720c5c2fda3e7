"""Say what a model of quappy 0.1 meant, where the same words now mean something else."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from quappy.language.calls import family_of
from quappy.syntax.parser import parse_model
from quappy.syntax.tree import Call, Index, Name, Statement, names_in, parts_of

_Edit: TypeAlias = tuple[int, int, str]
"""The start and end of a stretch of text, and what replaces it."""

_SUMMARIES = {"mean", "sd", "median", "min", "max"}


def current_text(text: str) -> str:
    statements = parse_model(text)
    for start, end, new in sorted([*_bracketed_ors(statements, text), *_idle_indices(statements)], reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _bracketed_ors(statements: Sequence[Statement], text: str) -> Iterator[_Edit]:
    """A bare | on the left of ~ was a logical or, and not a condition on the rows."""
    for statement in statements:
        if statement.condition is not None:
            end = len(text[: text.index("~", statement.condition.span.end)].rstrip())
            yield statement.span.start, statement.span.start, "("
            yield end, end, ")"


def _idle_indices(statements: Sequence[Statement]) -> Iterator[_Edit]:
    """``xbar[g] = mean(x)`` was the mean of all rows, for every label. It is the same without the index."""
    idle = set(map(_idly_indexed, statements))
    for expression in (each for statement in statements for each in statement.expressions):
        for part in parts_of(expression):
            if isinstance(part, Index) and isinstance(part.base, Name) and part.base.name in idle:
                yield part.base.span.end, part.span.end, ""


def _idly_indexed(statement: Statement) -> str | None:
    left = statement.left
    if not (isinstance(left, Index) and isinstance(left.base, Name)):
        return None
    calls = {part.function.name for part in parts_of(statement.right) if isinstance(part, Call)}
    keys = {key.name for key in left.keys if isinstance(key, Name)}
    is_idle = keys and keys.isdisjoint(name.name for name in names_in(statement.right)) and calls & _SUMMARIES
    return left.base.name if is_idle and family_of(statement.right) is None else None
