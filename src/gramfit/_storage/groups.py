"""The records of keys, of each key's moments and of each key's fit."""

import dataclasses

import numpy as np

from .._core.basis.expansion import Expansion
from .._core.data.equality import as_instants, as_level
from .._core.data.fields import Fields
from .._core.data.labels import objects_of
from .._core.data.levels import Levels
from .._core.many.groups import GroupTable
from .._core.many.keyed import KeyedGrams
from .._core.many.local import LocalModels
from .._core.many.shape import POOLS, Method
from .._core.passes.gram import Targets
from .values import Record, design_size, read_integers, read_scaling, scaling_record

_TIME_UNITS = "Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns"
_TIMES = [f"{kind}64[{unit}]" for kind in ("datetime", "timedelta") for unit in _TIME_UNITS]
_WHOLE = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)), *_TIMES]


def _column_record(keys: np.ndarray) -> Record:
    if keys.dtype == object and len(keys) and not isinstance(keys[0], str):
        keys = as_instants(keys)
    if keys.dtype.name in _WHOLE:
        return {"type": keys.dtype.name, "values": keys.astype(np.int64)}
    if keys.dtype.kind == "f":
        return {"type": "float64", "values": keys}
    if len(keys) and all(isinstance(key, bytes) for key in keys.tolist()):
        return {"type": "bytes", "values": [key.hex() for key in keys.tolist()]}
    values = list(map(as_level, keys.tolist()))
    return {"type": "list", "values": list(map(str, values)) if str in set(map(type, values)) else values}


def _read_column(fields: Fields) -> np.ndarray:
    kind = fields.choice("type", [*_WHOLE, "float64", "bytes", "list"])
    if kind in _WHOLE:
        return read_integers(fields, "values", None).astype(kind)
    if kind == "float64":
        return fields.array("values", None)
    if kind == "bytes":
        texts = fields.names("values")
        is_hex = all(len(text) % 2 == 0 and not text.strip("0123456789abcdef") for text in texts)
        fields.require("values", is_hex, "hexadecimal")
        return objects_of(list(map(bytes.fromhex, texts)))
    values = fields.get("values", list)
    kinds = set(map(type, values))
    fields.require("values", kinds <= {str} or kinds <= {int, float, bool}, "all text or all numbers")
    return objects_of(values)


def keys_record(keys: Levels) -> Record:
    columns = [_column_record(column) | {"zone": keys.zone(k)} for k, column in enumerate(keys.columns)]
    return {"names": keys.names, "columns": columns}


def read_keys(fields: Fields) -> Levels:
    columns = tuple(map(_read_column, fields.parts("columns")))
    fields.require("columns", len(set(map(len, columns))) == 1, "some columns of one length")
    zones = tuple(part.newer("zone", None, str) for part in fields.parts("columns"))
    are_times = all(column.dtype.kind == "M" for column, zone in zip(columns, zones, strict=True) if zone)
    fields.require("columns", are_times, "times wherever they have a zone")
    names = fields.names("names", len(columns)) if fields.has("names") else None
    return Levels(columns, names, zones if any(zones) else ())


def keyed_record(keyed: KeyedGrams) -> Record:
    return {
        "gain": keyed.gains,
        "input_precision": keyed.input_precision,
        "anchor": keyed.anchors[:, 1:],
        "gram": keyed.sums[:, :, : len(keyed.entries) - 1],
        "n_samples": keyed.n_samples,
        "sum_log_weight": keyed.log_weights,
        "sum_decay": None if keyed.decays is None else keyed.decays[:, 0],
        "sum_squared_decay": None if keyed.decays is None else keyed.decays[:, 1],
    }


def read_keyed(fields: Fields, expansion: Expansion, targets: Targets, keys: Levels) -> KeyedGrams:
    count, width = len(keys), design_size(expansion) + targets.count
    n_products = width * (width + 1) // 2
    products = fields.array("gram", count, 2, n_products)
    n_samples = read_integers(fields, "n_samples", count)
    gains, input_precision = fields.array("gain", width), fields.array("input_precision", width)
    keyed = KeyedGrams.empty(expansion, targets, keys)
    keyed.sums[:, :, :n_products] = products
    keyed.sums[:, 0, n_products] = n_samples
    keyed.anchors[:, 0] = n_samples > 0
    keyed.anchors[:, 1:] = fields.array("anchor", count, width - 1)
    keyed.log_weights[:] = fields.array("sum_log_weight", count)
    decays = None
    if fields.has("sum_decay"):  # version 2 has no sum of squares, so each key's rows are taken to have decayed alike
        totals = fields.array("sum_decay", count)
        alike = totals * totals / np.maximum(n_samples, 1)
        squares = fields.array("sum_squared_decay", count) if "sum_squared_decay" in fields.record else alike
        decays = np.column_stack([totals, squares])
    return dataclasses.replace(keyed, gains=gains, input_precision=input_precision, decays=decays)


def table_record(table: GroupTable) -> Record:
    method, models = table.method, table.models
    return {
        "alpha": method.alpha,
        "fit_intercept": method.fit_intercept,
        "singular": "drop" if method.drops else "nan",
        "weights": "frequency" if method.are_counts else "precision",
        **({"pool": method.pool, "common": table.common, "covariance": table.covariance} if method.pool else {}),
        **scaling_record(models.scaling),
        "anchor": models.anchors,
        "slot_coef": models.factors,
        "level_slots": models.level_columns,
        "has_level": models.has_level,
        "coef": table.coefficients,
        "std_err": table.errors,
        "r2": table.r2,
        "n_samples": table.counts,
        "ok": table.ok,
        "explained": np.argwhere(table.explained),
    }


def read_table(fields: Fields, expansion: Expansion, count: int) -> GroupTable:
    size, shown = design_size(expansion), 1 + expansion.n_features
    drops = fields.choice("singular", ("nan", "drop")) == "drop"
    are_counts = "weights" not in fields.record or fields.choice("weights", ("precision", "frequency")) == "frequency"
    pool = fields.choice("pool", POOLS) if "pool" in fields.record else None
    method = Method(fields.get("fit_intercept", bool), fields.number("alpha"), drops, are_counts, pool)
    n_models = count + 1 if pool else count  # the last is the common fit
    scaling = read_scaling(fields, size + 1)
    level_columns = list(fields.positions("level_slots", size)) if "level_slots" in fields.record else []
    has_level = (
        read_integers(fields, "has_level", len(level_columns), n_models) if level_columns else np.zeros((0, n_models))
    )
    anchors, factors = fields.array("anchor", size, n_models), fields.array("slot_coef", size, n_models)
    models = LocalModels(expansion, scaling, anchors, factors, level_columns, has_level != 0)
    places = read_integers(fields, "explained", None, 2)
    explained = np.zeros((shown, count), bool)
    fields.require("explained", ((places >= 0) & (places < explained.shape)).all(), "positions in coef")
    explained[tuple(places.T)] = True
    return GroupTable(
        method,
        models,
        coefficients=fields.array("coef", shown, count),
        errors=fields.array("std_err", shown, count),
        r2=fields.array("r2", count),
        counts=read_integers(fields, "n_samples", count),
        ok=read_integers(fields, "ok", count) != 0,
        explained=explained,
        common=fields.array("common", shown) if pool else None,
        covariance=fields.array("covariance", shown, shown) if pool else None,
    )
