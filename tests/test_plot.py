import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn import linear_model

import gramfit as gf
from gramfit import plot

pyplot.switch_backend("agg")


@pytest.fixture(autouse=True)
def every_figure_renders():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), dpi=30)
    pyplot.close("all")


@pytest.fixture
def data(rng):
    x = rng.uniform(1, 4, 50)
    return pd.DataFrame({"$cost_{$": x}), pd.Series(np.sin(x) + rng.normal(0, 0.1, 50), name="sales")


def line(ax, label):
    [found] = [each for each in ax.lines if each.get_label() == label]
    return found.get_xydata().T


def test_fit_shows_the_data_the_curve_and_their_names(data):
    X, y = data
    ax = plot.fit(gf.LinearRegression(gf.Polynomial(3)).fit(X, y), X, y)
    grid, curve = line(ax, "fit")
    assert_allclose(curve, np.polyval(np.polyfit(X.iloc[:, 0], y, 3), grid), atol=1e-10)
    assert_array_equal(ax.collections[0].get_offsets(), np.column_stack([X, y]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"\$cost_{\$", "sales")


def test_a_bayesian_fit_has_bands_and_draws(data):
    X, y = data[0].to_numpy() + 1.7e9, data[1]
    model = gf.BayesianRegression(basis=gf.Polynomial(2), scale="standard", penalty_factor=[0, 0]).fit(X, y)
    ax = plot.fit(model, X, y, draws=300, random_state=0)
    grid, mean = line(ax, "fit")
    std = model.predict(grid[:, None], return_std=True)[1]
    for multiple, band in zip((3, 2, 1), ax.collections, strict=False):
        heights = band.get_paths()[0].vertices[:, 1]
        assert_allclose([heights.min(), heights.max()], [(mean - multiple * std).min(), (mean + multiple * std).max()])
    draws = np.array([each.get_ydata() for each in ax.lines[:-1]])
    assert_allclose(draws.std(axis=0), np.sqrt(std**2 - 1 / model.noise_precision_), rtol=0.15)


def test_several_columns_are_shown_against_the_prediction_or_one_at_a_time(rng):
    X = rng.normal(size=(51, 2))
    y = X @ [2, -1]
    model = gf.LinearRegression().fit(X, y)
    assert_allclose(plot.fit(model, X, y).collections[0].get_offsets(), np.column_stack([y, y]), atol=1e-12)
    x, adjusted = plot.fit(model, X, y, column=1).collections[0].get_offsets().T
    assert_allclose(adjusted, 2 * np.median(X[:, 0]) - x, atol=1e-12)


def test_many_rows_become_a_density(rng):
    X, y = rng.normal(size=(300_000, 1)), rng.normal(size=300_000)
    [mesh] = plot.fit(gf.Ridge().fit(X, y), X, y).collections
    assert np.abs(mesh.get_array().filled(0) - np.histogram2d(y, X[:, 0], 200)[0]).sum() <= 2


def test_residuals(data):
    X, y = data
    predicted = linear_model.LinearRegression().fit(X, y).predict(X)
    model, ax = gf.LinearRegression().fit(X, y), pyplot.figure().add_subplot()
    assert plot.residuals(model, X, y, ax=ax) is ax
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([predicted, y - predicted]))
    assert_array_equal(plot.residuals(model, X, y, column=0).collections[0].get_offsets()[:, 0], X.iloc[:, 0])


def descend(X, y, rate=0.1):
    return gf.GradientDescentRegressor(rate, max_iter=20, tol=0, scale=None).fit(X, y)


def test_loss_has_a_line_per_rate(data):
    runs = [descend(*data, rate) for rate in (0.01, 0.1)]
    assert_array_equal(line(plot.loss(runs), "learning rate 0.01")[1], runs[0].loss_history_)
    assert_array_equal(line(plot.loss({"mine": runs[1]}), "mine")[1], runs[1].loss_history_)


