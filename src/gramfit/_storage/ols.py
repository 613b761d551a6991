"""The record of a fit by `ols`."""

import os
from typing import Any

import numpy as np

from .._core.basis.scaling import Scaling
from .._core.basis.terms import Monomials, Term
from .._core.basis.terms.base import read_term, term_record
from .._core.basis.terms.computed import Computed
from .._core.basis.terms.kinds import TERMS
from .._core.data.double_double import DoubleDouble
from .._core.data.fields import Fields
from .._core.data.levels import Levels
from .._core.inference.estimate import Estimate, Likelihood, Variance
from .._core.ols.fit import Fitted
from .._core.ols.predictor import Effects, Predictor
from .._core.passes.gram import Targets
from . import Stored, save_record
from .groups import keys_record, read_keys
from .values import read_integers, read_scaling, scaling_record

KIND = "OLSFit"


def _effects_record(effects: Effects) -> dict[str, Any]:
    base_sets, sets = effects.sets or (None, None)
    keys = keys_record(effects.levels)
    slope = {"covariate": effects.column, "centers": effects.centers}
    record = {"keys": keys, "values": effects.values, "low": effects.low, "base_sets": base_sets, "sets": sets, **slope}
    return record if effects.offsets is None else record | {"offsets": effects.offsets}


def _variance_record(variance: Variance) -> dict[str, Any]:
    return {
        "kind": variance.kind,
        "matrix": variance.matrix,
        "floor": variance.floor,
        "freedom": variance.df,
        "n_clusters": variance.n_clusters,
        "cluster_names": variance.cluster_names,
        "clipped": variance.is_clipped,
        "lags": variance.lags,
        "time": variance.time_name,
        "unit": variance.unit_name,
        "sensitivities": variance.sensitivities,
    }


def _estimate_record(estimate: Estimate) -> dict[str, Any]:
    return {
        "target": estimate.target,
        "names": estimate.names,
        "coef": estimate.coef,
        "root": estimate.root,
        "variance": _variance_record(estimate.variance),
        "f_statistic": estimate.f_statistic,
        "n_tested": estimate.n_tested,
        "residual_norm": estimate.residual_norm,
        "r2": estimate.r2,
        "unexplained": estimate.unexplained,
        "is_centered": estimate.is_centered,
        "count": estimate.count,
        "freedom": estimate.df_resid,
        "log_weight": estimate.log_weight,
        "unidentified": estimate.unidentified,
        "method": estimate.method,
        "absorbed": [{"name": name, "levels": size} for name, size in estimate.absorbed],
        "r2_within": estimate.r2_within,
        "notes": estimate.notes,
        "weights": estimate.weights,
        "gain": estimate.gain,
        "likelihood": None if estimate.likelihood is None else np.array(estimate.likelihood, np.float64),
        "penalized": estimate.is_penalized,
    }


def fit_record(formula: str, fitted: Fitted) -> dict[str, Any]:
    """What the fit of any formula has."""
    predictor = fitted.predictor
    return {
        "formula": formula,
        "estimates": list(map(_estimate_record, fitted.estimates)),
        "first_stages": list(map(_estimate_record, fitted.first_stages)),
        "first_stage_f": fitted.first_stage_f,
        "dropped_features": fitted.dropped,
        "n_dropped": fitted.n_dropped,
        **scaling_record(predictor.scaling),
        "slot_coef": predictor.factors.parts,
        "exact": predictor.is_exact,
        "effects": list(map(_effects_record, predictor.effects)),
        "base": predictor.base,
        "whitening": predictor.whitening,
        "target_gains": predictor.gains,
        "target_terms": list(map(term_record, fitted.targets)),
    }


def save_ols(path: str | os.PathLike[str], formula: str, fitted: Fitted, targets: Targets) -> None:
    save_record(path, KIND, fitted.predictor.expansion, targets, fit_record(formula, fitted))


def _keys(fields: Fields, count: int) -> np.ndarray:
    if isinstance(keys := fields.get("keys", list, np.ndarray), np.ndarray):
        return read_integers(fields, "keys", count)
    is_plain = all(isinstance(key, str | int | float) for key in keys)
    fields.require("keys", is_plain and len(keys) == count, f"{count} keys: text, numbers or booleans")
    return np.fromiter(keys, object)


def _read_levels(fields: Fields, count: int) -> Levels:
    if "keys" in fields.record:
        return read_keys(fields.part("keys"))
    columns = fields.parts("columns")  # as version 2 has them
    fields.require("columns", columns, "some columns")
    return Levels(tuple(_keys(part, count) for part in columns), tuple(part.get("name", str) for part in columns))


def _read_effects(fields: Fields, stored: Stored, n_base: int) -> Effects:
    values = fields.array("values", None, stored.targets.count)
    levels = _read_levels(fields, len(values))
    fields.require("values", len(values) == len(levels) > 0, "one row for each of some levels")
    is_named = levels.names and set(levels.names) <= set(stored.expansion.column_labels)
    fields.require("keys" if "keys" in fields.record else "columns", is_named, "named as columns of the model")
    sets = None
    if fields.has("sets"):
        sets = read_integers(fields, "base_sets", n_base), read_integers(fields, "sets", len(values))
    low = None if fields.newer("low", None) is None else fields.array("low", *values.shape)
    offsets = fields.array("offsets", *values.shape) if "offsets" in fields.record else None
    if fields.newer("covariate", None) is None:
        return Effects(levels, values, sets, low, offsets=offsets)
    column = fields.count("covariate", 0, stored.expansion.n_inputs - 1)
    return Effects(levels, values, sets, low, column, fields.array("centers", len(values)), offsets)


