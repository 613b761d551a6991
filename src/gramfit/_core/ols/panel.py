"""`Panel`: the rows that a fit keeps, with their levels and weights."""

import collections
import dataclasses
import itertools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._errors import Advice, Message, Option, listing
from ..._kernels.absorb.levels import drop_singletons
from ..absorb.slopes import Slope, slopes_of
from ..basis.expansion import Expansion
from ..basis.faults import raise_on_bad_value
from ..basis.terms import Term
from ..basis.terms.base import numbers_of
from ..basis.terms.computed import Computed
from ..data.block import Block, NamedColumns
from ..data.factors import Factor, crossed, level_totals
from ..data.labels import Labels, gaps_in
from ..data.levels import Encoder
from ..passes.gram import Targets
from ..passes.rows import BlockRows, Rows

Key = tuple[str, ...]  # the columns of a factor. With none, all the rows share one level

_STEP = 2**20  # rows for which positions or computed targets are made at a time
_SAMPLE_ROWS = 2**12
_MOST_WEIGHT_EXPONENT = 100  # of 2, either way: weights beyond it are scaled, to keep their sums far from overflow
_MOST_ROWS = 2**31 - 1  # levels are numbered in int32
_CHANGED = (
    "The rows changed, or came in another order, between two readings. ols reads them several times: write them to a "
    "Parquet file first, or load them."
)


def _fingerprint(block: Block) -> int:
    """A checksum of a sample of the block's numbers."""
    result, step = block.n_rows, 1 + block.n_rows // _SAMPLE_ROWS
    for position in range(block.inputs.n_columns):
        if not isinstance(column := block.inputs.column(position), Labels):
            result = zlib.crc32(column[::step].tobytes(), result)
    return result


