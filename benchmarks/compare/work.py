"""Everything else in memory: dtypes, accuracies, bases, gradients, descent and small calls."""

import dataclasses
import warnings

import numpy as np
from sklearn import linear_model

import gramfit as gf
from benchmarks.compare.fits import SHAPES, label, ours, scaled, scikit_learn
from benchmarks.compare.limits import mover
from benchmarks.compare.race import LIMIT, Race, Target
from benchmarks.suite import baselines
from benchmarks.suite.workloads import rows, theta_of


def _variants(X, y):
    name, narrow = label(*X.shape), (X.astype(np.float32), y.astype(np.float32))
    yield Race(
        f"fit, float32, {name}", {"gramfit": ours(*narrow)}, (Target("float64", within=1),), {"float64": ours(X, y)}
    )
    entrants = {"gramfit": ours(X, y, accuracy="extended"), "scikit-learn": scikit_learn(X, y)}
    yield Race(f"fit, extended, {name}", entrants, (Target("scikit-learn", faster=5),))

    dummies = X.copy()
    dummies[:, :4] = np.eye(4)[np.argmax(X[:, :4], axis=1)]

    def dependent():
        with warnings.catch_warnings(action="ignore", category=gf.RankWarning):
            return gf.LinearRegression().fit(dummies, y).coef_

    targets = (Target("full rank", within=3),)
    yield Race(f"fit, a full set of dummies, {name}", {"gramfit": dependent}, targets, {"full rank": ours(X, y)})


def _per_sample(X, y):
    model = gf.LinearRegression().fit(X, y)
    name, theta, moved = label(*X.shape), theta_of(model) + 0.1, Target(LIMIT, within=1.3)
    is_wide_fortran = X.flags.f_contiguous and X.shape[1] >= 32  # where `X @ coef` is at its best
    level = (moved, Target("NumPy", faster=1)) if is_wide_fortran else (moved,)
    reading = {"yardsticks": {"move": mover(X, y)}, "limits": {"move": 1.0}}
    entrants = {
        "gramfit": lambda: np.append(*gf.gradient(X, y, theta[1:], theta[0])[::-1]),
        "NumPy": lambda: baselines.numpy_gradient(X, y, theta),
    }
    yield Race(f"gradient, {name}", entrants, (moved, Target("NumPy", faster=1.3 if is_wide_fortran else 2)), **reading)
    entrants = {
        "gramfit": lambda: gf.loss(X, y, theta[1:], theta[0]),
        "NumPy": lambda: baselines.numpy_loss(X, y, theta),
    }
    yield Race(f"loss, {name}", entrants, level, **reading)
    entrants = {"gramfit": lambda: model.predict(X), "NumPy": lambda: baselines.numpy_predict(X, theta_of(model))}
    yield Race(f"predict, {name}", entrants, level, {"move": mover(X, written=len(X))}, {"move": 1.0})


def _against_numpy(name, call, with_numpy, faster):
    return Race(name, {"gramfit": call, "NumPy": with_numpy}, (Target("NumPy", faster=faster),))


def _bases(scale):
    X, y = rows(int(2e6 * scale), 1)
    x, y = X[:, 0], y + np.sin(4 * X[:, 0])
    yield _against_numpy(
        f"degree 9, {label(*X.shape)}",
        ours(X, y, basis=gf.Polynomial(9)),
        lambda: baselines.numpy_gram_fit(baselines.numpy_powers(x, 9), y),
        10,
    )

    centers = np.linspace(-1, 1, 20)
    basis = gf.SquaredExponential(centers, length_scale=0.1)
    model = gf.BayesianRegression(1.0, noise_precision=4.0, penalize_intercept=True, basis=basis)

    def posterior():
        return baselines.numpy_posterior(baselines.numpy_bumps(x, centers, 0.1), y, 1.0, 4.0)

    name, known = f"20 Gaussians, {label(*X.shape)}", posterior()
    yield _against_numpy(
        f"Bayesian fit, {name}",
        lambda: theta_of(model.fit(X, y)),
        lambda: posterior()[0],
        10,
    )
    yield _against_numpy(
        f"predict with std, {name}",
        lambda: model.predict(X, return_std=True),
        lambda: baselines.numpy_predictive(baselines.numpy_bumps(x, centers, 0.1), *known, 4.0),
        10,
    )

    wide, target = rows(int(5e5 * scale), 10)
    yield _against_numpy(
        f"degree 2, {label(*wide.shape)}",
        ours(wide, target, basis=gf.Polynomial(2)),
        lambda: baselines.numpy_gram_fit(baselines.numpy_quadratics(wide), target),
        4,
    )


def _descent(X, y):
    name, fixed = label(*X.shape), {"tol": 0, "scale": None}
    yield _against_numpy(
        f"1,000 full-batch steps, {name}",
        lambda: theta_of(gf.GradientDescentRegressor(0.01, max_iter=1000, **fixed).fit(X, y)),
        lambda: baselines.numpy_descent(X, y, 0.01, 1000),
        500,
    )
    rate = 20 / len(X)
    model = gf.GradientDescentRegressor(rate, max_iter=1, batch_size=1, random_state=0, **fixed)
    peer = linear_model.SGDRegressor(penalty=None, learning_rate="constant", eta0=rate, max_iter=1, tol=None)
    entrants = {"gramfit": lambda: theta_of(model.fit(X, y)), "SGDRegressor": lambda: theta_of(peer.fit(X, y))}
    targets = (Target("SGDRegressor", faster=3),)
    yield Race(f"one single-sample epoch, {name}", entrants, targets, tolerance=5 * rate**0.5)  # the orders differ


def _small():
    X, y = rows(100, 3)
    entrants = {
        "gramfit": lambda: gf.lstsq(X, y, fit_intercept=False)[0],
        "np.linalg.lstsq": lambda: np.linalg.lstsq(X, y)[0],
    }
    yield Race("lstsq, 100 × 3", entrants, (Target("np.linalg.lstsq", faster=1),))
    models = {"gramfit": gf.LinearRegression, "scikit-learn": linear_model.LinearRegression}
    targets = (Target("scikit-learn", faster=5),)
    yield Race("fit, 100 × 3", {k: lambda make=make: make().fit(X, y).coef_ for k, make in models.items()}, targets)
    row, fitted = X[:1], {name: make().fit(X, y) for name, make in models.items()}
    yield Race("predict, 1 × 3", {k: lambda model=model: model.predict(row) for k, model in fitted.items()}, targets)


def races(scale):
    for shape in SHAPES[1:3]:
        yield from _variants(*rows(*scaled(shape, scale)))
        for order in "CF":
            for race in _per_sample(*rows(*scaled(shape, scale), order)):
                yield dataclasses.replace(race, name=f"{race.name}, {order} order")
    yield from _bases(scale)
    yield from _descent(*rows(*scaled(SHAPES[1], scale)))
    yield from _small()
