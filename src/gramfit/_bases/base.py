"""Bases: scikit-learn transformers that, passed as `basis=`, are expanded in cache instead."""

import dataclasses
import functools
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._api import checks
from .._core.basis.expansion import Expansion
from .._core.basis.faults import overflow
from .._core.basis.terms import Bumps, Indicators, Mapped, Monomials, Term, same_term
from .._core.passes.centers import Cloud, spacing, spread_centers
from .._core.passes.streaming import slot_blocks
from .._sources import query_rows
from .._sources.rows import Rows

MOST_DEGREE = 50  # binomial coefficients stay exact in float64


class Basis(TransformerMixin, BaseEstimator):
    """What all bases share. A basis only says which term it stands for."""

    columns: Any

    def _term(self, columns: tuple[int, ...], rows: Rows) -> Term:
        """This basis over the given input columns, with whatever it must learn from the rows."""
        raise NotImplementedError

    def _stands_for(self, term: Term) -> bool:
        """Whether `_term` could have given this term, on its columns."""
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

    def _adopt(self, expansion: Expansion) -> Self:
        self._expansion = expansion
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
        expansion = expansion_of(self, rows, relearn=True)
        rows.raise_on_bad_value(expansion)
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
                    rows.raise_on_bad_value(expansion)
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


class Linear(Basis):
    """The columns themselves. This is what `basis=None` means.

    Parameters
    ----------
    columns : int, str or a sequence of them, optional
        The inputs to use, by position or name. By default all.
    """

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def _term(self, columns: tuple[int, ...], rows: Rows) -> Term:
        return Monomials(columns)

    def _stands_for(self, term: Term) -> bool:
        return term == Monomials(term.columns)


class Polynomial(Basis):
    """Monomials of degree 1 to `degree`, in the order of `PolynomialFeatures(include_bias=False)`.

    Parameters
    ----------
    degree : int, default=2
        The highest degree, at most 50.
    interactions : bool, default=True
        Whether to include products of different columns. If False, only powers of single columns.
    columns : int, str or a sequence of them, optional
        The inputs to use, by position or name. By default all.
    """

    def __init__(self, degree: int = 2, *, interactions: bool = True, columns: Any = None) -> None:
        self.degree = degree
        self.interactions = interactions
        self.columns = columns

    def _term(self, columns: tuple[int, ...], rows: Rows | None) -> Term:
        checks.integer("degree", self.degree, most=MOST_DEGREE)
        checks.flag("interactions", self.interactions)
        has_no_choice = self.degree == 1 or len(columns) == 1
        return Monomials(columns, int(self.degree), bool(self.interactions or has_no_choice))

    def _stands_for(self, term: Term) -> bool:
        return term == self._term(term.columns, None)


class SquaredExponential(Basis):
    """A Gaussian bump `exp(-‖x - c‖² / (2 length_scale²))` at each centre c.

    Parameters
    ----------
    centers : int or array of shape (n_centers,) or (n_centers, n_columns), default=20
        The centres, or how many to spread over the first rows seen: evenly from the minimum to the maximum of one
        column, and by k-means over several.
    length_scale : float, optional
        The width of each bump. By default the mean distance between neighbouring centres. A textbook precision β is
        `length_scale = β ** -0.5`.
    columns : int, str or a sequence of them, optional
        The inputs to use, by position or name. By default all.

    Attributes
    ----------
    centers_ : ndarray of shape (n_centers, n_columns)
        The centres in use. A basis that has been fitted keeps them when it is passed as `basis=`.
    length_scale_ : float
        The length scale in use.
    """

    def __init__(self, centers: Any = 20, *, length_scale: float | None = None, columns: Any = None) -> None:
        self.centers = centers
        self.length_scale = length_scale
        self.columns = columns

    def _given_centers(self, dimensions: int) -> np.ndarray:
        centers = checks.finite_array("centers", self.centers)
        centers = centers[:, None] if centers.ndim == 1 and dimensions == 1 else centers
        if centers.ndim != 2 or centers.shape[1] != dimensions or not len(centers):
            raise ValueError(
                f"centers must be a count, or an array with a row per centre and {dimensions} column(s), one per "
                f"input; got shape {centers.shape}."
            )
        return centers

    def _term(self, columns: tuple[int, ...], rows: Rows) -> Term:
        checks.number("length_scale", self.length_scale, positive=True, optional=True)
        if isinstance(self.centers, Integral):
            checks.integer("centers", self.centers, most=2**20)
            plain = Expansion((Monomials(columns),), rows.n_inputs, rows.names)
            centers, half_width = spread_centers(
                rows.reduce(functools.partial(Cloud.of, plain), Cloud.joined), int(self.centers)
            )
            length_scale = self.length_scale or spacing(centers) or half_width or 1.0
        else:
            centers = self._given_centers(len(columns))
            length_scale = self.length_scale or spacing(centers)
            if not length_scale:
                raise ValueError("A single centre has no spacing to follow: pass length_scale.")
        return Bumps(columns, tuple(map(tuple, centers.tolist())), float(length_scale))

    def _stands_for(self, term: Term) -> bool:
        if not isinstance(term, Bumps) or self.length_scale not in (None, term.length_scale):
            return False
        if isinstance(self.centers, Integral):
            return term.size == self.centers
        return np.array_equal(self._given_centers(len(term.columns)), term.centers)

    def _adopt(self, expansion: Expansion) -> Self:
        term = expansion.terms[0]
        assert isinstance(term, Bumps)
        self.centers_, self.length_scale_ = np.array(term.centers), term.length_scale
        return super()._adopt(expansion)


