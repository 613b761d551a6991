"""Random fits against exact arithmetic. `python -m tests.differential 10000` runs that many seeds, and counts.

Every fifth seed also draws a `lopsided` case.

A case has few distinct rows, repeated so that it takes the routes of large data while the oracle stays small.
Repeats are also the worst case for rounding, since equal errors add up and do not average out.
"""

import collections
import sys
import warnings
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import gramfit as gf
from gramfit._core.solvers.choice import forced
from gramfit._core.wide.declined import Declined
from tests.oracle import Problem, floats, product, rationals, solve

PROMISE = 1e-10  # of the largest standardised coefficient
WAYS = "least squares", "ridge", "lstsq", "bayesian", "elastic net", "moments", "partial_fit", "ridge CV"
KEYED_WAYS = "groups", "group moments", "window"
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
    y: np.ndarray  # one target, or a column for each
    weights: np.ndarray | None = None
    repeats: int = 1
    way: str = "least squares"
    alpha: float = 0.0  # the penalty on the sum of squares; for the lasso, a share of the one that leaves no feature
    degree: int = 1
    intercept: bool = True
    accuracy: str = "auto"
    layout: str = "C"
    bounds: tuple | None = None
    constraints: tuple | None = None
    factors: tuple = ()  # each row's level, for each factor that `ols` absorbs
    solver: str | None = None  # one to force


@dataclass
class Answer:
    """What a fit gave, and the penalties on half the sum of squares that it stands for."""

    coef: np.ndarray
    predictions: np.ndarray | None = None
    std_err: np.ndarray | None = None  # of the first target's features
    ridge: Any = 0
    lasso: Any = 0


def _pick(rng, *options):
    return options[rng.integers(len(options))]


