"""The `gramfit` command."""

import io
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, model_selection

import gramfit as gf
from gramfit import _cli

N = 1500
FIT = "fit trips.csv --target fare --features km,minutes"


@pytest.fixture
def trips(tmp_path, monkeypatch, resize, rng):
    monkeypatch.chdir(tmp_path)
    resize(batch_cells=1)
    frame = pd.DataFrame({"km": rng.gamma(2, 3, N), "minutes": rng.integers(1, 60, N)})
    frame["zone"] = rng.choice(["=north", "south"], N)
    frame["fare"] = 3 + 1.2 * frame.km + 0.3 * frame.minutes + 5 * (frame.zone == "south") + rng.normal(size=N)
    frame.to_csv("trips.csv", index=False)
    return frame


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        found = _cli.main(shlex.split(command))
        out, err = capsys.readouterr()
        assert found == status, err
        return out, err

    return run


def fitted(run, command):
    result = json.loads(run(f"{command} --json")[0])
    return result, [result["intercept"], *result["coef"].values()]


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ("", linear_model.LinearRegression()),
        ("--model descent", linear_model.LinearRegression()),
        ("--model ridge", linear_model.Ridge()),
        ("--model ridge --alpha 900", linear_model.Ridge(900)),
        ("--model lasso --alpha 2", linear_model.Lasso(2, tol=1e-12)),
        ("--model bayes", linear_model.BayesianRidge(tol=1e-12)),
    ],
)
def test_each_model_agrees_with_scikit_learn(options, peer, trips, run):
    peer.fit(trips[["km", "minutes"]], trips.fare)
    result, theta = fitted(run, f"{FIT} {options}")
    assert (result["n_samples"], list(result["coef"])) == (N, ["km", "minutes"])
    assert_allclose(theta, [peer.intercept_, *peer.coef_], rtol=1e-6)
    [line] = [line for line in run(f"{FIT} {options}")[0].splitlines() if line.startswith("km ")]
    assert float(line.split()[1]) == pytest.approx(peer.coef_[0], rel=1e-5)


@pytest.mark.parametrize("name", ["Ridge", "Lasso"])
def test_alpha_auto_reports_its_held_out_error_and_copes_with_unlike_units(name, trips, run):
    trips["km"] *= 1000
    trips.to_csv("trips.csv", index=False)
    result, _ = fitted(run, f"{FIT} --model {name.lower()} --alpha auto")
    peer, folds = getattr(linear_model, name)(result["alpha"], tol=1e-12), np.arange(N) % 5
    guesses = model_selection.cross_val_predict(
        peer, trips[["km", "minutes"]], trips.fare, cv=model_selection.PredefinedSplit(folds)
    )
    assert result["cv_rmse"] == pytest.approx(np.sqrt(np.mean((guesses - trips.fare) ** 2)), rel=1e-6)
    assert result["coef"]["minutes"] == pytest.approx(0.3, abs=0.02)


def test_degree_categories_weights_and_missing_rows(trips, run):
    trips.loc[[5, 1400], "km"] = np.nan
    trips[:700].to_csv("a.csv", sep=";", decimal=",", na_rep="?", index=False)
    trips[700:].to_parquet("b.parquet")
    command = "fit a.csv *.parquet --target FARE --categorical Zone --weight minutes --degree 2 --drop-missing --json"
    out, err = run(f"{command} --decimal , --na-values ?")
    result, kept = json.loads(out), trips.dropna()
    X = np.column_stack([kept.km, kept.km**2, kept.zone == "south"])
    peer = linear_model.LinearRegression().fit(X, kept.fare, kept.minutes)
    assert result["coef"] == pytest.approx(dict(zip(["km", "km^2", "zone_south"], peer.coef_, strict=True)))
    assert result["n_dropped"] == 2
    assert err == "gramfit: warning: Dropped 2 of 1,500 rows for missing values: 2 in 'km'.\n"


def test_a_line_through_two_points(trips, run):
    Path("two.csv").write_text("x\x1b[2J,y\n1,5\n3,9\n")
    assert fitted(run, "fit two.csv --target y")[1] == pytest.approx([3, 2])
    assert "\x1b" not in run("fit two.csv --target y")[0]


