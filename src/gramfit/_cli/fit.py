"""`gramfit fit`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gramfit as gf

from .._api import scan as _scan
from .._api.moments import Moments
from .._bases.base import Basis
from .._bases.categorical import Categorical
from .._bases.polynomial import Linear, Polynomial
from .._core.passes.sums import Targets
from .._sources.files.paths import DATA_SUFFIXES, format_suffix
from .outputs import check_outputs
from .report import Report

if TYPE_CHECKING:
    from .._sources.files.tables import Table

N_FOLDS = 5
_MODELS = {
    "ols": "LinearRegression",
    "ridge": "Ridge",
    "bayes": "BayesianRegression",
    "lasso": "Lasso",
    "descent": "GradientDescentRegressor",
}


def _inputs_and_basis(
    options: argparse.Namespace, tables: "list[Table]", taken: list[str]
) -> tuple[list[str], Basis | None]:
    categories = list(dict.fromkeys(_scan.spelled(options.categorical or [], tables[0])))
    if options.features:
        inputs = _scan.spelled(options.features, tables[0])
    else:
        inputs = _scan.other_columns(tables, taken)
        _scan.require_no_more_columns(tables)
    inputs += [name for name in categories if name not in inputs]
    numeric = [name for name in inputs if name not in categories]
    if not numeric:
        if options.degree > 1:
            raise ValueError("--degree needs a feature that is not categorical.")
        return inputs, Categorical(categories)
    basis = Polynomial(options.degree, columns=numeric) if options.degree > 1 else Linear(numeric)
    return inputs, basis + Categorical(categories) if categories else basis


def _fitted(options: argparse.Namespace, parts: list[Moments]) -> Any:
    name = _MODELS[options.model]
    if options.alpha == "auto":
        model = getattr(gf, f"{name}CV")().fit_moments(parts)
        if options.model == "lasso" and model.alpha_ == model.alphas_.min():
            model.set_params(eps=1e-8).fit_moments(parts)  # columns in unlike units need a longer path
        return model
    return getattr(gf, name)(*([] if options.alpha is None else [options.alpha])).fit_moments(parts[0])


def run(options: argparse.Namespace) -> None:
    taken = [options.target] + ([] if options.weight is None else [options.weight])
    dialect = _scan.csv_options(options.decimal, options.encoding, options.na_values, options.skip_rows)
    tables = _scan.tables_of(options.files, taken + (options.features or []) + (options.categorical or []), dialect)
    check_outputs({"--save": options.save, "--plot": options.plot}, [table.label for table in tables])
    if options.save is not None and format_suffix(Path(options.save)) in DATA_SUFFIXES:
        raise ValueError(f"--save writes a model, but {options.save} is named like data. Choose another name.")
    target, *weight = taken = _scan.spelled(taken, tables[0])
    inputs, basis = _inputs_and_basis(options, tables, taken)
    missing = "drop" if options.drop_missing else "error"
    rows = _scan.scanned_rows(
        tables, inputs, Targets(1, True, (target,)), next(iter(weight), None), basis, missing, None
    )
    picture = None
    if options.plot is not None:
        from .picture import Picture

        picture = Picture(options.plot)
        rows.watch = picture.add
    folds = _scan.summed(rows, basis, "auto", False, N_FOLDS if options.alpha == "auto" else 1, None)
    if not any(fold.n_samples for fold in folds):
        reason = "every row has a missing value or a weight of 0" if rows.most_rows else "there is only a header"
        raise ValueError(f"There are no rows to fit: {reason}.")
    model = _fitted(options, list(map(Moments, folds)))
    report = Report(options.model, model, target, rows.n_dropped)
    try:
        if options.save is not None:
            model.save(options.save)
        if picture is not None:
            picture.draw(model)
    finally:  # a file that cannot be written must not cost the result of a long scan
        print(report.json() if options.json else report.text())
