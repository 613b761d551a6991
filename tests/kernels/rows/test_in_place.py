"""Predictions, losses and gradients of plain columns, which are read where they lie."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "part of each row": lambda X: np.pad(X, ((0, 0), (1, 2)), constant_values=np.nan)[:, 1:-2],
    "rows backwards": lambda X: X[::-1].copy()[::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_columns", [1, 3, 4, 5, 6, 7, 8, 13, 130])
@pytest.mark.parametrize("n_rows", [77, 6_701])
def test_whole_numbers_give_exact_results(n_rows, n_columns, layout, rng):
    X, y = rng.integers(1000, 1020, (n_rows, n_columns)), rng.integers(-9, 9, n_rows)
    coef = rng.integers(-3, 4, n_columns)
    errors, inputs = X @ coef + 5 - y, LAYOUTS[layout](X.astype(float))
    assert gf.loss(inputs, y * 1.0, coef, 5) == pytest.approx(errors @ errors / 2 / n_rows, rel=1e-15)
    of_coef, of_intercept = gf.gradient(inputs, y * 1.0, coef, 5)
    assert_allclose([of_intercept, *of_coef], np.append(errors.sum(), errors @ X) / n_rows, rtol=1e-15)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_columns", [3, 4, 5, 7, 8, 13])
def test_predictions_are_those_of_a_tile_and_find_a_gap_in_any_column(n_columns, layout, rng):
    X = (1000 + rng.normal(size=(9_001, n_columns)) * 2.0 ** np.arange(n_columns)).astype(np.float32)
    model = gf.LinearRegression().fit(X, X @ rng.normal(size=n_columns))
    found = model.predict(LAYOUTS[layout](X.astype(float)))
    assert_array_equal(found, model.predict(X))  # float32 is always copied to a tile
    assert_allclose(found, X @ model.coef_ + model.intercept_, rtol=0, atol=1e-9)
    for column in range(n_columns):
        holed = X.astype(float)
        holed[4000 + column, column] = np.nan
        with pytest.raises(ValueError, match=f"row {4000 + column}"):
            model.predict(LAYOUTS[layout](holed))
