"""One function for each alias in the grammar, from a rule's parts to its value.

Lark calls them as it reduces, so nothing recurses.
"""

from typing import Any

from quappy.errors import ModelError
from quappy.syntax.left_side import split_at_bar, statement_of
from quappy.syntax.lexer import AS_ASCII
from quappy.syntax.tokens import Token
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
_DENSITY_SUFFIXES = ("_lpdf", "_lpmf", "_lcdf", "_lccdf")
_LONGEST_INTEGER = 40  # Digits. A 128-bit id has 39.
_INDEX_FORMS = 'Write a[g], a[1] or a["label"].'


def first(parts: list[Any]) -> list[Any]:
    return parts


def more(parts: list[Any]) -> Any:
    items, _, *new = parts
    items += new
    return items


def statement(parts: list[Any]) -> Statement:
    left, sign, right = parts
    return statement_of(left, right, tilde=sign.type == "TILDE")


def number(parts: list[Token]) -> Number:
    text = parts[0].removesuffix("L")
    text = text if text.isascii() else text.translate(AS_ASCII)
    is_whole = text.isdecimal() and len(text) <= _LONGEST_INTEGER
    return Number(parts[0].span, float(text), int(text) if is_whole else None)


def string(parts: list[Token]) -> String:
    return String(parts[0].span, parts[0][1:-1])


def name(parts: list[Token]) -> Name:
    return Name(parts[0].span, str(parts[0]))


def quoted_name(parts: list[Token]) -> Name:
    return Name(parts[0].span, parts[0][1:-1])


def group(parts: list[Any]) -> Any:
    opening, inner, closing = parts
    if not isinstance(inner, Name):
        inner.span = opening.span.through(closing.span)
    if isinstance(inner, Chain):
        inner.is_bracketed = True
    return inner


def unary(parts: list[Any]) -> Unary:
    sign, operand = parts
    return Unary(sign.span.through(operand.span), _operator(sign), operand)


def binary(parts: list[Any]) -> Chain:
    left, sign, right = parts
    return Chain(left.span.through(right.span), [left, right], [_operator(sign)])


def longer(parts: list[Any]) -> Any:
    chain, sign, operand = parts
    chain.span = chain.span.through(operand.span)
    chain.operands.append(operand)
    chain.operators.append(_operator(sign))
    return chain


def keyword(parts: list[Any]) -> tuple[Name, Expression]:
    return name(parts), parts[2]


def call(parts: list[Any]) -> Call:
    function = name(parts)
    positional, keywords = _split(parts[2] if len(parts) > 3 else [])
    if positional and function.name.endswith(_DENSITY_SUFFIXES):
        # Stan's normal_lpdf(y | mu, sigma) has three arguments.
        positional[:1] = [part for part in split_at_bar(positional[0]) if part is not None]
    return Call(function.span.through(parts[-1].span), function, positional, keywords)


def blank(parts: list[Any]) -> None:
    return None


def index(parts: list[Any]) -> Index:
    base, opening, written, closing = parts
    brackets = opening.span.through(closing.span)
    if written == [None]:
        raise ModelError("This index is empty.", brackets, _INDEX_FORMS)
    keys, keywords = _split([key or Blank(brackets) for key in written])
    if keywords:
        raise ModelError("An index takes no keywords.", keywords[0][0].span, _INDEX_FORMS)
    return Index(base.span.through(brackets), base, keys)


def _operator(token: Token) -> str:
    return _SPELLINGS.get(token.type) or _COMPARISONS.get(token, str(token))


def _split(arguments: list[Any]) -> tuple[list[Expression], list[tuple[Name, Expression]]]:
    positional: list[Any] = []
    keywords: list[Any] = []
    for argument in arguments:
        (keywords if isinstance(argument, tuple) else positional).append(argument)
    return positional, keywords