def test_the_loss_surface_is_the_loss(data):
    model, x, y = descend(*data), data[0].to_numpy()[:, 0], data[1].to_numpy()

    def loss(intercepts, slopes):
        return ((np.outer(slopes, x) + np.reshape(intercepts, (-1, 1)) - y) ** 2).mean(axis=1) / 2

    slopes, losses = line(plot.loss_surface(model, 1), "loss")
    assert_allclose(losses, loss(model.intercept_, slopes))
    ax = plot.loss_surface(model)
    assert_array_equal(line(ax, "descent"), [model.intercept_history_, model.coef_history_[:, 0]])
    [contours] = [each for each in ax.collections if isinstance(each, ContourSet)]
    assert_allclose(loss(*contours.get_paths()[5].vertices.T), contours.levels[5], rtol=0.01)
    assert_allclose(plot.loss_surface(model, kind="surface").lines[0].get_data_3d()[2], model.loss_history_)


def test_descent_as_a_still_and_an_animation(data, tmp_path):
    model = descend(*data)
    grid, curve = line(plot.descent(model, *data, steps=[0, 3]), "step 3")
    assert_allclose(curve, model.intercept_history_[3] + model.coef_history_[3] * grid)
    ax = plot.descent(model, *data, steps=[0, 3, -1], animate=True)
    ax.animation.save(tmp_path / "descent.gif", writer="pillow", dpi=30)
    with Image.open(tmp_path / "descent.gif") as image:
        assert image.n_frames == 3
    assert_allclose(ax.lines[0].get_ydata(), model.intercept_ + model.coef_ * grid)


def test_basis_draws_each_feature():
    grid, values = line(plot.basis(gf.SquaredExponential(3) + gf.Polynomial(2), [[0], [4]]), "se1(x0)")
    assert_allclose(values, np.exp(-((grid - 2) ** 2) / 8))


def test_path_shows_coefficients_and_error(rng):
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    model = gf.RidgeCV([10.0, 0.1, 1000.0], cv=3).fit(X, y)
    ax = plot.path(model)
    alphas, values = line(ax, "x1")
    assert_allclose(values, [linear_model.Ridge(alpha).fit(X, y).coef_[1] for alpha in alphas])
    alphas, errors = line(ax.figure.axes[1], "cross-validated MSE")
    assert alphas[errors.argmin()] == model.alpha_


def test_wrong_requests_are_named(data, rng):
    ridge, X = gf.Ridge().fit(*data), rng.normal(size=(50, 2))
    for call, message in [
        (lambda: plot.loss(ridge), "needs a GradientDescentRegressor"),
        (lambda: plot.path(ridge), "needs a RidgeCV"),
        (lambda: plot.fit(gf.Ridge(), *data), "not fitted"),
        (lambda: plot.fit(ridge, *data, draws=3), "needs a posterior"),
        (lambda: plot.fit(gf.Ridge().fit(X, X), X, X), "one target"),
        (lambda: plot.basis(gf.Polynomial(), X), "with column="),
        (lambda: plot.loss_surface(ridge, "slope"), "names 'slope'"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert not pyplot.get_fignums()


def test_the_other_columns_are_held_at_their_commonest_level():
    d = pd.DataFrame({"x": np.arange(9.0), "smoker": ["yes", *["no"] * 8], "zone": [1, 1, 1, 1, 2, 3, 4, 4, 5]})
    model = gf.LinearRegression(gf.Linear("x") + gf.Categorical(["smoker", "zone"])).fit(
        d, y := d.x + 9 * d.zone + 99 * (d.smoker == "yes")
    )
    x, curve = gf.plot.fit(model, d[["zone", "smoker", "x"]], y, column="x").lines[-1].get_data()
    np.testing.assert_allclose(curve, x + 9)


@pytest.mark.parametrize("column", ["zone", "day"])
def test_a_column_that_holds_no_numbers_is_refused_by_name(column):
    X = pd.DataFrame({"x": np.arange(6.0), "zone": list("ababab"), "day": pd.date_range("2024", periods=6)})
    model = gf.LinearRegression(gf.Linear("x") + gf.Categorical("zone")).fit(X, X.x**2)
    for draw in (plot.fit, plot.residuals):
        with pytest.raises((ValueError, TypeError), match=f"horizontal axis.*'{column}'"):
            draw(model, X, X.x**2, column=column)


@pytest.mark.parametrize("options", [{"fit_intercept": False}, {"basis": gf.Formula("x0 + x1 - 1")}])
def test_the_loss_surface_has_no_axis_for_an_absent_intercept(options, rng):
    ax = plot.loss_surface(gf.LinearRegression(**options).fit(rng.normal(size=(20, 2)), rng.normal(size=20)))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("coefficient of x0", "coefficient of x1")
