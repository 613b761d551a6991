"""The terms of a basis, one to a file. Only those that every fit needs are imported here."""

from .base import Term
from .indicators import Indicators
from .monomials import Monomials

__all__ = ["Indicators", "Monomials", "Term"]
