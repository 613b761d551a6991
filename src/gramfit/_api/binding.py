"""Bind a basis to the columns of some rows, without importing the classes of bases, which are scikit-learn's."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Protocol

from .._core.basis.expansion import Expansion, plain_expansion
from .._core.basis.terms.base import Term
from .._core.basis.terms.bumps import Bumps
from .._core.basis.terms.monomials import Monomials
from .._core.passes.rows import Rows
from .._immutable import immutable


@immutable
class Inputs:
    """The columns that a basis chooses from."""

    names: tuple[str, ...] | None
    count: int
    skipped: frozenset[int] = frozenset()  # weights and keys, which `columns=None` leaves out
    text: frozenset[int] | None = None  # it leaves these out too: text that some part reads as labels. None if unknown


class BasisLike(Protocol):
    def _bound(self, rows: Rows) -> Expansion:
        """The basis over these rows' columns, with whatever it must learn from them."""

    def _columns_used(self, inputs: Inputs) -> tuple[set[int], set[int]]:
        """The inputs that it reads as numbers, and those that it reads as labels. One in both may hold either."""


@dataclass(frozen=True)
class Terms:
    """A basis whose terms are known, but for their levels."""

    terms: tuple[Term, ...]

    def _bound(self, rows: Rows) -> Expansion:
        return rows.with_levels(Expansion.of(self.terms, rows.n_inputs, rows.names))

    def _columns_used(self, inputs: Inputs) -> tuple[set[int], set[int]]:
        expansion = Expansion(self.terms, inputs.count)
        return expansion.number_columns, expansion.label_columns


def require_basis(basis: Any) -> Any:
    if not hasattr(type(basis), "_bound"):
        raise TypeError(f"basis must be None or a gramfit basis, such as Polynomial(2); got {basis!r}.")
    return basis


def unlearned_scale() -> ValueError:
    return ValueError(
        'length_scale="evidence" is learned only by BayesianRegression.fit, from the rows. Pass a number, or the '
        "basis_ of such a model."
    )


def settled(expansion: Expansion) -> Expansion:
    """The same expansion, which is refused if it has a length scale that is still to be learned."""
    for leaf in expansion.leaves:
        if isinstance(leaf, Bumps) and leaf.is_tentative:
            raise unlearned_scale()
    return expansion


def expansion_of(basis: BasisLike | None, rows: Rows) -> Expansion:
    """The basis over these rows' columns, which remembers how their files were read."""
    expansion = _bound(basis, rows)
    return expansion if expansion.notation == rows.notation else replace(expansion, notation=rows.notation)


def _bound(basis: BasisLike | None, rows: Rows) -> Expansion:
    if basis is not None:
        return settled(require_basis(basis)._bound(rows))
    if not rows.reserved:
        return plain_expansion(rows.n_inputs, rows.names)
    return Expansion((Monomials(columns_but(rows.n_inputs, rows.reserved)),), rows.n_inputs, rows.names, None, True)


def columns_but(count: int, skipped: Collection[int]) -> tuple[int, ...]:
    """What `columns=None` means."""
    if len(skipped) == count:
        raise ValueError("X has no column of numbers left to be a feature.")
    return tuple(itertools.filterfalse(skipped.__contains__, range(count)))


def columns_used(
    basis: BasisLike | None, names: tuple[str, ...], text: frozenset[int] | None = None
) -> tuple[set[int], set[int]]:
    if basis is None:
        return set(range(len(names))), set()
    return require_basis(basis)._columns_used(Inputs(names, len(names), text=text))
