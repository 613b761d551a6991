"""`FitData`: a formula solved on some data, with what is needed to read that data again."""

import dataclasses
import functools
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.analysis.analysis import Analysis
from ..._core.data.factors import Factor
from ..._core.data.labels import Column, Labels, gaps_in
from ..._core.data.levels import Encoder
from ..._core.inference.absorbed import AbsorbedEffects
from ..._core.inference.clustering import Clustering
from ..._core.inference.covariance.base import CovarianceOptions
from ..._core.inference.estimate import Estimate
from ..._core.ols.design import Design
from ..._core.ols.fit import analysis_of, solve
from ..._core.ols.panel import Panel
from ..._core.passes.rows import BlockRows, Rows
from ..._sources.columns import column_labels, named_rows
from ..._sources.files.progress import Progress
from ..._sources.pairing import index_of
from ..._threads import thread_count
from .. import checks, files
from ..alike import warn_of_alike_keys, warn_of_alike_levels
from ..covariance import StandardErrors, names_in_sum
from ..formula.parsing import parts_of
from . import reading
from .specification import Specification

_STEP = "step {:,} among the levels"
_CHANGED = "The data has changed since the fit: {}. Fit again, or pass the rows that were fitted as data."


@dataclass(frozen=True)
class FormulaCall:
    """The arguments of `ols`, `gam` or `lmm` but for the data."""

    formula: str
    weight: str | None
    errors: StandardErrors
    drops_missing: bool
    n_threads: int | None
    csv: dict[str, Any]
    method: str | None = None  # "REML" or "ML", if penalties are learned

    @staticmethod
    def of(
        formula: str,
        weight: Any,
        errors: StandardErrors,
        missing: Any,
        n_threads: Any,
        csv: Any,
        method: str | None = None,
    ) -> "FormulaCall":
        """The request of some arguments, once they are checked."""
        checks.choice("missing", missing, ("drop", "error"))
        checks.integer("n_threads", n_threads, optional=True)
        checks.column_name("weight", weight)
        return FormulaCall(formula, weight, errors, missing == "drop", n_threads, files.given_keywords(csv), method)


def index_in(data: Any) -> Any:
    """The pandas index of a frame or of a dict of series, or None."""
    if isinstance(data, dict):
        return next((index for index in map(index_of, data.values()) if index is not None), None)
    return index_of(data)


def _stamp(path: str) -> tuple[int, int] | None:
    """A file's size and the time of its last change, or None if there is no such file."""
    return ((found := os.stat(path)).st_size, found.st_mtime_ns) if os.path.isfile(path) else None


def _added(checksum: int, numbers: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(numbers, np.float64).data, checksum)


def _are_equal(old: Column, new: Column) -> bool:
    if isinstance(old, Labels) or isinstance(new, Labels):
        pair = [
            Factor.of(column if (gaps := gaps_in(column)) is None else column[np.flatnonzero(~gaps)])
            for column in (old, new)
        ]
        return np.array_equal(pair[0].codes, pair[1].codes)
    return old.__array_interface__ == new.__array_interface__ or np.array_equal(old, new, equal_nan=True)


