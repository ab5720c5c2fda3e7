import random

import pytest
from lark import UnexpectedCharacters

from quappy.errors import ModelError
from quappy.syntax.lexer import AS_ASCII, tokens_in
from quappy.syntax.tables import from_grammar

PIECES = [*"abeL_019.~<>=!-−+*^ˆ/@%&|:()[],;#`'\"“” \t\r\n←≤$\u200b\u0301", "%*%", "<-", "1e-", "**"]


def test_the_tokens_are_those_of_larks_own_lexer():
    parser = from_grammar()
    rng = random.Random(0)
    for _ in range(3000):
        text = "".join(rng.choices(PIECES, k=rng.randint(1, 8)))
        state = parser.parse_interactive(text.translate(AS_ASCII), "model")
        try:
            expected = list(state.lexer_thread.lex(state.parser_state))
        except UnexpectedCharacters:
            with pytest.raises(ModelError):
                tokens_in(text)
            continue
        found = tokens_in(text)
        assert [(t.type, t.translate(AS_ASCII), t.span.start) for t in found] == [
            (t.type, t.value, t.start_pos) for t in expected
        ]
