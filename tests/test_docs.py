"""The pages are tested as they are read: each from top to bottom, in a namespace and a folder of its own.

A `python` block is run, a `pycon` block is run and its output checked, and a `model` block must parse.
"""

import ast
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
from quappy import datasets, limits
from quappy.distributions import FAMILIES
from quappy.language.calls import FUNCTIONS, INVERSE_LINKS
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
    if "import dask" in code:
        pytest.importorskip("dask.dataframe")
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


def table_rows(page):
    lines = (ROOT / "docs" / page).read_text(encoding="utf-8").splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("| `")]


def code_in(text):
    return re.findall(r"`([^`\n]+)`", text)


def call_of(name):
    """Its signature without the types."""
    signature = inspect.signature(getattr(qp, name))
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in signature.parameters.values()])
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", str(bare)).replace("'", '"')


def test_the_table_of_distributions_is_the_registry():
    def described(family):
        arguments = (a.name if a.default is None else f"{a.name}={a.default}" for a in family.arguments)
        support = "0 to `size`" if family.support.whole else "`min` to `max`"
        has_main = (
            family.arguments and family.arguments[family.main].shape != "scores" and family.shape != "correlation"
        )
        return (
            f"`{family.name}({', '.join(arguments)})`",
            list(family.aliases),
            [name for a in family.arguments if a.aliases for name in (*a.aliases, a.name)],
            support if family.limits else family.support.description,
            [family.arguments[family.main].name] if has_main else [],
        )

    rows = [
        (row[0], code_in(row[1]), code_in(row[2]), row[3], code_in(row[4])) for row in table_rows("distributions.md")
    ]
    assert sorted(rows) == sorted(map(described, set(FAMILIES.values())))


def test_the_language_page_has_every_function_and_link():
    listed = {code.partition("(")[0] for code in code_in(prose(ROOT / "docs" / "language.md"))}
    assert {*FUNCTIONS, *INVERSE_LINKS} - listed == set()


def test_the_api_page_has_every_name_with_its_signature():
    expected = {name if inspect.isclass(getattr(qp, name)) else call_of(name) for name in qp.__all__}
    assert expected - set(code_in(prose(ROOT / "docs" / "api.md"))) == set()


def test_the_api_page_has_every_attribute_of_a_posterior():
    def family_of(kind):
        return [kind, *(each for child in kind.__subclasses__() for each in family_of(child))]

    kinds, rows = family_of(qp.Posterior), [row for row in table_rows("api.md") if len(row) == 3]
    listed = {code.partition("(")[0] for row in rows for code in code_in(row[0])}
    # The properties that users read have docstrings.
    properties = {
        name for kind in kinds for name, each in vars(kind).items() if isinstance(each, property) and each.__doc__
    }
    assert {name for name in properties if not name.startswith("_")} - listed == set()
    assert listed - {name for kind in kinds for name in (*dir(kind), *kind.__dataclass_fields__)} == set()


def test_the_readme_links_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_architecture_names_every_layer_and_only_real_files():
    package = ROOT / "quappy"
    paths = {code for code in code_in(prose(ROOT / "docs" / "architecture.md")) if re.fullmatch(r"\S+(/|\.py)", code)}
    assert {f"{each.parent.name}/" for each in package.glob("*/__init__.py")} - paths == set()
    assert {path for path in paths if not (package / path).exists() and not (ROOT / path).exists()} == set()


def test_every_quoted_message_is_in_the_code():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "quappy").rglob("*.py"))
    constants = (node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    strings = "\n".join(each for each in constants if isinstance(each, str))
    cells = re.findall(r'^\| (".*?") \|', prose(ROOT / "docs" / "errors.md"), re.MULTILINE)
    assert cells
    assert [quote for cell in cells for quote in re.findall(r'"([^"]+)"', cell) if quote not in strings] == []


def test_the_stated_limits_are_the_real_ones():
    stated = {row[0].strip("`"): row[1] for row in table_rows("errors.md") if re.fullmatch("`[A-Z_]+`", row[0])}
    assert stated == {name: f"{value:,}" for name, value in vars(limits).items() if name.isupper()}
