"""Bases: scikit-learn transformers that, passed as `basis=`, are expanded in cache instead."""

import functools

from .._core.basis.expansion import Expansion
from .._core.basis.terms.base import Term
from .base import Basis, Sum
from .categorical import Categorical
from .function import Function
from .gaussians import SquaredExponential
from .polynomial import Linear, Polynomial

_ALL = Linear, Polynomial, SquaredExponential, Function, Categorical, Sum

BASES: dict[str, type[Basis]] = {basis.__name__: basis for basis in _ALL}
_BY_TERM = {basis._term_kind: basis for basis in _ALL}  # the last of each kind of term


def fitted_basis(expansion: Expansion) -> Basis:
    """A fitted basis that gives the expansion's features, with everything that was learned made explicit."""

    def part(term: Term) -> Basis:
        columns = None if term.columns == tuple(range(expansion.n_inputs)) else list(term.columns)
        basis = _BY_TERM[type(term)]._of(term, columns)
        return basis._adopt(Expansion.of((term,), expansion.n_inputs, expansion.input_names))

    return functools.reduce(Sum, map(part, expansion.terms))._adopt(expansion)
