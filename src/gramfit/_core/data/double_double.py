"""`DoubleDouble`: an array of double-double numbers, with NumPy's operators."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._kernels.solve.pairs import ADD, DIVIDE, MULTIPLY, SUBTRACT, add_matrix_product, elementwise, keep_square


def _as_matrix(parts: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Parts with two more axes, which broadcast to a matrix of the numbers of this shape."""
    if len(shape) > 2:
        return np.array([np.broadcast_to(part, shape) for part in parts]).reshape(len(parts), 1, -1)
    return parts if parts.ndim == 3 else parts.reshape(len(parts), 1, -1)


@dataclass(slots=True, eq=False)  # `parts` is never replaced, but a frozen class takes longer to make
class DoubleDouble:
    """`parts[0] + parts[1]`, unrounded: about 32 digits. Operators broadcast, and take plain arrays on the right."""

    parts: np.ndarray

    __array_ufunc__ = None  # `array * pair` must fail, not loop over objects

    @staticmethod
    def of(value: Any) -> "DoubleDouble":
        if isinstance(value, DoubleDouble):
            return value
        value = np.asarray(value)
        parts = np.zeros((2, *value.shape))
        parts[0] = value
        return DoubleDouble(parts)

    @staticmethod
    def zeros(*shape: int) -> "DoubleDouble":
        return DoubleDouble(np.zeros((2, *shape)))

    @staticmethod
    def join(pairs: list[Any], axis: int) -> "DoubleDouble":
        return DoubleDouble(np.concatenate([DoubleDouble.of(pair).parts for pair in pairs], axis=axis + 1))

    @property
    def rounded(self) -> np.ndarray:
        """The nearest float64 values, as a view."""
        return self.parts[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts.shape[1:]

    @property
    def T(self) -> "DoubleDouble":
        return DoubleDouble(self.parts.swapaxes(1, 2))

    def packed(self) -> np.ndarray:
        """The parts as kernels take them: themselves if they are contiguous, and otherwise a copy."""
        return np.ascontiguousarray(self.parts)

    def copy(self) -> "DoubleDouble":
        return DoubleDouble(self.parts.copy())

    def shrunk_to(self, kept: np.ndarray) -> "DoubleDouble":
        """These sorted rows and columns of a square matrix, in its own memory. The matrix is used up."""
        parts = self.packed()
        keep_square(parts.reshape(-1), parts.shape[1], kept)
        return DoubleDouble(parts.reshape(-1)[: 2 * len(kept) ** 2].reshape(2, len(kept), len(kept)))

    def __getitem__(self, index: Any) -> "DoubleDouble":
        return DoubleDouble(self.parts[(slice(None), *index) if isinstance(index, tuple) else (slice(None), index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        parts = self.parts
        if isinstance(value, DoubleDouble):
            parts[0][index], parts[1][index] = value.parts[0], value.parts[1]
        else:
            parts[0][index], parts[1][index] = value, 0.0

    def _elementwise(self, operation: int, other: Any) -> "DoubleDouble":
        left = self.parts
        flat: np.ndarray
        right = other.parts if isinstance(other, DoubleDouble) else np.asarray(other, np.float64)[None]
        shape, own = left.shape[1:], right.shape[1:]
        if shape == own or not own:
            out = np.empty(left.shape)
            left, right, flat = left.reshape(2, 1, -1), right.reshape(len(right), 1, -1), out.reshape(2, 1, -1)
        else:
            out = np.empty((2, *np.broadcast(left[0], right[0]).shape))
            left, right = _as_matrix(left, out.shape[1:]), _as_matrix(right, out.shape[1:])
            flat = out if out.ndim == 3 else out.reshape(2, 1, -1)
        elementwise(operation, np.ascontiguousarray(left), np.ascontiguousarray(right), flat)
        return DoubleDouble(out)

    def __neg__(self) -> "DoubleDouble":
        return DoubleDouble(-self.parts)

    def __add__(self, other: Any) -> "DoubleDouble":
        return self._elementwise(ADD, other)

    def __sub__(self, other: Any) -> "DoubleDouble":
        return self._elementwise(SUBTRACT, other)

    def __mul__(self, other: Any) -> "DoubleDouble":
        return self._elementwise(MULTIPLY, other)

    def __truediv__(self, other: Any) -> "DoubleDouble":
        return self._elementwise(DIVIDE, other)

    def __matmul__(self, other: Any) -> "DoubleDouble":
        """The product of two matrices. It is fastest with the sparser or shorter one on the left."""
        left, right = self.packed(), DoubleDouble.of(other).packed()
        if left.shape[2] != right.shape[1]:
            raise ValueError(f"cannot multiply {left.shape[1:]} by {right.shape[1:]}")
        out = np.zeros((2, left.shape[1], right.shape[2]))
        add_matrix_product(left, right, out)
        return DoubleDouble(out)

    def add_product(self, left: "DoubleDouble", right: "DoubleDouble") -> None:
        """`self += left @ right`, in place. This pair must be packed."""
        add_matrix_product(left.packed(), right.packed(), self.parts)

    def column_sums(self) -> "DoubleDouble":
        return (DoubleDouble.of(np.ones((1, self.shape[0]))) @ self)[0]
