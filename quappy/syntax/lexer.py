"""Cut text into the grammar's terminals. Lark's own lexer gives the same tokens, in three times as long."""

import re
from functools import cache

from quappy.errors import Span
from quappy.syntax.diagnosis import stray_character
from quappy.syntax.tables import stored
from quappy.syntax.tokens import Token, token_of

_STRAY = "stray"
# What PDFs, web pages and word processors put in place of ASCII. A token keeps the text as it was written.
_LOOKALIKES = {
    "~": "∼˜～",
    "-": "−–‐‑",
    "^": "ˆ",
    "*": "×·⋅∗",
    "/": "÷",
    "\n": "\u2028\u2029",
    " ": "\ufeff\u200b\u200c\u200d\u200e\u200f\u2060",
}
AS_ASCII = str.maketrans({lookalike: plain for plain, lookalikes in _LOOKALIKES.items() for lookalike in lookalikes})


def tokens_in(text: str) -> list[Token]:
    tokens = []
    for match in _pattern().finditer(text if text.isascii() else text.translate(AS_ASCII)):
        terminal = match.lastgroup
        if terminal == _STRAY:
            raise stray_character(text, match.start(terminal))
        if terminal is not None:
            tokens.append(token_of(terminal, Span(text, match.start(terminal), match.end())))
    return tokens


@cache
def _pattern() -> re.Pattern[str]:
    """What is to be ignored, and then a terminal, a character that starts none, or the end."""
    ignored = "|".join(stored()["ignored"])
    terminals = "|".join(f"(?P<{name}>{pattern})" for name, pattern in stored()["terminals"].items())
    return re.compile(rf"(?:{ignored})*(?:{terminals}|(?P<{_STRAY}>.)|\Z)")
