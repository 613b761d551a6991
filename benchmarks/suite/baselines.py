"""What people write without gramfit: plain Python loops, and NumPy. Coefficients come intercept first."""

import math

import numpy as np


def numpy_loss(X, y, theta):
    errors = X @ theta[1:] + theta[0] - y
    return errors @ errors / (2 * len(y))


def numpy_gradient(X, y, theta):
    errors = X @ theta[1:] + theta[0] - y
    return np.append(errors.sum(), errors @ X) / len(y)


def numpy_predict(X, theta):
    return X @ theta[1:] + theta[0]


def numpy_fit(X, y, alpha=0.0):
    """The centred normal equations."""
    mean, level = X.mean(axis=0), y.mean()
    centered = X - mean
    coef = np.linalg.solve(centered.T @ centered + alpha * np.eye(X.shape[1]), centered.T @ (y - level))
    return np.append(level - mean @ coef, coef)


def numpy_ridge_cv(X, y, alphas, n_folds):
    """k-fold ridge as gramfit does it: a Gram per fold, and one decomposition for all the penalties."""
    grams = []
    for inputs, target in zip(np.array_split(X, n_folds), np.array_split(y, n_folds), strict=True):
        sums, products = np.ones(len(target)) @ inputs, target @ inputs
        first, last = np.r_[len(target), sums, target.sum()], np.r_[target.sum(), products, target @ target]
        grams.append(np.vstack([first, np.column_stack([sums, inputs.T @ inputs, products]), last]))

    def path(gram, penalties):
        means = gram[0, 1:] / gram[0, 0]
        centered = gram[1:, 1:] - np.outer(gram[0, 1:], means)
        values, vectors = np.linalg.eigh(centered[:-1, :-1])
        coef = (centered[-1, :-1] @ vectors / (values + penalties[:, None])) @ vectors.T
        return np.column_stack([means[-1] - coef @ means[:-1], coef])

    total, errors = sum(grams), 0.0
    for gram in grams:
        residual = np.column_stack([path(total - gram, alphas), -np.ones(len(alphas))])
        errors += ((residual @ gram) * residual).sum(axis=1) / gram[0, 0]
    return path(total, alphas[[np.argmin(errors)]])[0]


def numpy_gram_fit(design, y):
    """The normal equations on a design that already has its constant."""
    return np.linalg.solve(design.T @ design, design.T @ y)


def numpy_powers(x, degree):
    return np.polynomial.polynomial.polyvander(x, degree)


def numpy_quadratics(X):
    columns = np.ascontiguousarray(X.T)
    pairs = [columns[a] * columns[b] for a in range(len(columns)) for b in range(a, len(columns))]
    return np.array([np.ones(len(X)), *columns, *pairs]).T


def numpy_bumps(x, centers, length_scale):
    design = np.ones((len(centers) + 1, len(x)))
    np.exp((x - centers[:, None]) ** 2 * (-0.5 / length_scale**2), out=design[1:])
    return design.T


def numpy_posterior(design, y, prior, noise):
    covariance = np.linalg.inv(prior * np.eye(design.shape[1]) + noise * (design.T @ design))
    return noise * covariance @ (design.T @ y), covariance


def numpy_predictive(design, mean, covariance, noise):
    return design @ mean, np.sqrt(np.einsum("ij,ij->i", design @ covariance, design) + 1 / noise)


def numpy_descent(X, y, rate, steps):
    theta = np.zeros(X.shape[1] + 1)
    for _ in range(steps):
        theta -= rate * numpy_gradient(X, y, theta)
    return theta


def numpy_epoch(X, y, rate, order, batch_size):
    theta = np.zeros(X.shape[1] + 1)
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        theta -= rate * numpy_gradient(X[rows], y[rows], theta)
    return theta


def _dot(a, b):
    total = 0.0
    for left, right in zip(a, b, strict=True):
        total += left * right
    return total


def naive_design(X, features=list):
    return [[1.0, *features(row)] for row in X.tolist()]


def naive_predict(design, theta):
    return [_dot(row, theta) for row in design]


def naive_loss(design, y, theta):
    return sum((_dot(row, theta) - target) ** 2 for row, target in zip(design, y, strict=True)) / (2 * len(y))


def naive_gradient(design, y, theta):
    slope = [0.0] * len(theta)
    for row, target in zip(design, y, strict=True):
        error = _dot(row, theta) - target
        for j, value in enumerate(row):
            slope[j] += error * value / len(y)
    return slope


def naive_gram(design, y):
    """The design's Gram, and its products with y."""
    size = len(design[0])
    gram, products = [[0.0] * size for _ in range(size)], [0.0] * size
    for row, target in zip(design, y, strict=True):
        for a, left in enumerate(row):
            products[a] += left * target
            for b, right in enumerate(row):
                gram[a][b] += left * right
    return gram, products


def naive_cholesky(matrix):
    lower = []
    for a, row in enumerate(matrix):
        lower.append([])
        for b in range(a + 1):
            rest = row[b] - _dot(lower[a][:b], lower[b][:b])
            lower[a].append(math.sqrt(rest) if a == b else rest / lower[b][b])
    return lower


def _forward(lower, values):
    result = []
    for row, value in zip(lower, values, strict=True):
        result.append((value - _dot(row[:-1], result)) / row[-1])
    return result


def naive_solve(lower, values):
    result = _forward(lower, values)
    for a in reversed(range(len(result))):
        result[a] = (result[a] - sum(lower[b][a] * result[b] for b in range(a + 1, len(result)))) / lower[a][a]
    return result


def _naive_factor(design, y, penalties):
    gram, products = naive_gram(design, y)
    for j, penalty in enumerate(penalties):
        gram[j][j] += penalty
    return naive_cholesky(gram), products


def naive_fit(design, y, penalties=()):
    return naive_solve(*_naive_factor(design, y, penalties))


def naive_predictive(design, y, prior, noise):
    lower, products = _naive_factor(design, y, [prior / noise] * len(design[0]))
    whitened = [_forward(lower, row) for row in design]
    std = [math.sqrt((1 + _dot(row, row)) / noise) for row in whitened]
    return naive_predict(design, naive_solve(lower, products)), std


def naive_descent(design, y, rate, batches):
    theta = [0.0] * len(design[0])
    for rows in batches:
        slope = naive_gradient([design[row] for row in rows], [y[row] for row in rows], theta)
        theta = [value - rate * step for value, step in zip(theta, slope, strict=True)]
    return theta
