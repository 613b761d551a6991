"""Combinations of a Gram's scaled design columns, a column each: how to make them, their sums and their rounding."""

from collections.abc import Callable

import numpy as np

from ..._kernels.solve.equations import multiply_gram
from ..data.double_double import DoubleDouble
from ..linalg.elimination import unit_scales
from ..linalg.float_cholesky import LAPACK_SIZE
from ..passes.gram import Gram

EXTENDED_MARGIN = 4.0  # times the rounding of double-double sums: a combination of columns below it counts as zero
_FLOAT64_MARGIN = 8.0  # the same for float64 sums, whose factorisation may round as much again


def callers_columns(gram: Gram, columns: np.ndarray, combinations: np.ndarray | None = None) -> DoubleDouble:
    """Some design columns in the caller's units, or some `combinations` of those, over the scaled ones."""
    combinations = np.eye(len(columns)) if combinations is None else combinations
    raw = DoubleDouble.zeros(gram.layout.width, combinations.shape[1])
    raw.rounded[columns] = combinations
    return gram.scaling.scale_coefficients(gram.layout, raw)


def feature_columns(gram: Gram, features: list[int]) -> tuple[DoubleDouble, np.ndarray]:
    """Some of the caller's features, each times a power of two, and those gains."""
    columns = callers_columns(gram, gram.expansion.design_columns[1:][features])
    gains = unit_scales(np.abs(columns.rounded).max(axis=0))
    return columns * gains, gains


def target_column(gram: Gram, target: int) -> DoubleDouble:
    """A target as a combination of the design columns, in the caller's units times its gain."""
    design_column, column = gram.layout.size + target, DoubleDouble.zeros(gram.layout.width, 1)
    column[design_column], column[0] = 1.0, gram.scaling.shift[design_column] * gram.scaling.gain[design_column]
    return column


def about_mean(gram: Gram, column: DoubleDouble) -> DoubleDouble:
    """A combination of the design columns, less its mean."""
    centered = column.copy()
    centered[0] = 0.0
    centered[:1] = -(gram.augmented[:1] @ centered / gram.augmented[0, 0])
    return centered


def projected_out(
    basis: DoubleDouble, coordinates: Callable[[DoubleDouble], DoubleDouble], columns: DoubleDouble
) -> DoubleDouble:
    """What a basis leaves of some columns. A second step mends what a root with only float64's digits leaves."""
    for _ in range(2):
        columns = columns - basis @ coordinates(columns)
    return columns


def products(gram: Gram, left: DoubleDouble, right: DoubleDouble) -> DoubleDouble:
    """The weighted sums of products of two sets of combinations, of which `right` has the fewer."""
    return (right.T @ gram.augmented @ left).T


def square_norm(gram: Gram, column: DoubleDouble) -> float:
    """The weighted sum of squares of one combination. Rounding may leave it just below 0."""
    return float(products(gram, column, column).rounded[0, 0])


def products_with(gram: Gram, vectors: DoubleDouble) -> tuple[np.ndarray, np.ndarray]:
    """The Gram times each column, and the column times that. No column may involve more than one target."""
    size = gram.layout.size
    if size >= LAPACK_SIZE and not gram.is_extended and vectors.shape[1] > 8:  # such sums have no more digits than BLAS
        features, targets = vectors.rounded[:size], vectors.rounded[size:]
        products = gram.table.rounded[:size].T @ features
        products[:size] += gram.xy.rounded @ targets
        products[size:] += gram.yy.rounded[:, None] * targets
        return products, np.einsum("ij,ij->j", products, vectors.rounded)
    exact, forms = exact_products_with(gram, vectors)
    return exact.rounded, forms


def exact_products_with(gram: Gram, vectors: DoubleDouble) -> tuple[DoubleDouble, np.ndarray]:
    """`products_with` in double-double, at any size."""
    count = vectors.parts.shape[2]
    rows, forms = np.zeros((2, count, gram.layout.width)), np.empty(count)
    multiply_gram(gram.table.packed(), gram.layout.size, vectors.packed(), rows, forms)
    return DoubleDouble(rows.swapaxes(1, 2)), forms


def weighted_norms(scales: np.ndarray, columns: DoubleDouble) -> np.ndarray:
    """The norm of each column, with each of its entries times a scale."""
    return np.hypot.reduce(scales[:, None] * columns.rounded, axis=0)


def term_sizes(gram: Gram, columns: DoubleDouble) -> np.ndarray:
    """The norm of the terms of each combination, before they cancel."""
    return weighted_norms(gram.norms, columns)


def rounding_of(gram: Gram, columns: DoubleDouble) -> np.ndarray:
    """For each combination, the root of the error that the sums' rounding gives its square norm."""
    return weighted_norms(gram.rounding, columns)


def zero_floor(gram: Gram, input_rounding: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """The floor that `factorize` takes, for columns with this rounding in the input and in the sums."""
    return np.array([input_rounding, zero_margin(gram) * rounding])


def zero_margin(gram: Gram) -> float:
    """How many times its rounding a norm must be, to count as more than 0."""
    return EXTENDED_MARGIN if gram.is_extended else _FLOAT64_MARGIN
