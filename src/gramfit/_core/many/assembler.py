"""`Assembler`: writes the instructions that `solve_batch` interprets."""

import math
from typing import Any

import numpy as np

from ..._kernels.many import batch
from ..._kernels.many.batch import ADD, ONE, SUBTRACT, ZERO

Rows = Any  # one row of the work array, or evenly spaced ones


def _run_of(rows: Rows) -> tuple[int, int, int]:
    """The first of some rows, the step between them and their number."""
    if not hasattr(rows, "__len__"):
        return rows, 0, 1
    count = len(rows)
    return rows[0] if count else 0, rows[1] - rows[0] if count > 1 else 0, count


class Assembler:
    """Allots rows of the work array, and lists instructions on them."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows
        self.instructions: list[tuple[int, ...]] = []
        self.constants = {0.0: ZERO, 1.0: ONE}

    def row(self) -> int:
        self.n_rows += 1
        return self.n_rows - 1

    def rows(self, *shape: int) -> np.ndarray:
        """New rows, which hold zero until they are written."""
        rows = self.n_rows + np.arange(math.prod(shape)).reshape(shape)
        self.n_rows += rows.size
        return rows

    def constant(self, value: float) -> int:
        if value not in self.constants:
            self.constants[value] = self.row()
        return self.constants[value]

    def dot(self, a: Rows, b: Rows, base: Rows = ZERO, into: Rows = None, operation: int = ADD) -> int:
        """`base + Σ a b`. A single row stands for itself in every term."""
        (*a_run, a_count), (*b_run, b_count) = _run_of(a), _run_of(b)
        terms = max(a_count, b_count) if a_count and b_count else 0
        if not terms and operation in (ADD, SUBTRACT) and into in (None, base):
            return base
        into = self.row() if into is None else into
        self.instructions.append((operation, into, base, *a_run, *b_run, terms))
        return into

    def less(self, base: Rows, a: Rows, b: Rows, into: Rows = None) -> int:
        return self.dot(a, b, base, into, SUBTRACT)

    def reciprocal(self, row: Rows, into: Rows = None) -> int:
        return self.dot((), (), row, into, batch.RECIPROCAL)

    def root(self, row: Rows) -> int:
        return self.dot((), (), row, None, batch.ROOT)

    def rounded(self, row: Rows) -> int:
        """The float64 that is nearest to a row."""
        return self.dot((), (), row, None, batch.ROUND)

    def is_above(self, row: Rows, limit: Rows) -> int:
        """A row that is 1 where `row` is above `limit`, and otherwise 0."""
        return self.dot(limit, limit, row, None, batch.ABOVE)

    def spoiled(self, row: Rows, guard: Rows) -> int:
        """A copy of `row` that is NaN where `guard` is not finite."""
        return self.dot(ZERO, guard, row)

    def scaled(self, row: Rows, factor: float) -> int:
        return row if factor == 1 else self.dot(row, self.constant(factor))
