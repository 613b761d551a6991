"""The record of a fit by `gam` or `lmm`: that of any formula's fit, with its smooths and random effects."""

import dataclasses
import os
from typing import Any

import numpy as np

from .._core.data.fields import Fields
from .._core.mixed.predictor import LevelPosterior, MixedPredictor
from .._core.mixed.report import MixedFitted
from .._core.passes.gram import Targets
from .._core.smooth.fitted import table_size
from . import Stored, save_record
from .groups import keys_record, read_keys
from .ols import fit_record, read_ols

KIND = "MixedFit"
_ARRAYS = "columns", "whitening", "effects", "covariances", "responses"


def _factor_record(factor: LevelPosterior) -> dict[str, Any]:
    arrays = {name: np.ascontiguousarray(getattr(factor, name)) for name in _ARRAYS}
    return {"keys": keys_record(factor.levels), "names": factor.names, **arrays}


def save_mixed(path: str | os.PathLike[str], formula: str, figures: MixedFitted, targets: Targets) -> None:
    predictor: Any = figures.fitted.predictor
    record = fit_record(formula, figures.fitted) | {
        "smooths": figures.smooths,
        "random": list(map(_factor_record, predictor.random)),
        "restricted": figures.is_restricted,
        "singular": figures.is_singular,
        "converged": figures.has_converged,
    }
    save_record(path, KIND, predictor.expansion, targets, record)


def _read_factor(fields: Fields, stored: Stored, size: int, rank: int) -> LevelPosterior:
    levels = read_keys(fields.part("keys"))
    names = fields.names("names")
    is_named = levels.names and set(levels.names) <= set(stored.expansion.column_labels)
    fields.require("keys", is_named, "named as columns of the model")
    width = len(names)
    by_level = 1 + len(levels), width
    shapes = (width, size), (width, width), by_level, (*by_level, width), (*by_level, rank)
    return LevelPosterior(
        levels, names, *(fields.array(key, *shape) for key, shape in zip(_ARRAYS, shapes, strict=True))
    )


def read_mixed(stored: Stored) -> tuple[str, MixedFitted]:
    """The formula and the fit of a stored record."""
    fields = stored.fields
    formula, fitted = read_ols(stored)
    plain = fitted.predictor
    fields.require("whitening", stored.targets.count == 1 and not plain.effects, "that of one target without effects")
    size, rank = fields.array("whitening", None, None).shape
    random = [_read_factor(part, stored, size, rank) for part in fields.parts("random")]
    shared = {field.name: getattr(plain, field.name) for field in dataclasses.fields(plain)}
    predictor = MixedPredictor(**shared, random=random)
    flags = (fields.get(key, bool) for key in ("restricted", "singular", "converged"))
    smooths = fields.array("smooths", table_size(stored.expansion))
    return formula, MixedFitted(dataclasses.replace(fitted, predictor=predictor), smooths, *flags)
