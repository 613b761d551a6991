"""The records of features, targets, moments, solutions and posteriors.

Every key is spelled out, and belongs to the format: renaming a class or a field must not change a file.
"""

from typing import Any

import numpy as np

from .._core.basis.expansion import Expansion, most_features
from .._core.basis.scaling import Scaling
from .._core.basis.terms.base import read_term, term_record
from .._core.basis.terms.kinds import TERMS
from .._core.data.double_double import DoubleDouble
from .._core.data.fields import Fields
from .._core.passes.gram import Decay, Gram, Targets, packed, table_of
from .._core.solve.posterior import DensePosterior, Posterior, WidePosterior
from .._core.solve.solution import Solution

Record = dict[str, Any]


def read_integers(fields: Fields, key: str, *shape: int | None) -> np.ndarray:
    """An int64 array. None in the shape is any length."""
    array = fields.get(key, np.ndarray)
    has_shape = array.ndim == len(shape) and all(n in (None, own) for n, own in zip(shape, array.shape, strict=True))
    fields.require(key, array.dtype == np.int64 and has_shape, f"an int64 array of shape {shape}")
    return array


def expansion_record(expansion: Expansion) -> Record:
    return {
        "n_columns": expansion.n_inputs,
        "column_names": expansion.input_names,
        "terms": [*map(term_record, expansion.terms)],
        "selected": expansion.selected,
        "by_name": expansion.is_named,
        "formula": expansion.formula,
        "no_intercept": not expansion.allows_intercept,
    }


def read_expansion(fields: Fields, may_be_empty: bool = False) -> Expansion:
    n_inputs = fields.count("n_columns", 1, 2**31)
    names = fields.names("column_names", n_inputs) if fields.has("column_names") else None
    terms = tuple(read_term(part, TERMS, n_inputs) for part in fields.parts("terms"))
    count = sum(term.size for term in terms)
    is_sound = (terms or may_be_empty) and count <= most_features(terms)
    fields.require("terms", is_sound, f"some terms, of at most {most_features(terms):,} features")
    selected = fields.positions("selected", count) if fields.has("selected") else None
    is_named = fields.newer("by_name", False, bool)
    formula = fields.newer("formula", None, str)
    return Expansion(terms, n_inputs, names, selected, is_named, formula, not fields.newer("no_intercept", False, bool))


def design_size(expansion: Expansion) -> int:
    """The number of design columns before the targets."""
    has_products = any(term.is_product for term in expansion.terms)
    return expansion.layout(0).size if has_products else 1 + sum(term.size for term in expansion.terms)


def targets_record(targets: Targets) -> Record:
    return {"count": targets.count, "flat": targets.is_flat, "names": targets.names}


def read_targets(fields: Fields) -> Targets:
    count = fields.count("count", 1)
    is_flat = fields.get("flat", bool)
    fields.require("count", count == 1 or not is_flat, "1 for a flat target")
    return Targets(count, is_flat, fields.names("names", count) if fields.has("names") else None)


def scaling_record(scaling: Scaling) -> Record:
    return {"shift": scaling.shift, "gain": scaling.gain}


def read_scaling(fields: Fields, width: int) -> Scaling:
    return Scaling.of(fields.array("shift", width), fields.array("gain", width))


def gram_record(gram: Gram) -> Record:
    is_slim = gram.targets.count > 1  # the targets' products with each other are left out
    table = DoubleDouble.join([gram.table[:-1], gram.diagonal[None]], 0) if is_slim else gram.table
    return scaling_record(gram.scaling) | {
        "n_samples": gram.n_samples,
        "sum_log_weight": gram.log_weight,
        "sum_decay": gram.decay and gram.decay.total,
        "sum_squared_decay": gram.decay and gram.decay.squares,
        "accuracy": "extended" if gram.is_extended else "fast",
        "slim": is_slim,
        "gram": table.parts,
        "gram_error": gram.rounding,
        "input_precision": gram.input_precision,
        "ranges": gram.ranges,
    }


