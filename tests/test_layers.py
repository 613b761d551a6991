"""Imports point one way, wherever and however they are written."""

import ast
import collections
import graphlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import gramfit

PACKAGE = Path(gramfit.__file__).parent
LAYERS = [
    {"_kernels", "_threads", "_tasks", "_errors", "_atomic", "_machine", "_sizes", "_immutable"},
    {"_core"},
    {"_sources", "_storage"},
    {"_api"},
    {"_bases"},
    {"_models"},
    {"_load", "_score"},
    {"_cli", "plot"},
    {"__main__"},
]
ONE_SUBJECT = {"gramfit._kernels.native": "gramfit._kernels.codegen"}  # the two halves of the compiler
MOST_FILES = 16  # in one folder, with its `__init__.py`
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports_under(package):
    """What each module imports, at any depth in its code. The package's own `__init__` only lists the exports."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        parent, found = module if path.name == "__init__.py" else module.rpartition(".")[0], set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                found.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), parent)
                found.update(name if (name := f"{base}.{alias.name}") in paths else base for alias in node.names)
        graph[module] = found - {module, package.name}
    del graph[package.name]
    return graph


def upward(graph):
    def level(module):
        return LEVELS[module.split(".")[1]]

    return [(a, b) for a, found in graph.items() for b in found if b in graph and level(b) > level(a)]


def circle(graph, depth=None):
    """Among modules, or among the folders that are `depth` names long."""
    merged = {}
    for module, found in graph.items():
        own, *others = (".".join(name.split(".")[:depth]) for name in (module, *found))
        own, *others = (ONE_SUBJECT.get(name, name) if depth else name for name in (own, *others))
        merged.setdefault(own, set()).update(set(others) - {own})
    try:
        graphlib.TopologicalSorter(merged).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


@pytest.fixture(scope="module")
def graph():
    return imports_under(PACKAGE)


def test_imports_point_down_the_layers(graph):
    assert not upward(graph)


@pytest.mark.parametrize("depth", [2, 3, None])
def test_no_imports_run_in_a_circle(graph, depth):
    assert circle(graph, depth) is None


def test_only_estimators_and_bases_import_scikit_learn(graph):
    users = {module for module, found in graph.items() if any(name.startswith("sklearn") for name in found)}
    users.discard("gramfit._cli.demo")  # for its data set
    assert {module.split(".")[1] for module in users} == {"_bases", "_models"}


def test_no_two_classes_share_a_name():
    names = collections.Counter(
        node.name
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ClassDef)
    )
    assert names["Gram"] == 1
    assert [name for name, count in names.items() if count > 1] == []


def test_no_folder_is_too_large_to_take_in():
    sizes = collections.Counter(path.parent for path in PACKAGE.rglob("*.py"))
    assert {folder: count for folder, count in sizes.items() if count > MOST_FILES} == {}


@pytest.mark.parametrize(
    "line", ["import gramfit._api.b", "from gramfit._api import b", "def f():\n    from .._api.b import x"]
)
def test_the_check_sees_every_way_to_import(tmp_path, line):
    files = {"__init__.py": "", "_core/a.py": line, "_api/b.py": "from .._core import a"}
    for name, text in files.items():
        (tmp_path / "gramfit" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "gramfit" / name).write_text(text)
    graph = imports_under(tmp_path / "gramfit")
    assert upward(graph) == [("gramfit._core.a", "gramfit._api.b")]
    assert set(circle(graph)) == {"gramfit._core.a", "gramfit._api.b"}


def test_functions_moments_and_files_work_without_scikit_learn(tmp_path):
    script = """
import sys
sys.modules["sklearn"] = None
import numpy as np, gramfit as gf
from gramfit._core.fits.least_squares import LeastSquares
from gramfit._core.analysis.uncertainty import Uncertainty

x = np.arange(5000.0)[:, None]
y = 2 * x[:, 0] + 1 + np.resize([1, -1, -1, 1], 5000)
np.savetxt("rows.csv", np.column_stack([x, y]), delimiter=",", header="x,y", comments="")
gf.scan("rows.csv", target="y").save("state")
slopes = [
    gf.lstsq(x, y)[0][0],
    gf.fit_groups(x, y, np.arange(5000) // 1000).coef[3, 0],
    gf.fit_rolling(x, y, window=4).coef[-1, 0],
    Uncertainty(LeastSquares().solve(gf.load("state")._gram), "summary").summary().coef[1],
]
np.testing.assert_allclose(slopes, 2)
np.testing.assert_allclose([gf.loss(x, y, [2], 1), gf.gradient(x, y, [2], 1)[1] + 1], [0.5, 1])
assert gf.accumulate(x, y).n_samples == 5000
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
