"""`Rows`: what models read. A new source overrides `blocks`, and any pass that it can do better."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from .._core.basis.expansion import Expansion
from .._core.basis.faults import overflow, raise_on_bad_value
from .._core.data.block import Block
from .._core.passes import streaming
from .._core.passes.summing import sum_block
from .._core.passes.sums import Sums, Targets
from .._core.passes.tally import Request, Tally, block_levels, joined_levels, tally_block
from .._core.selection.folds import Part, sum_parts
from .._core.solve.posterior import Posterior
from .._core.solve.prior import Prior
from .._core.solve.solution import Quality, Solution

NO_TARGETS = Targets(0, False)

Result = TypeVar("Result")


class Rows:
    """Rows that can be read any number of times. This class itself holds one block in memory."""

    is_numbered = False  # a frame without `names`, since its labels are 0, 1, 2 and so on

    def __init__(self, block: Block, names: tuple[str, ...] | None, targets: Targets = NO_TARGETS) -> None:
        self.block = block
        self.n_rows, self.n_inputs = block.n_rows, block.inputs.n_columns
        self.names, self.targets = names, targets

    @property
    def most_rows(self) -> int:
        """`n_rows`, or a number above it where counting would take a pass."""
        return self.n_rows

    def blocks(self) -> Iterator[Block]:
        """At least one block, even if it has no rows."""
        yield self.block

    def reduce(self, work: Callable[[Block], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """One pass: `work` on every block, merged in order. Both may be sent to other processes."""
        return functools.reduce(merge, map(work, self.blocks()))

    def tally(self, request: Request) -> Tally:
        """One pass for the sums of each fold, with their ranges if asked."""
        return self.reduce(functools.partial(tally_block, request), Tally.followed_by)

    def sum_parts(self, request: Request, parts: Sequence[Part]) -> list[Sums]:
        """One pass for the sums of each of some sets of rows, with their ranges if asked."""
        return sum_parts(
            self.blocks(),
            parts,
            request.expansion,
            request.targets,
            is_extended=request.is_extended,
            with_ranges=request.ranges,
            n_threads=request.n_threads,
        )

    def has_weight(self) -> np.ndarray | None:
        """Whether each row's weight is other than 0, or None if there are no weights."""
        marks = []
        for block in self.blocks():
            if block.weights is None:
                return None
            marks.append(block.weights.column(0) != 0)
        return np.concatenate(marks)

    def with_levels(self, expansion: Expansion) -> Expansion:
        """The expansion with these rows' levels added to its indicators."""
        columns = expansion.level_columns
        if not columns:
            return expansion
        return expansion.with_levels(self.reduce(functools.partial(block_levels, columns), joined_levels))

    def may_gather(self, n_features: int) -> bool:
        """Whether a wide fit may copy all the rows' features into one dense matrix."""
        return True

    def wide_ridge(
        self, expansion: Expansion, fit_intercept: bool, prior: Prior, alpha: float
    ) -> tuple[Solution, Quality] | None:
        """Ridge on wide rows that may not be gathered, if the source has a way without moments."""
        return None

    def whole_block(self) -> Block:
        """All the rows as one block, for work that reads them in any order. A source that cannot must say why."""
        return self.block

    def sum(
        self, expansion: Expansion, is_extended: bool, n_threads: int | None, frame: np.ndarray | None = None
    ) -> Sums:
        """One pass for the sums. Without a frame, each block chooses its own."""
        parts = (sum_block(block, expansion, self.targets, is_extended, n_threads, frame) for block in self.blocks())
        return functools.reduce(Sums.merged, parts)

    def sum_residuals(
        self, expansion: Expansion, frame: np.ndarray, factors: np.ndarray, with_products: bool, n_threads: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """One pass for `Σ w r²`, and `Σ w r slots` if asked, where `r = factors @ slots`. It may not be finite."""
        count = self.targets.count
        return self.reduce(
            lambda block: streaming.sum_residuals(
                expansion.layout(count), block, frame, factors, with_products, n_threads
            ),
            added_pairs,
        )

    def raise_on_bad_value(self, expansion: Expansion) -> None:
        self.reduce(lambda block: raise_on_bad_value(block, expansion), lambda a, b: None)

    def predict(
        self,
        solution: Solution,
        n_threads: int | None,
        posterior: Posterior | None = None,
        scale: float = 1.0,
        floor: float = 0.0,
    ) -> np.ndarray:
        """A row of predictions per target. With a posterior, one more: `sqrt(floor + scale² × their variance)`."""
        layout, parts = solution.expansion.layout(0), []
        for block in self.blocks():
            out = np.empty((len(solution.factors) + (posterior is not None), block.n_rows))
            if posterior is None:
                is_finite = streaming.predict(layout, block, solution.frame, solution.factors, out, n_threads)
            else:
                is_finite = posterior.predict(solution, block, scale, floor, out, n_threads)
            if not is_finite:
                raise_on_bad_value(block, solution.expansion)
                raise overflow("A prediction")
            parts.append(out)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


class PartedRows(Rows):
    """Rows that are not one block in memory. Subclasses set `n_rows`, `n_inputs`, `names` and `targets`."""

    description: str  # what they are, for messages

    def whole_block(self) -> Block:
        raise ValueError(
            f"This needs all the rows in one dense array, as mini-batches do, but X is {self.description}. "
            "Use a fit that works from moments, such as batch_size=None, or load the rows into an array."
        )

    def sum(
        self, expansion: Expansion, is_extended: bool, n_threads: int | None, frame: np.ndarray | None = None
    ) -> Sums:
        return self.tally(Request(expansion, self.targets, is_extended, n_threads, frame)).total


def added_pairs(a: tuple[np.ndarray, np.ndarray], b: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return a[0] + b[0], a[1] + b[1]
