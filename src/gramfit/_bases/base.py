"""What all bases share, and their sums and products."""

import dataclasses
import re
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._api import checks
from .._api.binding import Inputs, columns_but, settled
from .._core.basis.expansion import Expansion
from .._core.basis.faults import forgiving, overflow
from .._core.basis.terms import Indicators, Term
from .._core.basis.terms.product import Product
from .._core.passes.rows import Rows, require_finite
from .._core.passes.streaming import design_blocks
from .._sources import query_rows


class Basis(TransformerMixin, BaseEstimator):
    """What all bases share. A basis only says which term it stands for."""

    _term_kind: ClassVar[type[Term] | None] = None
    _may_mix_kinds: ClassVar[bool] = False  # whether it may read some columns as numbers and others as labels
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

    def _positions(self, inputs: Inputs) -> tuple[int, ...]:
        if self.columns is None:
            return columns_but(inputs.count, inputs.skipped | (inputs.text or set()))
        return tuple(checks.positions(f"{type(self).__name__}'s columns", self.columns, inputs.names, inputs.count))

    def _leaves(self) -> list["Basis"]:
        return [self]

    def _names_columns(self) -> bool:
        if self.columns is None:
            return False
        return any(isinstance(each, str) for each in np.ravel(np.array(self.columns, object)))

    def _columns_used(self, inputs: Inputs) -> tuple[set[int], set[int]]:
        columns = set(self._positions(inputs))
        return (set(), columns) if self._term_kind is Indicators else (columns, set())

    def _learn(self, inputs: Inputs, rows: Rows, relearn: bool) -> Expansion:
        terms = tuple([self._term(columns, rows) for columns in self._column_groups(inputs)])
        return rows.with_levels(Expansion.of(terms, rows.n_inputs, rows.names))

    def _gives(self, columns: tuple[int, ...], term: Term) -> bool:
        """Whether `_term` could have given this term for these columns."""
        return type(term) is self._term_kind and columns == term.columns and self._stands_for(term)

    def _rest(self, terms: tuple[Term, ...], inputs: Inputs) -> tuple[Term, ...] | None:
        """The terms that follow this basis's own, or None if it could not have given the leading ones."""
        groups = self._column_groups(inputs)
        is_own = len(groups) <= len(terms) and all(map(self._gives, groups, terms))
        return terms[len(groups) :] if is_own else None

    def _bound(self, rows: Rows, *, relearn: bool = False) -> Expansion:
        """Bind it to the rows' columns. A fitted basis keeps what it has learned, unless `relearn`."""
        inputs = Inputs(rows.names, rows.n_inputs, rows.reserved)
        if self._may_mix_kinds and any(getattr(leaf, "columns", ()) is None for leaf in self._leaves()):
            numbers, labels = self._columns_used(inputs)
            if numbers & labels:  # `columns=None` passes over text that a Categorical names
                inputs = dataclasses.replace(inputs, text=frozenset(labels & rows.label_columns()))
        expansion = self._over(inputs, rows, relearn)
        is_named = bool(inputs.skipped or inputs.text) or self._names_columns()
        return expansion if expansion.is_named == is_named else dataclasses.replace(expansion, is_named=is_named)

    def _over(self, inputs: Inputs, rows: Rows, relearn: bool) -> Expansion:
        """The expansion that this basis has learned, if it suits these columns and its options, or else a new one."""
        if not relearn and hasattr(self, "_expansion") and self._counts_asked == self._knot_counts():
            learned = self._expansion
            learned = learned.on_names(rows.names) if self._names_columns() else learned
            learned = dataclasses.replace(learned, input_names=rows.names)
            if learned.n_inputs == rows.n_inputs and self._rest(learned.terms, inputs) == ():
                return learned
        return self._learn(inputs, rows, relearn)

    def _knot_counts(self) -> list[Any]:
        """How many knots each spline is asked to learn. Its term cannot tell, since knots that coincide are one."""
        return [count for leaf in self._leaves() if isinstance(count := getattr(leaf, "knots", None), Integral)]

    def _describes(self, expansion: Expansion) -> bool:
        """Whether binding it to some rows could have given these terms."""
        names, count = expansion.input_names, expansion.n_inputs
        candidates = [Inputs(names, count)]
        if expansion.is_named:  # `columns=None` may have passed over weights, keys or text
            unused = frozenset(range(count)) - set(expansion.used_columns)
            not_numbers = frozenset(range(count)) - expansion.number_columns
            candidates.append(Inputs(names, count, unused, not_numbers if len(not_numbers) < count else None))
        return any(self._rest(expansion.terms, inputs) == () for inputs in candidates)

    def _adopt(self, expansion: Expansion) -> Self:
        self._expansion: Expansion = expansion
        self._counts_asked = self._knot_counts()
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

    def __mul__(self, other: "Basis") -> "Basis":
        return Interaction(self, other) if isinstance(other, Basis) else NotImplemented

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
        expansion = settled(self._bound(rows, relearn=True))
        expansion.require_references()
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
        features = np.empty((expansion.n_features, rows.n_rows))
        start = 0
        for block in rows.blocks():
            lenient, is_unseen = forgiving(expansion, block)
            for values, _ in design_blocks(lenient.layout(0), block, lenient.layout(0).unscaled):
                if not np.isfinite(values).all():
                    require_finite(rows, lenient)
                    raise overflow("A feature")
                features[:, start : start + values.shape[1]] = values[expansion.design_columns[1:]]
                start += values.shape[1]
            if is_unseen is not None:
                features[:, start - block.n_rows : start][:, is_unseen] = np.nan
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


