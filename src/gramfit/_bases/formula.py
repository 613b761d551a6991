"""A formula as a basis."""

from typing import TYPE_CHECKING

from .._api.binding import Inputs
from .._core.basis.expansion import Expansion
from .._core.basis.terms import Term
from .._core.passes.rows import Rows
from .base import Basis

if TYPE_CHECKING:
    from .._api.formula.binding import RightSide


class Formula(Basis):
    """The features of the right-hand side of a formula, such as `"educ * black + log(hours)"`.

    The formula becomes plain data, and is never run as code. With `- 1`, the model has no intercept.

    Parameters
    ----------
    formula : str
        It names the columns of a data frame, or those of an array as `x0`, `x1` and so on.
    """

    def __init__(self, formula: str) -> None:
        self.formula = formula

    def _right_side(self) -> "RightSide":
        from .._api.formula.binding import RightSide  # every estimator imports the bases, and few need the parser

        return RightSide(self.formula, tuple(getattr(self, "feature_names_in_", ())))

    def _names_columns(self) -> bool:
        return True

    def _columns_used(self, inputs: Inputs) -> tuple[set[int], set[int]]:
        return self._right_side().columns_used(inputs)

    def _learn(self, inputs: Inputs, rows: Rows, relearn: bool) -> Expansion:
        return self._right_side().over(inputs, rows)

    def _rest(self, terms: tuple[Term, ...], inputs: Inputs) -> tuple[Term, ...] | None:
        wanted = [{factor.text for factor in term} for term in self._right_side().side(inputs).terms]
        found: list[set[str | None]] = []
        while not all(factors in found for factors in wanted):
            own: set[str | None] = set(terms[len(found)].factor_labels) if len(found) < len(terms) else set()
            if not own or not any(own <= factors for factors in wanted):
                return None
            found.append(own)
        return terms[len(found) :]

    def _over(self, inputs: Inputs, rows: Rows, relearn: bool) -> Expansion:
        learned = getattr(self, "_expansion", None)
        # Its terms hold their names, so they would not notice that a column is gone.
        is_stale = learned is not None and learned.on_names(rows.names).input_names != rows.names
        return super()._over(inputs, rows, relearn or is_stale)
