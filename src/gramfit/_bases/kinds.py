"""Every kind of basis: by its name in a file, and by the terms that it makes."""

import functools

from .._core.basis.expansion import Expansion
from .._core.basis.terms import Term
from .._core.basis.terms.product import Product
from .base import Basis, Interaction, Sum
from .categorical import Categorical
from .formula import Formula
from .function import Function
from .gaussians import SquaredExponential
from .polynomial import Linear, Polynomial
from .smooth import Smooth
from .spline import Spline

_ALL = Linear, Polynomial, SquaredExponential, Function, Categorical, Spline, Smooth, Formula, Sum, Interaction

BASES: dict[str, type[Basis]] = {basis.__name__: basis for basis in _ALL}
_BY_TERM = {basis._term_kind: basis for basis in _ALL}  # the last of each kind of term


def fitted_basis(expansion: Expansion) -> Basis:
    """A fitted basis that gives the expansion's features, with everything that was learned made explicit."""

    def part(term: Term) -> Basis:
        basis: Basis
        labels = [label for label in term.factor_labels if label]
        if labels and (not isinstance(term, Product) or term.is_first_fastest or term.label):
            basis = Formula(":".join(f"`{each}`" if each in expansion.column_labels else each for each in labels))
        elif isinstance(term, Product):
            basis = functools.reduce(Interaction, (functools.reduce(Sum, map(part, terms)) for terms in term.factors))
        elif expansion.is_named and expansion.input_names:
            basis = _BY_TERM[type(term)]._of(term, [expansion.input_names[column] for column in term.columns])
        else:
            columns = None if term.columns == tuple(range(expansion.n_inputs)) else list(term.columns)
            basis = _BY_TERM[type(term)]._of(term, columns)
        return basis._adopt(Expansion.of((term,), expansion.n_inputs, expansion.input_names))

    whole = Formula(expansion.formula) if expansion.formula else functools.reduce(Sum, map(part, expansion.terms))
    return whole._adopt(expansion)
