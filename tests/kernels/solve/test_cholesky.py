import numpy as np
import pytest
from numpy.testing import assert_allclose

from gramfit._core.data.double_double import DoubleDouble
from gramfit._core.linalg.cholesky import Cholesky
from gramfit._core.linalg.factorization import Digits, factorize
from gramfit._core.linalg.float_cholesky import FLOAT64_SIZE, LAPACK_SIZE, PIVOTED_SIZE
from gramfit._core.linalg.refined import RefinedCholesky
from tests import exact


def value(pair):
    return exact.fractions(pair.parts).sum(axis=0)


def factor_of(gram, floor):
    floors = np.full((2, len(gram)), floor)
    return factorize(DoubleDouble.of(gram), floors, Digits.FLOAT64)


def test_pair_arithmetic_keeps_thirty_digits(rng):
    a, b = (DoubleDouble.of(rng.uniform(1, 2, (11, 11))) / 3.0 for _ in range(2))
    x, y = value(a), value(b)
    for found, expected in [(a + b, x + y), (a * b, x * y), (a / b, x / y), (a @ b, x @ y), (a * b[0], x * y[0])]:
        assert np.abs((value(found) / expected - 1).astype(float)).max() < 1e-30


def test_a_hilbert_system_is_solved_beyond_float64():
    matrix = DoubleDouble.of(np.ones((12, 12))) / (1.0 + np.add.outer(np.arange(12), np.arange(12)))  # condition 2e16
    sides = np.ones((12, 1))
    found = factorize(matrix, np.zeros((2, 12))).solve(DoubleDouble.of(sides))
    assert exact.digits(found.rounded, exact.solve(value(matrix), exact.fractions(sides))) > 14


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, FLOAT64_SIZE - 1, FLOAT64_SIZE, 127, 129, LAPACK_SIZE])
def test_solves_and_roots_match_numpy(size, rng):
    X = rng.normal(size=(3 * size + 2, size))
    gram, sides = X.T @ X, rng.normal(size=(size, 3))
    factor = factor_of(gram, 1e-7)
    assert (type(factor) is Cholesky) == (size < FLOAT64_SIZE)
    assert_allclose(factor.solve(DoubleDouble.of(sides)).rounded, np.linalg.solve(gram, sides), atol=1e-13)
    root, rows = factor.inverse_root().rounded, factor.root().rounded
    assert_allclose(root @ root.T, np.linalg.inv(gram), atol=1e-13)
    assert_allclose(rows.T @ rows, gram, atol=1e-10)


@pytest.mark.parametrize("size", [6, LAPACK_SIZE + 3, PIVOTED_SIZE + 3])
def test_dependent_columns_are_found(size, rng):
    X = rng.normal(size=(2 * size, size))
    X[:, 2], X[:, 5] = X[:, 1] - 0.3 * X[:, 4], 0.0
    factor = factor_of(X.T @ X, 1e-6)
    assert (factor.rank, factor.order[0], type(factor) is Cholesky) == (size - 2, 0, size < PIVOTED_SIZE)
    rows = factor.root().rounded
    assert_allclose(rows.T @ rows, X.T @ X, atol=1e-10)
    nulls = factor.null_space().rounded
    assert np.linalg.matrix_rank(nulls) == 2
    assert_allclose(X @ nulls, 0, atol=1e-11)


@pytest.mark.parametrize("digits", Digits)
@pytest.mark.parametrize("size", [5, LAPACK_SIZE])
def test_every_factorisation_gives_half_solves_and_the_determinant(size, digits, rng):
    X, sides = rng.normal(size=(3 * size, size)), rng.normal(size=(size, 2))
    diagonal = (X**2).sum(axis=0) + 7
    factor = factorize(DoubleDouble.of(X.T @ X), np.zeros((2, size)), digits, DoubleDouble.of(diagonal))
    matrix, half = X.T @ X + 7 * np.eye(size), factor.half_solve(DoubleDouble.of(sides)).rounded
    assert factor.logdet() == pytest.approx(np.linalg.slogdet(matrix)[1], rel=1e-13)
    assert_allclose(half.T @ half, sides.T @ np.linalg.solve(matrix, sides), atol=1e-13)
    assert factor.null_space().shape == (size, 0)


def test_a_refined_solve_has_more_digits_than_float64(rng):
    X, whole = rng.integers(-9, 10, (3 * LAPACK_SIZE, LAPACK_SIZE)), rng.integers(1, 9, (LAPACK_SIZE, 1))
    factor = factorize(DoubleDouble.of(3 * X.T @ X), np.zeros((2, LAPACK_SIZE)), Digits.SOLVES)
    assert type(factor) is RefinedCholesky
    errors = 3 * value(factor.solve(DoubleDouble.of(X.T @ X @ whole))) - exact.fractions(whole)
    assert np.abs(errors.astype(float)).max() < 1e-23
