"""Bind a basis to the columns of some rows, without importing the classes of bases, which are scikit-learn's."""

from dataclasses import dataclass
from typing import Any, Protocol

from .._core.basis.expansion import Expansion, plain_expansion
from .._core.basis.terms.base import Term
from .._core.passes.rows import Rows


class BasisLike(Protocol):
    def _bound(self, rows: Rows) -> Expansion:
        """The basis over these rows' columns, with whatever it must learn from them."""

    def _columns_used(self, names: tuple[str, ...]) -> tuple[set[int], set[int]]:
        """The inputs that it reads as numbers, and those that it reads as labels."""


@dataclass(frozen=True)
class Terms:
    """A basis whose terms are known, but for their levels."""

    terms: tuple[Term, ...]

    def _bound(self, rows: Rows) -> Expansion:
        return rows.with_levels(Expansion.of(self.terms, rows.n_inputs, rows.names))

    def _columns_used(self, names: tuple[str, ...]) -> tuple[set[int], set[int]]:
        expansion = Expansion(self.terms, len(names))
        return expansion.number_columns, set(expansion.level_columns)


def require_basis(basis: Any) -> Any:
    if not hasattr(type(basis), "_bound"):
        raise TypeError(f"basis must be None or a gramfit basis, such as Polynomial(2); got {basis!r}.")
    return basis


def expansion_of(basis: BasisLike | None, rows: Rows) -> Expansion:
    return plain_expansion(rows.n_inputs, rows.names) if basis is None else require_basis(basis)._bound(rows)


def columns_used(basis: BasisLike | None, names: tuple[str, ...]) -> tuple[set[int], set[int]]:
    return (set(range(len(names))), set()) if basis is None else require_basis(basis)._columns_used(names)