def _drawn(rng, way, n_rows, n_columns, degree=1):
    """Columns that may be collinear, offset, of any scale and type, and may have an outlier."""

    def pick(*options):
        return _pick(rng, *options)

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
    repeats = min(repeats, 1 + 2**20 // X.size)
    size = repeats * (n_rows if weights is None else weights.sum()) * float(X.var(axis=0).mean())
    alpha = 0.0 if way == "least squares" else pick(0.0, *size * 10 ** rng.uniform(-14, 3, 3), size * 1e30)
    options = bool(pick(1, 1, 0)), pick("auto", "auto", "auto", "fast", "extended"), pick(*LAYOUTS)
    alpha = 10 ** rng.uniform(-6, 0.2) if way == "lasso" else alpha
    return Case(X.astype(dtype), y, weights, repeats, way, float(alpha), degree, *options)


def _with_targets(rng, case, count):
    """Further targets mix the first with noise, at scales of their own."""
    if count == 1 or case.way == "bayesian":
        return case
    noise = case.y.std() * rng.normal(size=(len(case.y), count - 1)) * 10 ** rng.uniform(-6, 1, count - 1)
    others = (case.y[:, None] + noise) * 10 ** rng.uniform(-3, 3, count - 1)
    return replace(case, y=np.column_stack([case.y, others]))


def few_features(rng, ways=WAYS):
    way, degree = _pick(rng, *ways), _pick(rng, 1, 1, 1, 2, 3)
    degree = 1 if way in ("lstsq", "ols") else degree
    n_rows, n_columns = int(rng.integers(14, 40)), int(rng.integers(1, 7 if degree == 1 else 5 - degree))
    return _drawn(rng, way, n_rows, n_columns, degree)


def many_targets(rng):
    return _with_targets(rng, few_features(rng, (*WAYS, "lasso")), _pick(rng, 2, 2, 3, 3, 9, 30, 200))


def more_features(rng):
    n_columns = int(rng.integers(7, 41))
    case = _drawn(rng, _pick(rng, *WAYS, "lasso", "lasso"), 2 * n_columns + 10, n_columns)
    return _with_targets(rng, case, _pick(rng, 1, 1, 2))


def hundreds_of_features(rng):
    """They are factored in float64, and from 254 on they are summed by outer products."""
    n_columns = _pick(rng, 192, 200, 256)
    return _drawn(rng, _pick(rng, *WAYS), n_columns + 60, n_columns)


def wide(rng):
    """Beyond 1,000 features a fit keeps no moments, and below that some still work from the rows."""
    way = _pick(rng, "ridge", "ridge", "bayesian", "ridge CV", "lasso")
    n_columns = 200 if way == "lasso" else _pick(rng, 200, 1001, 1001)
    case = _drawn(rng, way, int(rng.integers(5, 20)), n_columns)
    accuracy = "auto" if n_columns > 1000 else case.accuracy
    alpha = case.alpha / case.repeats or 1.0
    return replace(case, repeats=1, accuracy=accuracy, alpha=case.alpha if way == "lasso" else alpha)


def _thinned(rng, case):
    """The case with most of its cells at zero, or with none."""
    is_stored = rng.random(case.X.shape) < _pick(rng, 0.3, 0.6, 1, 1)
    is_stored[rng.integers(len(case.X), size=(3, case.X.shape[1])), np.arange(case.X.shape[1])] = True
    return replace(case, X=case.X * is_stored, repeats=min(case.repeats, 30), accuracy="auto")


def working_set(rng):
    """More columns than a first working set takes, and either fewer rows or more."""
    n_rows, n_columns = _pick(rng, (int(rng.integers(5, 20)), 150), (40, 12), (40, 12))
    case = _thinned(
        rng, _drawn(rng, _pick(rng, "lasso", "lasso", "elastic net") if n_columns < 99 else "lasso", n_rows, n_columns)
    )
    case = replace(case, layout=_pick(rng, case.layout, "sparse"), solver="working_set")
    return _with_targets(rng, case, _pick(rng, 1, 1, 2))


def conjugate_gradients(rng):
    way, n_columns = _pick(rng, "ridge", "ridge", "least squares"), int(rng.integers(2, 30))
    is_wide = way == "ridge" and _pick(rng, False, True)
    case = _thinned(rng, _drawn(rng, way, 5 + n_columns // 3 if is_wide else 2 * n_columns + 10, n_columns))
    case = replace(case, layout="sparse", solver="conjugate_gradients")
    return _with_targets(rng, case, _pick(rng, 1, 1, 2))


def constrained(rng):
    """The limits lie around a random point at the coefficients' scale, so they can be met and some of them bind."""
    n_columns = int(rng.integers(2, 12))
    case = _drawn(rng, _pick(rng, "least squares", "ridge", "moments"), 2 * n_columns + 12, n_columns)
    scales = case.y.std() / np.maximum(case.X.astype(float).std(axis=0), 1e-9 * np.abs(case.X).max(axis=0))
    inside = rng.normal(size=n_columns) * scales
    room = scales * 10 ** rng.uniform(-1, 1, (2, n_columns))
    A = rng.normal(size=(rng.integers(1, 1 + n_columns // 2), n_columns)) / scales
    box, signs = (inside - room[0], inside + room[1]), (np.zeros(n_columns), np.full(n_columns, np.inf))
    bounds, constraints = _pick(rng, (box, None), (signs, None), (None, (A, A @ inside)), (box, (A, A @ inside)))
    return replace(case, bounds=bounds, constraints=constraints)


def keyed(rng):
    case = few_features(rng, KEYED_WAYS)
    repeats = min(case.repeats, 30 if case.way == "window" else 300)
    layout = "C" if case.layout == "sparse" else case.layout
    return replace(case, repeats=repeats, alpha=_pick(rng, 0.0, case.alpha * repeats / case.repeats), layout=layout)


def lopsided(rng, ways=KEYED_WAYS):
    """A signal far below the noise, or a far outlier, often of little weight, where a fit may take its anchor."""
    way = _pick(rng, *ways)
    degree = 1 if way in ("lstsq", "ols") else _pick(rng, 1, 1, 2, 3)
    n_rows, n_columns = int(rng.integers(14, 40)), int(rng.integers(1, 5 - degree))
    X = rng.normal(size=(n_rows, 1)) + _pick(rng, 1, 0.01) * rng.normal(size=(n_rows, n_columns))
    signal, noise, weights = X @ rng.normal(size=n_columns), rng.normal(size=n_rows), None
    if _pick(rng, True, False, False):
        design = np.column_stack([np.ones(n_rows), gf.Polynomial(degree).fit_transform(X)])
        y = noise - design @ np.linalg.lstsq(design, noise)[0] + 10 ** rng.uniform(-12, -3) * signal
    else:
        y, weights = signal + noise, np.ones(n_rows)
        row, size = _pick(rng, 0, -1, 256 % n_rows), 10 ** rng.uniform(1, 14 / degree)
        weights[row] = size ** -(degree * _pick(rng, 0, 1, rng.uniform(1, 2.5), rng.uniform(1, 2.5)))
        for values in _pick(rng, [X], [y], [X, y]):
            values[row] *= size
    X, y = X + _pick(rng, 0, 0, 30), y + _pick(rng, 0, 0, 1e4)
    alpha = 0.0 if way in ("least squares", "ols") else _pick(rng, 0.0, 1.0, 1e8, 1e20)
    repeats = _pick(rng, 1, 30, 100 if way in KEYED_WAYS else 3000)
    return Case(X, y, weights, repeats, way, alpha, degree, _pick(rng, True, True, True, False))


def absorbed(rng, drawn=few_features):
    """The first twelve rows connect all the levels, and leave no singleton."""
    case = drawn(rng, ("ols",))
    n_rows, y, factors = len(case.y), case.y, []
    for n_levels in (3, 2)[: rng.integers(3)]:
        factors.append(np.append(np.arange(12) % n_levels, rng.integers(n_levels, size=n_rows - 12)))
        y = y + _pick(rng, 0, 1, 1e4) * case.y.std() * rng.normal(size=n_levels)[factors[-1]]
    weights = None if case.weights is None else np.where(case.weights > 0, case.weights, case.weights.max())
    intercept, repeats = case.intercept or bool(factors), min(case.repeats, 300)
    case = replace(case, y=y, weights=weights, repeats=repeats, alpha=0.0, intercept=intercept, factors=tuple(factors))
    return _with_targets(rng, case, _pick(rng, 1, 1, 2))


def lopsided_wide(rng):
    case = lopsided(rng, ("ols",))
    X = np.column_stack([case.X, rng.normal(size=(len(case.y), 1001)) * _pick(rng, 1, 1e-3)])
    way = _pick(rng, "ridge", "bayesian", "ridge CV")
    return replace(case, X=X, way=way, alpha=_pick(rng, 1.0, 1e8, 1e20), repeats=1)


def any_lopsided(rng):
    """A `lopsided` case for any kind of fit."""
    share = rng.random()
    if share < 0.02:
        return lopsided_wide(rng)
    return absorbed(rng, lopsided) if share < 0.2 else lopsided(rng, KEYED_WAYS if share < 0.5 else WAYS)


# Each family's share of 200 seeds.
_SHARES = {
    keyed: 30,
    absorbed: 30,
    few_features: 50,
    working_set: 10,
    conjugate_gradients: 10,
    many_targets: 15,
    more_features: 20,
    constrained: 28,
    wide: 6,
    hundreds_of_features: 1,
}
_FAMILIES = [family for family, share in _SHARES.items() for _ in range(share)]


def family_of(seed):
    return _FAMILIES[seed % len(_FAMILIES)]


def random_case(seed):
    return family_of(seed)(np.random.default_rng(seed))


def _repeated(case, values):
    return None if values is None else np.concatenate([values] * case.repeats)


def _net(case, X, y, w, options):
    """An elastic net or a lasso, and its two penalties."""
    weights = np.ones(len(case.y)) if case.weights is None else case.weights
    total = rationals(weights).sum() * case.repeats
    if case.way == "lasso":
        columns = case.X - np.average(case.X, axis=0, weights=weights)
        strength, share = case.alpha * np.abs(columns.T * weights @ case.y).max() / weights.sum(), 1.0
    else:
        strength, share = case.alpha / float(floats(total)), 0.5
        if strength:  # a lasso penalty that leaves some coefficients in
            share = min(0.5, 0.01 * float(y.std()) * float(case.X.std()) / strength)
    model = gf.ElasticNet(strength, l1_ratio=share, **options).fit(X, y, w)
    penalty = rationals(float(strength)) * total
    return model, penalty * (1 - rationals(share)), penalty * rationals(share)


def _estimator(case, X, y, w, basis):
    """The fitted estimator, and its two penalties."""
    alpha, options = case.alpha, {"basis": basis, "fit_intercept": case.intercept, "accuracy": case.accuracy}
    if case.way == "bayesian":
        model = gf.BayesianRegression(alpha or None, noise_precision=1.0, **options).fit(X, y, w)
        return model, float(model.prior_precision_), 0
    if case.way in ("elastic net", "lasso"):
        return _net(case, X, y, w, options)
    if case.way == "ridge CV":
        return gf.RidgeCV([alpha], cv=2, **options).fit(X, y, w), alpha, 0
    options |= {"bounds": case.bounds, "constraints": case.constraints}
    model = gf.Ridge(alpha, **options) if alpha or case.way == "ridge" else gf.LinearRegression(**options)
    if case.way in ("least squares", "ridge"):
        return model.fit(X, y, w), alpha, 0
    halves = [(X[rows], y[rows], None if w is None else w[rows]) for rows in (slice(11), slice(11, None))]
    if case.way == "moments":
        model.fit_moments(sum(gf.accumulate(*half, basis=basis, accuracy=case.accuracy) for half in halves))
    else:
        with warnings.catch_warnings(action="ignore"):
            model.partial_fit(*halves[0])
        model.partial_fit(*halves[1])
    return model, alpha, 0


def _keyed_answer(case, X, y, w, basis):
    """The case's rows are one key's, or the last window, after rows that have nothing to do with them."""
    count, arrange = len(case.y), LAYOUTS[case.layout]
    X, y = arrange(np.concatenate([case.X[::-1], X])), np.append(1e3 * case.y, y)
    w, groups = None if w is None else np.append(case.weights, w), np.arange(len(y)) >= count
    options = {"basis": basis, "sample_weight": w, "alpha": case.alpha, "fit_intercept": case.intercept}
    if case.way == "window":
        fits = gf.fit_rolling(X, y, window=len(y) - count, min_periods=1, **options)
        return Answer(fits.coef[-1], ridge=case.alpha) if fits.ok[-1] else None
    if case.way == "groups":
        fits = gf.fit_groups(X, y, groups, **options)
    else:
        fits = gf.accumulate(X, y, w, groups=groups, basis=basis).fit(case.alpha, fit_intercept=case.intercept)
    return Answer(fits.coef[1], fits.predict(arrange(case.X), np.ones(count, bool)), ridge=case.alpha)


def _ols_answer(case, X, y, w):
    features = {f"x{k}": column for k, column in enumerate(X.T)}
    targets = {f"y{k}": column for k, column in enumerate(y.reshape(len(y), -1).T)}
    factors = {f"f{k}": _repeated(case, levels) for k, levels in enumerate(case.factors)}
    frame = pd.DataFrame(features | targets | factors | {"w": w})
    formula = f"{' + '.join(targets)} ~ {int(case.intercept)} + {' + '.join(features)}"
    fit = gf.ols(f"{formula} | {' + '.join(factors)}" if factors else formula, frame, weight=None if w is None else "w")
    summaries = [fit.summary(target=name) for name in targets]
    coef = np.array([summary.coef[-len(features) :] for summary in summaries])
    return Answer(coef, fit.predict(frame[: len(case.y)]), summaries[0].std_err[-len(features) :])


def _answer(case):
    X, y, w = (_repeated(case, values) for values in (case.X, case.y, case.weights))
    basis, arrange = gf.Polynomial(case.degree) if case.degree > 1 else None, LAYOUTS[case.layout]
    if case.way in KEYED_WAYS:
        return _keyed_answer(case, X, y, w, basis)
    if case.way == "ols":
        return _ols_answer(case, X, y, w)
    if case.way == "lstsq":
        coef = gf.lstsq(arrange(X), y, case.alpha, fit_intercept=case.intercept, sample_weight=w)[0]
        return Answer(coef, ridge=case.alpha)
    model, ridge, lasso = _estimator(case, arrange(X), y, w, basis)
    has_errors = type(model) is gf.LinearRegression and case.bounds is case.constraints is case.solver is None
    std_err = model.summary(target=0).std_err[int(case.intercept) :] if has_errors else None
    return Answer(model.coef_, model.predict(arrange(case.X)), std_err, ridge, lasso)


def answer_to(case):
    """What gramfit gives, or None if it warned or marked the fit as failed."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            with forced(case.solver):
                answer = _answer(case)
        except Declined:  # the chooser would go on to the Gram
            answer = _answer(case)
    kinds = gf.AccuracyWarning | gf.RankWarning | ConvergenceWarning
    return None if any(issubclass(each.category, kinds) for each in caught) else answer


def _problem(case, answer, kept):
    """The features come first in its design. The constant and the dummies of absorbed factors follow."""
    X = rationals(case.X[kept])
    powers = [each for k in range(case.degree) for each in combinations_with_replacement(range(X.shape[1]), k + 1)]
    free = [np.ones(len(X), int)] if case.intercept else []
    free += [(levels[kept] == level).astype(int) for levels in case.factors for level in range(1, levels.max() + 1)]
    design = np.column_stack([*(X[:, list(each)].prod(axis=1) for each in powers), *map(rationals, free)])
    weights = rationals(np.ones(len(X)) if case.weights is None else case.weights[kept]) * case.repeats
    is_feature = rationals(np.repeat([1, 0], [len(powers), len(free)]))
    sides = np.full((2, len(powers)), np.inf) if case.bounds is None else case.bounds
    lower, upper = (
        [rationals(v) if np.isfinite(v) else None for v in [*side, *[np.inf] * len(free)]] for side in sides
    )
    A, c = case.constraints or (np.zeros((0, len(powers))), np.zeros(0))
    equalities = rationals(np.column_stack([A, np.zeros((len(A), len(free))), c]))
    ridge, lasso = (rationals(penalty) * is_feature for penalty in (answer.ridge, answer.lasso))
    return Problem(design, weights, ridge, lasso, lower, upper, equalities), len(powers)


def _moments(values, weights):
    """The weighted mean and standard deviation of each column, as floats."""
    shares = weights[None] / weights.sum()
    mean = product(shares, values)[0]
    return floats(mean), np.sqrt(floats(product(shares, (values - mean) ** 2)[0]))


def _prediction_bound(case, largest, fitted, y_std, terms):
    """What the root mean square error of the predictions may be.

    A coefficient that is off by `PROMISE * largest / std` moves them by `PROMISE * largest` about their mean, so ten
    such errors give the first part. The rest is the rounding of the predictions and of y's mean. A key's fit through
    the origin is kept as float64 coefficients, so each of its `terms` is also rounded as it is stored, multiplied and
    added.
    """
    bound = 10 * PROMISE * largest + 1e-14 * np.abs(floats(fitted)).max() + 1e-300
    if case.intercept:
        return bound + 1e-12 * y_std
    return bound + (3 * 2.0**-53 * terms.sum() if case.way in KEYED_WAYS else 0.0)


def _standard_errors(problem, n_rows, residuals, count):
    """The exact errors of the first `count` coefficients, and the variance of the residuals."""
    size = problem.design.shape[1]
    variance = (problem.weights * residuals**2).sum() / (n_rows - size)
    inverse = solve(problem.gram(list(range(size))), rationals(np.eye(size)[:, :count]))
    return np.sqrt(floats(inverse.diagonal() * variance)), variance


def errors_of(case, answer):
    """The worst errors of an answer, each over what is promised for it."""
    kept = np.ones(len(case.y), bool) if case.weights is None else case.weights > 0
    problem, n_features = _problem(case, answer, kept)
    weights, errors = problem.weights, collections.defaultdict(float)
    means, stds = _moments(problem.design[:, :n_features], weights)
    targets, coefs = rationals(case.y[kept].reshape(kept.sum(), -1).T), rationals(answer.coef.reshape(-1, n_features))
    for k in sorted({0, len(targets) // 2, len(targets) - 1}):
        y, coef = targets[k], coefs[k]
        exact = problem.minimum(y, np.append(coef, rationals(np.zeros(len(problem.ridge) - n_features))))
        fitted, y_std = product(problem.design, exact), _moments(y, weights)[1]
        largest = np.abs(floats(exact[:n_features]) * stds).max() + 1e-300
        found = {"coefficients": np.abs(floats(coef - exact[:n_features]) * stds).max() / largest / PROMISE}
        if answer.predictions is not None:
            predictions = rationals(answer.predictions[kept].reshape(len(y), -1)[:, k])
            error = np.hypot(*_moments(predictions - fitted, weights))
            terms = np.abs(floats(exact[:n_features])) * np.hypot(means, stds)
            found["predictions"] = error / _prediction_bound(case, largest, fitted, y_std, terms)
        if answer.std_err is not None and k == 0:
            count = min(n_features, 9 if n_features < 100 else 1)
            expected, variance = _standard_errors(problem, case.repeats * len(y), y - fitted, count)
            mean_weight = floats(weights.sum() / len(y) / case.repeats)
            if floats(variance) > 1e-20 * (y_std**2 + largest**2) * mean_weight:  # above y's own rounding
                found["standard errors"] = np.abs(answer.std_err[:count] / expected - 1).max() / 1e-6
        for name, error in found.items():
            errors[name] = float(np.maximum(errors[name], error))
    return dict(errors)


def verdict(case):
    """One of "right" and "warned", or else what is wrong."""
    answer = answer_to(case)
    if answer is None:
        return "warned"
    errors = errors_of(case, answer)
    return "right" if all(error <= 1 for error in errors.values()) else f"wrong: {errors}"


def main(seeds):
    counts = collections.defaultdict(collections.Counter)
    draws = [(family_of(seed), seed) for seed in seeds] + [(any_lopsided, seed) for seed in seeds[::5]]
    for draw, seed in draws:
        case, family = draw(np.random.default_rng(seed)), draw.__name__
        try:
            found = verdict(case)
        except Exception as error:
            found = f"raised {error!r}"
        if found not in ("right", "warned"):
            options = case.way, case.X.dtype, case.X.shape, case.repeats, *list(vars(case).values())[5:10]
            print(seed, family, *options, found, flush=True)
            found = "neither"
        for name in (family, "all"):
            counts[name][found] += 1
    for name, count in counts.items():
        print(f"{name}: {count['right']} right, {count['warned']} warned, {count['neither']} neither")
    return bool(counts["all"]["neither"])


if __name__ == "__main__":
    sys.exit(main(range(*map(int, sys.argv[1:]))))
