"""`Scaling`: a shift and a gain for each design column, and the triangular map between two scalings."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ..._kernels.rows.tile import GAIN, SHIFT
from ..._kernels.solve.pairs import change_scaling
from ..data.double_double import DoubleDouble

_SHIFT_STEPS = 64  # a shift is a whole number of this many parts of a spread, so that it has few digits
_MOST_EXPONENT = 1000  # of a gain, whose reciprocal must be finite too


class Products(Protocol):
    """What the map needs to know of a layout: which design columns are products of which."""

    products: np.ndarray
    unscaled: "Scaling"  # the caller's own units

    @property
    def scaling_entries(self) -> np.ndarray: ...


class Scaling:
    """A scaled column is `(value - shift) * gain`, where the gain is a power of two. It never changes once made.

    A product of columns is the product of its scaled parts, so a change of scaling mixes it with them. The methods
    that do so take a matrix with a row for each design column. "Unscaled" is in the caller's own units.
    """

    __slots__ = ("table",)

    def __init__(self, table: np.ndarray) -> None:
        self.table = table  # (2, width) and contiguous, as kernels take it

    @staticmethod
    def of(shift: np.ndarray, gain: np.ndarray) -> "Scaling":
        return Scaling(np.array([shift, gain], np.float64))

    @staticmethod
    def identity(width: int) -> "Scaling":
        return Scaling.of(np.zeros(width), np.ones(width))

    @staticmethod
    def joined(parts: Sequence["Scaling"]) -> "Scaling":
        """The scaling of the columns of all the parts, in turn."""
        return Scaling(np.concatenate([part.table for part in parts], axis=1))

    def __reduce__(self) -> tuple[Any, ...]:
        return Scaling.of, (self.shift, self.gain)  # a copy, since joblib may hand back a read-only memory map

    def __len__(self) -> int:
        return self.table.shape[1]

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Scaling) and np.array_equal(self.table, other.table))

    def __hash__(self) -> int:
        return hash((self.table + 0.0).tobytes())

    @property
    def shift(self) -> np.ndarray:
        return self.table[SHIFT]

    @property
    def gain(self) -> np.ndarray:
        return self.table[GAIN]

    def take(self, columns: Any) -> "Scaling":
        """The scaling of some of the columns, given as a slice or as positions."""
        return Scaling(self.table[:, columns].copy())

    def changed(self, columns: Any = slice(None), *, shift: Any = None, gain: Any = None) -> "Scaling":
        """A copy in which some columns, or all, have another shift or gain."""
        table = self.table.copy()
        if shift is not None:
            table[SHIFT, columns] = shift
        if gain is not None:
            table[GAIN, columns] = gain
        return Scaling(table)

    def around(self, center: np.ndarray, spread: np.ndarray, is_changed: np.ndarray) -> "Scaling":
        """A copy in which the marked columns are shifted to `center`, and divided by a power of two near `spread`."""
        gain = np.ldexp(1.0, -np.clip(np.frexp(spread[is_changed])[1], -_MOST_EXPONENT, _MOST_EXPONENT))
        shift = np.rint(center[is_changed] * gain * _SHIFT_STEPS) / _SHIFT_STEPS / gain
        return self.changed(is_changed, shift=shift, gain=gain)

    def whole_gains(self, layout: Products) -> np.ndarray:
        """Each design column's gain, where that of a product is the product of its parts' gains."""
        gains = self.gain.copy()
        for design_column, left, right in layout.products.tolist():
            gains[design_column] = gains[left] * gains[right]
        return gains

    def _mapped(self, layout: Products, new: "Scaling", transposed: bool, matrix: DoubleDouble) -> DoubleDouble:
        parts = matrix.packed()
        out, scratch = np.zeros(parts.shape), np.empty((3, parts.shape[1]))
        change_scaling(layout.scaling_entries, layout.products, self.table, new.table, transposed, scratch, parts, out)
        return DoubleDouble(out)

    def move_features(self, layout: Products, new: "Scaling", values: DoubleDouble) -> DoubleDouble:
        """Anything that is linear in the design columns, such as their sums, as it is in the scaling `new`."""
        return self._mapped(layout, new, False, values)

    def move_gram(self, layout: Products, new: "Scaling", gram: DoubleDouble) -> DoubleDouble:
        """The products of the design columns with each other, as they are in the scaling `new`."""
        moved = self.move_features(layout, new, self.move_features(layout, new, gram).T)
        np.copyto(moved.parts, moved.T.parts, where=np.tri(gram.shape[0], k=-1, dtype=bool))  # symmetric to the bit
        return moved

    def move_bound(self, layout: Products, new: "Scaling", bound: np.ndarray) -> np.ndarray:
        """A bound on each column's error, as it is in the scaling `new`: the map with every entry made positive."""
        start, end = self.changed(shift=np.abs(self.shift - new.shift)), new.changed(shift=0.0)
        return start.move_features(layout, end, DoubleDouble.of(bound[:, None])).rounded[:, 0]

    def scale_features(self, layout: Products, values: DoubleDouble) -> DoubleDouble:
        return layout.unscaled._mapped(layout, self, False, values)

    def unscale_features(self, layout: Products, values: DoubleDouble) -> DoubleDouble:
        return self._mapped(layout, layout.unscaled, False, values)

    def scale_coefficients(self, layout: Products, coefficients: DoubleDouble) -> DoubleDouble:
        return self._mapped(layout, layout.unscaled, True, coefficients)

    def unscale_coefficients(self, layout: Products, coefficients: DoubleDouble) -> DoubleDouble:
        return layout.unscaled._mapped(layout, self, True, coefficients)

    def unscale_coefficient_bound(self, layout: Products, bounds: np.ndarray) -> np.ndarray:
        """Bounds on the errors of scaled coefficients, as bounds on those of the caller's."""
        return self.changed(shift=-np.abs(self.shift)).unscale_coefficients(layout, DoubleDouble.of(bounds)).rounded
