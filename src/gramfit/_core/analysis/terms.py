"""A fit's features grouped into the terms that people name, and the VIF and ANOVA of those, from the moments alone."""

import functools
import itertools
import math

import numpy as np

from ..._errors import listing
from ..basis.terms import Indicators, Monomials, Term
from ..basis.terms.computed import Comparison
from ..basis.terms.product import Product
from ..data.spans import spans
from ..inference.distributions import f_p_value
from ..inference.estimate import Variance
from ..solve.combinations import callers_columns, products
from .analysis import Analysis, TermTest

_DEPENDENT = 1e-12  # of a column's norm: what float64 may leave of one that others explain

Labels = tuple[str, ...]  # of the factors of a product


def _labels(term: Term, inputs: tuple[str, ...]) -> list[Labels]:
    """For each of a term's design columns, the name of what it belongs to."""
    if isinstance(term, Product) and term.label is None:
        return [sum(parts, ()) for parts in term.combinations(lambda factor: _labels(factor, inputs))]
    if (label := getattr(term, "label", None)) is not None:
        return [(label,)] * term.size
    if isinstance(term, Monomials):
        return [(name,) for name in term.names(inputs)]
    names = term.names(inputs)
    own = ", ".join(inputs[column] for column in term.columns)
    return [(names[0] if term.size == 1 and not isinstance(term, Indicators) else own,)] * term.size


def _sum_coding(term: Term) -> np.ndarray:
    """The term's design columns as they are when each category's effects add up to 0, as combinations of its own."""
    from scipy.linalg import block_diag

    if isinstance(term, Product):
        factors = [block_diag(*map(_sum_coding, terms)) for terms in term.factors]
        return functools.reduce(np.kron, factors[::-1] if term.is_first_fastest else factors)
    coding = np.eye(term.size)
    if isinstance(term, Indicators | Comparison):
        coding[list(term.dropped)] -= 1.0
    return coding


def feature_terms(analysis: Analysis) -> dict[Labels, list[int]]:
    """Each term, in the model's order, with the positions of its coefficients in the fit's table."""
    expansion, shown = analysis.fit.regressors.gram.expansion, analysis.fit.regressors.shown
    labels = [own for term in analysis.predictors.terms for own in _labels(term, expansion.column_labels)]
    found: dict[Labels, list[int]] = {}
    for position, column in enumerate(expansion.design_columns[shown].tolist()):
        if column:
            found.setdefault(labels[column - 1], []).append(position)
    return found


def _require_identified(analysis: Analysis, purpose: str) -> None:
    if names := [analysis.estimate.names[k] for k in analysis.estimate.unidentified]:
        raise ValueError(f"{purpose} needs independent features, and these depend on each other: {listing(names, 5)}.")


def _triangle(columns: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(columns, mode="r"))


def variance_inflation(analysis: Analysis) -> dict[str, float]:
    """Fox and Monette's generalised variance inflation factor of each term, from the classical covariance."""
    _require_identified(analysis, "vif")
    terms = feature_terms(analysis)
    positions = list(itertools.chain(*terms.values()))
    rows = analysis.fit.regressors.root[positions]
    # The coefficients' correlation is `upper.T @ upper`. A factor has twice the digits of the matrix.
    upper = _triangle((rows / np.hypot.reduce(rows, axis=1, initial=0.0)[:, None]).T)
    inverse = np.linalg.inv(upper).T

    def determinant(columns: np.ndarray) -> float:
        return math.exp(2 * np.log(np.abs(_triangle(columns).diagonal())).sum())

    return {
        ":".join(labels): determinant(upper[:, own]) * determinant(inverse[:, own])
        for labels, own in zip(terms, spans(map(len, terms.values())), strict=True)
    }


def _coding(analysis: Analysis, is_sum_coded: bool) -> np.ndarray:
    """The regressors that the table shows, a column each, as combinations of the caller's design columns."""
    regressors = analysis.fit.regressors
    gram = regressors.gram
    columns = gram.expansion.design_columns[regressors.shown]
    units = np.zeros((gram.layout.width, len(columns)))
    units[columns, np.arange(len(columns))] = 1.0
    for term, span in analysis.predictors.term_spans if is_sum_coded else ():
        own = np.flatnonzero((columns >= span.start) & (columns < span.stop))
        units[span, own] = _sum_coding(term)[:, columns[own] - span.start]
    return units


def _orthonormal(columns: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """Orthonormal columns for what some columns add to the orthonormal ones `beside` them."""
    from scipy.linalg import qr

    norms = np.hypot.reduce(columns, axis=0, initial=0.0)
    rest = columns[:, norms > 0] / norms[norms > 0]
    for _ in range(2):  # the second projection removes the rounding of the first
        rest = rest - beside @ (beside.T @ rest)
    if not rest.shape[1]:
        return rest
    basis, upper, _ = qr(rest, mode="economic", pivoting=True, check_finite=False)
    return basis[:, : np.count_nonzero(np.abs(upper.diagonal()) > _DEPENDENT)]


def _coordinates(analysis: Analysis, is_sum_coded: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray, Variance]:
    """The features, a constant's column if that is still among them, the coefficients, and their variance."""
    fit = analysis.fit
    estimate = analysis.estimate
    coding = _coding(analysis, is_sum_coded)
    regressors, gram = fit.regressors, fit.regressors.gram
    if estimate.is_penalized:  # only the table's own coordinates make the features orthogonal to the penalised ones
        features = np.linalg.solve(estimate.root, coding[gram.expansion.design_columns[regressors.shown]])
        coef = np.linalg.solve(estimate.root, estimate.coef)
        return features, features[:, : int(regressors.has_intercept)], coef, estimate.variance
    features = products(gram, regressors.whitened, callers_columns(gram, np.arange(len(coding)), coding)).rounded
    if not regressors.has_intercept:  # then a constant is among the terms, and counts towards the first to hold it
        coef = products(gram, regressors.whitened, fit.target).rounded[:, 0]
        return features, features[:, :0], coef, analysis.variance
    features[0] = 0.0
    return features, features[:, :0], fit.whitened_coef, analysis.variance


def term_tests(analysis: Analysis, kind: int) -> list[TermTest]:
    """A Wald test of each term: after those before it (1), after all that do not contain it (2), or after all (3)."""
    terms = feature_terms(analysis)
    features, constant, coef, variance = _coordinates(analysis, kind == 3)
    tests = []
    for number, (labels, own) in enumerate(terms.items()):
        given = list(terms)[:number] if kind == 1 else [other for other in terms if other != labels]
        if kind == 2:
            given = [other for other in given if not set(labels) <= set(other)]
        others = np.hstack([constant, features[:, [k for other in given for k in terms[other]]]])
        directions = _orthonormal(features[:, own], _orthonormal(others, features[:, :0])).T
        values, df = directions @ coef, variance.df
        if variance.sensitivities is not None:  # they depend on the basis, so it is that of the term's own coefficients
            df = variance.df_of_all(
                analysis.estimate.root[own] @ directions.T @ directions if len(own) == len(values) else directions
            )
        statistic = variance.wald(values, directions)
        squares = float(values @ values) / analysis.estimate.gain**2
        tests.append(TermTest(":".join(labels), squares, len(values), statistic, f_p_value(statistic, len(values), df)))
    return [*tests, *analysis.smooth_tests]
