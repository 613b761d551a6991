"""`scan`: moments of files and streams that need not fit in memory."""

import collections
import importlib
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, overload

from .._core.basis.expansion import Expansion
from .._core.fits.accuracy import Summing
from .._core.passes.sums import Sums, Targets
from .._errors import listing, warn
from .._sources.files.names import folded, positions_of
from . import checks
from .binding import BasisLike, columns_used, expansion_of
from .moments import Moments, check_summing_options

if TYPE_CHECKING:
    from .._sources.files.csv.options import CsvOptions
    from .._sources.files.scanned import ScannedRows
    from .._sources.files.tables import Table

Names = str | Sequence[str]


def _require(module: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'Reading files needs {module}, from the "files" extra. In gramfit\'s checkout, run: pip install ".[files]"'
        ) from error


def _names(argument: str, value: Any) -> list[str]:
    names = list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} must be column names; got {value!r}.")
    if not names:
        raise ValueError(f"{argument} must name at least one column.")
    return names


def csv_options(decimal: str, encoding: str, na_values: Any, skip_rows: int | None) -> "CsvOptions":
    _require("pyarrow")
    from .._sources.files.csv.options import USUAL_MARKS, CsvOptions

    checks.choice("decimal", decimal, (".", ","))
    checks.integer("skip_rows", skip_rows, least=0, optional=True)
    try:
        "a".encode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f'encoding must be the name of a text encoding, such as "cp1252"; got {encoding!r}.') from None
    marks: tuple[str, ...] = USUAL_MARKS
    if na_values is not None:
        given = list(na_values) if isinstance(na_values, list | tuple | set | frozenset) else [na_values]
        if not all(isinstance(mark, str | Real) for mark in given):
            raise TypeError(f"na_values must be text or numbers; got {na_values!r}.")
        more = tuple(str(mark).strip() for mark in given)
        marks = USUAL_MARKS + more if any(more) else ("",)
    return CsvOptions(decimal, encoding, marks, skip_rows)


def tables_of(source: Any, wanted: Sequence[str], options: "CsvOptions") -> "list[Table]":
    from .._sources.files.opening import open_tables

    try:
        return open_tables(source, wanted, options)
    except ImportError:
        _require("duckdb")
        raise


def spelled(names: Sequence[str], table: "Table") -> list[str]:
    """The names as the table spells them."""
    return [table.names[position] for position in positions_of(names, table.names, table.label)]


def other_columns(tables: "list[Table]", taken: Sequence[str]) -> list[str]:
    """The features when none are named."""
    others = [name for name in tables[0].default_columns() if name not in taken]
    if not others:
        raise ValueError(f"There is no column left to be a feature in {tables[0].label}: it has only {listing(taken)}.")
    return others


def require_no_more_columns(tables: "list[Table]") -> None:
    """Otherwise the features would depend on which file comes first."""
    known = {"", *map(folded, tables[0].names)}
    for table in tables[1:]:
        if more := [name for name in table.names if folded(name) not in known and not name.startswith("__index_")]:
            raise ValueError(
                f"{table.label} has columns that {tables[0].label} lacks: {listing(more)}. Choose with features=."
            )


def scanned_rows(
    tables: "list[Table]",
    inputs: Sequence[str],
    targets: Targets,
    weight: str | None,
    basis: BasisLike | None,
    missing: str,
    n_threads: int | None,
) -> "ScannedRows":
    """The names are spelled as in the first table."""
    from .._sources.files.pieces import Roles
    from .._sources.files.scanned import ScannedRows

    assert targets.names is not None
    seen: set[str] = set()
    for name in (*targets.names, *inputs):
        if name in seen:
            spelled([name], tables[0])  # it may be the table that has it twice
            raise ValueError(f"Column {name!r} is named twice among the target and the features.")
        seen.add(name)
    numbers, labels = columns_used(basis, tuple(inputs))
    roles = Roles(tuple(inputs), frozenset(numbers), frozenset(labels), targets.names, weight)
    return ScannedRows(tables, roles, targets, missing == "drop", n_threads)


def _report_alike_levels(expansion: Expansion) -> None:
    """Typed files often spell one level in two ways. Only the caller can tell, so they stay apart."""
    for term in expansion.indicators:
        spellings = collections.defaultdict(list)
        for level in term.levels:
            spellings[folded(str(level)).rstrip(".")].append(ascii(level))
        if alike := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
            name = expansion.column_labels[term.columns[0]]
            warn(f"Column {name!r} has levels that look alike, and each is kept: {listing(alike, 5)}.", UserWarning)