class Function(Basis):
    """A function of each column, such as `np.sqrt`.

    Parameters
    ----------
    func : callable
        Takes a float64 vector and returns one of the same length, row by row. It is called once per column and block
        of rows.
    columns : int, str or a sequence of them, optional
        The inputs to use, by position or name. By default all.
    name : str, optional
        The name to use in feature names. By default the function's own.
    """

    def __init__(self, func: Callable[[np.ndarray], Any], *, columns: Any = None, name: str | None = None) -> None:
        self.func = func
        self.columns = columns
        self.name = name

    def _term(self, columns: tuple[int, ...], rows: Rows | None) -> Term:
        if not callable(self.func):
            raise TypeError(f"Function's func must be callable; got {self.func!r}.")
        return Mapped(columns, self.func, str(self.name or getattr(self.func, "__name__", "f")).strip("<>"))

    def _stands_for(self, term: Term) -> bool:
        return same_term(term, self._term(term.columns, None))


class Categorical(Basis):
    """An indicator for each level of each column, in sorted order. An unseen level at predict time is an error.

    Moments merge over the union of their levels, so a level may first appear in any batch, file or partition.

    Parameters
    ----------
    columns : int, str or a sequence of them
        The inputs to use, by position or name. They may hold text, numbers or booleans. None is all.
    drop : {"first", None}, default="first"
        Whether to leave out each column's first level, which the intercept then stands for.

    Attributes
    ----------
    levels_ : list of list
        Each column's levels, a dropped one included.
    """

    def __init__(self, columns: Any, *, drop: str | None = "first") -> None:
        self.columns = columns
        self.drop = drop

    def _column_groups(self, names: tuple[str, ...] | None, count: int) -> list[tuple[int, ...]]:
        return [(position,) for position in self._positions(names, count)]

    def _term(self, columns: tuple[int, ...], rows: Rows) -> Term:
        checks.choice("drop", self.drop, ("first", None))
        return Indicators((columns[0],), (), self.drop == "first")  # one pass then finds the levels of all columns

    def _stands_for(self, term: Term) -> bool:
        return isinstance(term, Indicators) and term.drops_first == (self.drop == "first")

    def _adopt(self, expansion: Expansion) -> Self:
        self.levels_ = [list(term.levels) for term in expansion.indicators]
        return super()._adopt(expansion)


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


def _parts_of(basis: Any) -> list[Basis]:
    if not isinstance(basis, Basis):
        raise TypeError(f"basis must be None or a gramfit basis, such as Polynomial(2); got {basis!r}.")
    return basis._parts()


def expansion_of(basis: Basis | None, rows: Rows, *, relearn: bool = False) -> Expansion:
    """Bind a basis to the rows' columns. A fitted basis keeps what it has learned, unless `relearn`."""
    if basis is None:
        return plain_expansion(rows.n_inputs, rows.names)
    parts = _parts_of(basis)
    if not relearn and hasattr(basis, "_expansion"):
        learned = dataclasses.replace(basis._expansion, input_names=rows.names)
        if learned.n_inputs == rows.n_inputs and describes(basis, learned):
            return learned
    if len(parts) > 1:
        terms = tuple(term for part in parts for term in expansion_of(part, rows, relearn=relearn).terms)
        return Expansion.of(terms, rows.n_inputs, rows.names)
    terms = tuple(basis._term(columns, rows) for columns in basis._column_groups(rows.names, rows.n_inputs))
    return rows.with_levels(Expansion(terms, rows.n_inputs, rows.names))


def _groups(basis: Basis, names: tuple[str, ...] | None, count: int) -> list[tuple[Basis, tuple[int, ...]]]:
    return [(part, columns) for part in _parts_of(basis) for columns in part._column_groups(names, count)]


def columns_used(basis: Basis | None, names: tuple[str, ...]) -> tuple[set[int], set[int]]:
    """The inputs that a basis reads as numbers, and those that it reads as labels."""
    numbers: set[int] = set()
    labels: set[int] = set()
    for part, columns in _groups(Linear() if basis is None else basis, names, len(names)):
        (labels if isinstance(part, Categorical) else numbers).update(columns)
    return numbers, labels


@functools.lru_cache(maxsize=64)
def plain_expansion(n_inputs: int, names: tuple[str, ...] | None) -> Expansion:
    return Expansion((Monomials(tuple(range(n_inputs))),), n_inputs, names)


def describes(basis: Basis, expansion: Expansion) -> bool:
    """Whether binding `basis` to some rows could have given these terms."""
    groups = _groups(basis, expansion.input_names, expansion.n_inputs)
    return len(groups) == len(expansion.terms) and all(
        columns == term.columns and part._stands_for(term)
        for (part, columns), term in zip(groups, expansion.terms, strict=True)
    )


def fitted_basis(expansion: Expansion) -> Basis:
    """A fitted basis that gives the expansion's features, with everything that was learned made explicit."""

    def part(term: Term) -> Basis:
        basis: Basis
        columns = None if term.columns == tuple(range(expansion.n_inputs)) else list(term.columns)
        if isinstance(term, Bumps):
            basis = SquaredExponential(np.array(term.centers), length_scale=term.length_scale, columns=columns)
        elif isinstance(term, Mapped):
            basis = Function(term.function, columns=columns, name=term.name)
        elif isinstance(term, Indicators):
            basis = Categorical(list(term.columns), drop="first" if term.drops_first else None)
        elif isinstance(term, Monomials) and term.degree > 1:
            basis = Polynomial(term.degree, interactions=term.interactions, columns=columns)
        else:
            basis = Linear(columns)
        return basis._adopt(Expansion.of((term,), expansion.n_inputs, expansion.input_names))

    return functools.reduce(Sum, map(part, expansion.terms))._adopt(expansion)
