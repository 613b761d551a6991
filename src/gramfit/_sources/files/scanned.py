"""`ScannedRows`: tables read a piece at a time, each while the one before it is being worked on."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ..._core.basis.expansion import Expansion
from ..._core.data.block import Block
from ..._core.data.equality import text_of
from ..._core.data.numerals import stray_word, stray_word_error
from ..._core.many.keyed import Collector, KeyedGrams
from ..._core.passes.folds import FoldGrams, Request, accumulate_block, block_levels
from ..._core.passes.gram import Targets
from ..._core.passes.rows import BlockAccumulator, Result, Rows
from ..._errors import warn
from ..._threads import thread_count
from ..buffers import arrow_coding
from ..pairing import require_keys
from .ahead import worked_ahead
from .pieces import Piece, Roles, are_truths, declared_levels, first_batch, is_plain_text
from .progress import Progress
from .tables import Reading, Table, have_same_types, joined

_TINY_CELLS, _MOST_BUNDLED = 2**13, 128


class ScannedRows(Rows):
    description = "read from files or a stream"
    is_scanned = True
    shows_progress = True
    being_read: str | None = None  # the table of the block that `blocks` is yielding

    def __init__(
        self, tables: list[Table], roles: Roles, targets: Targets, drops_missing: bool, n_threads: int | None
    ) -> None:
        roles = _with_truths(roles, tables)
        self.n_inputs = len(roles.inputs)
        self.names = roles.inputs
        self.targets = targets
        self.roles = roles
        self.is_repeatable = all(table.is_repeatable for table in tables)
        self.notation = tables[0].notation
        self.watch: Callable[[Piece], None] | None = None  # is shown every piece of the first pass
        self.n_dropped, self.gaps = 0, collections.Counter[str]()  # missing values by column
        self._drops_missing = drops_missing
        self._readings = [(table, _reading(table, roles, thread_count(n_threads))) for table in tables]
        self._total = None if any(table.n_rows is None for table in tables) else sum(t.n_rows or 0 for t in tables)
        self._has_been_read = False
        self._held: list[Piece] | None = None  # all the pieces, if they are few enough to keep
        self._begun: Iterator[Piece] | None = None  # a single reading whose first piece was looked at
        self._has_warned = False  # that a basis learns from the first piece
        self._open_levels: set[int] = set()

    @property
    def most_rows(self) -> int:
        return sys.maxsize if self._total is None else self._total

    def _table_pieces(self) -> Generator[tuple[int, Piece], None, None]:
        for number, (table, reading) in enumerate(self._readings, 1):
            first_row = 0
            for columns in table.batches(reading):
                yield number, self._piece(columns, table, first_row)
                first_row += len(columns[0])

    def _piece(self, columns: list[pa.Array], table: Table, first_row: int) -> Piece:
        used = self.roles.used
        return Piece(self.roles, dict(zip(used, columns, strict=False)), table, first_row, None, columns[len(used) :])

    def _read(self) -> Generator[Piece, None, None]:
        is_first, count = not self._has_been_read, 0
        table, reading = self._readings[0]
        held: list[Piece] = []
        verb = "Reading" if is_first else "Reading again"
        progress = Progress(verb, self._total, len(self._readings), self.shows_progress)
        with progress, contextlib.closing(self._table_pieces()) as pieces:
            for number, whole in pieces:
                count += whole.n_rows
                progress.show(count, number)
                gaps = whole.gaps() if self._drops_missing else {}
                piece = whole.without(gaps.values())
                if is_first:
                    self.n_dropped += whole.n_rows - piece.n_rows
                    self.gaps.update({name: int(mask.sum()) for name, mask in gaps.items()})
                if count <= reading.batch_rows:
                    held.append(piece)
                else:
                    held.clear()
                yield piece
                if is_first and self.watch:
                    self.watch(piece)
        if not is_first and count != self._total:
            raise ValueError(
                f"The first reading gave {self._total:,} rows and the next gave {count:,}. If the data cannot be read "
                'twice, pass accuracy="extended", and any centres explicitly.'
            )
        self._has_been_read, self._total = True, count
        if not count:
            held.append(self._piece(_no_rows(table, reading), table, 0))
            yield held[0]
        self._held = held or None

    def _pieces(self) -> Generator[Piece, None, None]:
        yield from self._held or self._begun or self._read()

    def map(self, work: Callable[[Block], Result]) -> Generator[Result, None, None]:
        """The results of `work` on each block, from one pass."""
        return _alongside(functools.partial(_worked_as_one, lambda _, block: work(block)), _bundles(self._pieces()))

    def map_pieces(self, work: Callable[[Piece], Result]) -> Generator[Result, None, None]:
        return _alongside(work, self._pieces())

    def blocks(self) -> Iterator[Block]:
        for piece in self._pieces():
            self.being_read = piece.table.label
            yield piece.block()
            self.being_read = None

    def reduce(
        self, work: Callable[[Block], Result], merge: Callable[[Result, Result], Result], shortcut: object = None
    ) -> Result:
        """The merged results of `work`, for what a basis learns.

        A stream that can be read only once shows it the first piece alone.
        """
        if self.is_repeatable:
            with contextlib.closing(self.map(work)) as results:
                return functools.reduce(merge, results)
        head = self._peeked(2)
        if len(head) > 1 and not self._has_warned:
            self._has_warned = True
            warn(
                f"The stream can be read only once, so the basis learns its centres, knots or means from the first "
                f"{head[0].n_rows:,} rows. If those are not typical, give them explicitly, or pass a fitted basis.",
                UserWarning,
            )
        return head[0].worked(work)

    def label_columns(self) -> set[int]:
        return set(self.roles.labels - self.roles.numbers)

    def _first_piece(self) -> Piece:
        """The first rows, without using up a stream that can be read only once."""
        if self.is_repeatable:
            with contextlib.closing(self._table_pieces()) as pieces:
                table, reading = self._readings[0]
                return next((piece for _, piece in pieces), None) or self._piece(_no_rows(table, reading), table, 0)
        return self._peeked(1)[0]

    def _peeked(self, count: int) -> list[Piece]:
        """The first pieces of a stream that can be read only once, which the pass to come will still be given."""
        rest = self._begun or self._read()
        head = list(itertools.islice(rest, count))
        self._begun = itertools.chain(head, rest)
        return head

    def categories(self, columns: Sequence[int]) -> dict[int, tuple[str, ...]]:
        table = self._readings[0][0]
        names = {k: self.roles.inputs[k] for k in columns}
        kinds = {k: table.type_of(name) for k, name in names.items()}
        labels = self.label_columns()
        found = {k: () for k, kind in kinds.items() if kind == pa.bool_() or k in labels}
        if table.is_text:  # True and False may be read as numbers
            cells = first_batch(table, [name for k, name in names.items() if k not in found])
            found |= {k: () for k, name in names.items() if name in cells and are_truths(cells[name])}
        if ordered := [k for k in found if getattr(kinds[k], "ordered", False)]:
            arrays = self._first_piece().columns
            return found | {k: tuple(map(text_of, declared_levels(arrays[names[k]]))) for k in ordered}
        return found  # type: ignore[return-value]

    def require_categories(self, columns: Sequence[int]) -> None:
        table = self._readings[0][0]
        names = [self.roles.inputs[k] for k in columns]
        if not table.is_text and (text := [name for name in names if is_plain_text(table.type_of(name))]):
            piece = self._first_piece()
            for name in text:
                if (row := stray_word(coding := arrow_coding(piece.columns[name]))) is not None:
                    raise stray_word_error(name, coding[1][coding[0][row]], piece.place(row))

    def with_levels(self, expansion: Expansion) -> Expansion:
        """The expansion as it is. Its levels cost no pass, since `fold_grams` adds them as it meets them."""
        self._open_levels.update(expansion.level_columns)
        return expansion

    def _widened(self, expansion: Expansion, block: Block) -> Expansion:
        if not self._open_levels:
            return expansion
        columns = expansion.level_columns
        found = zip(columns, block_levels(columns, expansion.column_labels, block), strict=True)
        return expansion.with_levels([levels if column in self._open_levels else () for column, levels in found])

    def sum_by_key(self, expansion: Expansion) -> KeyedGrams:
        names = self.roles.keys
        collector = Collector(expansion, self.targets, len(names), names, self._readings[0][1].n_threads)

        def add(piece: Piece, block: Block) -> None:
            nonlocal expansion
            expansion = self._widened(expansion, block)
            keys = piece.keys()
            for column in keys:
                require_keys(column, block.first_row)
            collector.add(expansion, block, keys)

        collections.deque(_alongside(functools.partial(_worked_as_one, add), _bundles(self._pieces())), 0)
        return collector.result()

    def fold_grams(self, request: Request, accumulate_one: BlockAccumulator = accumulate_block) -> FoldGrams:
        total: FoldGrams | None = None

        def add(block: Block) -> None:
            nonlocal request, total
            if (wider := self._widened(request.expansion, block)) is not request.expansion:
                request = dataclasses.replace(request, expansion=wider, scaling=None)
            part = accumulate_one(request, block)
            total = part if total is None else total.followed_by(part)

        collections.deque(self.map(add), 0)
        assert total is not None
        return total


def _alongside(work: Callable[[Any], Result], items: Generator[Any, None, None]) -> Generator[Result, None, None]:
    """The results of `work` on each item, which runs while the next is read."""
    with contextlib.closing(items), contextlib.closing(worked_ahead(work, items)) as results:
        for _, result in results:
            yield result()


def _bundles(pieces: Generator[Piece, None, None]) -> Generator[list[Piece], None, None]:
    """The pieces in lists. Tiny files go together, since a pass over a block costs more than reading one."""
    held: list[Piece] = []
    with contextlib.closing(pieces):
        try:
            for piece in pieces:
                is_tiny = piece.n_rows * len(piece.columns) <= _TINY_CELLS
                if held and not (is_tiny and have_same_types(held[0].columns.values(), piece.columns.values())):
                    yield held
                    held = []
                held.append(piece)
                if not is_tiny or len(held) == _MOST_BUNDLED:
                    yield held
                    held = []
        except ValueError:
            yield from [held] if held else []
            raise
    yield from [held] if held else []


def _worked_as_one(work: Callable[[Piece, Block], Result], pieces: list[Piece]) -> Result:
    if len(pieces) == 1:
        return pieces[0].worked(functools.partial(work, pieces[0]))
    columns = dict(zip(pieces[0].columns, joined([list(piece.columns.values()) for piece in pieces]), strict=True))
    whole = Piece(pieces[0].roles, columns, pieces[0].table, 0)
    try:
        return work(whole, whole.block())
    except (ValueError, TypeError):
        for piece in pieces:  # to name the fault's own file and row
            piece.worked(functools.partial(work, piece))
        raise


def _reading(table: Table, roles: Roles, n_threads: int) -> Reading:
    positions = table.positions(list(roles.used))
    for position, count in collections.Counter(positions).items():
        if count > 1:
            raise ValueError(f"Column {table.names[position]!r} of {table.label} would have to stand for two columns.")
    columns = dict(zip(positions, roles.used.values(), strict=True))
    return Reading(columns, n_threads, tuple(table.positions(roles.copied)) if roles.copied else ())


def _no_rows(table: Table, reading: Reading) -> list[pa.Array]:
    copies = [pa.nulls(0, table.type_of(table.names[k]) or pa.string()) for k in reading.kept]
    return [pa.nulls(0, pa.float64())] * len(reading.columns) + copies


def _with_truths(roles: Roles, tables: list[Table]) -> Roles:
    """The roles in which labels that are booleans in one file are so in all, so that True and 1 are one level."""
    names = [name for name, is_labels in roles.used.items() if is_labels]
    typed = [table for table in tables if names and pa.bool_() in table.types.values()]
    pairs = ((name, table.types[own]) for table in typed for name, own in zip(names, table.spelled(names), strict=True))
    return dataclasses.replace(roles, truths=roles.truths | {name for name, kind in pairs if kind == pa.bool_()})
