"""A model that `gramfit fit --update` keeps holds each file's rows once, and reads new files as it read the old."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramfit as gf
from gramfit import _cli
from gramfit._cli import turns

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX locks, signals and devices")


@pytest.fixture
def days(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    frames = {}
    for slope, name in enumerate("abc"):
        x = rng.normal(size=20)
        frames[name] = pd.DataFrame({"x": x, "shop": "north", "y": slope * x + rng.normal(size=20)})
        frames[name].to_csv(f"{name}.csv", index=False)
    return frames


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        found = _cli.main(shlex.split(command))
        out, err = capsys.readouterr()
        assert found == status, err
        return out, err

    return run


def start(command, **options):
    arguments = [sys.executable, "-m", "gramfit", *shlex.split(command)]
    return subprocess.Popen(arguments, **{"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options, text=True)


def assert_holds(days, weights, path="m"):
    """The model is NumPy's fit of these files, each with its weight."""
    rows = pd.concat([days[name].assign(weight=weight) for name, weight in weights.items()])
    model = gf.load(path)
    slope = model.coef_ if hasattr(model, "coef_") else model.coef
    assert slope.item() == pytest.approx(np.polyfit(rows.x, rows.y, 1, w=np.sqrt(rows.weight))[0], rel=1e-10)


@pytest.mark.parametrize("options", ["", "--by shop"])
def test_a_known_file_is_skipped_under_any_name(options, days, run):
    run(f"fit a.csv --target y --features x {options} --save m")
    run("fit b.csv --update m --decay 0.5")
    before = Path("m").read_bytes()
    shutil.copy("a.csv", "copy.csv")
    out, err = run("fit b.csv copy.csv --update m --decay 0.5 --json")
    assert "Skipped b.csv, copy.csv" in err and "unchanged" in err and "--again" in err
    assert (Path("m").read_bytes(), json.loads(out)["n_samples"]) == (before, 40)
    run("fit b.csv --update m --decay 0.5 --save other")
    assert_holds(days, {"a": 0.5, "b": 1}, "other")
    assert "Skipped b.csv," in run("fit b.csv c.csv --update other --decay 0.5")[1]
    assert_holds(days, {"a": 0.25, "b": 0.5, "c": 1}, "other")
    assert not run("fit b.csv --update m --again")[1]
    assert_holds(days, {"a": 0.5, "b": 2})


def test_the_same_bytes_in_another_partition_or_another_part_are_new(days, run):
    for shop in "pq":
        Path(f"till={shop}").mkdir()
        shutil.copy("a.csv", f"till={shop}")
    run("fit till=p --target y --features x --by till --save m")
    run("fit till=p till=q --update m")
    assert gf.load("m").n_samples.tolist() == [20, 20]
    run("fit a.csv --target y --features x --n-rows 10 --save m")
    run("fit a.csv --update m --names x,shop,y --skip-rows 11 --n-rows 10")
    assert_holds(days, {"a": 1})


