"""Syntax errors, in the words of someone who knows what was probably meant."""

import re
import unicodedata

from lark import Token

from quappy.errors import ModelError, Span
from quappy.syntax.layout import span_of

_VALUE_ENDS = ("NUMBER", "NAME", "QUOTED_NAME", "STRING", "CLOSE", "CLOSE_INDEX")
_VALUE_STARTS = ("NUMBER", "NAME", "QUOTED_NAME", "STRING", "OPEN")
_STATEMENT_ENDS = ("_NEWLINE", "_SEMICOLON", "_COMMA")
_STATEMENT_FORMS = "A statement is 'name ~ distribution(...)' or 'name = expression', one to a line."
_UNCLOSED_QUOTE = "A quote must be closed on the same line."

_CHARACTER_REMEDIES = {
    "$": "Name the column alone: write x for d$x, and pass the data to quap.",
    ":": "Write an interaction as a product, b*x*z, and a prior for all elements as b ~ normal(0, 1).",
    "%": "The only R operator of this kind is %*%. For x %in% c(1, 2), write x == 1 | x == 2.",
    "{": "Blocks of R code are not part of the language. Write one statement to a line, and group with ( ).",
    "\\": "A statement runs on by itself after an operator or inside brackets, so no backslash is needed.",
    **dict.fromkeys("\"'`“”‘’", _UNCLOSED_QUOTE),
}


def stray_character(source: str, position: int) -> ModelError:
    character = source[position]
    shown = repr(character) if character.isascii() else f"{character!r} ({unicodedata.name(character, 'unnamed')})"
    remedy = _CHARACTER_REMEDIES.get(
        character, "Remove it. If it is part of a column's name, put the name in `backticks`."
    )
    return ModelError(f"The character {shown} cannot stand here.", Span(source, position, position + 1), remedy)


def stray_token(source: str, before: list[Token], token: Token | None) -> ModelError:
    """Explain why `token`, or the end of the text if it is None, cannot follow those `before` it."""
    last = before[-1] if before else None
    depth = sum((other in ("(", "[")) - (other in (")", "]")) for other in before)
    if last is not None and (token is None or (token.type in _STATEMENT_ENDS and not depth)):
        if last.type in _VALUE_ENDS:
            comma = re.fullmatch(r"[^\n]*\d,\d+", source[: span_of(source, last).end][-80:])
            remedy = "Write decimals with a point: 0.5, not 0,5." if comma else _STATEMENT_FORMS
            return ModelError("This statement has no '~' or '='.", span_of(source, last), remedy)
        return ModelError(f"The statement ends after '{last}'.", span_of(source, last), "Complete it, or remove that.")
    assert token is not None
    span = span_of(source, token)
    if token.type == "ARROW" and last == "<":
        return ModelError("R's '<<-' is not part of the language.", span, "Write 'name = expression'.")
    if token.type == "ARROW" and last is not None and last.type in _VALUE_ENDS:
        return ModelError(f"'{token}' cannot assign here.", span, "To compare with a negative number, write x < -1.")
    if last is not None and last.type in _VALUE_ENDS:
        if token.type in _VALUE_STARTS:
            return ModelError(
                f"Something is missing between '{last}' and '{token}'.",
                span,
                "Write * to multiply and a comma between arguments. A column name with spaces goes in `backticks`.",
            )
        if token.type in ("TILDE", "EQUALS"):
            return ModelError(
                f"This statement already has its '~' or '=', so '{token}' is one too many.",
                span,
                "Start a new line for each statement, and compare with ==.",
            )
        if token.type == "COMPARE":
            return ModelError("Comparisons cannot be chained.", span, "Join them with &, as in 0 < x & x < 1.")
    return ModelError(f"'{token}' cannot stand here: a name or a number is missing.", span, _STATEMENT_FORMS)
