"""Files of every past format version open, and mean what they meant. Nothing expected here comes from gramfit."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear
from sklearn import linear_model

import gramfit as gf
from gramfit._storage.envelope import VERSION, read
from tests.storage.samples import (
    ALPHAS,
    FOLDER,
    FORMULA,
    FRAME,
    KEYED,
    MANY,
    TABLE,
    TARGETS,
    TICKS,
    WEIGHTS,
    WIDE,
    X,
    Y,
)

EXACT = {"tol": 1e-14, "max_iter": 100_000}


@pytest.fixture(params=range(1, VERSION + 1), ids="v{}".format)
def load(request):
    return lambda name: gf.load(FOLDER / f"v{request.param}" / f"{name}.gramfit")


@pytest.fixture(params=range(2, VERSION + 1), ids="v{}".format)
def later(request):
    """The path of a sample that version 1 could not hold."""
    return lambda name: FOLDER / f"v{request.param}" / f"{name}.gramfit"


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-8, atol=1e-10)


def test_moments(load):
    moments = load("moments")
    assert (moments.n_samples, moments.accuracy) == (48, "fast")
    assert_close(moments.mean, np.average(X, axis=0, weights=WEIGHTS))
    assert_close(moments.covariance, np.cov(X.T, aweights=WEIGHTS, ddof=0))
    spans = np.ptp(X, axis=0)
    expected = linear_model.Ridge(3.0).fit(X / spans, TARGETS, WEIGHTS + 1)
    model = gf.Ridge(3.0, scale="range").fit_moments(moments + gf.accumulate(X, TARGETS, ranges=True))
    assert_close(model.coef_, expected.coef_ / spans)


def test_least_squares(load):
    model, expected = load("linear"), sm.WLS(Y, sm.add_constant(X), WEIGHTS).fit()
    summary = model.summary()
    assert model.rank_ == 3
    assert_close([summary.coef, summary.std_err], [expected.params, expected.bse])
    assert_close(summary.log_likelihood, expected.llf)
    assert_close(model.predict_interval(X, kind="mean"), expected.get_prediction().conf_int().T)


def test_every_basis_and_partial_fit(load):
    a, b, c = X.T
    bumps = [np.exp(-((c - center) ** 2) / (2 * 0.4**2)) for center in (-0.5, 0.5)]
    cities = [FRAME.city == "Lima", FRAME.city == "Oslo"]
    features = np.column_stack([a, b, a * a, a * b, b * b, *bumps, np.log(b), c, *cities])
    model, expected = load("ridge"), linear_model.Ridge(0.5).fit(features, Y)
    assert model.moments_.feature_names[-5:] == ["se1(c)", "ln(b)", "c", "city_Lima", "city_Oslo"]
    assert list(model.feature_names_in_) == ["a", "b", "c", "city"]
    assert_close(model.coef_, expected.coef_)
    assert_close(model.predict(FRAME), expected.predict(features))
    assert_close(model.partial_fit(FRAME, Y, WEIGHTS).coef_, expected.fit(features, Y, 1 + WEIGHTS).coef_)
    assert_close(model.fit(FRAME, Y, WEIGHTS).coef_, expected.fit(features, Y, WEIGHTS).coef_)


@pytest.mark.parametrize(("name", "inputs"), [("bayesian", X), ("bayesian-wide", WIDE)])
def test_posteriors(load, name, inputs):
    model, design, queries = load(name), sm.add_constant(inputs, has_constant="add"), inputs[:3] + 0.25
    covariance = np.linalg.inv(9 * design.T @ design + np.diag([0] + [2] * inputs.shape[1]))
    mean, rows = covariance @ (9 * design.T @ Y[: len(inputs)]), np.column_stack([np.ones(3), queries])
    assert_close(model.covariance_, covariance)
    std = np.sqrt(1 / 9 + ((rows @ covariance) * rows).sum(axis=1))
    assert_close(model.predict(queries, return_std=True), [rows @ mean, std])


def test_descent(load):
    model, design, path = load("descent"), sm.add_constant(X), [np.zeros(4)]
    for _ in range(4):
        path.append(path[-1] - 0.05 * design.T @ (design @ path[-1] - Y) / len(Y))
    assert (model.n_iter_, model.converged_, model.learning_rate_) == (4, False, 0.05)
    assert_close(np.column_stack([model.intercept_history_, model.coef_history_]), path)
    assert_close(model.loss_history_, ((np.array(path) @ design.T - Y) ** 2).mean(axis=1) / 2)
    assert_close(model.predict(X), design @ path[-1])


@pytest.mark.parametrize(
    ("name", "peer", "y"),
    [
        ("ridge-cv", linear_model.RidgeCV(ALPHAS, cv=3, scoring="neg_mean_squared_error"), Y),
        ("lasso", linear_model.Lasso(0.05, **EXACT), TARGETS),
        ("elastic-net", linear_model.ElasticNet(0.05, l1_ratio=0.3, **EXACT), Y),
        ("lasso-cv", linear_model.LassoCV(alphas=ALPHAS, cv=3, **EXACT), Y),
        ("elastic-net-cv", linear_model.ElasticNetCV(l1_ratio=[0.3, 0.9], alphas=ALPHAS, cv=3, **EXACT), Y),
    ],
)
def test_penalized_models(load, name, peer, y):
    model = load(name)
    assert type(model).__name__ == type(peer.fit(X, y)).__name__
    for attribute in {"coef_", "intercept_", "alpha_", "l1_ratio_", "mse_path_"} & set(vars(peer)):
        assert_close(getattr(model, attribute), getattr(peer, attribute))
    assert_close(model.predict(X), peer.predict(X))
    assert_close(model.fit(X, y).coef_, peer.coef_)  # so the options came back too


def test_a_formula_with_every_kind_of_factor(later):
    model = gf.load(later("formula"))
    peer = smf.ols("y ~ " + FORMULA.replace("poly(u, 2, raw=True)", "u + I(u ** 2)"), TABLE).fit()
    spellings = {"intercept": "Intercept", "poly(u, 2, raw=True)[0]": "u", "poly(u, 2, raw=True)[1]": "I(u ** 2)"}
    summary = model.summary()
    names = [spellings.get(name, name) for name in summary.names]
    assert sorted(names) == sorted(peer.params.index)
    assert_close([summary.coef, summary.std_err], [peer.params[names], peer.bse[names]])
    assert_close(model.predict(TABLE.iloc[:9, ::-1].drop(columns="y")), peer.fittedvalues[:9])
    assert_close(model.fit(TABLE, TABLE.y).coef_, peer.params[names[1:]])


def test_a_formula_without_an_intercept(later):
    model = gf.LinearRegression().fit_moments(gf.load(later("no-intercept")))
    assert model.intercept_ == 0
    assert_close(model.coef_, smf.ols("y ~ city + a - 1", TABLE).fit().params)


def test_a_spline_and_a_product(later):
    def features(d):
        hats = [1 - abs(d.t), np.maximum(d.t, 0)]
        return np.column_stack([*hats, *(d[x] * (d.city == city) for x in "ab" for city in ("Genève", "Oslo"))])

    model, peer = gf.load(later("product")), linear_model.Ridge(0.5).fit(features(TABLE), TABLE.y)
    new = TABLE[:4].assign(city=["Bern", "Oslo", "Lima", "Genève"])
    assert_close(model.predict(new), peer.predict(features(new)))
    # The files hold a fit that penalised the shown B-splines only. An update penalises the hidden one too.
    whole = np.c_[1 - features(TABLE)[:, :2].sum(axis=1), features(TABLE)]
    more = peer.fit(whole, TABLE.y, 1 + (TABLE.index < 9)).coef_
    assert_close(model.partial_fit(TABLE[:9], TABLE.y[:9]).coef_, np.r_[more[1:3] - more[0], more[3:]])


def test_hidden_slots_are_in_the_documented_order(later):
    moments = read(later("product"))["moments"]
    a, b = ((TABLE[["a", "b"]].to_numpy() - moments["shift"][10:12]) * moments["gain"][10:12]).T
    cities = [TABLE.city == city for city in ("Genève", "Lima", "Oslo")]
    hats = np.maximum(-TABLE.t, 0), 1 - abs(TABLE.t), np.maximum(TABLE.t, 0)
    y = (TABLE.y - moments["shift"][-1]) * moments["gain"][-1]
    slots = np.array([np.ones(240), *hats, *(x * city for x in (a, b) for city in cities), a, b, *cities, y])
    assert_close(moments["gram"].sum(axis=0), slots @ slots.T)


def test_decayed_moments(later):
    summary = gf.LinearRegression().fit_moments(gf.load(later("decayed"))).summary()
    peer = sm.WLS(Y, sm.add_constant(X), WEIGHTS).fit()
    assert (summary.n_samples, summary.df_resid) == (48, 44)
    assert_close([summary.coef, summary.std_err], [peer.params, peer.bse * np.sqrt(2)])


def test_slim_moments(later):
    assert read(later("slim"))["moments"]["gram"].shape == (2, 5, 204)
    model = gf.LinearRegression().fit_moments(gf.load(later("slim")) + gf.accumulate(X[:9], MANY[:9]))
    weights = 1 + (np.arange(48) < 9)
    peer = linear_model.LinearRegression().fit(X, MANY, weights)
    assert_close(model.coef_, peer.coef_)
    assert_close(model.noise_precision_, 57 / (weights @ (MANY - peer.predict(X)) ** 2))


def test_a_brief_file(later):
    model, peer = gf.load(later("brief")), linear_model.RidgeCV(ALPHAS, cv=3, scoring="neg_mean_squared_error")
    assert read(later("brief"))["solution"]["slot_coef"] is None
    assert_close(model.predict(X), peer.fit(X, Y).predict(X))
    assert model.alpha_ == peer.alpha_ and not hasattr(model, "mse_path_")
    with pytest.raises(AttributeError, match="moments=False"):
        _ = model.moments_


def test_a_penalty_per_target(later):
    model, peer = gf.load(later("penalty-per-target")), linear_model.Ridge(np.array([0.5, 20.0]))
    assert_close(model.predict(X), peer.fit(X, TARGETS).predict(X))
    assert_close(model.partial_fit(X, TARGETS, WEIGHTS).coef_, peer.fit(X, TARGETS, 1 + WEIGHTS).coef_)


def test_bounds(later):
    model, limits = gf.load(later("bounded")), ([-np.inf, -0.5, -0.5, -0.5], [np.inf, 1.5, 1.5, 1.5])
    expected = lsq_linear(sm.add_constant(X), Y, limits, "bvls").x
    assert_close(model.predict(X), sm.add_constant(X) @ expected)
    assert_close(model.fit(X, Y).coef_, expected[1:])


def test_absorbed_effects(later):
    fit, peer = gf.load(later("ols")), smf.ols("y ~ C(firm) + city + a + np.log(b)", TABLE).fit()
    assert_close([fit.summary().coef, fit.summary().std_err], [peer.params[-2:], peer.bse[-2:]])
    assert_close(fit.predict(TABLE), peer.fittedvalues)
    assert_close(fit.effects["city"]["Oslo"], peer.params["city[T.Oslo]"])


def test_instruments(later):
    fit, d = gf.load(later("ols-instrumented")), TABLE.assign(e=TABLE.c + TABLE.u)
    instruments, features = (sm.add_constant(d[["a", last]].to_numpy()) for last in "ce")
    assert_close(fit.summary().coef, np.linalg.solve(instruments.T @ features, instruments.T @ d.y))
    assert_close(fit.first_stage_f["e"], smf.ols("e ~ a + c", d).fit().tvalues["c"] ** 2)


def fitted_by_dummies(formula, table=KEYED):
    """Least squares with every key as its code, so that no key's type matters."""
    keys = [name for name in ("day", "zoned", "wait", "dose", "flag") if name in table]
    return smf.ols(formula, table.assign(**{name: table[name].factorize()[0] for name in keys})).fit().fittedvalues


