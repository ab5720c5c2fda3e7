import json

import lark
import pytest

from quappy.syntax import tables

TEXT = 'y | k == 1 ~ normal(a["x", g] - 2^-b * (X @ w), sd = !z); c(a, b) ~ flat()'


def test_the_stored_tables_are_those_of_the_grammar():
    origin = json.loads(tables._STORED.read_bytes())["origin"]
    assert origin["grammar"] == tables._origin(tables._grammar())["grammar"], "Run python -m quappy.syntax.tables."


@pytest.mark.parametrize("release", [lark.__version__, "another"])
def test_stored_and_built_tables_parse_alike(monkeypatch, release):
    monkeypatch.setattr(lark, "__version__", release)
    parser = tables.load_parser(None)
    assert parser.parse(TEXT, "model") == tables._built(tables._grammar()).parse(TEXT, "model")
    assert release != "another" or parser.source_path != "<deserialized>"
