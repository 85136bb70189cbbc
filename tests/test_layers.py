"""Imports point up the list of layers only, form no cycle, and the public names are typed."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import tamis

SOURCE = Path(tamis.__file__).parent
LAYERS = [
    "errors formatting validation diagnostics serialization options",
    "compute",
    "centers",
    "sketches",
    "kernels",
    "selection clustering duplicates anomaly timeseries",
    "drift",
    "io",
    "features",
    "rules",
    "persistence",
    "engine",
    "render",
    "analyses",
    "estimators",
    "loading summary",
    "cli",
    "__init__ __main__",
]
RANKS = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}


def find_imports(root):
    """Map each module to the names that it imports, inside functions and for typing too."""
    imports = {}
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root.parent).with_suffix("").parts
        package = ".".join(parts[:-1])
        names = imports[package if parts[-1] == "__init__" else ".".join(parts)] = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names |= {f"{module}.{alias.name}" for alias in node.names}
    return imports


def check_no_cycle(imports):
    graph = {
        module: {name if name in imports else name.rpartition(".")[0] for name in names}
        for module, names in imports.items()
    }
    TopologicalSorter(graph).prepare()


def get_layer(module):
    return [*module.split("."), "__init__"][1]


def get_importing_layers(prefix):
    return {
        get_layer(module)
        for module, names in find_imports(SOURCE).items()
        if any(name.startswith(prefix) for name in names)
    }


def test_imports_point_upward():
    assert not [
        (module, name)
        for module, names in find_imports(SOURCE).items()
        for name in names
        if name.startswith("tamis.") and RANKS[get_layer(name)] > RANKS[get_layer(module)]
    ]


def test_there_is_no_import_cycle():
    check_no_cycle(find_imports(SOURCE))


@pytest.mark.parametrize(
    "statement",
    [
        "from .first import value",
        "def load():\n    import package.first",
        "if TYPE_CHECKING:\n    from package import first",
    ],
)
def test_a_cycle_is_detected(statement, tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "first.py").write_text("from package.second import value")
    (package / "second.py").write_text(statement)
    with pytest.raises(CycleError):
        check_no_cycle(find_imports(package))


def test_only_the_estimators_import_scikit_learn():
    assert get_importing_layers("sklearn") == {"estimators"}
    assert get_importing_layers("tamis.estimators") <= {"estimators", "loading", "__init__"}


def test_the_public_names_are_the_typed_imports():
    tree = ast.parse((SOURCE / "__init__.py").read_bytes())
    typed = next(node for node in tree.body if isinstance(node, ast.If))
    names = {}
    exec(compile(ast.Module(typed.body, []), "typed imports", "exec"), {}, names)
    assert names == {name: getattr(tamis, name) for name in tamis.__all__}


@pytest.mark.parametrize(
    "name", sorted({*tamis.__all__} - {"kernels", "InputError", "TamisWarning"})
)
def test_public_names_document_their_parameters(name):
    assert "Parameters\n" in getattr(tamis, name).__doc__