@pytest.mark.parametrize("out", [None, "out.csv", "out.csv.gz", "out.parquet"])
def test_predictions_keep_every_bit_and_their_order(out, trips, run):
    run("fit trips.csv --target fare --categorical zone --save fare.model")
    trips[["zone", "minutes", "km"]].rename(columns=str.upper).assign(note="x").to_csv("new.csv", index=False)
    printed, _ = run("predict fare.model new.csv" + (f" --out {out}" if out else ""))
    Path("printed.csv").write_text(printed)
    name = out or "printed.csv"
    found = pd.read_parquet(name) if "parquet" in name else pd.read_csv(name, dtype=str).map(float)
    X = np.column_stack([np.ones(N), trips.km, trips.minutes, trips.zone == "south"])
    assert_allclose(found.prediction, X @ np.linalg.lstsq(X, trips.fare)[0], rtol=1e-11)
    assert_array_equal(found.prediction, gf.load("fare.model").predict(trips.drop(columns="fare")))


def test_csv_options_reach_both_commands(trips, run):
    Path("odd.txt").write_text("a   1,000  3\nb   -200   0\nc   2,000  5\nd  3,000 7\nThe end\n")
    options = "--separator ' ' --names id,x,y --thousands , --n-rows 4 --na-values -200,-999"
    theta = fitted(run, f"fit odd.txt --target y --features x --drop-missing --save odd.model {options}")[1]
    assert theta == pytest.approx([1, 0.002])
    out, err = run(f"predict odd.model odd.txt odd.txt --keep id --missing null --interval 0.9 {options}")
    found = pd.read_csv(io.StringIO(out))
    assert (list(found), list(found.id)) == (["id", "prediction", "lower", "upper"], list("abcdabcd"))
    assert_allclose(found.prediction, [3, np.nan, 5, 7] * 2)
    assert "Left 2 of 8 predictions empty" in err


