"""The post-lexer: brackets, R's ``alist(...)`` wrapper, and where a statement ends."""

from collections.abc import Iterator
from itertools import accumulate, islice, pairwise

from quappy import limits
from quappy.errors import ModelError, Span
from quappy.syntax.tokens import Token, token_of

_CLOSERS = {"OPEN": "CLOSE", "OPEN_INDEX": "CLOSE_INDEX"}
_OPERATORS = frozenset(
    ["PLUS", "MINUS", "TIMES", "DIVIDE", "MATMUL", "POWER", "AND", "OR", "COMPARE", "TILDE", "ARROW", "EQUALS"]
)


def lay_out(tokens: list[Token]) -> Iterator[Token]:
    """The tokens that the parser should see."""
    opened: list[Token] = []
    previous = ""
    line_break = None
    tokens = _unwrap(tokens)
    for token in _with_outcomes(tokens) if "custom" in tokens else tokens:
        kind = token.type
        if kind == "NEWLINE":
            line_break = None if opened or previous in _OPERATORS else token
            continue
        if line_break is not None and kind not in _OPERATORS:
            yield line_break
        previous = kind
        line_break = None
        if kind in _CLOSERS:
            opened.append(token)
            if len(opened) > limits.NESTING:
                raise too_deep(token.span)
        elif kind in ("CLOSE", "CLOSE_INDEX"):
            if not opened:
                raise ModelError(f"This '{token}' closes nothing.", token.span, "Remove it.")
            if _CLOSERS[opened[-1].type] != kind:
                raise _unclosed(opened[-1])
            opened.pop()
        yield token
    if opened:
        raise _unclosed(opened[0])


def check_brackets(tokens: list[Token]) -> None:
    """Raise the first fault of layout. An unclosed bracket explains the syntax errors after it."""
    for _ in lay_out(tokens):
        pass


def too_deep(span: Span) -> ModelError:
    return ModelError(
        f"This expression is nested more than {limits.NESTING} levels deep.", span, "Split it into definitions."
    )


def _unclosed(bracket: Token) -> ModelError:
    closer = ")" if bracket == "(" else "]"
    return ModelError(f"This '{bracket}' is never closed.", bracket.span, f"Add the missing '{closer}'.")


def _with_outcomes(tokens: list[Token]) -> list[Token]:
    """Inside ``custom(...)``, ulam's ``!Y`` is one name. Anywhere else it is "not Y"."""
    joined = tokens[:1]
    depth = 0
    for previous, token in pairwise(tokens):
        if depth or (previous == "custom" and token == "("):
            depth += (token == "(") - (token == ")")
        if depth and previous == "!" and token == "Y" and token.span.start == previous.span.end:
            joined[-1] = token_of("NAME", previous.span.through(token.span))
        else:
            joined.append(token)
    return joined


def _unwrap(tokens: list[Token]) -> list[Token]:
    """Strip ``alist( ... )``, and a ``name <-`` before it."""
    solid = list(islice((at for at, token in enumerate(tokens) if token.type not in ("NEWLINE", "SEMICOLON")), 4))
    assigned = len(solid) > 2 and tokens[solid[1]].type in ("ARROW", "EQUALS")
    for name, bracket in pairwise(solid[2:4] if assigned else solid[:2]):
        if tokens[name] in ("quap", "map", "ulam", "map2stan") and tokens[bracket] == "(":
            raise ModelError(
                f"The R call '{tokens[name]}(...)' is not part of the model.",
                tokens[name].span,
                'Pass the alist(...) alone as the text, and the data beside it: qp.quap("alist(...)", data).',
            )
        if tokens[name] in ("alist", "list") and tokens[bracket] == "(":
            return _inside(tokens[bracket:])
    return tokens


def _inside(tokens: list[Token]) -> list[Token]:
    """What the first token's bracket encloses, which must be all that there is."""
    depths = accumulate((token.type == "OPEN") - (token.type == "CLOSE") for token in tokens)
    end = next((position for position, depth in enumerate(depths) if not depth), None)
    if end is None:
        raise _unclosed(_first_left_open(tokens))
    for extra in tokens[end + 1 :]:
        if extra.type not in ("NEWLINE", "SEMICOLON", "COMMA"):
            raise ModelError(
                "There is more text after the end of the alist(...).",
                extra.span,
                "Data and start values are arguments of quap. If this belongs to the model, look for a stray ')'.",
            )
    return tokens[1:end]


def _first_left_open(tokens: list[Token]) -> Token:
    """A '~' or '<-' belongs in the alist's own bracket, so any other that is open there was not closed in time."""
    opened = []
    for token in tokens:
        if token.type == "OPEN":
            opened.append(token)
        elif token.type == "CLOSE":
            opened.pop()
        elif token.type in ("TILDE", "ARROW") and len(opened) > 1:
            break
    return opened[-1]
