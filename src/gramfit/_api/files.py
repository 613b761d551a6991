"""What every call that reads files shares: the CSV options, and finding the tables and their columns."""

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, TypedDict

from .._core.data.notation import Notation
from .._core.passes.gram import Targets
from .._errors import Message, Option, listing
from .._sources.files.advice import CHOOSE_COLUMNS
from .._sources.files.csv.options import THOUSANDS, USUAL_MARKS, CsvOptions
from .._sources.files.names import folded
from . import checks
from .binding import BasisLike, columns_used

if TYPE_CHECKING:
    from .._sources.files.scanned import ScannedRows
    from .._sources.files.tables import Table

Names = str | Sequence[str]


def require_pyarrow() -> None:
    try:
        importlib.import_module("pyarrow")
    except ImportError as error:
        raise ImportError(
            'Reading files needs pyarrow, from the "files" extra. In gramfit\'s checkout, run: pip install ".[files]"'
        ) from error


def names_in(argument: str, value: Any) -> list[str]:
    names = list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} must be column names; got {value!r}.")
    if not names:
        raise ValueError(f"{argument} must name at least one column.")
    return names


def _marks(na_values: Any) -> tuple[str, ...]:
    if na_values is None:
        return USUAL_MARKS
    given = list(na_values) if isinstance(na_values, list | tuple | set | frozenset) else [na_values]
    if not all(isinstance(mark, str | Real) for mark in given):
        raise TypeError(f"na_values must be text or numbers; got {na_values!r}.")
    more = tuple(str(mark).strip() for mark in given)
    return USUAL_MARKS + more if any(more) else ("",)


class CsvKeywords(TypedDict, total=False):
    """The keywords of every call that reads CSV files. `scan` describes them."""

    decimal: str | None
    encoding: str
    na_values: Any
    skip_rows: int | None
    separator: str | None
    names: Names | None
    thousands: str | None
    n_rows: int | None


def given_keywords(csv: Mapping[str, Any]) -> dict[str, Any]:
    """The CSV keywords of a call that are not at their defaults. Any other keyword is refused."""
    for name in csv.keys() - CsvKeywords.__annotations__.keys():
        raise TypeError(f"Got an unexpected keyword argument {name!r}.")
    return {
        name: value
        for name, value in csv.items()
        if value is not None and not (name == "encoding" and value == "utf-8")
    }


def csv_options(csv: Mapping[str, Any], remembered: Notation = Notation()) -> CsvOptions:  # noqa: B008
    """The checked options for some `CsvKeywords`. Where those leave the notation open, it is as `remembered`."""
    given = given_keywords(csv)
    require_pyarrow()
    na_values, decimal, thousands = Notation(*map(given.get, Notation._fields)).or_else(remembered)
    skip_rows, n_rows, separator, names = map(given.get, ("skip_rows", "n_rows", "separator", "names"))
    encoding = given.get("encoding", "utf-8")
    checks.choice("decimal", decimal, (".", ",", None))
    checks.choice("thousands", thousands, (*THOUSANDS, None))
    checks.integer("skip_rows", skip_rows, least=0, optional=True)
    checks.integer("n_rows", n_rows, optional=True)
    try:
        "a".encode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f'encoding must be the name of a text encoding, such as "cp1252"; got {encoding!r}.') from None
    is_character = isinstance(separator, str) and len(separator) == 1 and separator.isascii()
    if separator is not None and (not is_character or separator.isalnum() or separator in '\0\r\n"\\.+-'):
        raise ValueError(f"separator must be one ASCII character that is no part of a number; got {separator!r}.")
    if thousands is not None and thousands == decimal:
        raise ValueError(Message(Option("decimal", decimal), " and ", Option("thousands", thousands), " must differ."))
    decimal = decimal or {",": ".", ".": ","}.get(thousands or "")
    header = None if names is None else tuple(names_in("names", names))
    return CsvOptions(decimal, encoding, _marks(na_values), skip_rows, separator, header, thousands, n_rows)


def tables_of(source: Any, wanted: Sequence[str], options: CsvOptions) -> "list[Table]":
    from .._sources.files.opening import open_tables

    return open_tables(source, wanted, options)


def other_columns(tables: "list[Table]", taken: Sequence[str]) -> list[str]:
    """The names of the default features: all the columns that are not `taken`, which every file must share."""
    from .._sources.files.tables import warn_of_index

    first = tables[0]
    others = [name for name in first.default_columns() if name not in taken]
    if not others:
        raise ValueError(f"There is no column left to be a feature in {first.label}: it has only {listing(taken)}.")
    warn_of_index(first, taken)
    known = set(map(folded, first.names))
    for table in tables[1:]:
        if more := [name for name in table.own_columns() if folded(name) not in known]:
            fault = f"{table.label} has columns that {first.label} lacks: {listing(more)}."
            raise ValueError(Message(fault, CHOOSE_COLUMNS))
    return others


def also_named(table: "Table", basis: BasisLike | None, inputs: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The partition and index columns that a basis names."""
    known = {"", *inputs, *taken}
    spare = [name for name in table.names if name not in known]

    def suffice(names: list[str]) -> bool:
        try:
            columns_used(basis, (*inputs, *names))
        except ValueError:
            return False
        return True

    if suffice([]) or not suffice(spare):
        return []
    return [name for name in spare if not suffice([other for other in spare if other != name])]


def numbers_and_labels(
    table: "Table", names: Sequence[str], used: Callable[[frozenset[int] | None], tuple[set[int], set[int]]]
) -> tuple[set[int], set[int]]:
    """The positions among `names` of the columns to read as numbers, and of those to read as labels.

    `used` gives both, once it is told which columns hold text. Told None, it lists in both those that may be either.
    """
    from .._sources.files.pieces import text_among

    numbers, labels = used(None)
    if not numbers & labels:
        return numbers, labels
    return used(frozenset(map(names.index, text_among(table, [names[k] for k in sorted(numbers & labels)]))))


def scanned_rows(
    tables: "list[Table]",
    inputs: Sequence[str],
    targets: Targets,
    weight: str | None,
    basis: BasisLike | None,
    missing: str,
    n_threads: int | None,
    keys: Sequence[str] = (),
    truths: frozenset[str] = frozenset(),
) -> "ScannedRows":
    """The rows of the tables, with a role for each column. Names are spelt as in the first table."""
    from .._sources.files.pieces import Roles
    from .._sources.files.scanned import ScannedRows

    assert targets.names is not None
    seen: set[str] = set()
    for name in (*targets.names, *inputs):
        if name in seen:
            tables[0].positions([name])  # it may be the table that has it twice
            raise ValueError(f"Column {name!r} is named twice among the target and the features.")
        seen.add(name)
    numbers, labels = numbers_and_labels(tables[0], inputs, functools.partial(columns_used, basis, tuple(inputs)))
    roles = Roles(tuple(inputs), frozenset(numbers), frozenset(labels), targets.names, weight, tuple(keys), (), truths)
    return ScannedRows(tables, roles, targets, missing == "drop", n_threads)
