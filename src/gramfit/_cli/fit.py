"""`gramfit fit`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from .._api import files
from .._api.binding import Terms
from .._api.outputs import check_outputs
from .._api.scan import summed
from .._core.basis.terms import Indicators, Monomials, Term
from .._core.basis.terms.monomials import MOST_DEGREE
from .._core.passes.sums import Targets
from .._sources.files.paths import DATA_SUFFIXES, format_suffix
from .arguments import csv_arguments
from .models import fitted
from .report import Report

if TYPE_CHECKING:
    from .._sources.files.tables import Table

N_FOLDS = 5


def _inputs_and_basis(options: argparse.Namespace, tables: "list[Table]", taken: list[str]) -> tuple[list[str], Terms]:
    categories = list(dict.fromkeys(tables[0].spelled(options.categorical or [])))
    inputs = tables[0].spelled(options.features) if options.features else files.other_columns(tables, taken)
    inputs += [name for name in categories if name not in inputs]
    numeric = tuple(position for position, name in enumerate(inputs) if name not in categories)
    if options.degree > 1 and not numeric:
        raise ValueError("--degree needs a feature that is not categorical.")
    if options.degree > MOST_DEGREE:
        raise ValueError(f"--degree must be at most {MOST_DEGREE}.")
    terms: list[Term] = [Monomials(numeric, options.degree)] if numeric else []
    return inputs, Terms((*terms, *(Indicators((inputs.index(name),), (), True) for name in categories)))


def run(options: argparse.Namespace) -> None:
    taken = [options.target] + ([] if options.weight is None else [options.weight])
    dialect = files.csv_options(**csv_arguments(options))
    tables = files.tables_of(options.files, taken + (options.features or []) + (options.categorical or []), dialect)
    check_outputs({"save": options.save, "plot": options.plot}, [table.label for table in tables])
    if options.save is not None and format_suffix(Path(options.save)) in DATA_SUFFIXES:
        raise ValueError(f"--save writes a model, but {options.save} is named like data. Choose another name.")
    target, *weight = taken = tables[0].spelled(taken)
    inputs, basis = _inputs_and_basis(options, tables, taken)
    missing = "drop" if options.drop_missing else "error"
    rows = files.scanned_rows(
        tables, inputs, Targets(1, True, (target,)), next(iter(weight), None), basis, missing, None
    )
    picture = None
    if options.plot is not None:
        from .picture import Picture

        picture = Picture(options.plot)
        rows.watch = picture.add
    folds = summed(rows, basis, "auto", False, N_FOLDS if options.alpha == "auto" else 1, None)
    if not any(fold.n_samples for fold in folds):
        reason = "every row has a missing value or a weight of 0" if rows.most_rows else "there is only a header"
        raise ValueError(f"There are no rows to fit: {reason}.")
    model = fitted(options.model, options.alpha, folds)
    report = Report(model, rows.n_dropped)
    try:
        if options.save is not None:
            model.save(options.save)
        if picture is not None:
            picture.draw(model.estimator())
    finally:  # a file that cannot be written must not cost the result of a long scan
        print(report.json() if options.json else report.text())
