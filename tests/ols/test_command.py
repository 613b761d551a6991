"""`gramfit fit --formula`, and `gramfit predict` with what it saves."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import gramfit as gf
from gramfit._cli import main
from gramfit._core.inference.covariance import ESTIMATORS
from tests.ols.panels import panel, with_dummies


@pytest.fixture
def rows(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = panel(rng)
    rows.to_csv("rows.csv", index=False, sep=";", decimal=",")
    return rows


def test_it_fits_saves_and_predicts(rows, capsys):
    assert not main(
        ["fit", "rows.csv", "--formula", "y ~ x | worker + year", "--cluster", "firm", "--save", "m", "--json"]
    )
    found, peer = json.loads(capsys.readouterr().out), sm.OLS(rows.y, with_dummies(rows, ["x"], ["worker", "year"]))
    peer = peer.fit(cov_type="cluster", cov_kwds={"groups": rows.firm})
    assert_allclose([found["coef"]["x"], found["std_err"]["x"]], [peer.params.iloc[0], peer.bse.iloc[0]])
    assert (found["absorbed"], found["clusters"]) == (
        {"worker": 40, "year": 5},
        {"firm": 8},
    ) and "intercept" not in found
    assert not main(["predict", "m", "rows.csv", "--out", "out.csv"])
    assert_allclose(pd.read_csv("out.csv").prediction, peer.fittedvalues, atol=1e-8)


def test_it_prints_a_table_or_each_target(rows, capsys):
    assert not main(["fit", "rows.csv", "--formula", "y ~ x + [e ~ z1]", "--cov", "HC1", "--weight", "w"])
    assert capsys.readouterr().out.startswith(f"Two-stage least squares for y: {len(rows)} observations, HC1")
    assert not main(["fit", "rows.csv", "--formula", "y + v ~ 1", "--json"])
    assert_allclose(
        [each["intercept"] for each in json.loads(capsys.readouterr().out)["targets"]], rows[["y", "v"]].mean()
    )


def test_it_does_not_save_over_its_data(rows, tmp_path, capsys):
    (tmp_path / "rows.csv").rename("rows")
    assert main(["fit", "rows", "--formula", "y ~ x", "--save", "rows"]) == 1
    assert (tmp_path / "rows").read_text().startswith("worker;")


@pytest.mark.parametrize("more", [["--formula", "y ~ x", "--target", "y"], ["--target", "y", "--cluster", "firm"]])
def test_options_that_do_not_go_together(rows, capsys, more):
    assert main(["fit", "rows.csv", *more]) == 2
    assert "--formula" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_header_in_another_letter_case_is_found(name, tmp_path, monkeypatch, capsys, rng):
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame({"Km": rng.random(30), "Zone": list("abc") * 10, "W": 2.0, "FARE": rng.random(30)})
    (rows.to_parquet if "parquet" in name else rows.to_csv)(name, index=False)
    options = ["--formula", "fare ~ log(km) | zone", "--weight", "w", "--cluster", "zone", "--json", "--save", "m"]
    assert main(["fit", name, *options]) == 0
    expected = np.linalg.lstsq(np.column_stack([np.log(rows.Km), pd.get_dummies(rows.Zone)]), rows.FARE)[0][0]
    assert json.loads(capsys.readouterr().out)["coef"] == {"log(km)": pytest.approx(expected)}
    assert main(["predict", "m", name]) == 0


@pytest.mark.parametrize(
    "errors",
    [
        {"cov": "DK", "time": "year", "lags": 1},
        {"cov": "HAC", "time": "year", "unit": "worker", "lags": 2},
        {"cov": "HAC", "lags": 0},
        {"cov": "CR3", "cluster": "firm"},
    ],
)
def test_it_takes_every_kind_of_errors(rows, capsys, errors):
    assert not main(
        ["fit", "rows.csv", "--formula", "y ~ x | year", "--json", *(f"--{k}={v}" for k, v in errors.items())]
    )
    assert json.loads(capsys.readouterr().out)["std_err"]["x"] == pytest.approx(
        gf.ols("y ~ x | year", rows, **errors)["x"].std_err
    )


def test_an_unknown_covariance_is_refused_with_all_the_known_ones(rows, capsys):
    assert main(["fit", "rows.csv", "--formula", "y ~ x", "--cov", "HC9"]) == 2
    assert f"expected one of {', '.join(ESTIMATORS)}, got 'HC9'" in capsys.readouterr().err


def test_a_missing_option_is_named_as_the_command_spells_it(rows, capsys):
    assert main(["fit", "rows.csv", "--formula", "y ~ x", "--cov", "DK", "--lags", "1"])
    assert "--time and --cov DK go together" in capsys.readouterr().err


@pytest.mark.parametrize("model", [["--formula", "log(w) ~ x + v"], ["--target", "w", "--features", "x,v"]])
def test_predict_adds_residuals(rows, capsys, model):
    assert not main(["fit", "rows.csv", *model, "--save", "m"])
    peer = sm.OLS(np.log(rows.w) if "--formula" in model else rows.w, sm.add_constant(rows[["x", "v"]])).fit()
    rows.assign(w=rows.w.mask(rows.index == 2)).to_csv("new.csv", index=False)
    assert main(["predict", "m", "new.csv", "--residuals"]) and "'w' has a missing value" in capsys.readouterr().err
    assert not main(
        ["predict", "m", "new.csv", "--residuals", "--interval", "0.9", "--missing", "null", "--out", "out.csv"]
    )
    found = pd.read_csv("out.csv")
    assert list(found) == ["prediction", "lower", "upper", "residual"]
    assert_allclose(found.residual, peer.resid.mask(rows.index == 2))
    assert_allclose(found[["lower", "upper"]], peer.get_prediction().conf_int(obs=True, alpha=0.1))
