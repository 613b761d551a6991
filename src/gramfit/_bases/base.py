"""What all bases share, and their sum."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._api import checks
from .._core.basis.expansion import Expansion
from .._core.basis.faults import overflow
from .._core.basis.terms import Indicators, Term
from .._core.passes.rows import Rows, require_finite
from .._core.passes.streaming import slot_blocks
from .._sources import query_rows


class Basis(TransformerMixin, BaseEstimator):
    """What all bases share. A basis only says which term it stands for."""

    _term_kind: ClassVar[type[Term] | None] = None
    columns: Any

    def _term(self, columns: tuple[int, ...], rows: Rows) -> Term:
        """This basis over the given input columns, with whatever it must learn from the rows."""
        raise NotImplementedError

    def _stands_for(self, term: Term) -> bool:
        """Whether `_term` could have given this term of its kind, on its columns."""
        raise NotImplementedError

    @classmethod
    def _of(cls, term: Any, columns: Any) -> "Basis":
        """The basis that gives this term without learning anything."""
        raise NotImplementedError

    def _column_groups(self, names: tuple[str, ...] | None, count: int) -> list[tuple[int, ...]]:
        """The input columns of each of this basis's terms."""
        return [self._positions(names, count)]

    def _parts(self) -> list["Basis"]:
        return [self]

    def _positions(self, names: tuple[str, ...] | None, count: int) -> tuple[int, ...]:
        if self.columns is None:
            return tuple(range(count))
        return tuple(checks.positions(f"{type(self).__name__}'s columns", self.columns, names, count))

    def _groups(self, names: tuple[str, ...] | None, count: int) -> list[tuple["Basis", tuple[int, ...]]]:
        return [(part, columns) for part in self._parts() for columns in part._column_groups(names, count)]

    def _bound(self, rows: Rows, *, relearn: bool = False) -> Expansion:
        """Bind it to the rows' columns. A fitted basis keeps what it has learned, unless `relearn`."""
        if not relearn and hasattr(self, "_expansion"):
            learned = dataclasses.replace(self._expansion, input_names=rows.names)
            if learned.n_inputs == rows.n_inputs and self._describes(learned):
                return learned
        if len(parts := self._parts()) > 1:
            terms = tuple(term for part in parts for term in part._bound(rows, relearn=relearn).terms)
            return Expansion.of(terms, rows.n_inputs, rows.names)
        terms = tuple(self._term(columns, rows) for columns in self._column_groups(rows.names, rows.n_inputs))
        return rows.with_levels(Expansion(terms, rows.n_inputs, rows.names))

    def _columns_used(self, names: tuple[str, ...]) -> tuple[set[int], set[int]]:
        numbers: set[int] = set()
        labels: set[int] = set()
        for part, columns in self._groups(names, len(names)):
            (labels if part._term_kind is Indicators else numbers).update(columns)
        return numbers, labels

    def _describes(self, expansion: Expansion) -> bool:
        """Whether binding it to some rows could have given these terms."""
        groups = self._groups(expansion.input_names, expansion.n_inputs)
        return len(groups) == len(expansion.terms) and all(
            columns == term.columns and type(term) is part._term_kind and part._stands_for(term)
            for (part, columns), term in zip(groups, expansion.terms, strict=True)
        )

    def _adopt(self, expansion: Expansion) -> Self:
        self._expansion: Expansion = expansion
        self.n_features_in_ = expansion.n_inputs
        self.__dict__.pop("feature_names_in_", None)
        if expansion.input_names is not None:
            self.feature_names_in_ = np.array(expansion.input_names, dtype=object)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __add__(self, other: "Basis") -> "Basis":
        return Sum(self, other) if isinstance(other, Basis) else NotImplemented

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns of `X`, and centres or levels where the basis has them.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The inputs.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted basis.
        """
        rows = query_rows(X)
        if not rows.n_rows:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        expansion = self._bound(rows, relearn=True)
        require_finite(rows, expansion)
        return self._adopt(expansion)

    def transform(self, X: Any) -> np.ndarray:
        """Build the feature matrix. Models that take the basis as `basis=` never do this.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_columns)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The features, in float64.
        """
        check_is_fitted(self)
        expansion, rows = self._expansion, query_rows(X)
        checks.same_inputs(type(self).__name__, rows, expansion)
        layout, start = expansion.layout(0), 0
        features = np.empty((expansion.n_features, rows.n_rows))
        for block in rows.blocks():
            for slots, _ in slot_blocks(layout, block, layout.raw_frame):
                if not np.isfinite(slots).all():
                    require_finite(rows, expansion)
                    raise overflow("A feature")
                features[:, start : start + slots.shape[1]] = slots[expansion.slots[1:]]
                start += slots.shape[1]
        return features.T

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the features.

        Parameters
        ----------
        input_features : sequence of str, optional
            Names for the input columns. By default those seen in `fit`, or `x0`, `x1` and so on.

        Returns
        -------
        ndarray of str
            One name per feature.
        """
        check_is_fitted(self)
        expansion = self._expansion
        if input_features is not None:
            names = tuple(map(str, input_features))
            if expansion.input_names not in (None, names):
                raise ValueError(f"input_features is not equal to feature_names_in_: got {names}.")
            if len(names) != expansion.n_inputs:
                raise ValueError(f"input_features should have length equal to {expansion.n_inputs}; got {len(names)}.")
            expansion = dataclasses.replace(expansion, input_names=names)
        return np.array(expansion.feature_names, dtype=object)


class Sum(Basis):
    """What `left + right` gives: the features of one basis, then those of another.

    Parameters
    ----------
    left, right : basis
        The two parts.
    """

    def __init__(self, left: Basis, right: Basis) -> None:
        self.left = left
        self.right = right

    def _parts(self) -> list[Basis]:
        return self.left._parts() + self.right._parts()

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return " + ".join(map(repr, self._parts()))
