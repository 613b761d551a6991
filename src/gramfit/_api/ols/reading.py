"""The rows of the columns that a call of `ols` uses, from whatever holds them."""

import contextlib
import functools
import itertools
import keyword
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from ..._core.data.block import Block, NamedColumns
from ..._core.passes.rows import NO_TARGETS, Rows
from ..._errors import Message, message_of
from ..._sources.columns import column_labels, has_named_columns, named_rows
from ..._sources.files.names import folded
from ..._sources.naming import nearest
from .. import files
from ..formula.parsing import Parts, parts_of
from .specification import Specification


def _specified(
    parts: Parts, names: Sequence[str], taken: dict[str, list[str]], hidden: Sequence[str] = ()
) -> Specification:
    for argument, name in ((argument, name) for argument, own in taken.items() for name in own):
        if name not in names:
            raise ValueError(f"{argument} names the column {name!r}, which the data lacks. {nearest(name, names)}")
    return Specification(parts, names, [*hidden, *(name for own in taken.values() for name in own)])


def tables_for(source: Any, formula: str, others: Sequence[str], options: dict[str, Any]) -> list[Any]:
    """The tables of a source. The formula's words and the `others` help to find a CSV file's header."""
    return files.tables_of(source, [*parts_of(formula).words, *others], files.csv_options(options))


def from_memory(
    data: Any, parts: Parts, weights: list[str], keys: dict[str, list[str]], options: dict[str, Any]
) -> tuple[Specification, Rows]:
    """The specification and the rows of the columns that it uses, from a frame or a dict of columns."""
    for name in options:
        raise ValueError(f"{name} is for CSV files, and data is a {type(data).__name__}.")
    names = list(column_labels(data))
    specification = _specified(parts, names, {"weight": weights} | keys)
    numbers, labels = specification.columns(names, None)
    used = {*(names[k] for k in numbers | labels), *weights, *itertools.chain(*keys.values()), *specification.key_names}
    rows = named_rows(data, [name for name in names if name in used], used)
    if not rows.has_fixed_order:
        raise ValueError(
            "ols reads the rows several times, and those of a Dask frame that was merged, sorted or shuffled come in a "
            "new order each time. Call persist() on it first."
        )
    return specification, rows


def _spellings(table: Any, words: list[str]) -> dict[str, str]:
    """The call's own spelling of each column that it names in another letter case, as `scan` allows."""
    names, known = set(table.names), set(map(folded, table.names))
    others = [word for word in words if word not in names and folded(word) in known and not keyword.iskeyword(word)]
    pairs = zip(table.spelled(others), others, strict=True)
    return {name: word for name, word in pairs if name not in words}


def from_tables(
    tables: list[Any], parts: Parts, weights: list[str], keys: dict[str, list[str]], n_threads: int | None
) -> tuple[Specification, Rows]:
    """The specification and the rows of the columns that it uses, from files or a stream."""
    from ..._sources.files.pieces import Roles
    from ..._sources.files.scanned import ScannedRows

    clusters = list(itertools.chain(*keys.values()))
    spellings = _spellings(tables[0], [*parts.words, *weights, *clusters])
    names = [spellings.get(name, name) for name in tables[0].names]
    hidden = [spellings.get(name, name) for name in set(tables[0].names) - set(tables[0].default_columns())]
    specification = _specified(parts, names, {"weight": weights} | keys, hidden)
    numbers, labels = files.numbers_and_labels(tables[0], names, functools.partial(specification.columns, names))
    as_numbers = {*(names[k] for k in numbers), *weights}
    as_labels = {*(names[k] for k in labels), *clusters, *specification.key_names}
    inputs = tuple(name for name in dict.fromkeys(names) if name in as_numbers | as_labels)
    roles = Roles(inputs, frozenset(map(inputs.index, as_numbers)), frozenset(map(inputs.index, as_labels)))
    return specification, ScannedRows(tables, roles, NO_TARGETS, False, n_threads)


def blocks_of(
    data: Any, names: Sequence[str], numbers: Collection[str], labels: Collection[str], options: dict[str, Any]
) -> Iterator[Block]:
    """The rows of any data, with the inputs `names`. Only those that are wanted as numbers or as labels are read."""
    wanted = tuple(name for name in names if name in numbers or name in labels)
    if is_in_memory(data):
        yield from named_rows(data, names, wanted).blocks()
        return
    from ..._sources.files.pieces import Roles
    from ..._sources.files.scanned import ScannedRows

    roles = Roles(wanted, frozenset(map(wanted.index, numbers)), frozenset(map(wanted.index, labels)))
    rows = ScannedRows(files.tables_of(data, wanted, files.csv_options(options)), roles, NO_TARGETS, False, None)
    for block in rows.blocks():
        columns = dict(zip(wanted, map(block.inputs.column, itertools.count()), strict=False))
        unread = np.zeros(block.n_rows)
        yield Block(
            NamedColumns([columns.get(name, unread) for name in names], tuple(names)), first_row=block.first_row
        )


def is_in_memory(data: Any) -> bool:
    if hasattr(data, "__array__") and not has_named_columns(data):
        raise TypeError("data must have named columns: a data frame, a dict of columns, a Dask frame or files.")
    return has_named_columns(data)


@contextlib.contextmanager
def naming_the_file(rows: Rows) -> Iterator[None]:
    """Add to an error the name of the table that was being read, within which its row is counted."""
    try:
        yield
    except ValueError as error:
        label = getattr(rows, "being_read", None)
        if label is None or label in str(error):
            raise
        raise ValueError(Message(f"In {label}, counting rows from 0: ", message_of(error))) from None
