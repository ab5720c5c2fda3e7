"""Run the grammar over model text."""

from functools import cache
from typing import Any

from lark import UnexpectedToken
from lark.parsers.lalr_parser_state import ParseConf, ParserState

from quappy import limits
from quappy.errors import ModelError, Span
from quappy.syntax import builders
from quappy.syntax.diagnosis import stray_token
from quappy.syntax.lexer import tokens_in
from quappy.syntax.postlexer import check_brackets, lay_out
from quappy.syntax.tables import configurations
from quappy.syntax.tokens import Token, token_of
from quappy.syntax.tree import Expression, Statement

_ONLY_IN_MODELS = ("TILDE", "EQUALS", "NEWLINE", "SEMICOLON", "COMMA")
_END = token_of("$END", Span("", 0, 0))


def parse_model(text: str) -> list[Statement]:
    statements: list[Statement] = _parse(text, "model")
    if not statements:
        raise ModelError("The model has no statements.", remedy="Start with a likelihood: y ~ normal(mu, sigma).")
    return statements


def parse_expression(text: str) -> Expression:
    expression: Expression = _parse(text, "expression")
    return expression


def _parse(text: str, start: str) -> Any:
    if not isinstance(text, str):
        raise ModelError(f"The {start} must be text, not a {type(text).__name__}.", remedy="Pass it as one string.")
    if len(text) > limits.TEXT_CHARACTERS:
        raise ModelError(
            f"The text has {len(text):,} characters, and the limit is {limits.TEXT_CHARACTERS:,}.",
            remedy="Write many predictors as a matrix product, X @ w, and many groups as an index, a[g].",
        )
    parser: Any = ParserState(_configurations()[start], None)  # type: ignore[arg-type]
    tokens = tokens_in(text)
    fed: list[Token] = []
    try:
        for token in lay_out(tokens):
            parser.feed_token(token)
            fed.append(token)
        return parser.feed_token(_END, is_end=True)
    except UnexpectedToken as error:
        check_brackets(tokens)
        raise _syntax_error(text, start, fed, error.token) from None


def _syntax_error(text: str, start: str, before: list[Token], token: Token) -> ModelError:
    if not before and token is _END:
        return ModelError("The expression is empty.", remedy="Name a parameter, or write a formula.")
    if start == "expression" and token.type in _ONLY_IN_MODELS:
        return ModelError(
            "This must be one expression, not a statement or a list.",
            token.span,
            'Write a formula of parameters, as in a["f"] - a["m"].',
        )
    return stray_token(text, before, None if token is _END else token)


@cache
def _configurations() -> dict[str, ParseConf[int]]:
    return configurations(vars(builders))