class _Pair(Basis):
    _may_mix_kinds = True

    def __init__(self, left: Basis, right: Basis) -> None:
        self.left = left
        self.right = right

    def _leaves(self) -> list[Basis]:
        return self.left._leaves() + self.right._leaves()

    def _names_columns(self) -> bool:
        return self.left._names_columns() or self.right._names_columns()

    def _columns_used(self, inputs: Inputs) -> tuple[set[int], set[int]]:
        left, right = self.left._columns_used(inputs), self.right._columns_used(inputs)
        return left[0] | right[0], left[1] | right[1]

    def _joined(self, left: tuple[Term, ...], right: tuple[Term, ...]) -> tuple[Term, ...]:
        raise NotImplementedError

    def _learn(self, inputs: Inputs, rows: Rows, relearn: bool) -> Expansion:
        left, right = self.left._over(inputs, rows, relearn), self.right._over(inputs, rows, relearn)
        expansion = Expansion.of(self._joined(left.terms, right.terms), rows.n_inputs, rows.names)
        return dataclasses.replace(expansion, allows_intercept=left.allows_intercept and right.allows_intercept)


class Sum(_Pair):
    """What `left + right` gives: the features of one basis, then those of another.

    Parameters
    ----------
    left, right : basis
        The two parts.
    """

    def _joined(self, left: tuple[Term, ...], right: tuple[Term, ...]) -> tuple[Term, ...]:
        return left + right

    def _rest(self, terms: tuple[Term, ...], inputs: Inputs) -> tuple[Term, ...] | None:
        rest = self.left._rest(terms, inputs)
        return None if rest is None else self.right._rest(rest, inputs)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"{self.left!r} + {self.right!r}"


class Interaction(_Pair):
    """What `left * right` gives: each feature of one basis times each of another, named `x:z`.

    Parameters
    ----------
    left, right : basis
        The two factors. The right one's features run fastest.
    """

    def _joined(self, left: tuple[Term, ...], right: tuple[Term, ...]) -> tuple[Term, ...]:
        return (Product((left, right)),)

    def _rest(self, terms: tuple[Term, ...], inputs: Inputs) -> tuple[Term, ...] | None:
        if not terms or not isinstance(first := terms[0], Product) or len(first.factors) != 2:
            return None
        is_own = self.left._rest(first.factors[0], inputs) == () == self.right._rest(first.factors[1], inputs)
        return terms[1:] if is_own else None

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return " * ".join(f"({part!r})" if isinstance(part, Sum) else repr(part) for part in (self.left, self.right))
