"""Run the grammar over model text."""

from contextvars import ContextVar
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedToken

from quappy import limits
from quappy.errors import ModelError, Span
from quappy.syntax.diagnosis import stray_token
from quappy.syntax.left_side import split_at_bar, statement_of
from quappy.syntax.lexer import Lexer
from quappy.syntax.postlexer import check_brackets, lay_out, span_of
from quappy.syntax.tables import load_parser
from quappy.syntax.tree import Blank, Call, Chain, Expression, Index, Name, Number, Statement, String, Unary

_SPELLINGS = {
    "PLUS": "+",
    "MINUS": "-",
    "TIMES": "*",
    "DIVIDE": "/",
    "MATMUL": "@",
    "POWER": "^",
    "AND": "&",
    "OR": "|",
    "NOT": "!",
}
_COMPARISONS = {"≤": "<=", "≥": ">=", "≠": "!="}
_ONLY_IN_MODELS = ("TILDE", "EQUALS", "_NEWLINE", "_SEMICOLON", "_COMMA")
_DENSITY_SUFFIXES = ("_lpdf", "_lpmf", "_lcdf", "_lccdf")
_LONGEST_INTEGER = 40  # Digits. A 128-bit id has 39.
_ASCII_NUMBER = str.maketrans("−–", "--", "L")

# One parser serves every thread, so the text being parsed cannot live on it.
_source: ContextVar[str] = ContextVar("source")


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
    _source.set(text)
    parser = _parser().parse_interactive(start=start)
    tokens = _lexer().tokens(text)
    fed: list[Token] = []
    try:
        for token in lay_out(text, tokens):
            parser.parser_state.feed_token(token)
            fed.append(token)
        return parser.feed_eof()  # type: ignore[no-untyped-call]
    except UnexpectedToken as error:
        check_brackets(text, tokens)
        if not fed and error.token.type == "$END":
            raise ModelError("The expression is empty.", remedy="Name a parameter, or write a formula.") from None
        if start == "expression" and error.token.type in _ONLY_IN_MODELS:
            raise ModelError(
                "This must be one expression, not a statement or a list.",
                _span(error.token),
                'Write a formula of parameters, as in a["f"] - a["m"].',
            ) from None
        raise stray_token(text, fed, None if error.token.type == "$END" else error.token) from None


@cache
def _parser() -> Lark:
    return load_parser(_Builder())


@cache
def _lexer() -> Lexer:
    return Lexer(_parser())


def _span(token: Token) -> Span:
    return span_of(_source.get(), token)


def _operator(token: Token) -> str:
    return _SPELLINGS.get(token.type) or _COMPARISONS.get(token, str(token))


def _split(arguments: list[Any]) -> tuple[list[Expression], list[tuple[Name, Expression]]]:
    return [a for a in arguments if not isinstance(a, tuple)], [a for a in arguments if isinstance(a, tuple)]


class _Builder(Transformer[Token, Any]):
    """One method for each rule of the grammar. Lark calls them as it reduces, so nothing recurses."""

    def model(self, statements: list[Statement]) -> list[Statement]:
        return statements

    def statement(self, parts: list[Any]) -> Statement:
        left, sign, right = parts
        return statement_of(left, right, tilde=sign.type == "TILDE")

    def number(self, parts: list[Token]) -> Number:
        text = parts[0].translate(_ASCII_NUMBER)
        is_whole = text.isdecimal() and len(text) <= _LONGEST_INTEGER
        return Number(_span(parts[0]), float(text), int(text) if is_whole else None)

    def string(self, parts: list[Token]) -> String:
        return String(_span(parts[0]), parts[0][1:-1])

    def name(self, parts: list[Token]) -> Name:
        return Name(_span(parts[0]), parts[0].value)

    def quoted_name(self, parts: list[Token]) -> Name:
        return Name(_span(parts[0]), parts[0][1:-1])

    def group(self, parts: list[Any]) -> Expression:
        opening, inner, closing = parts
        if not isinstance(inner, Name):
            inner.span = _span(opening).through(_span(closing))
        if isinstance(inner, Chain):
            inner.is_bracketed = True
        return inner  # type: ignore[no-any-return]

    def unary(self, parts: list[Any]) -> Unary:
        sign, operand = parts
        return Unary(_span(sign).through(operand.span), _operator(sign), operand)

    def chain(self, parts: list[Any]) -> Chain:
        return Chain(parts[0].span.through(parts[-1].span), parts[::2], [_operator(sign) for sign in parts[1::2]])

    binary = chain

    def keyword(self, parts: list[Any]) -> tuple[Name, Expression]:
        return self.name(parts), parts[2]

    def call(self, parts: list[Any]) -> Call:
        function = self.name(parts)
        positional, keywords = _split(parts[2:-1])
        if positional and function.name.endswith(_DENSITY_SUFFIXES):
            # Stan's normal_lpdf(y | mu, sigma) has three arguments.
            positional[:1] = [part for part in split_at_bar(positional[0]) if part is not None]
        return Call(function.span.through(_span(parts[-1])), function, positional, keywords)

    def blank(self, parts: list[Any]) -> None:
        return None

    def index(self, parts: list[Any]) -> Index:
        brackets = _span(parts[1]).through(_span(parts[-1]))
        if parts[2:-1] == [None]:
            raise ModelError("This index is empty.", brackets, 'Write a[g], a[1] or a["label"].')
        keys, keywords = _split([key or Blank(brackets) for key in parts[2:-1]])
        if keywords:
            raise ModelError("An index takes no keywords.", keywords[0][0].span, 'Write a[g], a[1] or a["label"].')
        return Index(parts[0].span.through(brackets), parts[0], keys)
