"""`Problem`: what is to be fitted, apart from the rows and from the solver."""

from abc import ABC, abstractmethod

from ..passes.gram import Gram
from ..passes.rows import Reread
from ..solve.fit import Fit
from .accuracy import Accumulator


class Problem(ABC):
    """Any problem can be solved through the Gram of its rows. Other solvers take only some kinds."""

    @property
    def n_grams(self) -> int:
        """How many double-double Grams a fit through them holds at once, as measured."""
        return 4

    @property
    def leaves_one_out(self) -> bool:
        return False

    @abstractmethod
    def fit_gram(self, accumulator: Accumulator) -> Fit:
        """Sum the rows, and fit the model to the sums."""


class GramProblem(Problem):
    """A problem that needs only the sums of all the rows, so that it serves merged moments too."""

    @abstractmethod
    def solve(self, gram: Gram, reread: Reread | None = None) -> Fit:
        """The model for these sums. `reread`, if given, makes one more pass over their rows."""

    def fit_gram(self, accumulator: Accumulator) -> Fit:
        return accumulator.solve(self.solve)
