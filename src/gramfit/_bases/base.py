"""What all bases share, and their sum."""

import dataclasses
import re
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._api import checks
from .._api.binding import Inputs, columns_but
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

    def _column_groups(self, inputs: Inputs) -> list[tuple[int, ...]]:
        """The input columns of each of this basis's terms."""
        return [self._positions(inputs)]

    def _parts(self) -> list["Basis"]:
        return [self]

    def _positions(self, inputs: Inputs) -> tuple[int, ...]:
        if self.columns is None:
            return columns_but(inputs.count, inputs.skipped)
        return tuple(checks.positions(f"{type(self).__name__}'s columns", self.columns, inputs.names, inputs.count))

    def _groups(self, inputs: Inputs) -> list[tuple["Basis", tuple[int, ...]]]:
        return [(part, columns) for part in self._parts() for columns in part._column_groups(inputs)]

    def _names_columns(self) -> bool:
        given = (part.columns for part in self._parts())
        return any(isinstance(each, str) for columns in given for each in np.ravel(np.array(columns, object)))

    def _bound(self, rows: Rows, *, relearn: bool = False) -> Expansion:
        """Bind it to the rows' columns. A fitted basis keeps what it has learned, unless `relearn`."""
        inputs = Inputs(rows.names, rows.n_inputs, rows.reserved)
        numbers, labels = self._columns_used(inputs)
        if numbers & labels:  # `columns=None` passes over text that a Categorical names
            inputs = Inputs(rows.names, rows.n_inputs, rows.reserved | (labels & rows.label_columns()))
        expansion = self._over(inputs, rows, relearn)
        return dataclasses.replace(expansion, is_named=bool(inputs.skipped) or self._names_columns())

    def _over(self, inputs: Inputs, rows: Rows, relearn: bool) -> Expansion:
        if not relearn and hasattr(self, "_expansion"):
            learned = self._expansion.on_names(rows.names) if self._names_columns() else self._expansion
            learned = dataclasses.replace(learned, input_names=rows.names)
            if learned.n_inputs == rows.n_inputs and self._gives(learned.terms, inputs):
                return learned
        if len(parts := self._parts()) > 1:
            terms = tuple(term for part in parts for term in part._over(inputs, rows, relearn).terms)
            return Expansion.of(terms, rows.n_inputs, rows.names)
        terms = tuple(self._term(columns, rows) for columns in self._column_groups(inputs))
        return rows.with_levels(Expansion(terms, rows.n_inputs, rows.names))

    def _columns_used(self, inputs: Inputs) -> tuple[set[int], set[int]]:
        numbers: set[int] = set()
        labels: set[int] = set()
        for part, columns in self._groups(inputs):
            (labels if part._term_kind is Indicators else numbers).update(columns)
        return numbers, labels

    def _gives(self, terms: tuple[Term, ...], inputs: Inputs) -> bool:
        groups = self._groups(inputs)
        return len(groups) == len(terms) and all(
            columns == term.columns and type(term) is part._term_kind and part._stands_for(term)
            for (part, columns), term in zip(groups, terms, strict=True)
        )

    def _describes(self, expansion: Expansion) -> bool:
        """Whether binding it to some rows could have given these terms."""
        names, count = expansion.input_names, expansion.n_inputs
        unread = frozenset(range(count)) - expansion.number_columns
        ways = [frozenset[int](), *[unread] * (expansion.is_named and len(unread) < count)]
        return any(self._gives(expansion.terms, Inputs(names, count, skipped)) for skipped in ways)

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
        expansion, rows = self._expansion, query_rows(X, like=self._expansion)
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
            # scikit-learn takes labels that are numbers for no names, and makes up its own.
            is_unnamed = all(re.fullmatch(r"-?[\d.]+", name) for name in expansion.input_names or ())
            if expansion.input_names != names and not is_unnamed:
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
