"""Every kind of term, by its name in a file."""

from .base import Term
from .bumps import Bumps
from .computed import Comparison, Computed
from .indicators import Indicators
from .mapped import Mapped
from .monomials import Monomials
from .periods import Periods
from .powers import PowerProduct
from .product import Product
from .smooth import SmoothMargin
from .splines import Splines

_ALL = Monomials, Bumps, Mapped, Indicators, Periods, Splines, SmoothMargin, Computed, Comparison, PowerProduct, Product

TERMS: dict[str, type[Term]] = {term.kind: term for term in _ALL}
