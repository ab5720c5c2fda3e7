"""Syntax errors, in the words of someone who knows what was probably meant."""

import re
import unicodedata
from itertools import takewhile

from quappy.errors import ModelError, Span
from quappy.syntax.tokens import Token

_VALUE_ENDS = ("NUMBER", "NAME", "QUOTED_NAME", "STRING", "CLOSE", "CLOSE_INDEX")
_VALUE_STARTS = ("NUMBER", "NAME", "QUOTED_NAME", "STRING", "OPEN")
_STATEMENT_ENDS = ("NEWLINE", "SEMICOLON", "COMMA")
_SIGNS = ("TILDE", "ARROW", "EQUALS")
_STATEMENT_FORMS = "A statement is 'name ~ distribution(...)' or 'name = expression', one to a line."
_MISPLACED_SIGNS = {
    "ARROW": "To compare with a negative number, write x < -1.",
    "EQUALS": "To compare, write ==.",
    "TILDE": "Close the brackets before it, and give each statement a line of its own.",
}
_WORD_REMEDIES = {
    "and": "Write & for and.",
    "or": "Write | for or.",
    "not": "Write ! for not.",
    "if": "Write ifelse(condition, yes, no).",
    "in": "For x in [1, 2], write x == 1 | x == 2.",
}
_UNCLOSED_QUOTE = "A quote must be closed on the same line."

_CHARACTER_REMEDIES = {
    "$": "Name the column alone: write x for d$x, and pass the data to quap. "
    "If the $ is part of a column's name, put the name in `backticks`.",
    "%": "The only R operator of this kind is %*%. For x %in% c(1, 2), write x == 1 | x == 2.",
    "{": "Blocks of R code are not part of the language. Write one statement to a line, and group with ( ).",
    "\\": "A statement runs on by itself after an operator or inside brackets, so no backslash is needed.",
    **dict.fromkeys("\"'`“”‘’", _UNCLOSED_QUOTE),
}


def stray_character(source: str, position: int) -> ModelError:
    character, span = source[position], Span(source, position, position + 1)
    if _is_in_loop(source, position):
        return _no_loops(span)
    shown = f"'{character}'" if character.isprintable() and character != "'" else repr(character)
    if not character.isascii():
        shown += f" ({unicodedata.name(character, 'unnamed')})"
    remedy = _CHARACTER_REMEDIES.get(
        character, "Remove it. If it is part of a column's name, put the name in `backticks`."
    )
    return ModelError(f"The character {shown} cannot stand here.", span, remedy)


def _is_in_loop(source: str, position: int) -> bool:
    return bool(re.search(r"\bfor *\([^\n]*$", source[max(position - 80, 0) : position]))


def _no_loops(span: Span) -> ModelError:
    return ModelError("The language has no loops.", span, "A statement applies to every row: write mu = a + b*x.")


def stray_token(source: str, before: list[Token], token: Token | None) -> ModelError:
    """Explain why `token`, or the end of the text if it is None, cannot follow those `before` it."""
    statement: list[Token] = []
    depth = 0
    for other in before:
        depth += (other in ("(", "[")) - (other in (")", "]"))
        if other.type in _STATEMENT_ENDS and not depth:
            statement = []
        else:
            statement.append(other)
    if token is None or (token.type in _STATEMENT_ENDS and not depth):
        return _unfinished(source, statement, token)
    span = token.span
    if _is_in_loop(source, span.start):
        return _no_loops(span)
    if token.type == "TILDE" and ["terms", "("] in (statement[-2:], statement[-3:-1]):
        return ModelError("terms takes only the right side of a formula.", span, "Write terms(x + job) @ w.")
    if statement and statement[-1].type in _VALUE_ENDS:
        return _after_value(statement, token, is_in_brackets=depth > 0)
    if token == ":" and statement[-1:] == [">"]:
        return ModelError(
            "A declaration takes no bounds.",
            statement[0].span.through(span),
            "Bounds come from the prior, as in truncated(normal(0, 1), lower = 0).",
        )
    if token == "[" and statement[-1:] == ["["]:
        return ModelError("An index has single brackets.", span, "For a[[1]], write a[1], with no type before it.")
    if token == "=" and statement == ["target", "+"]:
        return ModelError("Stan's target += is not part of the language.", span, "Write y ~ custom(log_density).")
    if token == ">" and not statement:
        return ModelError("This is R's prompt.", span, "Remove the '>' or '+' at the start of each line.")
    remedy = "A comment starts with #." if token == "/" and statement[-1:] == ["/"] else "Put one before it."
    return ModelError(f"A name or a number is missing before '{token}'.", span, remedy)


def _unfinished(source: str, statement: list[Token], end: Token | None) -> ModelError:
    last = statement[-1].span
    if statement[-1].type not in _VALUE_ENDS:
        return ModelError(f"The statement ends after '{last.text}'.", last, "Complete it, or remove that.")
    whole, remedy = statement[0].span.through(last), _STATEMENT_FORMS
    if re.fullmatch(r"\d,\d", source[max(whole.start - 2, 0) : whole.start + 1]):
        remedy = "Write decimals with a point: 0.5, not 0,5."
    elif "==" in statement:
        remedy = "'==' compares. To define a name, write one '='."
    elif end == "," and len(statement) == 1:
        remedy = "To give several names one prior, write c(a, b) ~ normal(0, 1)."
    return ModelError("This statement has no '~' or '='.", whole, remedy)


def _after_value(statement: list[Token], token: Token, *, is_in_brackets: bool) -> ModelError:
    span, last = token.span, statement[-1]
    if token.type == "COMPARE":
        return ModelError("Comparisons cannot be chained.", span, "Join them with &, as in 0 < x & x < 1.")
    if token.type in _SIGNS and is_in_brackets:
        return ModelError(f"'{token}' cannot stand inside brackets.", span, _MISPLACED_SIGNS[token.type])
    if token.type in _SIGNS:
        left = list(takewhile(lambda other: other.type not in _SIGNS, statement))
        sign = [*statement, token][len(left)]
        if token.type == "TILDE" and sign.type != "TILDE" and "|" in left:
            return ModelError(f"'{sign}' cannot stand in a condition.", sign.span, _MISPLACED_SIGNS[sign.type])
        runs_on = "\n" in statement[0].span.through(span).text
        return ModelError(
            f"This statement already has its '~' or '=', so '{token}' is one too many.",
            span,
            "A line that ends with an operator runs on into the next. Look for a stray one on the line above."
            if runs_on
            else "Start a new line for each statement, and compare with ==.",
        )
    if token.type not in _VALUE_STARTS:
        remedy = "Separate arguments with commas, and write a list of values as c(a, b)."
        return ModelError(f"'{token}' cannot stand here.", span, remedy if is_in_brackets else _STATEMENT_FORMS)
    if word := next((word for word in (token, last) if word in _WORD_REMEDIES), None):
        return ModelError(f"The word '{word}' is not part of the language.", word.span, _WORD_REMEDIES[word])
    if token == "T" and last == ")" and any(other.type == "TILDE" for other in statement):
        return ModelError("Stan's T[...] is not part of the language.", span, "Write truncated(d, lower = 0).")
    if is_in_brackets:
        remedy = "Write a comma between arguments, and * to multiply."
    elif any(other.type in _SIGNS for other in statement):
        remedy = "Write * to multiply, and start a new line for each statement."
    else:
        remedy = _STATEMENT_FORMS
    if last.type == token.type == "NAME":
        remedy += " A column name with spaces goes in `backticks`."
    return ModelError(f"Something is missing between '{last}' and '{token}'.", span, remedy)
