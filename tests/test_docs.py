"""The manual's code and the worked examples run, and the reference is complete."""

import collections
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gramfit as gf
from gramfit import plot
from gramfit._api.files import CsvKeywords
from tests import spark

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if CODE.search(page.read_text("utf-8"))]
PUBLIC = {f"gramfit.{name}": getattr(gf, name) for name in gf.__all__}
PUBLIC |= {f"gramfit.plot.{name}": getattr(plot, name) for name in plot.__all__}


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """A function that runs a page's code in an empty folder, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "pyspark.sql", spark)

    def run(page):
        namespace = {"__name__": "__main__"}
        for code in CODE.findall(page.read_text("utf-8")):
            exec(compile(code, str(page), "exec"), namespace)
        return namespace

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_each_page_runs(page, run_page):
    run_page(page)


def test_the_tutorial_prints_what_it_shows(run_page, capsys):
    run_page(page := ROOT / "docs" / "tutorial.md")
    printed = re.sub(" +\n", "\n", capsys.readouterr().out)
    shown = re.findall(r"^```text\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert len(shown) == 2
    assert [block for block in shown if block not in printed] == []


def test_the_spark_recipe_fits_all_the_rows(run_page):
    variables = run_page(ROOT / "docs" / "recipes.md")
    rows, model = variables["returns"], gf.LinearRegression().fit_moments(variables["moments"])
    design = np.column_stack([np.ones(len(rows)), rows["market"], rows["value"]])
    assert [model.intercept_, *model.coef_] == pytest.approx(np.linalg.lstsq(design, rows["ret"])[0], rel=1e-10)


def test_an_option_with_several_defaults_is_among_the_differences():
    defaults = collections.defaultdict(set)
    for thing in PUBLIC.values():
        members = inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else [("", thing)]
        is_estimator = hasattr(thing, "get_params")
        for name, function in members:
            if function.__module__.startswith("gramfit") and (name[:1] != "_" or (name == "__init__" and is_estimator)):
                for parameter in inspect.signature(function).parameters.values():
                    if parameter.default is not parameter.empty:
                        defaults[parameter.name].add(repr(parameter.default))
    listed = re.findall(r"^\| (.*?) \|", (ROOT / "docs" / "options.md").read_text("utf-8"), re.MULTILINE)
    assert len(defaults["missing"]) > 1
    assert [name for name, own in defaults.items() if len(own) > 1 and f"`{name}`" not in " ".join(listed)] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_is_in_the_reference_with_its_parameters(name):
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert f"::: {name}\n" in reference
    if f"::: {name}\n" in reference.partition("## Results")[2].partition("\n## ")[0]:
        assert PUBLIC[name].__doc__
        return  # the constructors of results are not public
    thing = PUBLIC[name]
    assert thing.__doc__
    if thing not in (gf.Moments, gf.GroupMoments) and not (inspect.isclass(thing) and issubclass(thing, Exception)):
        documented = {
            word for line in re.findall(r"^\s*([\w, ]+) : ", thing.__doc__, re.M) for word in line.split(", ")
        }
        parameters = set(inspect.signature(thing).parameters)
        keywords = set(CsvKeywords.__annotations__) if "csv" in parameters else set()
        assert parameters - {"csv"} | keywords <= documented


def test_the_table_of_tolerances_has_the_source_s_names_and_values():
    table = (ROOT / "docs" / "numerics.md").read_text("utf-8").partition("## Tolerances")[2]
    rows = [[re.findall("`(.*?)`", cell) for cell in row.split("|")[1:4]] for row in re.findall(r"\n\| `.*", table)]
    assert rows
    for [path], names, values in rows:
        module = importlib.import_module(f"gramfit.{path if path[0] == '_' else f'_core/{path}'}".replace("/", "."))
        assert [getattr(module, name) for name in names] == [eval(value, vars(module)) for value in values], path


def run_example(name, folder, *arguments):
    command = [sys.executable, "-W", "error::UserWarning:__main__", ROOT / "examples" / name, *arguments]
    environment = os.environ | {"MPLBACKEND": "agg"}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=280)
    assert result.returncode == 0, result.stderr
    return result.stdout


def numbers(output, label):
    [line] = [line for line in output.splitlines() if line.startswith(label)]
    return [float(number) for number in re.findall(r"[-+]?\d+\.\d+", line[len(label) :])]


def test_the_descent_example(tmp_path):
    output = run_example("gradient_descent.py", tmp_path)
    assert numbers(output, "gradient descent") == pytest.approx([17 / 7, 213 / 28], abs=1e-4)
    assert {path.suffix for path in tmp_path.iterdir()} == {".png", ".gif"}


def test_the_curves_example(tmp_path):
    output = run_example("curves.py", tmp_path)
    assert numbers(output, "line and square root")[1] < numbers(output, "degree 9  ")[1]
    assert (tmp_path / "curves.png").exists()


def test_the_uncertainty_example(tmp_path):
    output = run_example("uncertainty.py", tmp_path)
    assert numbers(output, "20 bumps  ")[3] > 0 > numbers(output, "line")[3]
    assert numbers(output, "a smooth")[1] < 0.15  # the noise is 0.1


def test_the_uncertainty_example_on_given_files(tmp_path, reference_data):
    curve = reference_data / "curve"
    output = run_example("uncertainty.py", tmp_path, curve / "train.txt", curve / "test.txt")
    expected = json.loads((curve / "expected.json").read_text())["bayes_squared_exponential"]
    keys = ["train_rmse", "test_rmse", "train_log_likelihood", "test_log_likelihood"]
    assert numbers(output, "20 bumps  ")[:4] == pytest.approx([expected[key] for key in keys], abs=1e-4)


def test_the_pipeline_example(tmp_path):
    output = run_example("pipeline.py", tmp_path)
    assert "497 stores, 350,000 rows" in output
    slopes = [float(line.split()[2]) for line in output.splitlines() if line.startswith("store ")]
    assert slopes == pytest.approx([-2, -3, -4], abs=0.3)
    common, separate, pooled = (float(line.split()[-1]) for line in output.splitlines() if line.startswith("held-out"))
    assert 1.9 < pooled < 0.95 * min(common, separate)  # the noise is 2
