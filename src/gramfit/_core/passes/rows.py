"""`Rows`: what every pass reads. A source yields blocks, and may say where the work on them is done."""

from __future__ import annotations  # or those of inner functions would be evaluated at every call

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ..._immutable import immutable
from ..basis.expansion import Expansion
from ..basis.faults import raise_on_bad_value
from ..basis.scaling import Scaling
from ..data.block import Block
from ..data.dictionary import declared_order
from ..data.double_double import DoubleDouble
from ..data.labels import Column, Labels
from ..data.notation import Notation
from ..data.numerals import stray_word, stray_word_error
from . import streaming
from .folds import FoldGrams, Request, accumulate_block, block_levels, joined_levels
from .gram import Targets

if TYPE_CHECKING:
    from .sparse import Compressed

NO_TARGETS = Targets(0, False)

Result = TypeVar("Result")
BlockAccumulator = Callable[[Request, Block], FoldGrams]


class Rows(ABC):
    """Rows from any source, which every pass reads a block at a time.

    Where a method takes a `shortcut`, that does the same as `work` on a sparse matrix. Sources without one ignore it.
    """

    description: str  # what they are, for messages
    n_rows: int
    n_inputs: int
    names: tuple[str, ...] | None
    targets: Targets
    is_numbered = False  # a data frame without `names`, since its labels are 0, 1, 2 and so on
    is_repeatable = True
    is_lasting = False  # its blocks stay as they are once later ones are read
    is_scanned = False  # from files or a stream, so the caller may never have looked at them
    has_fixed_order = True  # every pass finds the rows in the same order
    reserved: frozenset[int] = frozenset()  # inputs that are weights or keys, and features only if a basis names them
    notation = Notation()  # the CSV options that they were read with
    survey_threads: int | None = 1  # the `n_threads` with which a basis may learn from them
    index: Any = None  # pandas' labels of the rows
    keys: Sequence[Column] = ()  # the columns of their groups, where a pass needs those
    compressed: Compressed | None = None  # all the rows, if they are one sparse matrix

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """The rows in order, as at least one block, which may be empty."""

    @property
    def most_rows(self) -> int:
        """`n_rows`, or a number above it where counting would take a pass."""
        return self.n_rows

    def threads(self, n_threads: int | None) -> int | None:
        """How many threads the work on one block should use."""
        return n_threads

    def reduce(
        self,
        work: Callable[[Block], Result],
        merge: Callable[[Result, Result], Result],
        shortcut: Callable[[Compressed], Result] | None = None,
    ) -> Result:
        """The results of `work` on every block, merged in order. The functions may be sent to other processes."""
        if shortcut is not None and self.compressed is not None:
            return shortcut(self.compressed)
        return functools.reduce(merge, map(work, self.blocks()))

    def reduce_parts(self, work: Callable[[Rows], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """The merged results of `work` on all the rows that lie in each place, such as a partition."""
        return work(self)

    def per_row(
        self, work: Callable[[Block], np.ndarray], height: int, shortcut: Callable[[Compressed], np.ndarray] | None
    ) -> np.ndarray:
        """`height` numbers about each row, as `(height, rows)`, from one pass."""
        own = None if shortcut is None else lambda rows: [shortcut(rows)]
        parts: list[np.ndarray] = self.reduce(lambda block: [work(block)], operator.iadd, own)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def fold_grams(self, request: Request, accumulate_one: BlockAccumulator = accumulate_block) -> FoldGrams:
        """The sums that the request asks for, from one pass."""
        if self.compressed is not None and request.expansion.is_plain:
            from .sparse_gram import accumulate_compressed

            return accumulate_compressed(request, self.compressed)
        return self.reduce(functools.partial(accumulate_one, request), FoldGrams.followed_by)

    def with_levels(self, expansion: Expansion) -> Expansion:
        """The expansion with these rows' levels added to its indicators."""
        if not expansion.indicators:
            return expansion
        find_levels = functools.partial(block_levels, expansion.level_columns, expansion.column_labels)
        return expansion.with_levels(self.reduce(find_levels, joined_levels))

    def label_columns(self) -> set[int]:
        """The inputs that hold text or other labels."""
        return self.reduce(_label_columns, operator.or_, lambda _: set())

    def categories(self, columns: Sequence[int]) -> dict[int, tuple[str, ...]]:
        """The `declared_order` of each of these inputs that holds text, booleans or categories."""
        return self.reduce(functools.partial(_categories, columns), lambda a, b: b | a, lambda _: {})

    def require_categories(self, columns: Sequence[int]) -> None:
        """Refuse any of these inputs that is numbers but for a stray word, unless its type declares categories."""
        names = {k: self.names[k] if self.names else f"x{k}" for k in columns}
        self.reduce(functools.partial(_require_categories, names), lambda a, b: None, lambda _: None)

    def has_weight(self) -> np.ndarray | None:
        """Whether each row's weight is other than 0, or None if there are no weights."""
        marks = []
        for block in self.blocks():
            if block.weights is None:
                return None
            marks.append(block.weights.column(0) != 0)
        return np.concatenate(marks)

    def whole_block(self, purpose: str = "Groups and windows", remedy: str = "") -> Block:
        """All the rows as one block, for work that reads them in any order."""
        raise ValueError(
            f"{purpose} need all the rows in one dense array, but X is {self.description}. "
            f"Load the rows into memory{remedy}."
        )


def _categories(columns: Sequence[int], block: Block) -> dict[int, tuple[str, ...]]:
    return {k: order for k in columns if (order := declared_order(block.inputs.column(k))) is not None}


def _require_categories(names: dict[int, str], block: Block) -> None:
    for position, name in names.items():
        column = block.inputs.column(position)
        if type(column) is Labels and not column.is_categorical and (row := stray_word(column.coding)) is not None:
            place = f"row {block.first_row + row}"
            raise stray_word_error(name, column.coding[1][column.coding[0][row]], place)


def _label_columns(block: Block) -> set[int]:
    return {k for k in range(block.inputs.n_columns) if isinstance(block.inputs.column(k), Labels)}


class BlockRows(Rows):
    """One block in memory."""

    is_lasting = True

    def __init__(self, block: Block, names: tuple[str, ...] | None, targets: Targets = NO_TARGETS) -> None:
        self.block = block
        self.n_rows = block.n_rows
        self.n_inputs = block.inputs.n_columns
        self.names = names
        self.targets = targets

    def blocks(self) -> Iterator[Block]:
        yield self.block

    def reduce(self, work: Callable[[Block], Result], merge: Any, shortcut: Any = None) -> Result:
        return work(self.block)

    def whole_block(self, purpose: str = "", remedy: str = "") -> Block:
        return self.block


def sum_residuals(
    rows: Rows,
    expansion: Expansion,
    scaling: Scaling,
    n_threads: int | None,
    factors: np.ndarray,
    with_products: bool = True,
    targets: Sequence[int] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`Σ w r²`, and `Σ w r columns` if asked, from one pass, where `r = factors @ columns`. They may not be finite.

    The columns are the design columns, and then all the targets or the neighbouring ones given.
    """
    own = range(rows.targets.count) if targets is None else targets
    n_threads = rows.threads(n_threads)

    def of_block(block: Block) -> tuple[np.ndarray, np.ndarray]:
        layout = expansion.layout(len(own))
        return streaming.sum_residuals(layout, block.of_targets(own), scaling, factors, with_products, n_threads)

    def of_compressed(part: Compressed) -> tuple[np.ndarray, np.ndarray]:
        return part.of_targets(own).sum_residuals(scaling, factors, with_products)

    return rows.reduce(of_block, _add_each, of_compressed if expansion.is_plain else None)


def _add_each(a: tuple[np.ndarray, np.ndarray], b: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return a[0] + b[0], a[1] + b[1]


@immutable
class Reread:
    """One more pass over some rows, for each row u of its argument and the residual `r = u @ design_columns`."""

    rows: Rows
    expansion: Expansion
    scaling: Scaling
    n_threads: int | None

    def __call__(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`Σ w r²` and `Σ w r design_columns`, in float64."""
        return sum_residuals(self.rows, self.expansion, self.scaling, self.n_threads, factors)

    def exactly(self, factors: np.ndarray) -> tuple[np.ndarray, DoubleDouble]:
        """The same, with the design columns and their sums in double-double. It reads every row as a dense one."""
        expansion = self.expansion
        scaling = self.scaling
        n_threads = self.rows.threads(self.n_threads)
        count = self.rows.targets.count

        def of_block(block: Block) -> DoubleDouble:
            return streaming.sum_exact_residuals(expansion.layout(count), block, scaling, factors, n_threads)

        products = self.rows.reduce(of_block, operator.add)
        return (products * factors).T.column_sums().rounded, products


def require_finite(rows: Rows, expansion: Expansion) -> None:
    """Raise the error for the first bad value, if there is one."""
    shortcut = (lambda own: own.require_finite(expansion)) if expansion.is_plain else None
    rows.reduce(lambda block: raise_on_bad_value(block, expansion), lambda a, b: None, shortcut)
