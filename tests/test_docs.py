"""The pages are tested as they are read: each from top to bottom, in a namespace and a folder of its own.

A `python` block is run, a `pycon` block is run and its output checked, and a `model` block must parse.
"""

import doctest
import inspect
import re
import textwrap
import warnings
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pytest
from matplotlib import pyplot

import quappy as qp
from quappy import datasets
from quappy.syntax.parser import parse_model

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))] if page.exists()
]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


class Snippet(NamedTuple):
    language: str
    code: str
    lines_before: int


def snippets(page):
    text = page.read_text(encoding="utf-8")
    return [
        Snippet(match[2], textwrap.dedent(match[3]), text.count("\n", 0, match.start(3)))
        for match in FENCE.finditer(text)
    ]


def run(page):
    namespace = {"__name__": "__main__"}
    for language, code, lines_before in snippets(page):
        if language == "python":
            exec(compile("\n" * lines_before + code, str(page), "exec"), namespace)
        elif language == "model":
            parse_model(code)
        elif language == "pycon":
            session, report = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), lines_before), []
            assert session.examples, f"the pycon block after line {lines_before} has no >>>"
            session.globs = namespace
            runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
            assert not runner.run(session, out=report.append, clear_globs=False).failed, "".join(report)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def broken_links(page):
    def anchors(target):
        headings = re.findall(r"^#+ +(.*)", prose(target), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-") for heading in headings}

    def exists(link):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))

    links = re.findall(r'(?:\]\(|\b(?:src|href)=")([^)"\s]+)', re.sub(r"`[^`\n]*`", "", prose(page)))
    return [link for link in links if not re.match(r"\w+:", link) and not exists(link)]


@each_page
def test_snippets_run(page, book_data, monkeypatch, tmp_path):
    code = "\n".join(snippet.code for snippet in snippets(page) if snippet.language in ("python", "pycon"))
    if re.search(r"\b(nuts|to_arviz)\(", code):
        pytest.importorskip("nutpie")
        pytest.importorskip("arviz")
    if "load_data(" in code:
        monkeypatch.setattr(qp, "load_data", book_data)
        # A skip from inside a doctest would be reported as its failure.
        for name in datasets.checksums().keys() & re.findall(r"""load_data\(\s*["']([^"']+)""", code):
            book_data(name)
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        # Some pages show a warning on purpose.
        warnings.simplefilter("ignore", qp.QuappyWarning)
        warnings.filterwarnings("ignore", ".*non-interactive, and thus cannot be shown")
        try:
            run(page)
        finally:
            pyplot.close("all")


@each_page
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nx = 1\n```\n```pycon\n>>> x + 1\n3\n```", AssertionError),
        ("```pycon\n>>> x = 0\n```\n1. Then:\n   ```python\n   1 / x\n   ```", ZeroDivisionError),
        ("```model\ny ~ normal(mu,\n```", qp.ModelError),
    ],
)
def test_a_wrong_snippet_is_caught(text, error, tmp_path):
    (tmp_path / "page.md").write_text(text, encoding="utf-8")
    with pytest.raises(error):
        run(tmp_path / "page.md")


def test_a_broken_link_is_caught(tmp_path):
    text = "# A `b`\n[1](page.md#a-b) [2](#c) ![3](lost.png) [4](https://example.org) `a[g](x)`"
    (tmp_path / "page.md").write_text(text, encoding="utf-8")
    assert broken_links(tmp_path / "page.md") == ["#c", "lost.png"]


@pytest.mark.parametrize("name", qp.__all__)
def test_every_public_name_has_an_example(name):
    public = getattr(qp, name)
    # A class must have its own, and not its parent's.
    assert ">>> " in (public.__doc__ if inspect.isclass(public) else inspect.getdoc(public))
