"""`gramfit predict`."""

import argparse
import contextlib
import dataclasses
import sys
from typing import TYPE_CHECKING

import numpy as np

from .._api import scan as _scan
from .._api.moments import Moments
from .._core.basis.expansion import Expansion
from .._core.data.block import Block
from .._core.fits.predicting import predict_block
from .._core.passes.rows import NO_TARGETS
from .._errors import listing, warn
from .._load import load
from .outputs import check_outputs

if TYPE_CHECKING:
    from .._sources.files.tables import Table


def _by_position(expansion: Expansion, table: "Table") -> tuple[str, ...]:
    names = table.default_columns()
    if len(names) != expansion.n_inputs:
        raise ValueError(
            f"The model was fitted without column names, so {table.label} must have exactly its "
            f"{expansion.n_inputs} column(s), in order. It has {len(names)}: {listing(names)}."
        )
    warn(f"The model was fitted without column names, so it takes these in order: {listing(names)}.", UserWarning)
    return tuple(names)


def run(options: argparse.Namespace) -> None:
    dialect = _scan.csv_options(options.decimal, options.encoding, options.na_values, options.skip_rows)
    from .._sources.files.pieces import Roles
    from .._sources.files.scanned import ScannedRows
    from .writers import writer

    model = load(options.model)
    if isinstance(model, Moments):
        raise ValueError(f"{options.model} holds moments, not a model. Fit one with fit_moments, and save that.")
    solution = model._fitted.solution
    expansion, targets = solution.expansion, solution.targets
    labels = frozenset(expansion.level_columns)
    numbers = frozenset(expansion.number_columns)
    wanted = [expansion.input_names[k] for k in numbers | labels] if expansion.input_names else []
    tables = _scan.tables_of(options.file, wanted, dialect)
    check_outputs({"--out": options.out}, [options.model, *(table.label for table in tables)])
    inputs = expansion.input_names or _by_position(expansion, tables[0])
    solution = dataclasses.replace(solution, expansion=dataclasses.replace(expansion, input_names=inputs))
    rows = ScannedRows(tables, Roles(inputs, numbers, labels), NO_TARGETS, False, None)
    rows.shows_progress = options.out is not None or not sys.stdout.isatty()  # not among the predictions

    def predict(block: Block) -> np.ndarray:
        return predict_block(solution, None, None, 1.0, 0.0, block)

    # A target's name never starts a cell, where a spreadsheet could take it for a formula.
    names = [f"prediction_{name}" for name in targets.names or range(targets.count)]
    with (
        writer(options.out, names if targets.count > 1 else ["prediction"]) as write,
        contextlib.closing(rows.map(predict)) as results,
    ):
        for predictions in results:
            write(predictions)
