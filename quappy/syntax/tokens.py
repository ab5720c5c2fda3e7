"""The pieces that model text is cut into."""

from quappy.errors import Span


class Token(str):
    """Lark's parser reads only its `type`. Lark's own token takes four times as long to make."""

    __slots__ = ("span", "type")
    span: Span
    type: str
    """The name of a terminal of the grammar."""


def token_of(terminal: str, span: Span) -> Token:
    token = Token(span.source[span.start : span.end])
    token.type = terminal
    token.span = span
    return token