@dataclass(frozen=True, eq=False)
class FitData:
    """It refers to the caller's data, so it is neither saved nor pickled."""

    request: FormulaCall
    data: Any
    index: Any
    rows: Rows
    design: Design
    solved: Any  # a `Solved`, or with a `method` a `MixedSolved`
    stamps: dict[str, Any]  # of the files, as they were before they were read

    def require_unchanged(self) -> None:
        """Refuse files that were written again, and a frame whose columns were replaced. A pass finds other changes."""
        for path, stamp in self.stamps.items():
            if _stamp(path) != stamp:
                raise ValueError(_CHANGED.format(f"{path} was written again or removed"))
        if not isinstance(self.rows, BlockRows):
            return
        names = self.rows.names or ()
        if lost := [name for name in names if name not in column_labels(self.data)]:
            raise ValueError(_CHANGED.format(f"it has no column {lost[0]!r}"))
        now = named_rows(self.data, names, names).whole_block()
        if now.n_rows != self.rows.n_rows:
            raise ValueError(_CHANGED.format(f"it had {self.rows.n_rows:,} rows, and has {now.n_rows:,}"))
        for k, name in enumerate(names):
            if not _are_equal(self.rows.block.inputs.column(k), now.inputs.column(k)):
                raise ValueError(_CHANGED.format(f"column {name!r} differs"))

    def _kept_columns(self, name: str) -> Iterator[Column]:
        panel = self.solved.panel
        if name in (panel.names or ()):
            yield from (block.inputs.column((panel.names or ()).index(name)) for block in panel.blocks())
            return
        if not self.rows.is_repeatable:
            raise ValueError(f"The data was a stream, which cannot be read again for the column {name!r}.")
        # A query may give its rows in another order each time, so a column of the target is read beside this one.
        witness = self.design.targets[0].number_columns[0]
        names, is_kept, first, checksum = [name, (panel.names or ())[witness]], panel.is_kept, 0, 0
        for block in reading.blocks_of(self.data, names, names[1:], names[:1], self.request.csv):
            own = slice(None) if is_kept is None else np.flatnonzero(is_kept[first : first + block.n_rows])
            yield block.inputs.column(0)[own]
            first, checksum = first + block.n_rows, _added(checksum, block.inputs.column(1)[own])
        known = functools.reduce(_added, (block.inputs.column(witness) for block in panel.blocks()), 0)
        if first != panel.n_rows + panel.n_dropped or checksum != known:
            raise ValueError(_CHANGED.format("its rows are others, or come in another order"))

    def factor(self, name: str) -> Factor:
        """The levels of one of the data's columns, at the rows that were fitted."""
        if (known := self.solved.panel.factor(name)) is not None:
            return known
        encoder, codes = Encoder(1, (name,)), []
        for column in self._kept_columns(name):
            if gaps_in(column) is not None:
                raise ValueError(
                    f"Column {name!r} has missing values in rows that were fitted. Drop those, and fit again."
                )
            codes.append(encoder.encode([column]))
        return Factor(encoder.levels(), np.concatenate(codes), len(encoder))

    @functools.cached_property
    def _effects(self) -> AbsorbedEffects | None:
        panel = self.solved.panel
        if not panel.absorbed:
            return None
        total = self.solved.rows.gram.weight  # absorbing has rescaled the panel's copy of the weights
        return AbsorbedEffects(
            panel.absorbed, panel.slopes, panel.weights * (total / panel.weights.sum()) if len(panel.weights) else None
        )

    def options(self, errors: StandardErrors) -> CovarianceOptions:
        """The caller's choice of errors, with the columns that it names."""
        if reading.is_in_memory(self.data):
            errors = errors.among(column_labels(self.data))
        elif errors is not self.request.errors:
            errors = errors.among(self.rows.names or ())
        errors.require_defined(bool(self.solved.panel.absorbed), bool(self.design.endogenous))
        checks.integer("lags", errors.lags, least=0, most=self.solved.panel.n_rows, optional=True)
        clustering = Clustering(tuple(map(self.factor, errors.clusters))) if errors.clusters else None
        time, unit = (None if name is None else self.factor(name) for name in (errors.time, errors.unit))
        lags = int(errors.lags or 0)
        return CovarianceOptions(errors.cov, clustering, lags, True, time=time, unit=unit, effects=self._effects)

    def analysis(self, position: int, estimate: Estimate, errors: StandardErrors | None = None) -> Analysis:
        """That of one target, whose `estimate` has the fit's own errors."""
        return analysis_of(self.solved, self.design, self.options(errors or self.request.errors), position, estimate)


def _solved(request: FormulaCall, specification: Specification, rows: Rows, hopeful: bool) -> tuple[Design, Any]:
    """The formula's design and fits. A `hopeful` try looks for missing numbers only if a pass fails."""
    keys = [(name,) for name in request.errors.columns]
    panel = Panel(
        rows, specification.absorbed, keys, request.weight, request.drops_missing, hopeful, specification.slopes
    )
    panel.survey_threads = request.n_threads
    try:
        design = specification.design(panel)
        if rows.is_scanned:
            warn_of_alike_levels(design.expansion)
            for factor in {factor.names: factor for factor in (*panel.absorbed, *panel.clusters)}.values():
                if factor.levels is not None:
                    warn_of_alike_keys(factor.levels)
        with Progress("Solving", None, 0, True) as progress:
            n_threads = thread_count(request.n_threads)
            if request.method is None:
                return design, solve(panel, design, n_threads, lambda k: progress.say(_STEP.format(k)))
            from ..._core.mixed.fit import solve_mixed

            is_restricted = request.method == "REML"
            return design, solve_mixed(panel, design, is_restricted, n_threads, lambda k: progress.say(f"step {k}"))
    except ValueError:
        if not panel.has_unseen_gaps():
            raise
    return _solved(request, specification, rows, False)


def fit_data(request: FormulaCall, data: Any) -> FitData:
    """Read the data, and solve the formula."""
    parts, weights = parts_of(request.formula), [] if request.weight is None else [request.weight]
    stamps = {}
    if reading.is_in_memory(data):
        errors = request.errors.among(column_labels(data))
        specification, rows = reading.from_memory(data, parts, weights, errors.by_argument, request.csv)
    else:
        wanted = [name for text in request.errors.columns for name in names_in_sum(text, ())]
        tables = reading.tables_for(data, request.formula, weights + wanted, request.csv)
        stamps = {os.path.abspath(table.label): stamp for table in tables if (stamp := _stamp(table.label))}
        errors = request.errors.among(tables[0].names)
        specification, rows = reading.from_tables(tables, parts, weights, errors.by_argument, request.n_threads)
    errors.require_defined(bool(specification.absorbed), specification.is_instrumented)
    specification.require_kind(parts, request.method is not None)
    request = dataclasses.replace(request, errors=errors)
    # Rows in memory are cheap to read again. Singletons depend on every other row that is dropped.
    hopeful = isinstance(rows, BlockRows) and not specification.key_names
    with reading.naming_the_file(rows):
        return FitData(request, data, index_in(data), rows, *_solved(request, specification, rows, hopeful), stamps)
