"""Penalties that terms supply, against exact arithmetic."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramfit as gf
from gramfit._core.solve.penalty import Penalty, PenaltyBlock
from gramfit._core.solve.solver import NormalEquations
from tests import exact

SECOND, FIRST = np.diff(np.eye(5), 2, axis=0), np.diff(np.eye(4), axis=0)


@pytest.mark.parametrize("accuracy", ["fast", "extended"])
@pytest.mark.parametrize("weights", [(0.0, 0.0), (3.0, 0.5), (1e-9, 1e14), (1e18, 2.0)])
def test_overlapping_blocks_at_any_weights_equal_the_exact_fit(weights, accuracy, rng):
    X, y = rng.normal(5, 1, (40, 7)) * np.geomspace(0.1, 10, 7), rng.normal(size=40)
    sums = gf.accumulate(X, y, accuracy=accuracy)._gram
    blocks = PenaltyBlock(np.arange(2, 7), SECOND.T @ SECOND, 3), PenaltyBlock(np.arange(4, 8), FIRST.T @ FIRST, 3)
    factor, mean = np.eye(8)[1], rng.normal(size=(8, 1))

    def solved(weights):
        own = (
            dataclasses.replace(block, matrix=block.matrix * (w / 2)) for block, w in zip(blocks, weights, strict=True)
        )
        return NormalEquations(sums, True, Penalty(factor, mean, None, tuple(own)), 2.0)

    def exact_parts(weights):
        penalty, design = exact.fractions(2 * np.diag(factor)), exact.with_constant(X)
        for block, weight in zip(blocks, exact.fractions(weights), strict=True):
            penalty[np.ix_(block.columns, block.columns)] += weight * exact.fractions(block.matrix)
        return design.T @ design + penalty, design.T @ exact.fractions(y) + penalty @ exact.fractions(mean[:, 0])

    def logdet(matrix):
        for k in range(len(matrix)):
            matrix[k + 1 :] -= np.outer(matrix[k + 1 :, k] / matrix[k, k], matrix[k])
        return np.log(matrix.diagonal().astype(float)).sum()

    equations, (matrix, sides) = solved(weights), exact_parts(weights)
    expected = exact.solve(matrix.copy(), sides)[:, 0].astype(float)
    assert_allclose(equations.solution().coefficients[0], expected, rtol=1e-10)
    change = logdet(matrix) - logdet(exact_parts((2.0, 2.0))[0])
    assert equations.factor.logdet() - solved((2.0, 2.0)).factor.logdet() == pytest.approx(change, abs=1e-10)


class Smooth(gf.Spline):
    """A spline whose term penalises the second differences of its coefficients."""

    def _term(self, columns, rows):
        term = super()._term(columns, rows)
        differences = np.diff(np.eye(term.size), 2, axis=0)
        own = {"penalty": lambda _: [(differences.T @ differences, term.size - 2)], "needs_own_penalty": True}
        kind = type("Penalized", (type(term),), own)
        return kind(**{field.name: getattr(term, field.name) for field in dataclasses.fields(term)})


def test_ridge_and_its_cross_validation_take_a_terms_own_penalty(rng):
    x, y, knots = rng.random((60, 1)), rng.normal(size=60), np.linspace(0, 1, 6)
    design, rows = np.c_[np.ones(60), gf.Spline(knots).fit_transform(x)], np.diff(np.eye(8), 2, axis=0)
    rows[:, 0] = 0.0  # the intercept stands where the first B-spline, whose coefficient is 0, would
    mapping = np.linalg.solve(design.T @ design + 4 * rows.T @ rows, design.T)
    left_out = (y - design @ mapping @ y) / (1 - (design @ mapping).diagonal())
    assert_allclose(gf.Ridge(4.0, basis=Smooth(knots)).fit(x, y).coef_, (mapping @ y)[1:], rtol=1e-10)
    errors = gf.RidgeCV([4.0, 90.0], basis=Smooth(knots)).fit(x, y).mse_path_
    assert errors[0, 0] == pytest.approx(np.mean(left_out**2), rel=1e-9)
    with pytest.raises(ValueError, match="penalty of its own"):
        gf.Lasso(basis=Smooth(knots)).fit(x, y)
    with pytest.raises(ValueError, match="penalty_factor must be 1"):
        gf.Ridge(basis=Smooth(knots), penalty_factor=np.full(7, 2.0)).fit(x, y)
