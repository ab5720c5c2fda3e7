"""The post-lexer: brackets, R's ``alist(...)`` wrapper, and where a statement ends."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from lark import Token

from quappy import limits
from quappy.errors import ModelError, Span
from quappy.syntax.tree import OUTCOME

_CLOSERS = {"OPEN": "CLOSE", "OPEN_INDEX": "CLOSE_INDEX"}
_OPERATORS = frozenset(
    ["PLUS", "MINUS", "TIMES", "DIVIDE", "MATMUL", "POWER", "AND", "OR", "COMPARE", "TILDE", "ARROW", "EQUALS"]
)


def span_of(source: str, token: Token) -> Span:
    start = token.start_pos or 0
    return Span(source, start, start + len(token))


def lay_out(source: str, tokens: list[Token]) -> Iterator[Token]:
    """The tokens that the parser should see."""
    opened: list[Token] = []
    previous, line_break = "", None
    tokens = _unwrap(source, tokens)
    for token in _with_outcomes(tokens) if "custom" in source else tokens:
        kind = token.type
        if kind == "_NEWLINE":
            line_break = None if opened or previous in _OPERATORS else token
            continue
        if line_break is not None and kind not in _OPERATORS:
            yield line_break
        previous, line_break = kind, None
        if kind in _CLOSERS:
            opened.append(token)
            if len(opened) > limits.NESTING:
                raise too_deep(span_of(source, token))
        elif kind in ("CLOSE", "CLOSE_INDEX"):
            if not opened:
                raise ModelError(f"This '{token}' closes nothing.", span_of(source, token), "Remove it.")
            if _CLOSERS[opened[-1].type] != kind:
                raise _unclosed(source, opened[-1])
            opened.pop()
        yield token
    if opened:
        raise _unclosed(source, opened[0])


def check_brackets(source: str, tokens: list[Token]) -> None:
    """Raise the first fault of layout. An unclosed bracket explains the syntax errors after it."""
    for _ in lay_out(source, tokens):
        pass


def too_deep(span: Span) -> ModelError:
    return ModelError(
        f"This expression is nested more than {limits.NESTING} levels deep.", span, "Split it into definitions."
    )


def _unclosed(source: str, bracket: Token) -> ModelError:
    closer = ")" if bracket == "(" else "]"
    return ModelError(f"This '{bracket}' is never closed.", span_of(source, bracket), f"Add the missing '{closer}'.")


def _with_outcomes(tokens: list[Token]) -> list[Token]:
    """Inside ``custom(...)``, ulam's ``!Y`` is one name. Anywhere else it is "not Y"."""
    joined = tokens[:1]
    depth = 0
    for previous, token in pairwise(tokens):
        if depth or (previous == "custom" and token == "("):
            depth += (token == "(") - (token == ")")
        if depth and previous == "!" and token == "Y" and token.start_pos == (previous.start_pos or 0) + 1:
            joined[-1] = Token.new_borrow_pos("NAME", OUTCOME, previous)
        else:
            joined.append(token)
    return joined


def _unwrap(source: str, tokens: list[Token]) -> list[Token]:
    """Strip ``alist( ... )``, and a ``name <-`` before it."""
    solid = [position for position, token in enumerate(tokens) if token.type not in ("_NEWLINE", "_SEMICOLON")]
    assigned = len(solid) > 2 and tokens[solid[1]].type in ("ARROW", "EQUALS")
    for name, bracket in pairwise(solid[2:4] if assigned else solid[:2]):
        if tokens[name] in ("quap", "map", "ulam", "map2stan") and tokens[bracket] == "(":
            raise ModelError(
                f"The R call '{tokens[name]}(...)' is not part of the model.",
                span_of(source, tokens[name]),
                'Pass the alist(...) alone as the text, and the data beside it: qp.quap("alist(...)", data).',
            )
        if tokens[name] in ("alist", "list") and tokens[bracket] == "(":
            return _inside(source, tokens[bracket:])
    return tokens


def _inside(source: str, tokens: list[Token]) -> list[Token]:
    """What the first token's bracket encloses, which must be all that there is."""
    depths = accumulate((token.type == "OPEN") - (token.type == "CLOSE") for token in tokens)
    end = next((position for position, depth in enumerate(depths) if not depth), None)
    if end is None:
        raise _unclosed(source, _first_left_open(tokens))
    for extra in tokens[end + 1 :]:
        if extra.type not in ("_NEWLINE", "_SEMICOLON", "_COMMA"):
            raise ModelError(
                "There is more text after the end of the alist(...).",
                span_of(source, extra),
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