def _read_decay(fields: Fields) -> Decay | None:
    """The sums of the rows' decay, if any. Version 2 has no sum of squares, so its rows count as decayed alike."""
    if (total := fields.newer("sum_decay", None, float)) is None:
        return None
    return Decay(total, fields.newer("sum_squared_decay", total * total / max(1, fields.count("n_samples")), float))


def read_gram(fields: Fields, expansion: Expansion, targets: Targets) -> Gram:
    size = design_size(expansion)
    width = size + targets.count
    is_slim = fields.newer("slim", False, bool)
    stored = DoubleDouble(fields.array("gram", 2, size + 1 if is_slim else width, width))
    return Gram(
        expansion=expansion,
        targets=targets,
        scaling=read_scaling(fields, width),
        table=table_of(stored[:size], stored[size, size:]) if is_slim else packed(stored, size),
        n_samples=fields.count("n_samples"),
        log_weight=fields.number("sum_log_weight"),
        is_extended=fields.choice("accuracy", ("fast", "extended")) == "extended",
        rounding=fields.array("gram_error", width),
        input_precision=fields.array("input_precision", width),
        ranges=fields.array("ranges", 2, size) if fields.has("ranges") else None,
        decay=_read_decay(fields),
    )


def solution_record(solution: Solution, is_brief: bool = False) -> Record:
    """A solution's record. A brief one leaves out the features' factors, if the coefficients and gains give them."""
    record = scaling_record(solution.scaling) | {"slot_coef": solution.factors, "coef": solution.coefficients}
    if is_brief:
        constants = solution.factors[:, 0]
        implied = _factors(solution.expansion, solution.scaling, constants, solution.coefficients)
        if np.array_equal(implied, solution.factors):
            record |= {"slot_coef": None, "slot_intercept": constants}
    return record


def _factors(expansion: Expansion, scaling: Scaling, constants: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The coefficients of the scaled design columns, from those of the constant and the caller's own."""
    factors = np.zeros((len(constants), len(scaling)))
    factors[:, expansion.design_columns] = coefficients / scaling.gain[expansion.design_columns]
    factors[:, 0] = constants
    return factors


def read_solution(fields: Fields, expansion: Expansion, targets: Targets) -> Solution:
    size = design_size(expansion)
    scaling = read_scaling(fields, size)
    coefficients = fields.array("coef", targets.count, 1 + expansion.n_features)
    if fields.has("slot_coef"):
        factors = fields.array("slot_coef", targets.count, size)
    else:
        factors = _factors(expansion, scaling, fields.array("slot_intercept", targets.count), coefficients)
    return Solution(expansion, targets, scaling, factors, coefficients)


def posterior_record(posterior: Posterior) -> Record:
    if isinstance(posterior, DensePosterior):
        # Without the rows of zeros, whose number follows the CPU's vector width.
        upper = posterior.scaled_root[: min(posterior.n_sources, posterior.scaled_root.shape[1])]
        return {"type": "dense", "slot_root": upper, "root": posterior.root}
    return {
        "type": "low_rank",
        "slot_offset": posterior.offset,
        "offset": posterior.centers,
        "free": posterior.free.tolist(),
        "free_root": posterior.free_root,
        "coupling": posterior.coupling,
        "prior_scale": posterior.inverse_roots,
        "directions": posterior.directions,
        "spreads": posterior.spreads,
        "other_spread": posterior.other_spread,
    }


def read_posterior(fields: Fields, expansion: Expansion) -> Posterior:
    count = 1 + expansion.n_features
    if fields.choice("type", ("dense", "low_rank")) == "dense":
        # Factoring a triangle again changes no bit of it, and pads it for this CPU.
        return DensePosterior.of(
            fields.array("slot_root", None, design_size(expansion)).T, fields.array("root", count, None)
        )
    free = fields.positions("free", count)
    coupling, directions = fields.array("coupling", None, count), fields.array("directions", None, count)
    return WidePosterior(
        offset=fields.array("slot_offset", count),
        centers=fields.array("offset", count),
        free=np.array(free, np.intp),
        free_root=fields.array("free_root", len(free), len(coupling)),
        coupling=coupling,
        inverse_roots=fields.array("prior_scale", count),
        directions=directions,
        spreads=fields.array("spreads", len(directions)),
        other_spread=fields.number("other_spread"),
    )