def test_levels_of_every_type(later):
    model, expected = gf.load(later("levels")), fitted_by_dummies("y ~ C(zoned) + C(wait) + C(dose) + C(flag)")
    assert_close(model.predict(KEYED), expected)
    assert_close(model.partial_fit(KEYED, KEYED.y).predict(KEYED), expected)


@pytest.mark.filterwarnings("ignore:The design matrix is rank")
def test_absorbed_keys_of_every_type(later):
    expected = fitted_by_dummies("y ~ a + C(day):C(flag) + C(dose) + C(wait)")
    assert_close(gf.load(later("ols-keys")).predict(KEYED), expected)
    assert_close(gf.load(later("ols-ticks")).predict(TICKS), fitted_by_dummies("y ~ a + C(day)"))


def test_pooled_fits():
    fits, mixed = gf.load(FOLDER / "v3" / "group-fits-pooled.gramfit"), gf.lmm("y ~ a + (a | firm)", TABLE)
    new = TABLE.assign(firm=TABLE.firm.where(TABLE.index > 0, 999))
    np.testing.assert_allclose(fits.predict(new[["a", "firm"]], "firm"), mixed.predict(new), atol=1e-5)
    np.testing.assert_allclose([fits.common_intercept, *fits.common_coef], mixed.coef, atol=1e-5)
    np.testing.assert_allclose(fits.covariance, mixed.random["firm"].covariance, atol=1e-5)


def test_group_keys_of_every_type(later):
    expected = fitted_by_dummies("y ~ C(zoned):C(dose) / (a + city)")
    assert_close(gf.load(later("group-keys")).predict(KEYED, ["zoned", "dose"]), expected)
