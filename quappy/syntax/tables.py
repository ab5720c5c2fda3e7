"""Lark's parse tables, built ahead, because building them takes as long as thirty fits.

They are used only with the grammar and the release of Lark that made them. Otherwise Lark builds its own.
After changing either, run ``python -m quappy.syntax.tables``.
"""

import json
import zlib
from pathlib import Path
from typing import Any

import lark
from lark.grammar import Rule
from lark.lexer import TerminalDef

_HERE = Path(__file__).parent
_STORED = _HERE / "tables.json"


def load_parser(transformer: Any) -> lark.Lark:
    grammar = _grammar()
    stored = json.loads(_STORED.read_bytes(), object_hook=_numbered)
    if stored["origin"] != _origin(grammar):
        return _built(grammar, transformer)
    parser: lark.Lark = lark.Lark._load_from_dict(*stored["tables"], transformer=transformer)  # type: ignore[no-untyped-call]
    return parser


def _numbered(table: dict[str, Any]) -> dict[Any, Any]:
    """JSON's keys are text, and Lark numbers its states."""
    return dict(zip(map(int, table), table.values(), strict=True)) if next(iter(table), "").isdecimal() else table


def _grammar() -> str:
    packaged = _HERE / "quappy.lark"
    return (packaged if packaged.exists() else _HERE.parents[1] / "grammar" / "quappy.lark").read_text(encoding="utf-8")


def _origin(grammar: str) -> dict[str, Any]:
    return {"lark": lark.__version__, "grammar": zlib.crc32(grammar.encode())}


def _built(grammar: str, transformer: Any = None) -> lark.Lark:
    return lark.Lark(grammar, parser="lalr", lexer="basic", start=["model", "expression"], transformer=transformer)


def _store() -> None:
    grammar = _grammar()
    stored = {"origin": _origin(grammar), "tables": _built(grammar).memo_serialize([TerminalDef, Rule])}
    _STORED.write_text(json.dumps(stored, separators=(",", ":")) + "\n", encoding="ascii")


if __name__ == "__main__":
    _store()
