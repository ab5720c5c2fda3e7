"""The grammar's parse tables, which Lark builds ahead, because that takes as long as ten fits.

They are plain names and numbers, so they serve every release of Lark.
After changing the grammar, run ``python -m quappy.syntax.tables``.
"""

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Any

from lark import Lark
from lark.grammar import NonTerminal
from lark.parsers.lalr_analysis import IntParseTable, Reduce, Shift
from lark.parsers.lalr_parser_state import ParseConf

GRAMMAR = Path(__file__).parents[2] / "grammar" / "quappy.lark"
_STORED = Path(__file__).with_suffix(".json")
_STARTS = ["model", "expression"]


@dataclass(eq=False)
class _Rule:
    """What Lark's parser reads of a rule."""

    origin: NonTerminal
    expansion: list[str]


@cache
def stored() -> Any:
    return json.loads(_STORED.read_bytes())


def configurations(builders: Mapping[str, Callable[[list[Any]], Any]]) -> dict[str, ParseConf[int]]:
    """For each start symbol, what Lark's parser runs on. `builders` has a function for each alias in the grammar."""
    tables = stored()
    callbacks: dict[Any, Any] = {
        _Rule(NonTerminal(origin), expansion): builders[alias] if alias else itemgetter(0)
        for origin, expansion, alias in tables["rules"]
    }
    rules = list(callbacks)
    states = {
        number: {symbol: (Shift, state) for symbol, state in shifts.items()}
        for number, (shifts, _) in enumerate(tables["states"])
    }
    for number, (_, reductions) in enumerate(tables["states"]):
        for rule, lookaheads in reductions:
            states[number] |= dict.fromkeys(lookaheads.split(), (Reduce, rules[rule]))
    table = IntParseTable(states, tables["starts"], tables["ends"])  # type: ignore[no-untyped-call]
    return {start: ParseConf(table, callbacks, start) for start in _STARTS}


def from_grammar() -> Lark:
    return Lark(GRAMMAR.read_text(encoding="utf-8"), parser="lalr", lexer="basic", start=_STARTS, keep_all_tokens=True)


def checksum() -> int:
    return zlib.crc32(GRAMMAR.read_text(encoding="utf-8").encode())


def _store() -> None:
    lark = from_grammar()
    table = lark.parse_interactive(start="model").parser_state.parse_conf.parse_table
    # The first to match wins, so the grammar gives a priority to any terminal that another could cut short.
    terminals = sorted(lark.terminals, key=lambda terminal: -terminal.priority)
    patterns = {terminal.name: terminal.pattern.to_regexp() for terminal in terminals}
    tables = {
        "grammar": checksum(),
        "ignored": [patterns.pop(name) for name in lark.ignore_tokens],
        "terminals": patterns,
        "rules": [[rule.origin.name, [part.name for part in rule.expansion], rule.alias] for rule in lark.rules],
        "states": [_plain(table.states[number], lark.rules) for number in range(len(table.states))],
        "starts": table.start_states,
        "ends": table.end_states,
    }
    _STORED.write_text(json.dumps(tables, separators=(",", ":")) + "\n", encoding="ascii")


def _plain(actions: Mapping[str, Any], rules: list[Any]) -> list[Any]:
    """A state's shifts by symbol, and its reductions, each with its lookaheads."""
    shifts = {}
    lookaheads: dict[int, list[str]] = {}
    for symbol, (action, target) in actions.items():
        if action is Shift:
            shifts[symbol] = target
        else:
            lookaheads.setdefault(rules.index(target), []).append(symbol)
    return [shifts, [[rule, " ".join(symbols)] for rule, symbols in lookaheads.items()]]


if __name__ == "__main__":
    _store()
