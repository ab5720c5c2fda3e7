"""The package's shape: imports point down the layers and make no circle, and each file has a name of its own."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "quappy"
BOTTOM = ["errors", "limits", "arrays", "options"]
LAYERS = [
    *BOTTOM,
    *["syntax", "graph", "distributions", "transforms", "linalg", "structures", "ode", "data", "language", "model"],
    *["density", "approximations", "inference", "predictive", "starts", "partitioned", "fit", "storage", "posterior"],
]
MAY_IMPORT = {layer: {*BOTTOM, *LAYERS[: rank + 1]} for rank, layer in enumerate(LAYERS)}
MAY_IMPORT["datasets"] = set(BOTTOM)
# These see a model only through a posterior and its predictions.
MAY_IMPORT["analysis"] = {*BOTTOM, "predictive", "posterior", "analysis"}
MAY_IMPORT["plots"] = {*MAY_IMPORT["analysis"], "plots"}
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


def source_of(module):
    return (PACKAGE / module).read_text(encoding="utf-8")


def test_imports_point_down():
    layers = {module: module.parts[0].removesuffix(".py") for module in MODULES}
    assert set(layers.values()) <= MAY_IMPORT.keys(), "a new part of the package needs a place in LAYERS"
    faults = {module.as_posix(): forbidden(layer, source_of(module)) for module, layer in layers.items()}
    assert {module: names for module, names in faults.items() if names} == {}


def test_no_modules_import_each_other_in_a_circle():
    dotted = {
        ".".join(["quappy", *module.with_suffix("").parts]).removesuffix(".__init__"): module for module in MODULES
    }
    graph = {
        name: {each if each in dotted else each.rpartition(".")[0] for each in imports(source_of(module))}
        for name, module in dotted.items()
    }
    assert set(TopologicalSorter(graph).static_order()) >= dotted.keys()


def test_no_file_name_occurs_twice():
    counts = Counter(module.name for module in MODULES if module.name != "__init__.py")
    assert [name for name, count in counts.items() if count > 1] == []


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
        ("analysis", "from quappy.model.model import Model"),
        ("plots", "from quappy.language.spec import Density"),
    ],
)
def test_a_wrong_import_is_caught(layer, source):
    assert forbidden(layer, source)
