"""The records of constructors' arguments. Their names are public, so they are as lasting as the format."""

import inspect
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._bases.base import Basis
from .._bases.kinds import BASES
from .._core.basis.terms.mapped import read_ufunc, ufunc_name
from .._core.data.fields import Fields, Malformed
from .._storage.values import Record, expansion_record, read_expansion


@dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands for an option that is an object, such as a splitter. A fit that needs the option refuses it."""

    what: str

    def __repr__(self) -> str:
        return f"<a {self.what} that was not saved: give it again with set_params>"


def kind_of(thing: Any) -> str:
    """The name of the thing's class in a file. A subclass has none: it would come back without its own code."""
    if not type(thing).__module__.startswith("gramfit."):
        raise TypeError(
            f"Cannot save a {type(thing).__name__}: a file holds no code, so only gramfit's own classes fit."
        )
    return type(thing).__name__


def _value_record(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Basis):
        fitted = expansion_record(value._expansion) if hasattr(value, "_expansion") else None
        return {"basis": kind_of(value), "options": options_record(value), "features": fitted}
    if isinstance(value, tuple):
        return {"tuple": [_value_record(item) for item in value]}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return array if array.dtype.kind in "fiu" else _value_record(array.tolist())
    if isinstance(value, list | range | set | frozenset | type({}.keys())):
        return [_value_record(item) for item in value]
    return _unsaved_record(value)


def _unsaved_record(value: Any) -> Record:
    return {"unsaved": value.what if isinstance(value, Unsaved) else type(value).__name__}


def options_record(thing: Any) -> Record:
    record: Record = {}
    for name, value in thing.get_params(deep=False).items():
        if name == "func":
            record[name] = {"ufunc": ufunc_name(value)}
        elif name == "cv" and not (value is None or isinstance(value, Integral)):
            record[name] = _unsaved_record(value)  # a list of splits is as large as the data
        elif name == "precompute" and not isinstance(value, str | bool):
            record[name] = False  # a Gram, which has no effect
        else:
            record[name] = _value_record(value)
    return record


def _read_basis(fields: Fields) -> Basis:
    basis = constructed(BASES[fields.choice("basis", BASES)], fields.part("options"))
    if not fields.has("features"):
        return basis
    expansion = read_expansion(fields.part("features"))
    is_possible = basis._term_kind in (None, *(type(term) for term in expansion.terms[:1]))
    fields.require("features", is_possible, "those of its basis")
    return basis._adopt(expansion)


def _read_value(value: Any, place: str) -> Any:
    if isinstance(value, list):
        return [_read_value(item, place) for item in value]
    if not isinstance(value, dict):
        return value
    fields = Fields(value, place)
    if "tuple" in value:
        return tuple(_read_value(fields.get("tuple", list), place))
    if "ufunc" in value:
        return read_ufunc(fields)
    return Unsaved(fields.get("unsaved", str)) if "unsaved" in value else _read_basis(fields)


def constructed(kind: type, fields: Fields) -> Any:
    """An option that the file lacks is newer than the file, and takes its default."""
    options = {name: _read_value(value, f"options.{name}") for name, value in fields.record.items()}
    try:
        inspect.signature(kind).bind(**options)
    except TypeError as error:
        raise Malformed(f"the options of {kind.__name__} are not this release's ({error})") from None
    return kind(**options)
