"""What the pictures of a fit show, read back from their artists."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot
from numpy.testing import assert_allclose

import gramfit as gf
from gramfit import plot
from tests.analysis.data import firms, mroz


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


def bars(container):
    """The two ends of each error bar, as `(bars, ends, coordinates)`."""
    return np.array(container.lines[2][0].get_segments())


def band(ax, x):
    corners = next(each for each in ax.collections if "Poly" in type(each).__name__).get_paths()[0].vertices
    return np.unique(corners[corners[:, 0] == x, 1])


def test_coefficients_of_several_fits():
    rows = firms().rename(columns={"k": "$k$"})
    fits = {"pooled": gf.ols("y ~ x + `$k$`", rows), "within": gf.ols("y ~ x | firm", rows)}
    ax = plot.coefficients(fits, level=0.9)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x", r"\$k\$"]
    assert_allclose(bars(ax.containers[0])[:, :, 0], fits["pooled"].summary(level=0.9).conf_int[1:])
    assert_allclose(
        bars(plot.coefficients(fits["pooled"], keep=["intercept"]).containers[0])[0, :, 0], fits["pooled"].conf_int[0]
    )


def test_an_event_study_has_its_reference_at_zero():
    rows = firms().assign(since=lambda rows: (rows.year - 1980).where(rows.firm % 3 == 0, -1000))
    fit = gf.ols("y ~ x + i(since, ref=[-1, -1000]) | firm + year", rows)
    ax = plot.event_study(fit)
    assert list(bars(ax.containers[0])[:, 0, 0]) == [-4, -3, -2, 0, 1, 2, 3, 4]
    assert_allclose(bars(ax.containers[0])[:, :, 1], fit.conf_int[1:])
    assert next(line for line in ax.lines if line.get_gid() == "references").get_xydata().tolist() == [[-1, 0]]
    with pytest.raises(ValueError, match="needs a term such as i"):
        plot.event_study(gf.ols("y ~ x", rows))


def test_diagnostics_show_standardised_residuals_and_leverage():
    rows = firms()
    peer = smf.ols("y ~ x + k", rows).fit()
    influence, model = peer.get_influence(), gf.LinearRegression().fit(rows[["x", "k"]], rows.y)
    for axes in (plot.diagnostics(gf.ols("y ~ x + k", rows)), plot.diagnostics(model, rows[["x", "k"]], rows.y)):
        assert_allclose(axes[0, 0].collections[0].get_offsets().T, [peer.fittedvalues, peer.resid])
        expected = [influence.hat_matrix_diag, influence.resid_studentized_internal]
        assert_allclose(axes[1, 1].collections[0].get_offsets().T, expected)
    assert plot.diagnostics(gf.ols("lwage ~ [educ ~ motheduc]", mroz()))[1, 1].get_ylabel() == "rows"


def test_many_rows_become_a_density():
    rng = np.random.default_rng(0)
    axes = plot.diagnostics(gf.ols("y ~ x", pd.DataFrame(rng.normal(size=(50_000, 2)), columns=["x", "y"])))
    assert axes[0, 0].collections[0].get_array().sum() == 50_000
    assert len(axes[0, 1].collections[0].get_offsets()) < 1000


def test_an_effect_is_the_mean_prediction():
    rows = firms().assign(size=lambda rows: np.where(rows.k > 0, "large", "small"))
    fit = gf.ols("y ~ bs(x, df=4) * size + output", rows)
    ax = plot.effect(fit, "x", by="size")
    x, mean = ax.lines[1].get_xydata()[7]
    assert mean == pytest.approx(fit.predict(rows.assign(x=x, size="small")).mean())
    assert_allclose(bars(plot.effect(fit, "size").containers[0])[:, :, 1], fit.means("size").conf_int)


def test_fit_draws_a_band_and_partial_residuals():
    rows = firms()
    peer = smf.ols("y ~ x + k", rows).fit()
    typical = pd.DataFrame({"x": [rows.x.min()], "k": [rows.k.median()]})
    model = gf.LinearRegression().fit(rows[["x", "k"]], rows.y)
    for ax in (plot.fit(gf.ols("y ~ x + k", rows), column="x"), plot.fit(model, rows[["x", "k"]], rows.y, column="x")):
        assert_allclose(band(ax, rows.x.min()), peer.get_prediction(typical).conf_int()[0])
        assert ax.get_ylabel() == "partial residual of y"


def test_fit_and_residuals_take_absorbed_effects():
    rows = firms()
    fit = gf.ols("y ~ x | firm", rows)
    assert_allclose(plot.residuals(fit).collections[0].get_offsets().T, [fit.fitted(), fit.residuals()])
    x, curve = plot.fit(fit).lines[0].get_xydata().T
    assert_allclose(curve, rows.y.mean() + fit["x"].coef * (x - rows.x.mean()))


@pytest.mark.parametrize("draw", [plot.fit, plot.residuals, plot.diagnostics])
def test_a_formula_refuses_another_target(draw):
    rows = firms()
    with pytest.raises(TypeError, match="takes its target and weights from its data"):
        draw(gf.ols("y ~ x", rows), rows, rows.k)


def test_a_formula_refuses_other_weights():
    rows = firms()
    with pytest.raises(TypeError, match="takes its target and weights from its data"):
        plot.effect(gf.ols("y ~ x", rows), "x", sample_weight=np.ones(len(rows)))