class _Source:
    """Rows that are sure to come the same way on every pass. A stream that can be read only once is kept."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._prints = rows, list[int]()
        self._held = list(rows.blocks()) if isinstance(rows, BlockRows) or not rows.is_repeatable else None

    def __iter__(self) -> Iterator[Block]:
        if self._held is not None:
            yield from self._held
            return
        prints: list[int] = []
        for block in self._rows.blocks():
            prints.append(_fingerprint(block))
            if self._prints and prints[-1:] != self._prints[len(prints) - 1 : len(prints)]:
                raise ValueError(_CHANGED)
            yield block
        if self._prints and prints != self._prints:
            raise ValueError(_CHANGED)
        self._prints = prints


class Panel(Rows):
    """The rows that a formula's fit keeps. Every column of `rows` is used, so a value missing from any drops its row.

    The rows to drop are found during the first pass, whatever that is for. Only absorbed factors and clusters need a
    pass of their own. If the panel is `hopeful`, it takes a column of floats to be complete when a sample of it is. A
    pass then fails on any NaN, and the caller should ask `has_unseen_gaps`.
    """

    description = "the rows that a fit keeps"

    def __init__(
        self,
        rows: Rows,
        absorbed: Sequence[Key],
        clusters: Sequence[Key],
        weight: str | None,
        drops_missing: bool,
        hopeful: bool = False,
        slopes: Mapping[Key, Sequence[str]] | None = None,
    ) -> None:
        assert rows.names is not None
        self.names, self.n_inputs, self.targets, self.notation = rows.names, rows.n_inputs, rows.targets, rows.notation
        self.is_lasting = rows.is_lasting
        self.weight_name = weight
        self.weight_scale = 1.0  # a power of two that the weights are divided by. It changes no coefficient
        self._rows = rows
        self._source = _Source(rows)
        self._drops_missing = drops_missing
        self._keys = list(dict.fromkeys((*absorbed, *(slopes or ()), *clusters)))
        self._keeps_weights = bool(absorbed and weight)
        self._may_skip = set(rows.names) - {weight, *itertools.chain(*self._keys)} if hopeful else set()
        self._skipped: list[np.ndarray] = []  # the columns that were taken to be complete
        self._masks: list[np.ndarray | None] | None = None  # each block's kept rows, or None for all, once known
        self._factors: dict[Key, Factor] = {}
        self.n_missing = self.n_weightless = self.n_singletons = 0
        if self._keys:
            collections.deque(self._first_pass(), 0)
        if absorbed:
            self._drop_singletons(absorbed)
        self.codes = np.empty((len(absorbed), self.n_rows if absorbed else 0), np.int32)
        for key, codes in zip(absorbed, self.codes, strict=True):
            codes[:] = self._factors[key].codes
            self._factors[key] = dataclasses.replace(self._factors[key], codes=codes)
        self.absorbed = [self._factors[key] for key in absorbed]
        self.clusters = [self._factors[key] for key in clusters]
        self.slopes = self._slopes(slopes, absorbed) if slopes else []

    def _slopes(self, covariates: Mapping[Key, Sequence[str]], absorbed: Sequence[Key]) -> list[Slope]:
        """The slopes of some factors, whose covariates take one more pass."""
        names, result = self.names or (), []
        parts: dict[str, list[np.ndarray]] = {name: [] for own in covariates.values() for name in own}
        for block in self.picked_blocks():
            for name, own in parts.items():
                own.append(block.picked(numbers_of(block.inputs, names.index(name))))
        for key, chosen in covariates.items():
            given = [(names.index(name), name, np.concatenate(parts[name])) for name in chosen]
            result += slopes_of(self._factors[key], key in absorbed, given, self.weights if len(self.weights) else None)
        return result

    @property
    def most_rows(self) -> int:
        return self._rows.most_rows if self._masks is None else self.n_rows

    @property
    def is_kept(self) -> np.ndarray | None:
        """Which of the source's rows are kept, or None if all are. It is known after a pass."""
        if not self.n_dropped or self._masks is None:
            return None
        masks = zip(self._block_sizes, self._masks, strict=True)
        return np.concatenate([np.ones(size, bool) if mask is None else mask for size, mask in masks])

    def factor(self, name: str) -> Factor | None:
        """The levels of a column, if it is absorbed or a cluster."""
        return self._factors.get((name,))

    def has_unseen_gaps(self) -> bool:
        """Whether a column that was taken to be complete is not."""
        return any(gaps_in(column) is not None for column in self._skipped)

    @property
    def n_dropped(self) -> int:
        return self.n_missing + self.n_weightless + self.n_singletons

    def losses(self) -> str:
        """A sentence's worth of how many rows were dropped, and why."""
        gaps = listing([f"{count:,} in {name}" for name, count in self.gaps.most_common()], 5)
        causes = {
            f"with missing values ({gaps})": self.n_missing,
            "with weight 0": self.n_weightless,
            "singleton" if self.n_singletons == 1 else "singletons": self.n_singletons,
        }
        return ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)

    def _require_rows(self) -> None:
        if not self.n_rows:
            raise ValueError(f"There are no rows to fit{f'. Dropped: {self.losses()}' if self.n_dropped else ''}.")
        if self._keys and self.n_rows > _MOST_ROWS:
            raise ValueError(f"ols takes at most {_MOST_ROWS:,} rows with levels, and there are {self.n_rows:,}.")

    def _column(self, block: Block, name: str) -> Any:
        return block.inputs.column((self.names or ()).index(name))

    def weights_of(self, block: Block) -> np.ndarray:
        """The weights of all a block's rows, kept or not, divided by `weight_scale`."""
        weights = self._column(block, str(self.weight_name))
        return weights if self.weight_scale == 1 else weights / self.weight_scale

    def _complete(self, block: Block, may_skip: set[str]) -> np.ndarray | None:
        """The rows that lack no value, or None if that is all of them."""
        is_complete = None
        for position, name in enumerate(self.names or ()):
            column = block.inputs.column(position)
            is_skippable = name in may_skip and type(column) is np.ndarray and column.dtype.kind == "f"
            if is_skippable and gaps_in(column[:: 1 + len(column) // _SAMPLE_ROWS]) is None:
                self._skipped.append(column)
            elif (gaps := gaps_in(column)) is not None:
                if not self._drops_missing:
                    row = block.first_row + gaps.argmax()
                    fault = f"Column {name!r} has a missing value (null or NaN) at row {row}."
                    raise ValueError(Message(fault, Advice(" Pass ", Option("missing", "drop"), " to drop such rows.")))
                self.gaps[name] += int(gaps.sum())
                is_complete = ~gaps if is_complete is None else is_complete & ~gaps
        if is_complete is not None:
            self.n_missing += block.n_rows - int(np.count_nonzero(is_complete))
        return is_complete

    def _usable(self, block: Block) -> np.ndarray | None:
        """The rows that are complete and have weight, or None if that is all of them."""
        weights = None if self.weight_name is None else self._column(block, self.weight_name)
        if isinstance(weights, Labels):
            raise weights.refusal()
        if weights is None or not len(weights) or (weights.min() > 0 and weights.max() < np.inf):
            return self._complete(block, self._may_skip)
        is_complete = self._complete(block, set())
        is_complete = np.ones(block.n_rows, bool) if is_complete is None else is_complete
        for row in np.flatnonzero(is_complete & ((weights < 0) | (weights == np.inf)))[:1]:
            place = f"{weights[row]} at row {block.first_row + row}"
            raise ValueError(f"Weights must be finite and not negative, but column {self.weight_name!r} has {place}.")
        self.n_weightless += int(np.count_nonzero(is_complete & (weights == 0)))
        return is_complete & (weights != 0)

    def _first_pass(self) -> Iterator[tuple[Block, np.ndarray | None]]:
        """Yield each block with its kept rows, and at the end record those, their levels and any weights to keep."""
        self.gaps = collections.Counter[str]()
        self.n_missing = 0
        self.n_weightless = 0
        encoders = {name: Encoder(1, (name,)) for key in self._keys for name in key}
        codes: dict[str, list[np.ndarray]] = {name: [] for name in encoders}
        masks = []
        weights = [np.zeros(0)]
        n_read = 0
        self._block_sizes = []
        for block in self._source:
            has_rows = n_read > self.n_dropped
            masks.append(mask := self._usable(block))
            picked = slice(None) if mask is None else np.flatnonzero(mask)
            for name, encoder in encoders.items():
                codes[name].append(encoder.encode([self._column(block, name)[picked]]))
            if self.weight_name is not None and not has_rows:
                sample = self._column(block, self.weight_name)[picked][:_SAMPLE_ROWS]
                exponent = int(np.frexp(float(sample.max(initial=0)))[1])
                self.weight_scale = 2.0 ** (exponent - 1) if abs(exponent) > _MOST_WEIGHT_EXPONENT else 1.0
            if self._keeps_weights:
                weights.append(np.array(self.weights_of(block)[picked], np.float64))
            self._block_sizes.append(block.n_rows)
            n_read += block.n_rows
            yield block, mask
        self._masks, self.n_rows = masks, n_read - self.n_dropped
        self._require_rows()
        self.weights = np.concatenate(weights)
        columns = {}
        for name, encoder in encoders.items():
            parts = codes.pop(name)
            columns[name] = Factor(
                encoder.levels(), parts[0] if len(parts) == 1 else np.concatenate(parts), len(encoder)
            )
        self._factors = {key: crossed([columns[name] for name in key]) for key in self._keys if key}
        if () in self._keys:
            self._factors[()] = Factor(None, np.zeros(self.n_rows, np.int32), 1)

    def _drop_singletons(self, absorbed: Sequence[Key]) -> None:
        own = [self._factors[key] for key in absorbed]
        if all(level_totals(factor.codes, factor.size).min() > 1 for factor in own):
            return
        offsets = np.cumsum([0, *(factor.size for factor in own)])
        is_kept = np.ones(self.n_rows, bool)
        scratch = np.zeros((offsets[-1], 2), np.int64), np.empty(offsets[-1], np.int64)
        drop_singletons(np.stack([factor.codes for factor in own]), offsets, *scratch, is_kept)
        del own, scratch
        assert self._masks is not None
        first = 0
        for k, (size, mask) in enumerate(zip(self._block_sizes, self._masks, strict=True)):
            self._masks[k] = mask = np.ones(size, bool) if mask is None else mask
            rows = slice(first, first + int(np.count_nonzero(mask)))
            mask[mask.copy()], first = is_kept[rows], rows.stop
        self.n_singletons = self.n_rows - int(np.count_nonzero(is_kept))
        self.n_rows -= self.n_singletons
        self._require_rows()
        self.weights = self.weights[is_kept] if len(self.weights) else self.weights
        self._factors = {key: self._factors.pop(key).of_rows(is_kept) for key in list(self._factors)}

    def categories(self, columns: Sequence[int]) -> dict[int, tuple[str, ...]]:
        return self._rows.categories(columns) if self._rows.is_repeatable else super().categories(columns)

    def require_categories(self, columns: Sequence[int]) -> None:
        if self._rows.is_repeatable:
            self._rows.require_categories(columns)
        else:
            super().require_categories(columns)

    def picked_blocks(self) -> Iterator[Block]:
        """One pass over the blocks that have rows, with an `order` where some are dropped."""
        for block, mask in self._first_pass() if self._masks is None else zip(self._source, self._masks, strict=True):
            if block.n_rows and (mask is None or mask.all()):
                yield block
            elif mask is not None:
                for start in range(0, block.n_rows, _STEP):
                    if len(order := np.flatnonzero(mask[start : start + _STEP])):
                        yield dataclasses.replace(block[start : start + _STEP], order=order)

    def blocks(self) -> Iterator[Block]:
        return map(Block.gathered, self.picked_blocks())


def target_values(term: Term, block: Block) -> np.ndarray:
    """The values of a target's term at all a block's rows, unchecked."""
    return term.values(block.inputs) if isinstance(term, Computed) else numbers_of(block.inputs, term.columns[0])


class Observations(Rows):
    """A panel's rows with targets and weights, as an estimator's have them. Each target is a term of one number."""

    description = Panel.description

    def __init__(self, panel: Panel, targets: Sequence[Term]) -> None:
        self.names, self.n_inputs = panel.names, panel.n_inputs
        self._panel, self._terms = panel, targets
        self.targets = Targets(len(targets), False, tuple(term.names(self.names or ())[0] for term in targets))

    @property
    def most_rows(self) -> int:
        return self._panel.most_rows

    def _target(self, term: Term, block: Block) -> np.ndarray:
        values = target_values(term, block)
        if isinstance(term, Computed) and not np.isfinite(block.picked(values)).all():
            raise_on_bad_value(block, Expansion((term,), self.n_inputs, self.names))
        return values

    def blocks(self) -> Iterator[Block]:
        weight, is_computed = self._panel.weight_name, any(isinstance(term, Computed) for term in self._terms)
        for whole in self._panel.picked_blocks():
            step = _STEP if is_computed else whole.n_rows
            for block in (whole[start : start + step] for start in range(0, whole.n_rows, step)):
                targets = NamedColumns([self._target(term, block) for term in self._terms], self.targets.names)
                weights = None if weight is None else NamedColumns([self._panel.weights_of(block)], (weight,))
                yield dataclasses.replace(block, targets=targets, weights=weights)
