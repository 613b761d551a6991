"""Random fits against exact arithmetic. `python -m tests.differential 20000` runs that many seeds, and counts.

A case is a few dozen distinct rows, repeated so that it takes the routes of large data while the oracle stays small.
Repeats are also the worst case for rounding, since equal errors add up and do not average out.
"""

import collections
import sys
import warnings
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import gramfit as gf
from tests.exact import fractions, solve, with_constant

WAYS = "least squares", "ridge", "lstsq", "bayesian", "elastic net", "moments", "partial_fit", "ridge CV"
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "frame": pd.DataFrame,
    "sparse": sparse.csr_array,
}


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None
    repeats: int = 1
    way: str = "least squares"
    alpha: float = 0.0
    degree: int = 1
    intercept: bool = True
    accuracy: str = "auto"
    layout: str = "C"


def random_case(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    way, degree = pick(*WAYS), pick(1, 1, 1, 2, 3)
    degree = 1 if way == "lstsq" else degree
    n_rows, n_columns = int(rng.integers(14, 40)), int(rng.integers(1, 7 if degree == 1 else 5 - degree))
    Z = rng.normal(size=(n_rows, n_columns))
    if pick(0, 1, 1):
        Z = Z[:, :1] + 10 ** rng.uniform(-8, 0) * Z
    if pick(0, 0, 1):
        Z[rng.integers(n_rows), rng.integers(n_columns)] *= 10 ** rng.uniform(1, 9 / degree)
    y = Z @ rng.normal(size=n_columns) + pick(0, 1e-9, 1e-4, 0.1, 1, 100, 100) * rng.normal(size=n_rows)
    X = Z + pick(0, 0, 10, 10 ** rng.uniform(0, 9 / degree)) * pick(1, rng.normal(size=n_columns))
    dtype = pick("f8", "f8", "f8", "f4", "i8")
    X = X * (
        2.0**62 / np.abs(X).max() / pick(1.5, 2**20) if dtype == "i8" else 10 ** rng.uniform(-1, 1, n_columns) ** 3
    )
    X = X * pick(1, 1, 10 ** rng.uniform(-30, 30)) if dtype == "f8" else X
    y = (y + pick(0, 0, 1e6)) * pick(1, 1, 10 ** rng.uniform(-30, 30))
    weights = pick(None, None, rng.uniform(0.5, 2, n_rows), 10 ** rng.uniform(-4, 4, n_rows))
    if weights is not None:
        weights = weights * pick(1, 1, 1e-100, 1e50) * (rng.random(n_rows) > pick(0, 0.1))
    repeats = pick(1, 300, 3000, 3000)
    size = repeats * (n_rows if weights is None else weights.sum()) * float(X.var(axis=0).mean())
    alpha = 0.0 if way == "least squares" else pick(0.0, *size * 10 ** rng.uniform(-14, 3, 3), size * 1e30)
    options = bool(pick(1, 1, 0)), pick("auto", "auto", "auto", "fast", "extended"), pick(*LAYOUTS)
    return Case(X.astype(dtype), y, weights, repeats, way, float(alpha), degree, *options)


def _fitted(case):
    """The model or `lstsq`'s answer, and the ridge and lasso penalties on the sum of squares that it stands for."""
    X, y = LAYOUTS[case.layout](np.tile(case.X, (case.repeats, 1))), np.tile(case.y, case.repeats)
    w = None if case.weights is None else np.tile(case.weights, case.repeats)
    basis, alpha = gf.Polynomial(case.degree) if case.degree > 1 else None, case.alpha
    options = {"basis": basis, "fit_intercept": case.intercept, "accuracy": case.accuracy}
    if case.way == "lstsq":
        return gf.lstsq(X, y, alpha, fit_intercept=case.intercept, sample_weight=w), Fraction(alpha), 0
    if case.way == "bayesian":
        model = gf.BayesianRegression(alpha or None, noise_precision=1.0, **options).fit(X, y, w)
        return model, Fraction(model.prior_precision_), 0
    if case.way == "elastic net":
        total = len(y) if w is None else fractions(case.weights).sum() * case.repeats
        strength, share = (
            alpha / float(total),
            0.5,
        )
        if strength:  # a lasso penalty that leaves some coefficients in
            share = min(0.5, 0.01 * float(y.std()) * float(case.X.std()) / strength)
        model = gf.ElasticNet(strength, l1_ratio=share, **options).fit(X, y, w)
        return model, Fraction(strength) * total * (1 - Fraction(share)), Fraction(strength) * total * Fraction(share)
    if case.way == "ridge CV":
        return gf.RidgeCV([alpha], cv=2, **options).fit(X, y, w), Fraction(alpha), 0
    model = gf.Ridge(alpha, **options) if alpha or case.way == "ridge" else gf.LinearRegression(**options)
    if case.way in ("least squares", "ridge"):
        return model.fit(X, y, w), Fraction(alpha), 0
    halves = [(X[rows], y[rows], None if w is None else w[rows]) for rows in (slice(11), slice(11, None))]
    if case.way == "moments":
        model.fit_moments(sum(gf.accumulate(*half, basis=basis, accuracy=case.accuracy) for half in halves))
    else:
        with warnings.catch_warnings(action="ignore"):
            model.partial_fit(*halves[0])
        model.partial_fit(*halves[1])
    return model, Fraction(alpha), 0


def _floats(values):
    return np.array(values, float)


def errors_of(case):
    """The relative errors, each over what is promised for it; or None if the fit warned."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model, ridge, lasso = _fitted(case)
        summary = model.summary() if type(model) is gf.LinearRegression else None
    if any(issubclass(each.category, gf.AccuracyWarning | gf.RankWarning | ConvergenceWarning) for each in caught):
        return None
    coef = model[0] if case.way == "lstsq" else model.coef_

    X, y = fractions(case.X), fractions(case.y)
    powers = [each for k in range(case.degree) for each in combinations_with_replacement(range(X.shape[1]), k + 1)]
    design = with_constant(np.column_stack([X[:, list(each)].prod(axis=1) for each in powers]))
    w = fractions(np.ones(len(y)) if case.weights is None else case.weights) * case.repeats
    signs = fractions(np.sign(np.append(0, coef)))
    used = np.append(case.intercept, (coef != 0) | (not lasso and (case.way != "elastic net" or bool(ridge))))
    own, weighted = design[:, used], design[:, used].T * w
    gram = weighted @ own + np.diag(np.array([0, *[ridge] * len(coef)], object)[used])
    sides = np.column_stack(
        [weighted @ y - lasso * signs[used], fractions(np.eye(used.sum()))[:, : 99 * bool(summary)]]
    )
    solved, exact = solve(gram, sides), fractions(np.zeros(len(used)))
    exact[used] = solved[:, 0]
    residuals = y - design @ exact

    def spread(values):
        return np.sqrt(_floats(w @ (values - w @ values / w.sum()) ** 2 / w.sum()))

    scales = spread(design[:, 1:])
    largest = np.abs(_floats(exact[1:]) * scales).max() + 1e-300
    errors = {"coefficients": np.abs(_floats(fractions(coef) - exact[1:]) * scales).max() / largest / 1e-10}
    if lasso:  # the coefficient that each feature would get if it alone were let in
        excess = _floats(np.abs(design.T * w @ residuals)[1:] - lasso) * (coef == 0)
        errors["left out"] = (
            float((excess * scales / (scales**2 * float(w.sum()) + float(ridge) + 1e-300)).max())
            / float(largest)
            / 1e-10
        )
    if case.way != "lstsq":
        found, fitted = fractions(model.predict(LAYOUTS[case.layout](case.X))), design @ exact
        error = np.sqrt(float(w @ (found - fitted) ** 2 / w.sum()))
        errors["predictions"] = error / (
            1e-9 * largest
            + (1e-14 if case.intercept else 1e-11) * np.abs(_floats(fitted)).max()
            + 1e-12 * spread(y) * case.intercept
            + 1e-300
        )
    if summary:
        variance = w @ residuals**2 / (case.repeats * int((w != 0).sum()) - int(used.sum()))
        if variance > 1e-20 * (spread(y) ** 2 + largest**2) * float(w.mean() / case.repeats):  # above y's own rounding
            expected = np.sqrt(_floats(solved[:, 1:].diagonal() * variance))
            errors["standard errors"] = np.abs(summary.std_err / expected - 1).max() / 1e-6
    return errors


def verdict(case):
    errors = errors_of(case)
    if errors is None:
        return "warned"
    return "right" if all(error <= 1 for error in errors.values()) else f"WRONG {errors}"


if __name__ == "__main__":
    counts = collections.Counter()
    for seed in range(*map(int, sys.argv[1:])):
        case = random_case(seed)
        try:
            found = verdict(case)
        except Exception as error:
            found = f"RAISED {error!r}"
        counts[found.split()[0]] += 1
        if found not in ("right", "warned"):
            print(seed, case.way, case.X.dtype, case.X.shape, *list(vars(case).values())[5:], case.repeats, found)
    print(dict(counts))
