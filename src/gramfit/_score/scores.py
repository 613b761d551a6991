"""Score tables a piece at a time, and account for every row that gets no prediction."""

import collections
import contextlib
import dataclasses
import functools
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from .._api import files
from .._api.outputs import check_outputs
from .._api.scorer import Scorer
from .._core.basis.expansion import Expansion
from .._core.basis.terms import Monomials, Term
from .._core.data.block import Block, NamedColumns
from .._core.data.equality import as_level
from .._core.ols.panel import target_values
from .._core.passes.rows import NO_TARGETS
from .._errors import Message, Option, listing, warn
from .._load import load
from .._sources.buffers import from_numbers
from .._sources.files.pieces import Piece, Roles, truths_of
from .._sources.files.scanned import ScannedRows
from .._sources.files.tables import Table
from .writers import writer

_Gaps = dict[tuple[str, tuple[str, ...]], np.ndarray]  # the rows that have each fault, in each of some columns
_NULL, _LEVEL, _KEY = "a missing value", "an unseen level", "an unseen key"
_UNFITTED = "without a fit"


def _scorer_of(model: Any, interval: float | None) -> Scorer:
    shown = type(model).__name__
    if isinstance(model, str | os.PathLike):
        shown = os.fspath(model)
        model = load(model)
    if type(model).__name__.endswith("Moments"):
        raise ValueError(f"{shown} holds moments, not a model. Fit a model to them, and use that.")
    if not hasattr(type(model), "_scorer"):
        raise TypeError(f"model must be a fitted gramfit model, or the name of its file; got {shown}.")
    return model._scorer(interval)


def _by_position(expansion: Expansion, table: Table, taken: Sequence[str]) -> tuple[str, ...]:
    """The table's columns that a model without column names takes as its inputs, after a warning."""
    names = table.default_columns()
    if len(names) != expansion.n_inputs:
        names = [name for name in names if name not in taken]
    if len(names) != expansion.n_inputs:
        raise ValueError(
            f"The model was fitted without column names, so {table.label} must have exactly its "
            f"{expansion.n_inputs} column(s), in order, beside any that are kept. It has {len(names)}: "
            f"{listing(names)}."
        )
    warn(f"The model was fitted without column names, so it takes these in order: {listing(names)}.", UserWarning)
    return tuple(names)


def _column_names(scorer: Scorer, kept: list[str], has_interval: bool, has_residuals: bool) -> list[str]:
    # A target's name never starts a cell, where a spreadsheet could take it for a formula.
    targets = scorer.targets
    endings = [f"_{name}" for name in targets.names or range(targets.count)] if targets.count > 1 else [""]
    starts = ["prediction", "lower", "upper"] if has_interval else ["prediction"]
    if has_residuals:
        starts.append("residual")
    names = kept + [start + end for start in starts for end in endings]
    for name, count in collections.Counter(names).items():
        if count > 1:
            fault = f"The output would have two columns named {name!r}. Take it out of "
            raise ValueError(Message(fault, Option("keep", words="keep"), "."))
    return names


def _refuse(piece: Piece, gaps: _Gaps) -> None:
    (fault, names), mask = min(gaps.items(), key=lambda item: item[1].argmax())
    row = int(mask.argmax())
    values = ", ".join(repr(as_level(piece.columns[name][row].as_py())) for name in names)
    what = f"{fault} (null or NaN)" if fault == _NULL else f"{fault}, {values},"
    subject = f"Column {names[0]!r} has" if len(names) == 1 else f"Columns {listing(list(map(repr, names)))} have"
    advice = " Pass ", Option("missing", "null"), " to leave such predictions empty."
    raise ValueError(Message(f"{subject} {what} at {piece.place(row)}.", *advice))


def _unseen(scorer: Scorer, piece: Piece) -> tuple[_Gaps, np.ndarray]:
    """The rows with an unseen level or key, by fault, and each row's place among the model's keys."""
    inputs = piece.block().inputs
    gaps = _Gaps()
    for term in (term for term in scorer.expansion.indicators if term.unknown == "error"):
        for position, mask, _ in term.faults(inputs, True):
            gaps[_LEVEL, (piece.roles.inputs[position],)] = mask
    places = np.zeros((0, piece.n_rows), np.int64) if scorer.locate is None else scorer.locate(piece.keys())
    gaps[_KEY, scorer.keys] = places.min(axis=0, initial=0) < 0
    return {fault: mask for fault, mask in gaps.items() if mask.any()}, places


def _target_terms(scorer: Scorer) -> tuple[tuple[Term, ...], tuple[str, ...]]:
    """The targets as terms, and the columns that those need after the model's inputs."""
    if scorer.target_terms:
        return scorer.target_terms, ()
    if scorer.targets.names is None:
        fault = " needs the target's name, and this model was fitted to a y without one."
        raise ValueError(Message(Option("residuals", words="residuals"), fault))
    first = scorer.expansion.n_inputs
    return tuple(Monomials((first + k,)) for k in range(scorer.targets.count)), scorer.targets.names


