"""Functions of a column."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.basis.terms.base import Term
from .._core.basis.terms.mapped import Mapped
from .._core.passes.rows import Rows
from .base import Basis


class Function(Basis):
    """A function of each column, such as `np.sqrt`.

    Parameters
    ----------
    func : callable
        Takes a float64 vector and returns one of the same length, row by row. It is called on a block of rows
        at a time, and refused if a value depends on the other rows, as in `v - v.mean()`.
    columns : int, str or a sequence of them, optional
        The inputs to use, by position or name. By default all.
    name : str, optional
        The name to use in feature names. By default the function's own.
    """

    _term_kind = Mapped

    def __init__(self, func: Callable[[np.ndarray], Any], *, columns: Any = None, name: str | None = None) -> None:
        self.func = func
        self.columns = columns
        self.name = name

    def _term(self, columns: tuple[int, ...], rows: Rows | None) -> Term:
        if not callable(self.func):
            raise TypeError(f"Function's func must be callable; got {self.func!r}.")
        return Mapped(columns, self.func, str(self.name or getattr(self.func, "__name__", "f")).strip("<>"))

    def _stands_for(self, term: Term) -> bool:
        return term.is_like(self._term(term.columns, None))

    @classmethod
    def _of(cls, term: Any, columns: Any) -> Basis:
        return cls(term.function, columns=columns, name=term.name)
