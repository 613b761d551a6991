"""`Redundancies`: constraints on coefficients that dependent columns make idle."""

from dataclasses import dataclass

import numpy as np

from ..data.double_double import DoubleDouble
from ..linalg.factorization import factorize
from ..passes.gram import Gram
from .combinations import products, zero_floor

_MOST_REACH = 1e9  # of a constraint, into other columns. Its square is lost from 32 digits if they cancel against it
_LEAST_NORM = 1e-100  # of the constant's, for a design column that is 0 in every row


@dataclass(frozen=True, eq=False)
class Redundancies:
    """Design columns whose coefficient must be 0, but which other columns or absorbed effects explain.

    The constant is one, beside indicators of all the levels. Holding such a coefficient at 0 does not change the fit,
    and under powers of a large number it would take every digit. So the column is simply left out of the scaled
    equations, and its share is moved to the others afterwards.
    """

    design_columns: np.ndarray
    # A column for each: the caller's coefficients that give 0 in every row, with 1 at its own and 0 at the others.
    relations: DoubleDouble

    @staticmethod
    def among(gram: Gram, fixed: np.ndarray, forms: DoubleDouble, free: np.ndarray) -> "Redundancies | None":
        """Those of the `fixed` design columns, whose coefficients these `forms` give, that it pays to leave out.

        Or None. The sums must be in double-double.
        """
        layout, norms = gram.layout, gram.norms + gram.input_rounding + _LEAST_NORM * gram.norms[0]
        reach = np.abs(forms.rounded)
        # A column that effects explain has no norm left to judge by.
        own = reach[np.arange(len(fixed)), fixed] / np.maximum(norms[fixed], norms[0])
        far = fixed[(reach / norms)[:, free].max(axis=1, initial=0.0) > _MOST_REACH * own]
        mixed, part = layout.mixing_entries[:, :2].T
        found = None
        while len(far):
            # Only design columns with no fixed part can take part, so that the caller's units add no fixed entry.
            has_fixed_part = mixed[np.isin(part, fixed) & (mixed != part)]
            columns, vectors = _dependent(gram, norms, *(np.setdiff1d(each, has_fixed_part) for each in (far, free)))
            if not len(columns):
                break
            relations = gram.scaling.unscale_coefficients(layout, vectors)
            more = Redundancies(columns, relations / relations[columns, np.arange(len(columns))])
            found = more if found is None else found._joined(more)
            fixed, far = np.setdiff1d(fixed, columns), np.setdiff1d(far, columns)
        return found

    def _joined(self, later: "Redundancies") -> "Redundancies":
        later = Redundancies(later.design_columns, self.moved(later.relations))
        relations = DoubleDouble.join([later.moved(self.relations), later.relations], axis=1)
        return Redundancies(np.append(self.design_columns, later.design_columns), relations)

    def moved(self, coefficients: DoubleDouble) -> DoubleDouble:
        """The caller's coefficients of the same functions, with 0 at the redundant design columns."""
        return coefficients - self.relations @ coefficients[self.design_columns]


def _dependent(
    gram: Gram, norms: np.ndarray, chosen: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, DoubleDouble]:
    """The `chosen` design columns that the `others` and the rest of them add up to, and a null vector for each."""
    floor = zero_floor(gram, gram.input_rounding, gram.rounding)
    vectors = DoubleDouble.zeros(len(norms), len(chosen))
    if not len(chosen):
        return chosen, vectors
    vectors[others] = -factorize(gram.cells(others), floor[:, others]).solve(gram.augmented[others][:, chosen])
    vectors[chosen, np.arange(len(chosen))] = 1.0
    floors = floor.sum(axis=0) @ np.abs(vectors.rounded)
    among = factorize(products(gram, vectors, vectors), np.array([floors, np.zeros(len(chosen))]))
    chosen, vectors = chosen[among.order[among.rank :]], vectors @ among.null_space()
    floors = floor.sum(axis=0) @ np.abs(vectors.rounded)
    vectors.parts[:, norms[:, None] * np.abs(vectors.rounded) <= floors] = 0.0  # a huge share will multiply these
    vectors[chosen, np.arange(len(chosen))] = 1.0
    holds = ((gram.augmented @ vectors) * vectors).column_sums().rounded <= floors**2
    return chosen[holds], vectors[:, holds]