def _positive(fields: Fields, key: str) -> float:
    fields.require(key, fields.number(key) > 0, "above 0")
    return fields.get(key)


def _read_estimate(fields: Fields) -> Estimate:
    names = fields.names("names")
    part = fields.part("variance")
    square = len(names), len(names)
    numbers: dict[str, Any] = {
        key: fields.number(key) for key in ("f_statistic", "r2", "unexplained", "log_weight", "r2_within")
    }
    fields.require("residual_norm", fields.number("residual_norm") >= 0, "at least 0")
    variance = Variance(
        part.get("kind", str),
        part.array("matrix", *square),
        part.array("floor", *square),
        _positive(part, "freedom"),
        part.positions("n_clusters", 2**63),
        part.names("cluster_names"),
        part.newer("clipped", False, bool),
        part.newer("lags", None, int),
        part.newer("time", None, str),
        part.newer("unit", None, str),
        None if part.newer("sensitivities", None) is None else part.array("sensitivities", None, *square),
    )
    return Estimate(
        target=fields.get("target", str),
        names=names,
        coef=fields.array("coef", len(names)),
        root=fields.array("root", *square),
        variance=variance,
        n_tested=fields.count("n_tested"),
        residual_norm=fields.number("residual_norm"),
        is_centered=fields.get("is_centered", bool),
        count=_positive(fields, "count"),
        df_resid=_positive(fields, "freedom"),
        unidentified=fields.positions("unidentified", len(names)),
        method=fields.get("method", str),
        absorbed=tuple((each.get("name", str), each.count("levels")) for each in fields.parts("absorbed")),
        notes=fields.names("notes"),
        weights=fields.newer("weights", None, str),
        gain=_positive(fields, "gain") if "gain" in fields.record else 1.0,
        likelihood=None
        if fields.newer("likelihood", None) is None
        else Likelihood(*fields.array("likelihood", 2).tolist()),
        is_penalized=fields.newer("penalized", False, bool),
        **numbers,
    )


def _read_factors(fields: Fields, count: int, size: int) -> tuple[Scaling, DoubleDouble, bool]:
    """A predictor's scaling, its factors, and whether it adds them in double-double."""
    if "slot_coef" in fields.record:
        scaling = read_scaling(fields, size)
        return scaling, DoubleDouble(fields.array("slot_coef", 2, count, size)), fields.get("exact", bool)
    design_columns = list(fields.positions("slots", size))  # version 2 has slopes about shifts, in the caller's units
    slopes = DoubleDouble(fields.array("slopes", 2, count, len(design_columns)))
    factors = DoubleDouble.zeros(count, size)
    factors[:, design_columns] = slopes
    shifted = slopes @ fields.array("shifts", len(design_columns))[:, None]
    factors[:, 0] = factors[:, 0] + fields.array("constants", count) - shifted[:, 0]
    return Scaling.identity(size), factors, True


def _read_targets(stored: Stored) -> tuple[Term, ...]:
    fields, columns, names = stored.fields, stored.expansion.column_labels, stored.targets.names or ()
    if "target_terms" not in fields.record:  # version 2 has only their names, which do for plain columns
        return tuple(Monomials((columns.index(name),)) for name in names) if set(names) <= set(columns) else ()
    terms = tuple(read_term(part, TERMS, len(columns)) for part in fields.parts("target_terms"))
    are_numbers = all(isinstance(term, Monomials | Computed) and term.size == 1 for term in terms)
    fields.require("target_terms", are_numbers and len(terms) in (0, len(names)), "one number for each target")
    return terms


def read_ols(stored: Stored) -> tuple[str, Fitted]:
    """The formula and the fit of a stored record."""
    fields = stored.fields
    count = stored.targets.count
    parts = fields.parts("effects")
    fields.part("features").names("column_names")  # only a check: a formula's columns must have names
    base = fields.count("base", 0, max(0, len(parts) - 1))
    n_base = len(parts[base].array("values", None, count)) if parts else 0
    effects = [_read_effects(part, stored, n_base) for part in parts]
    size = stored.expansion.layout(0).size
    estimates, first = (list(map(_read_estimate, fields.parts(key))) for key in ("estimates", "first_stages"))
    fields.require("estimates", len(estimates) == count, "one for each target")
    whitening = gains = None
    if fields.newer("whitening", None) is not None:
        whitening = fields.array("whitening", size, None if estimates[0].is_penalized else len(estimates[0].names))
        gains = fields.array("target_gains", count)
    predictor = Predictor(stored.expansion, *_read_factors(fields, count, size), effects, base, whitening, gains)
    first_stage_f = fields.array("first_stage_f", len(first))
    dropped = fields.names("dropped_features")
    n_dropped = fields.count("n_dropped")
    fitted = Fitted(estimates, first, first_stage_f, predictor, dropped, n_dropped, _read_targets(stored))
    return fields.get("formula", str), fitted
