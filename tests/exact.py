"""Least squares in exact rational arithmetic: the oracle for hard data."""

from fractions import Fraction

import numpy as np


def fractions(array):
    array = np.asarray(array)
    values = [value if isinstance(value, Fraction) else Fraction(value) for value in array.ravel().tolist()]
    return np.array(values, dtype=object).reshape(array.shape)


def powers(x, degree):
    return np.column_stack([fractions(x).ravel() ** k for k in range(1, degree + 1)])


def solve(matrix, sides):
    rows = np.column_stack([matrix, sides])
    for k in range(len(rows)):
        rows[k] = rows[k] / rows[k, k]
        for other in range(len(rows)):
            if other != k:
                rows[other] = rows[other] - rows[other, k] * rows[k]
    return rows[:, len(rows) :]


def with_constant(X):
    return np.column_stack([fractions(np.ones(len(X), int)), fractions(X)])


def least_squares(X, y, weights=None, penalty=0, mean=0, intercept=True):
    """The coefficients as fractions, intercept first. `penalty` and `mean` have a value for each, or one for all."""
    design = with_constant(X) if intercept else fractions(X)
    weighted = design.T if weights is None else design.T * fractions(weights)
    penalty, mean = (fractions(np.broadcast_to(each, design.shape[1])) for each in (penalty, mean))
    return solve(weighted @ design + np.diag(penalty), weighted @ fractions(y) + penalty * mean)[:, 0]


def coefficients(model):
    return np.append(model.intercept_, model.coef_)


def digits(found, expected):
    """The correct digits in the worst entry, up to 15."""
    pairs = zip(fractions(found).ravel(), fractions(expected).ravel(), strict=True)
    return -np.log10(max(1e-15, *(float(abs(a - b) / (abs(b) or 1)) for a, b in pairs)))
