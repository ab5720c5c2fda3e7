import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "quappy"
BOTTOM = ["errors", "limits", "arrays", "options"]
LAYERS = [
    *BOTTOM,
    *["syntax", "graph", "distributions", "transforms", "linalg", "ode", "data", "language", "model", "density"],
    *[
        "approximations",
        "inference",
        "predictive",
        "starts",
        "partitioned",
        "fit",
        "storage",
        "posterior",
        "analysis",
        "plots",
    ],
]
MAY_IMPORT = {layer: {*BOTTOM, *LAYERS[: rank + 1]} for rank, layer in enumerate(LAYERS)} | {"datasets": set(BOTTOM)}
MODULES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")


def imports(source):
    """Every dotted name that is imported, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module or ''}.{alias.name}" for alias in node.names)


def forbidden(layer, source):
    def is_allowed(name):
        package, inner, *_ = [*name.split("."), ""]
        if package == "quappy":
            return inner in MAY_IMPORT[layer]
        # A relative import would hide its layer.
        return package != "" and (package != "lark" or layer == "syntax")

    return [name for name in imports(source) if not is_allowed(name)]


@pytest.mark.parametrize("module", MODULES, ids=Path.as_posix)
def test_imports_point_down(module):
    layer = module.parts[0].removesuffix(".py")
    assert layer in MAY_IMPORT, "a new part of the package needs a place in LAYERS"
    assert forbidden(layer, (PACKAGE / module).read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    ("layer", "source"),
    [
        ("graph", "from quappy.model.model import bind"),
        ("graph", "from quappy import model"),
        ("graph", "def late():\n    import quappy.plots"),
        ("graph", "import quappy"),
        ("graph", "from ..model import model"),
        ("datasets", "from quappy.data import table"),
        ("language", "from lark import Token"),
    ],
)
def test_a_wrong_import_is_caught(layer, source):
    assert forbidden(layer, source)
