"""Cut text into the grammar's terminals. Lark's own lexer gives the same tokens, in three times as long."""

import re

from lark import Lark, Token

from quappy.syntax.diagnosis import stray_character


class Lexer:
    def __init__(self, parser: Lark) -> None:
        # The first to match wins, so the grammar gives a priority to any terminal that another could cut short.
        terminals = sorted(parser.terminals, key=lambda terminal: -terminal.priority)
        named = (f"(?P<{terminal.name}>{terminal.pattern.to_regexp()})" for terminal in terminals)
        self._pattern = re.compile("|".join([*named, "(?s:.)"]))
        self._ignored = frozenset(parser.lexer_conf.ignore)

    def tokens(self, text: str) -> list[Token]:
        tokens = []
        for match in self._pattern.finditer(text):
            kind = match.lastgroup
            if kind is None:
                raise stray_character(text, match.start())
            if kind not in self._ignored:
                tokens.append(Token(kind, match[0], match.start()))
        return tokens
