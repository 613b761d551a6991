"""The terms of a basis, one to a file."""

from .base import Term
from .bumps import Bumps
from .indicators import Indicators
from .mapped import Mapped
from .monomials import Monomials

TERMS: dict[str, type[Term]] = {term.kind: term for term in (Monomials, Bumps, Mapped, Indicators)}
