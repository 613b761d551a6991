"""The records of keys, of each key's moments and of each key's fit."""

import dataclasses
import decimal
from typing import Any

import numpy as np

from .._core.basis.expansion import Expansion
from .._core.data.fields import Fields
from .._core.data.keysets import Keys, as_instants, objects_of
from .._core.many.groups import GroupTable, LocalModels
from .._core.many.keyed import KeyedSums
from .._core.many.shape import Method
from .._core.passes.sums import Targets
from .values import Record, slot_count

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
    values = [key.item() if isinstance(key, np.generic) else key for key in keys.tolist()]
    if values and all(isinstance(key, bytes) for key in values):
        return {"type": "bytes", "values": [key.hex() for key in values]}
    values = [int(key) if isinstance(key, decimal.Decimal) and key == int(key) else key for key in values]
    for key in values:
        if not isinstance(key, str | int | float):
            raise TypeError(f"Cannot save the key {key!r}: keys in a file are text, numbers, dates or times.")
    return {"type": "list", "values": values}


def _integers(fields: Fields, key: str, *shape: int | None) -> np.ndarray:
    array = fields.get(key, np.ndarray)
    has_shape = array.ndim == len(shape) and all(n in (None, own) for n, own in zip(shape, array.shape, strict=True))
    fields.require(key, array.dtype == np.int64 and has_shape, f"an int64 array of shape {shape}")
    return array


def _read_column(fields: Fields) -> np.ndarray:
    kind = fields.choice("type", [*_WHOLE, "float64", "bytes", "list"])
    if kind in _WHOLE:
        return _integers(fields, "values", None).astype(kind)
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


def keys_record(keys: Keys) -> Record:
    return {"names": keys.names, "columns": list(map(_column_record, keys.columns))}


def read_keys(fields: Fields) -> Keys:
    columns = tuple(map(_read_column, fields.parts("columns")))
    fields.require("columns", len(set(map(len, columns))) == 1, "some columns of one length")
    return Keys(columns, fields.names("names", len(columns)) if fields.has("names") else None)


def keyed_record(keyed: KeyedSums) -> Record:
    return {
        "gain": keyed.gains,
        "input_precision": keyed.precision,
        "anchor": keyed.anchors[:, 1:],
        "gram": keyed.sums[:, :, : len(keyed.entries) - 1],
        "n_samples": keyed.n_samples,
        "sum_log_weight": keyed.log_weights,
        "sum_decay": keyed.decayed_counts,
    }


def read_keyed(fields: Fields, expansion: Expansion, targets: Targets, keys: Keys) -> KeyedSums:
    count, width = len(keys), slot_count(expansion) + targets.count
    gram, n_samples = fields.array("gram", count, 2, width * (width + 1) // 2), _integers(fields, "n_samples", count)
    gains, precision = fields.array("gain", width), fields.array("input_precision", width)
    keyed = KeyedSums.empty(expansion, targets, keys)
    keyed.sums[:, :, : gram.shape[2]], keyed.sums[:, 0, gram.shape[2]] = gram, n_samples
    keyed.anchors[:, 0], keyed.anchors[:, 1:] = n_samples > 0, fields.array("anchor", count, width - 1)
    keyed.log_weights[:] = fields.array("sum_log_weight", count)
    decayed = fields.array("sum_decay", count) if fields.has("sum_decay") else None
    return dataclasses.replace(keyed, gains=gains, precision=precision, decayed_counts=decayed)


def table_record(table: GroupTable) -> Record:
    method, models = table.method, table.models
    return {
        "alpha": method.alpha,
        "fit_intercept": method.fit_intercept,
        "singular": "drop" if method.drops else "nan",
        "shift": models.frame[0],
        "gain": models.frame[1],
        "anchor": models.anchors,
        "slot_coef": models.factors,
        "coef": table.coefficients,
        "std_err": table.errors,
        "r2": table.r2,
        "n_samples": table.counts,
        "ok": table.ok,
        "explained": np.argwhere(table.explained),
    }


def read_table(fields: Fields, expansion: Expansion, count: int) -> GroupTable:
    size, shown = slot_count(expansion), 1 + expansion.n_features
    drops = fields.choice("singular", ("nan", "drop")) == "drop"
    method = Method(fields.get("fit_intercept", bool), fields.number("alpha"), drops)
    frame = np.array([fields.array("shift", size + 1), fields.array("gain", size + 1)])
    models = LocalModels(expansion, frame, fields.array("anchor", size, count), fields.array("slot_coef", size, count))
    places, explained = _integers(fields, "explained", None, 2), np.zeros((shown, count), bool)
    fields.require("explained", ((places >= 0) & (places < explained.shape)).all(), "positions in coef")
    explained[tuple(places.T)] = True
    arrays: list[Any] = [
        fields.array("coef", shown, count),
        fields.array("std_err", shown, count),
        fields.array("r2", count),
    ]
    arrays += _integers(fields, "n_samples", count), _integers(fields, "ok", count) != 0, explained
    return GroupTable(method, models, *arrays)