def summed(
    rows: "ScannedRows", basis: BasisLike | None, accuracy: str, ranges: bool, n_folds: int, n_threads: int | None
) -> list[Sums]:
    folds = Summing(rows, expansion_of(basis, rows), accuracy, n_threads, ranges).lasting(n_folds)
    _report_alike_levels(folds[0].expansion)
    if rows.n_dropped:
        gaps = listing([f"{count:,} in {name!r}" for name, count in rows.gaps.most_common()])
        warn(f"Dropped {rows.n_dropped:,} of {rows.most_rows:,} rows for missing values: {gaps}.", UserWarning)
    return folds


@overload
def scan(
    source: Any,
    *,
    target: Names,
    folds: None = None,
    features: Names | None = ...,
    weight: str | None = ...,
    basis: BasisLike | None = ...,
    accuracy: str = ...,
    missing: str = ...,
    ranges: bool = ...,
    n_threads: int | None = ...,
    decimal: str = ...,
    encoding: str = ...,
    na_values: Any = ...,
    skip_rows: int | None = ...,
) -> Moments: ...
@overload
def scan(
    source: Any,
    *,
    target: Names,
    folds: int,
    features: Names | None = ...,
    weight: str | None = ...,
    basis: BasisLike | None = ...,
    accuracy: str = ...,
    missing: str = ...,
    ranges: bool = ...,
    n_threads: int | None = ...,
    decimal: str = ...,
    encoding: str = ...,
    na_values: Any = ...,
    skip_rows: int | None = ...,
) -> list[Moments]: ...
def scan(
    source: Any,
    *,
    target: Names,
    features: Names | None = None,
    weight: str | None = None,
    basis: BasisLike | None = None,
    accuracy: str = "auto",
    missing: str = "error",
    ranges: bool = False,
    folds: int | None = None,
    n_threads: int | None = None,
    decimal: str = ".",
    encoding: str = "utf-8",
    na_values: Any = None,
    skip_rows: int | None = None,
) -> Moments | list[Moments]:
    """Summarise files or a stream in bounded memory, reading only the columns that are used.

    Parameters
    ----------
    source : path, list of paths, or stream
        Parquet or CSV files, as paths, glob patterns or folders. Or any Arrow stream, a `pyarrow.dataset`, a DuckDB
        query or a Polars lazy frame.
    target : str or sequence of str
        The column or columns to predict. Any name may be in another letter case, where that is unambiguous.
    features : str or sequence of str, optional
        The input columns. By default all that have a name, apart from the target and the weight.
    weight : str, optional
        The column that says how many times each row counts.
    basis : basis, optional
        The features to make of the input columns. By default the columns themselves.
    accuracy : {"auto", "fast", "extended"}, default="auto"
        `"auto"` sums in float64, and reads again in double-double if least squares on these rows would lose digits.
    missing : {"error", "drop"}, default="error"
        What to do with a row that has a null or NaN in a used column. `"drop"` warns of how many rows went.
    ranges : bool, default=False
        Also collect each feature's minimum and maximum, which `scale="range"` needs.
    folds : int, optional
        Give this many summaries, for cross-validation. Row i of those that are kept goes to fold `i % folds`.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.
    decimal : {".", ","}, default="."
        The decimal mark in CSV files.
    encoding : str, default="utf-8"
        The encoding of CSV files, by any name that Python knows.
    na_values : str, number or a list of them, optional
        More marks for a missing value in CSV files, beside an empty cell, `NA`, `N/A`, `#N/A`, `NaN` and `NULL`. An
        empty list leaves only the empty cell.
    skip_rows : int, optional
        The number of lines above the header of each CSV file. By default a title is skipped with a warning.

    Returns
    -------
    Moments or list of Moments
        The summary, or one for each fold.
    """
    check_summing_options(accuracy, ranges, folds, n_threads)
    checks.choice("missing", missing, ("error", "drop"))
    if not isinstance(weight, str | None):
        raise TypeError(f"weight must be a column name; got {type(weight).__name__}.")
    outcomes, weights = _names("target", target), [] if weight is None else [weight]
    inputs = [] if features is None else _names("features", features)
    tables = tables_of(source, outcomes + weights + inputs, csv_options(decimal, encoding, na_values, skip_rows))
    outcomes, weights, inputs = (spelled(names, tables[0]) for names in (outcomes, weights, inputs))
    if features is None:
        inputs = other_columns(tables, outcomes + weights)
        require_no_more_columns(tables)
    targets = Targets(len(outcomes), isinstance(target, str), tuple(outcomes))
    rows = scanned_rows(tables, inputs, targets, weights[0] if weights else None, basis, missing, n_threads)
    parts = summed(rows, basis, accuracy, ranges, int(folds or 1), n_threads)
    return list(map(Moments, parts)) if folds else Moments(parts[0])
