import numpy as np
import pytest
from numpy.testing import assert_allclose

from gramfit._core.data.pair import Pair
from gramfit._core.solve.factor import Factor, factorize
from gramfit._core.solve.float_factor import LAPACK_SIZE, PIVOTED_SIZE, float64_factor
from tests import exact


def value(pair):
    return exact.fractions(pair.parts).sum(axis=0)


def factor_of(gram, floor):
    floors = np.full((2, len(gram)), floor)
    return float64_factor(gram, gram.diagonal(), floors) or factorize(Pair.of(gram), floors)


def test_pair_arithmetic_keeps_thirty_digits(rng):
    a, b = (Pair.of(rng.uniform(1, 2, (11, 11))) / 3.0 for _ in range(2))
    x, y = value(a), value(b)
    for found, expected in [(a + b, x + y), (a * b, x * y), (a / b, x / y), (a @ b, x @ y), (a * b[0], x * y[0])]:
        assert np.abs((value(found) / expected - 1).astype(float)).max() < 1e-30


def test_a_hilbert_system_is_solved_beyond_float64():
    matrix = Pair.of(np.ones((12, 12))) / (1.0 + np.add.outer(np.arange(12), np.arange(12)))  # condition 2e16
    sides = np.ones((12, 1))
    found = factorize(matrix, np.zeros((2, 12))).solve(Pair.of(sides))
    assert exact.digits(found.rounded, exact.solve(value(matrix), exact.fractions(sides))) > 14


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 40, LAPACK_SIZE - 1, LAPACK_SIZE])
def test_solves_and_roots_match_numpy(size, rng):
    X = rng.normal(size=(3 * size + 2, size))
    gram, sides = X.T @ X, rng.normal(size=(size, 3))
    factor = factor_of(gram, 1e-7)
    assert (type(factor) is Factor) == (size < LAPACK_SIZE)
    assert_allclose(factor.solve(Pair.of(sides)).rounded, np.linalg.solve(gram, sides), atol=1e-13)
    root, rows = factor.inverse_root().rounded, factor.rows().rounded
    assert_allclose(root @ root.T, np.linalg.inv(gram), atol=1e-13)
    assert_allclose(rows.T @ rows, gram, atol=1e-10)


@pytest.mark.parametrize("size", [6, LAPACK_SIZE + 3, PIVOTED_SIZE + 3])
def test_dependent_columns_are_found(size, rng):
    X = rng.normal(size=(2 * size, size))
    X[:, 2], X[:, 5] = X[:, 1] - 0.3 * X[:, 4], 0.0
    factor = factor_of(X.T @ X, 1e-6)
    assert (factor.rank, factor.order[0], type(factor) is Factor) == (size - 2, 0, size < PIVOTED_SIZE)
    rows = factor.rows().rounded
    assert_allclose(rows.T @ rows, X.T @ X, atol=1e-10)
    nulls = factor.null_vectors().rounded
    assert np.linalg.matrix_rank(nulls) == 2
    assert_allclose(X @ nulls, 0, atol=1e-11)
