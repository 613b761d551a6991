"""Natural and cyclic cubic splines by their values at the knots: their B-spline coefficients and their penalty."""

from typing import NamedTuple

import numpy as np

from ..basis.terms.smooth import SmoothMargin


class Cubic(NamedTuple):
    """A basis of splines in which the penalty `∫ f''²`, over knots that span 1, is diagonal."""

    coefficients: np.ndarray  # (B-splines, functions). Unless the basis is centred, the first function is constant
    penalty: np.ndarray


def _bends(gaps: np.ndarray, is_cyclic: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Maps from the free values at the knots to all the values and second derivatives, and the penalty's root."""
    count = len(gaps) + (not is_cyclic)
    values = np.eye(count)[np.arange(len(gaps) + 1) % count]
    slopes = np.diff(values, axis=0) / gaps[:, None]
    spread = values if is_cyclic else values[:, 1:-1]  # a natural spline does not bend at its ends
    left, right = spread[:-1], spread[1:]
    overlap = left.T @ (gaps[:, None] * right) / 6
    mass = (left.T @ (gaps[:, None] * left) + right.T @ (gaps[:, None] * right)) / 3 + overlap + overlap.T
    lower = np.linalg.cholesky(mass)
    root = np.linalg.solve(lower, (left - right).T @ slopes)
    return values, spread @ np.linalg.solve(lower.T, root), root


def _b_spline_coefficients(gaps: np.ndarray, values: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """De Boor and Fix's formula, from each function's value and two derivatives at the knots."""
    widths = gaps[:, None]
    chords = np.diff(values, axis=0) / widths
    last = chords[-1] + gaps[-1] * (2 * bends[-1] + bends[-2]) / 6
    slopes = np.vstack([chords - widths * (2 * bends[:-1] + bends[1:]) / 6, last])
    before, after = -np.append(0.0, gaps)[:, None], np.append(gaps, 0.0)[:, None]
    return np.vstack([values[:1], values + (before + after) / 3 * slopes + before * after / 6 * bends, values[-1:]])


def cubic_basis(margin: SmoothMargin, means: np.ndarray | None = None) -> Cubic:
    """The margin's splines, orthonormal in their values at the knots. Given the B-splines' means, they have mean 0."""
    knots, is_cyclic = np.array(margin.knots), margin.origin is not None
    gaps = np.diff(knots) / (knots[-1] - knots[0])
    values, bends, root = _bends(gaps, is_cyclic)
    coefficients, count = _b_spline_coefficients(gaps, values, bends), values.shape[1]
    line = np.append(0.0, gaps.cumsum())[:count]
    free = np.column_stack([np.ones(count), line][: 2 - is_cyclic])
    if means is not None:  # the constant goes, and everything else is kept orthogonal to the means of the values
        weights = means @ coefficients
        free = np.column_stack([weights, (free - weights @ free)[:, 1:]])
    space = np.linalg.qr(free, mode="complete")[0]
    _, sizes, rotation = np.linalg.svd(root @ space[:, free.shape[1] :], full_matrices=False)
    flat = space[:, int(means is not None) : free.shape[1]]
    functions = np.hstack([flat, space[:, free.shape[1] :] @ rotation.T])
    return Cubic(coefficients @ functions, np.append(np.zeros(flat.shape[1]), sizes**2))
