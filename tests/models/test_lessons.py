"""The textbook's lessons: a learned length scale, a rate that diverges, overlaid fits and a posterior's table."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import gramfit as gf


@pytest.fixture
def curve():
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, (30, 1))
    return x, np.sin(4 * x[:, 0]) + x[:, 0] + rng.normal(0, 0.1, 30)


def test_the_learned_length_scale_has_the_best_evidence(curve, tmp_path):
    x, y = curve
    options = {"prior_precision": 1.0, "noise_precision": 100.0, "fit_intercept": False}

    def evidence(scale):
        features = np.exp(-((x - np.linspace(x.min(), x.max(), 20)) ** 2) / (2 * scale**2))
        return stats.multivariate_normal(cov=features @ features.T + np.eye(30) / 100).logpdf(y)

    gf.BayesianRegression(basis=gf.SquaredExponential(20, length_scale="evidence"), **options).fit(x, y).save(
        tmp_path / "m"
    )
    model = gf.load(tmp_path / "m")
    assert_allclose(model.log_evidence_, evidence(scale := model.basis_.length_scale_))
    assert model.log_evidence_ > max(map(evidence, np.geomspace(0.02, 5, 200))) - 1e-4
    assert model.partial_fit(x, y).basis_.length_scale_ == scale


def test_each_basis_learns_its_own_scale(rng):
    X = rng.uniform(-1, 1, (300, 2))
    y = np.sin(9 * X[:, 0]) + X[:, 1] ** 2 + rng.normal(0, 0.05, 300)
    a, b = (gf.SquaredExponential(15, length_scale="evidence", columns=k) for k in range(2))
    basis = gf.BayesianRegression(basis=a + b).fit(X, y).basis_
    assert basis.right.length_scale_ > 2 * basis.left.length_scale_


def test_elsewhere_the_scale_cannot_be_learned(curve):
    basis = gf.SquaredExponential(5, length_scale="evidence")
    moments = gf.accumulate(*curve, basis=gf.SquaredExponential(5))
    for call in (
        lambda: gf.Ridge(basis=basis).fit(*curve),
        lambda: gf.BayesianRegression(basis=basis).partial_fit(*curve),
        lambda: gf.BayesianRegression(basis=basis).fit_moments(moments),
        lambda: gf.accumulate(*curve, basis=gf.Linear() * basis),
        lambda: basis.fit(curve[0]),
    ):
        with pytest.raises(ValueError, match=r"only by BayesianRegression\.fit"):
            call()


@pytest.mark.parametrize("batch_size", [None, 7])
def test_a_diverging_run_keeps_its_steps(curve, batch_size):
    x, y = curve
    model = gf.GradientDescentRegressor(2.5, scale=None, batch_size=batch_size, random_state=0, on_divergence="warn")
    with pytest.warns(ConvergenceWarning, match="diverges.*largest stable rate"):
        model.fit(x, y)
    losses = [
        np.mean((x @ c + b - y) ** 2) / 2 for c, b in zip(model.coef_history_, model.intercept_history_, strict=True)
    ]
    assert_allclose(model.loss_history_, losses)
    assert not model.converged_ and 1e3 * losses[0] < losses[-1] < np.inf


@pytest.mark.parametrize(
    ("n_columns", "options"),
    [(3, {}), (1100, {"penalty_factor": np.arange(1100) != 4}), (1100, {"penalize_intercept": True})],
)
def test_the_posteriors_table(rng, n_columns, options):
    X, y = rng.normal(1, 1, (20, n_columns)), rng.normal(size=20)
    model, design = (
        gf.BayesianRegression(2.0, noise_precision=9.0, **options).fit(X, y),
        np.column_stack([np.ones(20), X]),
    )
    prior = 2.0 * np.append(options.get("penalize_intercept", 0), options.get("penalty_factor", np.ones(n_columns)))
    covariance = np.linalg.inv(9 * design.T @ design + np.diag(prior))
    summary, mean, std = model.summary(level=0.9), 9 * covariance @ design.T @ y, np.sqrt(covariance.diagonal())
    assert_allclose(
        [summary.coef, summary.std, *summary.interval.T], [mean, std, *stats.norm(mean, std).interval(0.9)], atol=1e-9
    )
    assert "[5%" in repr(summary) and f"{model.log_evidence_:.7g}" in repr(summary)


def test_fits_overlay_and_a_band_widens_beyond_the_data(curve):
    ax = gf.plot.fit(gf.LinearRegression().fit(*curve), *curve, label="line", color="green")
    gf.plot.fit(
        gf.BayesianRegression(basis=gf.Polynomial(5)).fit(*curve), *curve, label="$5", color="red", xlim=(-2, 2), ax=ax
    )
    assert [each.get_text() for each in ax.get_legend().get_texts()] == ["data", "line", r"\$5"]
    assert [line.get_color() for line in ax.lines] == ["green", "red"] and ax.get_xlim() == (-2, 2)
    band = ax.collections[-1].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 2, 1]) > 10 * np.ptp(band[np.abs(band[:, 0]) < 0.006, 1])
    pyplot.close("all")