def _values(scorer: Scorer, observed: Sequence[Term], places: np.ndarray, block: Block) -> np.ndarray:
    """The scorer's rows, and then the residual of each of the `observed` targets."""
    if not observed:
        return scorer.predict(block, places)
    columns = [block.inputs.column(k) for k in range(scorer.expansion.n_inputs)]
    inputs = NamedColumns(columns, scorer.expansion.column_labels)
    found = scorer.predict(dataclasses.replace(block, inputs=inputs), places)
    return np.vstack([found, [target_values(term, block) for term in observed] - found[: len(observed)]])


def _scored(
    scorer: Scorer, observed: Sequence[Term], allows_gaps: bool, whole: Piece
) -> tuple[list[pa.Array], collections.Counter[str], int]:
    """The output's columns, how many rows had each fault, and how many are empty."""
    nulls: _Gaps = {(_NULL, (name,)): mask for name, mask in whole.gaps().items()}
    if nulls and not allows_gaps:
        _refuse(whole, nulls)
    needed = {*scorer.keys, *(whole.roles.inputs[k] for k in (*scorer.expansion.used_columns, *scorer.covariates))}
    # A row that lacks only its target still gets a prediction.
    nulls = {fault: mask for fault, mask in nulls.items() if fault[1][0] in needed}
    piece = whole.without(nulls.values())
    unseen, places = _unseen(scorer, piece)
    if unseen:
        if not allows_gaps:
            _refuse(piece, unseen)
        piece = piece.without(unseen.values())
        places = places[:, ~np.any(list(unseen.values()), axis=0)]
    values = piece.worked(functools.partial(_values, scorer, observed, places))
    counts = collections.Counter({_UNFITTED: int(np.isnan(values[0]).sum())})
    for (fault, names), mask in (nulls | unseen).items():
        counts[f"with {fault} in {listing(list(map(repr, names)))}"] = int(mask.sum())
    if piece.kept is not None:
        known = values
        values = np.full((len(known), whole.n_rows), np.nan)
        values[:, piece.kept] = known
    return [*whole.copies, *(from_numbers(row, np.isnan(row)) for row in values)], counts, np.isnan(values[0]).sum()


def write_scores(
    model: Any,
    source: Any,
    out: str | os.PathLike[str] | None,
    keep: list[str],
    allows_gaps: bool,
    interval: float | None,
    has_residuals: bool,
    csv_options: dict[str, Any],
    n_threads: int | None,
) -> None:
    """Write the scores to `out`, or else to standard output. `csv_options` are the keywords of `scan`."""
    scorer = _scorer_of(model, interval)
    expansion = scorer.expansion
    dialect = files.csv_options(csv_options, expansion.notation)
    numbers, labels = scorer.covariates | expansion.number_columns, frozenset(expansion.label_columns)
    wanted = [expansion.input_names[k] for k in numbers | labels] if expansion.input_names else []
    observed, target_columns = _target_terms(scorer) if has_residuals else ((), ())
    numbers |= {column for term in observed for column in term.number_columns}
    tables = files.tables_of(source, [*wanted, *target_columns, *scorer.keys, *keep], dialect)
    read = [table.label for table in tables] + ([model] if isinstance(model, str | os.PathLike) else [])
    check_outputs({"out": out}, read)
    keep = tables[0].spelled(keep)
    inputs = expansion.input_names or _by_position(
        expansion, tables[0], [*keep, *tables[0].spelled((*scorer.keys, *target_columns))]
    )
    truths = truths_of(dataclasses.replace(expansion, input_names=inputs))
    roles = Roles((*inputs, *target_columns), numbers, labels, keys=scorer.keys, copied=tuple(keep), truths=truths)
    rows = ScannedRows(tables, roles, NO_TARGETS, False, n_threads)
    rows.shows_progress = out is not None or not sys.stdout.isatty()  # not among the predictions
    names = _column_names(scorer, keep, interval is not None, has_residuals)
    types = [[table.type_of(name) for table in tables] for name in keep]
    counts = collections.Counter[str]()
    n_empty = 0
    results = rows.map_pieces(functools.partial(_scored, scorer, observed, allows_gaps))
    with writer(out, names, types) as write, contextlib.closing(results):
        for columns, faults, n_nulls in results:
            write(columns)
            counts += faults
            n_empty += n_nulls
        if n_empty:  # before the file appears, since a warning may be an error
            causes = listing([f"{count:,} {fault}" for fault, count in counts.most_common()])
            warn(f"Left {n_empty:,} of {rows.most_rows:,} predictions empty: {causes}.", UserWarning)
