"""`scan`: moments of files and streams that need not fit in memory."""

import dataclasses
from typing import TYPE_CHECKING, Any, Unpack, overload

from .._core.basis.expansion import Expansion
from .._core.fits.accuracy import Accumulator
from .._core.many.keyed import KeyedGrams
from .._core.passes.gram import Gram, Targets
from .._errors import warn_of_dropped_rows
from . import checks, files
from .alike import warn_of_alike_keys, warn_of_alike_levels
from .binding import BasisLike, expansion_of
from .files import Names
from .many.moments import GroupMoments, refuse_beside_groups
from .moments import Moments, check_summing_options

if TYPE_CHECKING:
    from .._sources.files.scanned import ScannedRows


def summed(
    rows: "ScannedRows", basis: BasisLike | None, accuracy: str, ranges: bool, n_folds: int, n_threads: int | None
) -> list[Gram]:
    folds = Accumulator(rows, expansion_of(basis, rows), accuracy, n_threads, ranges).for_merging(n_folds)
    _report(rows, folds[0].expansion)
    return folds


def summed_by_key(rows: "ScannedRows", basis: BasisLike | None) -> KeyedGrams:
    keyed = rows.sum_by_key(dataclasses.replace(expansion_of(basis, rows), is_named=True))
    warn_of_alike_keys(keyed.keys)
    _report(rows, keyed.expansion)
    return keyed


def _report(rows: "ScannedRows", expansion: Expansion) -> None:
    warn_of_alike_levels(expansion)
    warn_of_dropped_rows(rows.n_dropped, rows.most_rows, rows.gaps)


@overload
def scan(source: Any, *, target: Names, folds: int, **options: Any) -> list[Moments]: ...
@overload
def scan(source: Any, *, target: Names, folds: None = None, groups: None = None, **options: Any) -> Moments: ...
@overload
def scan(source: Any, *, target: Names, groups: Names, **options: Any) -> GroupMoments: ...
def scan(  # type: ignore[misc]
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
    groups: Names | None = None,
    n_threads: int | None = None,
    **csv: Unpack[files.CsvKeywords],
) -> Moments | list[Moments] | GroupMoments:
    """Summarise files or a stream in bounded memory, reading only the columns that are used.

    Parameters
    ----------
    source : path, list of paths, or stream
        Parquet or CSV files, as paths, glob patterns or folders. Or any Arrow stream, a `pyarrow.dataset`, a DuckDB
        query or a Polars lazy frame.
    target : str or sequence of str
        The column or columns to predict. Any name may be in another letter case, where that is unambiguous.
    features : str or sequence of str, optional
        The input columns. By default all that have a name, apart from the target, the weight and the keys. A stored
        index and a folder's partition columns are read only if they are named.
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
    groups : str or sequence of str, optional
        The columns of each row's key, for a summary of each key. They are always summed in double-double.
    n_threads : int, optional
        By default, the CPUs that the process may use. It never changes the result.
    decimal : {".", ","}, optional
        The decimal mark in CSV files. By default a point, and between semicolons a comma too.
    encoding : str, default="utf-8"
        The encoding of CSV files, by any name that Python knows.
    na_values : str, number or a list of them, optional
        More marks for a missing value in CSV files, beside an empty cell, `NA`, `N/A`, `#N/A`, `NaN` and `NULL`. An
        empty list leaves only the empty cell.
    skip_rows : int, optional
        The number of lines above the header of each CSV file. By default a title is skipped with a warning.
    separator : str, optional
        The character between the cells of CSV files. `" "` is any run of blanks. By default the header tells which of
        comma, semicolon, tab and bar it is.
    names : sequence of str, optional
        The names of all the columns of CSV files that have no header.
    thousands : {",", ".", " ", "'"}, optional
        The mark between groups of digits in CSV files. With it, numbers may have a currency sign too.
    n_rows : int, optional
        Read at most this many rows of each CSV file. What lies below them may be anything.

    Returns
    -------
    Moments, list of Moments or GroupMoments
        The summary, or one for each fold or key.
    """
    check_summing_options(accuracy, ranges, folds, n_threads)
    checks.choice("missing", missing, ("error", "drop"))
    checks.column_name("weight", weight)
    outcomes = files.names_in("target", target)
    weights = [] if weight is None else [weight]
    inputs = [] if features is None else files.names_in("features", features)
    keys = [] if groups is None else files.names_in("groups", groups)
    if keys:
        refuse_beside_groups(folds, ranges)
    dialect = files.csv_options(csv)
    tables = files.tables_of(source, outcomes + weights + inputs + keys, dialect)
    outcomes, weights, inputs, keys = map(tables[0].spelled, (outcomes, weights, inputs, keys))
    if features is None:
        inputs = files.other_columns(tables, outcomes + weights + keys)
        inputs += files.also_named(tables[0], basis, inputs, outcomes + weights)
    targets = Targets(len(outcomes), isinstance(target, str), tuple(outcomes))
    rows = files.scanned_rows(tables, inputs, targets, next(iter(weights), None), basis, missing, n_threads, keys)
    if keys:
        return GroupMoments(summed_by_key(rows, basis))
    parts = summed(rows, basis, accuracy, ranges, int(folds or 1), n_threads)
    return list(map(Moments, parts)) if folds else Moments(parts[0])
