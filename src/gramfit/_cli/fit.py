"""`gramfit fit`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._api import files
from .._api.binding import Terms
from .._api.many.groups import GroupFits
from .._api.many.moments import GroupMoments
from .._api.outputs import check_outputs
from .._api.scan import summed, summed_by_key
from .._core.basis.terms import Indicators, Monomials, Term
from .._core.basis.terms.monomials import MOST_DEGREE
from .._core.many.shape import Method
from .._core.passes.gram import Targets
from .._sources.files.paths import DATA_SUFFIXES, format_suffix
from .._storage import noting
from .arguments import csv_arguments
from .inputs import digests_of, without_known
from .models import Model, fitted, refitted
from .report import GroupReport, Report, show
from .turns import turn_at
from .update import Saved, load_for_update, remembered

if TYPE_CHECKING:
    from .._sources.files.scanned import ScannedRows
    from .._sources.files.tables import Table

N_FOLDS = 5


def _inputs_and_basis(options: argparse.Namespace, tables: "list[Table]", taken: list[str]) -> tuple[list[str], Terms]:
    categories = list(dict.fromkeys(tables[0].spelled(options.categorical or [])))
    degree = options.degree or 1
    inputs = tables[0].spelled(options.features) if options.features else files.other_columns(tables, taken)
    inputs += [name for name in categories if name not in inputs]
    numeric = tuple(position for position, name in enumerate(inputs) if name not in categories)
    if degree > 1 and not numeric:
        raise ValueError("--degree needs a feature that is not categorical.")
    if degree > MOST_DEGREE:
        raise ValueError(f"--degree must be at most {MOST_DEGREE}.")
    terms: list[Term] = [Monomials(numeric, degree)] if numeric else []
    return inputs, Terms((*terms, *(Indicators((inputs.index(name),), (), True) for name in categories)))


def _target_and_weight(options: argparse.Namespace) -> list[str]:
    return [options.target] + ([] if options.weight is None else [options.weight])


def _tables(options: argparse.Namespace) -> "list[Table]":
    wanted = _target_and_weight(options) + (options.by or []) + (options.features or []) + (options.categorical or [])
    tables = files.tables_of(options.files, wanted, files.csv_options(csv_arguments(options)))
    check_outputs({"save": options.save, "plot": options.plot}, [table.label for table in tables])
    return tables


def _rows_and_basis(
    options: argparse.Namespace, tables: "list[Table]", saved: Saved | None
) -> "tuple[ScannedRows, Any]":
    from .._sources.files.pieces import truths_of

    outcomes = _target_and_weight(options)
    keys = options.by or []
    basis: Any = saved
    if saved is None:
        outcomes, keys = tables[0].spelled(outcomes), tables[0].spelled(keys)
        inputs, basis = _inputs_and_basis(options, tables, outcomes + keys)
        truths = frozenset[str]()
    else:
        inputs = list(saved.moments.expansion.column_labels)
        truths = truths_of(saved.moments.expansion)
    targets = Targets(1, True, (outcomes[0],))
    weight = None if options.weight is None else outcomes[1]
    missing = "drop" if options.drop_missing else "error"
    return files.scanned_rows(tables, inputs, targets, weight, basis, missing, None, keys, truths), basis


def _require_rows(count: int, rows: "ScannedRows") -> None:
    if not count:
        reason = "every row has a missing value or a weight of 0" if rows.most_rows else "there is only a header"
        raise ValueError(f"There are no rows to fit: {reason}.")


def _fit_single(options: argparse.Namespace, rows: "ScannedRows", basis: Any, saved: Saved | None) -> Model:
    if saved is None:
        folds = summed(rows, basis, "auto", False, N_FOLDS if options.alpha == "auto" else 1, None)
        _require_rows(sum(fold.n_samples for fold in folds), rows)
        return fitted(options.model or "ols", options.alpha, folds)
    needs_ranges = getattr(saved.model, "scale", None) == "range"
    [new] = summed(rows, basis, saved.model.accuracy, needs_ranges, 1, None)
    gram = saved.decayed(options.decay).merged(new)
    _require_rows(gram.n_samples, rows)
    return refitted(saved.model, gram)


def _fit_per_key(options: argparse.Namespace, rows: "ScannedRows", basis: Any, saved: Saved | None) -> GroupFits:
    moments = GroupMoments(summed_by_key(rows, basis))
    if saved is None:
        default_alpha = 1.0 if options.model == "ridge" else 0.0
        method = Method(alpha=default_alpha if options.alpha is None else options.alpha, pool=options.pool)
    else:
        moments = GroupMoments(saved.decayed(options.decay)) + moments
        method = saved.model._table.method
    _require_rows(moments.n_samples.sum(), rows)
    return moments._fit(method, None)


def _report(options: argparse.Namespace, model: Any, n_dropped: int) -> None:
    report = (GroupReport if options.by else Report)(model, n_dropped, options.weight)
    show(report.json() if options.json else report.text())


def _fit_tables(options: argparse.Namespace, tables: "list[Table]", saved: Saved | None) -> tuple[Any, str]:
    """Fit, print and draw. Returns the model, and its target as the files spell it."""
    rows, basis = _rows_and_basis(options, tables, saved)
    picture = None
    if options.plot is not None:
        from .picture import Picture

        picture = Picture(options.plot)
        rows.watch = picture.add
    model: Any = (_fit_per_key if options.by else _fit_single)(options, rows, basis, saved)
    _report(options, model, rows.n_dropped)
    if picture is not None:
        picture.draw(model.estimator())
    return model, rows.roles.targets[0]


def _fit(options: argparse.Namespace) -> None:
    saved = None if options.update is None else load_for_update(options)
    path = options.save or options.update
    if options.save is None:
        check_outputs({"update": options.update}, [])
    tables = _tables(options)
    known = () if saved is None else saved.inputs
    digests = [] if path is None else digests_of(tables, options)
    if saved is not None and not options.again:
        tables, digests = without_known(tables, digests, known, options.update)
    notes = {"target": options.target, **remembered(options), "inputs": list(dict.fromkeys([*known, *digests]))}
    if saved is not None and not tables:
        model: Any = saved.model if options.by else Model(saved.kind, saved.model._fitted, saved.model)
        _report(options, model, 0)
        if Path(path).expanduser().resolve() == Path(options.update).expanduser().resolve():
            return  # the file already holds this model
    else:
        model, notes["target"] = _fit_tables(options, tables, saved)
    if path is not None:
        with noting(notes):
            model.save(path)


def run(options: argparse.Namespace) -> None:
    if options.save is not None and format_suffix(Path(options.save)) in DATA_SUFFIXES:
        raise ValueError(f"--save writes a model, but {options.save} is named like data. Choose another name.")
    with turn_at(options.save or options.update):
        if options.formula is None:
            _fit(options)
        else:
            from . import ols

            ols.run(options)
