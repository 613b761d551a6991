"""`Rows`: what models read. A new source overrides `blocks`, and any pass that it can do better."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from .._core import passes
from .._core.block import Block
from .._core.expansion import Expansion
from .._core.faults import overflow, raise_on_bad_value
from .._core.posterior import Posterior
from .._core.solution import Solution
from .._core.summing import slot_ranges, sum_block
from .._core.sums import Sums, Targets

_NO_TARGETS = Targets(0, False)


class Rows:
    """Rows that can be read any number of times. This class itself holds one block in memory."""

    def __init__(self, block: Block, names: tuple[str, ...] | None, targets: Targets = _NO_TARGETS) -> None:
        self.block = block
        self.n_rows, self.n_inputs = block.n_rows, block.inputs.n_columns
        self.names, self.targets = names, targets

    def blocks(self) -> Iterator[Block]:
        yield self.block

    def whole_block(self) -> Block:
        """All the rows as one block, for work that reads them in any order. A source that cannot must say why."""
        return self.block

    def sum(
        self, expansion: Expansion, is_extended: bool, n_threads: int | None, frame: np.ndarray | None = None
    ) -> Sums:
        """One pass for the sums. Without a frame, each block chooses its own."""
        parts = (sum_block(block, expansion, self.targets, is_extended, n_threads, frame) for block in self.blocks())
        return functools.reduce(Sums.merged, parts)

    def with_ranges(self, sums: Sums) -> Sums:
        """One pass to add each feature's minimum and maximum to these rows' sums."""
        ranges = np.array([slot_ranges(sums.expansion.layout(0), block) for block in self.blocks()])
        return dataclasses.replace(sums, ranges=np.array([ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)]))

    def sum_residuals(
        self, expansion: Expansion, frame: np.ndarray, factors: np.ndarray, with_products: bool, n_threads: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """One pass for `Σ w r²`, and `Σ w r slots` if asked, where `r = factors @ slots`. It may not be finite."""
        layout = expansion.layout(self.targets.count)
        parts = [passes.sum_residuals(layout, b, frame, factors, with_products, n_threads) for b in self.blocks()]
        squares, products = zip(*parts, strict=True)
        return functools.reduce(np.add, squares), functools.reduce(np.add, products)

    def raise_on_bad_value(self, expansion: Expansion) -> None:
        for block in self.blocks():
            raise_on_bad_value(block, expansion)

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
                is_finite = passes.predict(layout, block, solution.frame, solution.factors, out, n_threads)
            else:
                is_finite = posterior.predict(solution, block, scale, floor, out, n_threads)
            if not is_finite:
                raise_on_bad_value(block, solution.expansion)
                raise overflow("A prediction")
            parts.append(out)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