@pytest.mark.parametrize(
    "options", ["", "--model ridge --alpha 30", "--model bayes", "--by till,shift", "--by till --model ridge"]
)
def test_an_update_equals_one_fit_of_all_the_rows(options, trips, run):
    trips = trips.assign(till=np.arange(N) // 600, shift=np.where(np.arange(N) % 2, "day", "night"))
    trips.loc[1000::3, "zone"], trips.loc[[3, 1400], "km"] = "#new", -999
    for name, rows in {"all": trips, "a": trips[:900], "b": trips[900:].iloc[:, ::-1]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    options += " --target fare --features km --degree 2 --weight minutes --na-values -999 --drop-missing"
    options += " --categorical zone" * ("till," not in options)
    run(f"fit all.csv {options} --save all.model")
    run(f"fit a.csv {options} --save parts.model")
    run(f"fit b.csv {options} --update parts.model --save repeated.model")
    run("fit b.csv --update parts.model")
    whole, *others = (
        pd.read_csv(io.StringIO(run(f"predict {name}.model all.csv --missing null")[0]))
        for name in ("all", "parts", "repeated")
    )
    for other in others:
        assert_allclose(other, whole, rtol=1e-10)


@pytest.mark.parametrize("by", ["", "--by zone"])
def test_decay_comes_before_the_update(by, trips, run):
    trips[:900].to_csv("a.csv", index=False)
    trips[900:].to_parquet("b.parquet")
    run(f"fit a.csv --target fare --features km {by} --save fare.model")
    result = json.loads(run("fit b.parquet --update fare.model --decay 0.25 --json")[0])
    rows, result = (trips[trips.zone == "south"], result["groups"][1]) if by else (trips, result)
    peer = linear_model.LinearRegression().fit(rows[["km"]], rows.fare, np.where(rows.index < 900, 0.25, 1))
    assert [result["intercept"], result["coef"]["km"]] == pytest.approx([peer.intercept_, *peer.coef_], rel=1e-11)


def test_a_model_per_key_is_shown_and_scored(trips, run):
    Path("stores.csv").write_text("store,x,y\n007,1,3\n007,2,5\n7,1,1\n7,3,2\nweb,1,1\n")
    out, err = run("fit stores.csv --target y --by store --save stores.model")
    assert re.search(r"^007 +2 +1 +2 +1$", out, re.MULTILINE) and "web: too few rows" in out
    assert "1 of 3 groups could not be fitted" in err
    Path("new.csv").write_text("x,store\n5,7\n5,8\n5,web\n5,007\n")
    assert "'store' has an unseen key, '8', at row 1" in run("predict stores.model new.csv", 1)[1]
    out, err = run("predict stores.model new.csv --keep store --missing null")
    assert out == "store,prediction\n7,3\n8,\nweb,\n007,11\n"
    assert "1 without a fit, 1 with an unseen key" in err


def test_names_in_the_output_are_never_formulas(trips, run):
    gf.Ridge().fit(trips[["km"]], pd.DataFrame({"=1+1": trips.fare, 'a";@b': trips.minutes})).save("two.model")
    assert run("predict two.model trips.csv")[0].startswith('"prediction_=1+1","prediction_a"";@b"\n')


def test_a_model_without_names_and_a_file_of_one_column(trips, run):
    gf.LinearRegression().fit([[0.0], [1.0]], [1.0, 3.0]).save("line.model")
    Path("x.csv").write_text("x\n2\n4\n\n")
    out, err = run("predict line.model x.csv")
    assert (out, "in order: x" in err) == ("prediction\n5\n9\n", True)
    assert "exactly its 1 column" in run("predict line.model trips.csv", 1)[1]
    Path("x.csv").write_text("x\n2\n\n4\n")
    assert "missing value (null or NaN) at row 1 (line 3)" in run("predict line.model x.csv", 1)[1]
    Path("x.csv").write_text("x\n")
    assert run("predict line.model x.csv")[0] == "prediction\n"


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "COMMAND"),
        ("fit trips.csv", 2, "--target"),
        (f"{FIT} --alpha 1", 2, "--alpha needs --model ridge"),
        (f"{FIT} --model ridge --alpha=-1", 2, "at least 0"),
        ("fit absent.csv --target fare", 1, "No file matches 'absent.csv'"),
        ("fit trips.csv --target fair", 1, "Did you mean 'fare'"),
        ("fit trips.csv --target fare", 1, "'zone' has the text .* --categorical"),
        ("fit late.csv --target fare --features km", 1, r"\(line 1502\).* --drop-missing"),
        ("fit titled.csv --target y", 1, "--skip-rows 1"),
        ("fit titled.csv --target y --skip-rows 1", 1, "--decimal ,"),
        (f"{FIT} --decay 0.5", 2, "--decay needs --update"),
        (f"{FIT} --by zone --model lasso", 2, "--by needs"),
        ("fit late.csv --update fare.model --decay 0.5", 1, "missing value"),
        (f"{FIT} --update fare.model", 1, "--features differs .* which is km"),
        ("fit trips.csv --update fare.model --by zone", 1, "--by differs"),
        ("fit trips.csv --update fare.moments", 1, "needs a model"),
        ("fit bare.csv --target y", 1, "--names"),
        ("fit blanks.txt --target y", 1, "--separator ' '"),
        ("predict fare.model trips.csv --interval 95", 2, "between 0 and 1"),
        (f"{FIT} --save link", 1, "would overwrite trips.csv"),
        (f"{FIT} --save old.csv", 1, "named like data"),
        (f"{FIT} --save a.png --plot a.png", 1, "which --save writes"),
        (f"{FIT} --save absent/fare.model", 1, "does not exist"),
        (f"{FIT} --plot fare.doc", 1, "cannot write a .doc"),
        ("predict absent.model trips.csv", 1, "absent.model"),
        ("predict trips.csv fare.model", 1, "gramfit"),
        ("predict fare.moments trips.csv", 1, "moments, not a model"),
        ("predict fare.model trips.csv --out ./link", 1, "would overwrite trips.csv"),
        ("predict fare.model trips.csv --out fare.model", 1, "would overwrite fare.model"),
        (
            "predict fare.model late.csv --out old.csv",
            1,
            r"missing value .* \(line 1502\) of late.csv. Pass --missing null",
        ),
        ("predict fare.model late.csv --out new.parquet", 1, "missing value"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(command, status, message, trips, run):
    model = gf.LinearRegression().fit(trips[["km"]], trips.fare)
    model.save("fare.model")
    model.moments_.save("fare.moments")
    Path("late.csv").write_text(Path("trips.csv").read_text() + ",1,south,2\n")
    Path("titled.csv").write_text("A\ttitle\nx\ty\n1,5\t2\n")
    Path("bare.csv").write_text("1,2\n3,4\n")
    Path("blanks.txt").write_text("x   y\n1   2\n")
    Path("old.csv").write_text("kept")
    Path("link").symlink_to("trips.csv")
    before = files()
    out, err = run(command, status)
    assert (out, err.count("\n")) == ("", 1)
    assert re.match(f"gramfit: error: .*{message}", err)
    assert files() == before


def test_an_interruption_leaves_no_output(trips, run, monkeypatch):
    run(f"{FIT} --save fare.model")
    before, write_csv, pieces = files(), pyarrow.csv.write_csv, itertools.count()

    def interrupted(*arguments):
        if next(pieces):
            raise KeyboardInterrupt
        write_csv(*arguments)

    monkeypatch.setattr(pyarrow.csv, "write_csv", interrupted)
    assert run("predict fare.model trips.csv --out out.csv", 130) == ("", "gramfit: error: interrupted\n")
    assert files() == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_model_that_cannot_be_saved_is_still_printed(trips, run):
    os.mkfifo("pipe")
    out, err = run(f"{FIT} --json --save pipe", 1)
    assert (json.loads(out)["n_samples"], "not a regular file" in err) == (N, True)


@pytest.mark.parametrize("columns", ["--features km", "--categorical zone", "--features zone --categorical zone"])
def test_the_plot_is_drawn_from_a_sample_of_all_the_rows(columns, trips, run, monkeypatch, resize):
    trips.sort_values("fare").to_csv("trips.csv", index=False)
    shown, residuals = [], gf.plot.residuals
    resize(plotted_rows=200)
    monkeypatch.setattr(gf.plot, "residuals", lambda model, X, y, ax: shown.append(y) or residuals(model, X, y, ax=ax))
    run(f"fit trips.csv --target fare {columns} --plot fit.png")
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    assert len(set(shown[0])) == 200
    assert np.mean(shown[0] > trips.fare.median()) == pytest.approx(0.5, abs=0.12)


def test_the_manuals_examples_run(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "command.md").read_text("utf-8")
    [(name, content)] = re.findall(r"^cat > (\S+) <<END\n(.*?)^END$", page, re.DOTALL | re.MULTILINE)
    Path(name).write_text(content)
    for command in re.findall(r"^gramfit (.*)", page, re.MULTILINE):
        run(command)
    assert set(files()) == {"trips.csv", "fare.model", "fares.csv", "fare.png", "zones.model"}
    assert all(option in page for option in set(re.findall(r"--[a-z-]+", run("fit --help")[0])) - {"--help"})


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True, timeout=120, **options)


def test_help_imports_nothing_heavy():
    code = "import sys, runpy; sys.modules.update(numpy=None, numba=None, sklearn=None); sys.argv[1:] = ['--help']"
    result = python(f"{code}; runpy.run_module('gramfit', run_name='__main__')", stdout=subprocess.PIPE)
    assert (result.returncode, result.stderr, "predict" in result.stdout) == (0, "", True)


@pytest.mark.parametrize("name", ["trips.csv", "trips.parquet"])
def test_least_squares_imports_no_slow_library(name, trips):
    trips.assign(km=trips.km.mask(trips.km > 20)).to_parquet("trips.parquet")
    arguments = f"fit {name} --target fare --categorical zone --drop-missing --save fare.model".split()
    code = f"import sys; from gramfit._cli import main; assert not main({arguments}); print(*sys.modules)"
    result = python(code, stdout=subprocess.PIPE)
    assert result.returncode == 0
    assert not {"sklearn", "pandas", "duckdb"} & set(result.stdout.split())
    assert gf.load("fare.model").coef_ == pytest.approx([1.2, 0.3, 5], rel=0.05)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
@pytest.mark.parametrize("out", ["out.csv", "out.csv.gz", "out.parquet"])
def test_a_full_disk_is_named_and_leaves_no_file(out, trips, run):
    import resource

    run(f"{FIT} --save fare.model")
    run("predict fare.model trips.csv")  # any kernel is compiled and cached now
    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        _, err = run(f"predict fare.model trips.csv --out {out}", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert err == f"gramfit: error: Cannot write '{out}': File too large\n"
    assert files() == before


def test_a_missing_extra_is_named(trips, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    for command in (FIT, "predict fare.model trips.csv"):
        assert re.fullmatch(r"gramfit: error: .*\[files\].*\n", run(command, 1)[1])


def test_a_closed_pipe_ends_it_quietly(trips, run):
    run(f"{FIT} --save fare.model")
    reader, writer = os.pipe()
    os.close(reader)
    code = "from gramfit._cli import main; raise SystemExit(main(['predict', 'fare.model', 'trips.csv']))"
    result = python(code, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.parametrize("options", ["", "--model ridge", "--by zone"])
def test_a_weighted_fit_names_its_weights(options, trips, run):
    assert run(f"{FIT} --weight minutes {options}")[0].splitlines()[0].endswith("weighted by minutes")