@posix
def test_updates_at_once_take_turns(days, run):
    run("fit a.csv --target y --features x --save m")
    with turns.turn_at("m"):
        updates = [start(f"fit {name}.csv --update m") for name in "bc"]
        assert all("Waiting" in update.stderr.readline() for update in updates)
    for update in updates:
        update.communicate()
        assert update.returncode == 0
    assert_holds(days, {"a": 1, "b": 1, "c": 1})
    assert sorted(os.listdir()) == ["a.csv", "b.csv", "c.csv", "m"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
@pytest.mark.parametrize("options", ["--update m", "--formula y~x --save m"])
def test_a_report_that_cannot_be_printed_leaves_the_model(options, days, run, monkeypatch):
    run("fit a.csv --target y --features x --save m")
    before = Path("m").read_bytes()
    reader, writer = os.pipe()
    os.close(reader)
    for target, status in (("/dev/full", 1), (writer, 141)):
        with open(target, "w") as output, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", output)
            run(f"fit b.csv {options}", status)
        assert Path("m").read_bytes() == before


@posix
def test_as_a_containers_first_process_it_has_a_handler_throughout(days, run, monkeypatch):
    handlers = []
    monkeypatch.setattr(os, "getpid", lambda: 1)
    monkeypatch.setattr(sys.stdout, "write", lambda report: handlers.append(signal.getsignal(signal.SIGTERM)))
    run("fit a.csv --target y --features x")
    assert callable(handlers[0]) and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


TRAINING = "x;y\n1.000;3\n-999;0\n2.000;5\n4.000;9\n"  # y = 1 + x / 500
READ_SO = {"na_values": -999, "thousands": "."}


@pytest.mark.filterwarnings("ignore:Dropped", "ignore:Left", "ignore::gramfit.AccuracyWarning")
@pytest.mark.parametrize("way", ["--target y --drop-missing", "--formula y~x", "scan", "ols"])
def test_a_models_csv_options_hold_unless_others_are_given(way, days, run):
    Path("old.csv").write_text(TRAINING)
    Path("new.csv").write_text("x;id\n3.000;a\n-999;b\n")
    if way == "scan":
        gf.LinearRegression().fit_moments(gf.scan("old.csv", target="y", missing="drop", **READ_SO)).save("m")
    elif way == "ols":
        gf.ols("y ~ x", "old.csv", **READ_SO).save("m")
    else:
        run(f"fit old.csv {way} --na-values=-999 --thousands . --save m")
    assert "missing value" in run("predict m new.csv", 1)[1]
    gf.score_files(gf.load("m"), "new.csv", "out.parquet", missing="null")
    assert pd.read_parquet("out.parquet").prediction.tolist() == pytest.approx([7, np.nan], nan_ok=True)
    out, _ = run("predict m new.csv --na-values '' --decimal .")
    assert list(map(float, out.split()[1:])) == pytest.approx([1.006, -0.998])


def test_an_update_remembers_that_there_are_no_marks(days, run):
    for name, level in {"a": "EU", "b": "NA"}.items():
        days[name].assign(shop=[level, "AS"] * 10).to_csv(f"{name}.csv", index=False)
    run("fit a.csv --target y --categorical shop --na-values '' --drop-missing --save m")
    assert list(json.loads(run("fit b.csv --update m --json")[0])["coef"]) == ["x", "shop_EU", "shop_NA"]
    assert len(run("predict m b.csv")[0].split()) == 21


def test_options_that_are_given_to_an_update_are_remembered(days, run):
    run("fit a.csv --target y --features x --na-values=-1 --save m")
    run("fit b.csv --update m --na-values=-999")
    Path("new.csv").write_text("x\n-1\n-999\n")
    assert "at row 1" in run("predict m new.csv", 1)[1]


def test_advice_with_a_formula_names_only_what_it_takes(days, run):
    Path("dots.csv").write_text("x,y\n1,2\n2,.\n3,7\n4,8\n")
    err = run("fit dots.csv --formula y~x", 1)[1]
    assert "--na-values ." in err and "--categorical" not in err and "--features" not in err
    assert json.loads(run("fit dots.csv --formula y~x --na-values . --json")[0])["n_dropped"] == 1


def test_an_update_per_key_still_reads_weights_as_frequencies(days, run):
    for name in "ab":
        days[name] = days[name].assign(count=np.arange(20) % 5 + 1)
        days[name].to_csv(f"{name}.csv", index=False)
    gf.scan("a.csv", target="y", features="x", weight="count", groups="shop").fit(weights="frequency").save("m")
    run("fit b.csv --update m --weight count")
    rows = pd.concat([days["a"], days["b"]])
    _, covariance = np.polyfit(np.repeat(rows.x, rows["count"]), np.repeat(rows.y, rows["count"]), 1, cov=True)
    assert gf.load("m").std_err.item() == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-10)


@pytest.mark.parametrize("options", ["--by shop", "--categorical shop"])
def test_an_update_reports_a_new_spelling_once(options, days, run):
    days["b"].assign(shop="North").to_csv("b.csv", index=False)
    run(f"fit a.csv --target y --features x {options} --save m")
    assert run("fit b.csv --update m")[1].count("look alike, and each is kept: 'North' and 'north'") == 1


def test_without_an_intercept_one_spare_row_gives_standard_errors(days, run):
    first, second = days["a"][:1], days["b"][:1]
    gf.LinearRegression(fit_intercept=False).fit(first[["x"]], first.y).save("m")
    second.to_csv("b.csv", index=False)
    report = json.loads(run("fit b.csv --update m --json")[0])
    rows = pd.concat([first, second])
    _, [rss], _, _ = np.linalg.lstsq(rows[["x"]], rows.y)
    assert report["std_err"]["x"] == pytest.approx(np.sqrt(rss / (rows.x @ rows.x)), rel=1e-10)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:00"])
def test_a_key_is_shown_in_its_time_zone(zone, days, run):
    days["a"].assign(day=pd.Timestamp("2020-01-01", tz=zone)).to_parquet("a.parquet")
    command = "fit a.parquet --target y --features x --by day"
    [group] = json.loads(run(f"{command} --json")[0])["groups"]
    assert group["key"]["day"] == "2020-01-01T00:00:00+09:00"
    assert "2020-01-01T00:00:00+09:00" in run(command)[0]
