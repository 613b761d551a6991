"""Read a kernel's signatures from its annotations, and say why some arguments do not fit one."""

import inspect
import typing
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, NamedTuple

import numpy as np


class ArrayOf(NamedTuple):
    dtype: str
    ndim: int


class Record(NamedTuple):
    """A tuple or a NamedTuple. A kernel's arguments are one too."""

    container: type
    fields: dict[str, Any]  # each is `int`, `float`, `bool`, an ArrayOf or a Record


class Signature(NamedTuple):
    arguments: Record
    result: type


def _records(container: type, hints: dict[str, Any], place: str) -> list[Record]:
    choices = {name: _variants(hint, f"{place}: {name}") for name, hint in hints.items()}
    count = max(map(len, choices.values()), default=1)
    if any(len(kinds) not in (1, count) for kinds in choices.values()):
        raise TypeError(f"{place}: every union must have the same number of members.")
    return [Record(container, {name: kinds[k % len(kinds)] for name, kinds in choices.items()}) for k in range(count)]


def _variants(hint: Any, place: str) -> list[Any]:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint in (int, float, bool):
        return [hint]
    if origin is Annotated and isinstance(parts[1], ArrayOf):
        return [parts[1]]
    if origin in (typing.Union, UnionType):
        return [kind for part in parts for kind in _variants(part, place)]
    if origin is tuple:
        return _records(tuple, {str(k): part for k, part in enumerate(parts)}, place)
    if hasattr(hint, "_fields"):
        return _records(hint, typing.get_type_hints(hint, include_extras=True), place)
    raise TypeError(f"{place} must be annotated as int, float, bool, an array such as Floats2, or a tuple; got {hint}.")


def signatures_of(function: Callable[..., Any]) -> list[Signature]:
    hints, name = typing.get_type_hints(function, include_extras=True), function.__name__
    if hints.get("return") not in (type(None), int, float, bool):
        raise TypeError(f"{name} must be annotated to return None, int, float or bool.")
    arguments = {parameter: hints.get(parameter) for parameter in inspect.signature(function).parameters}
    return [Signature(record, hints["return"]) for record in _records(tuple, arguments, name)]


def _described(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return type(value).__name__
    layout = "a strided" if not value.flags.c_contiguous else "an unaligned" if not value.flags.aligned else "a"
    return f"{layout} {value.ndim}-d array of {value.dtype}"


def misfit(kind: Any, value: Any, place: str) -> str | None:
    """Why the compiled entry would not take `value`, or None if it would. Numbers are checked as they are converted."""
    if isinstance(kind, ArrayOf):
        is_laid_out = issubclass(type(value), np.ndarray) and value.flags.c_contiguous and value.flags.aligned
        if not (is_laid_out and value.dtype == kind.dtype and value.ndim == kind.ndim):
            return f"{place} must be a C-contiguous {kind.ndim}-d array of {kind.dtype}; got {_described(value)}."
    elif isinstance(kind, Record):
        if not isinstance(value, tuple) or len(value) != len(kind.fields):
            got = len(value) if isinstance(value, tuple) else _described(value)
            return f"{place} takes {len(kind.fields)} values ({', '.join(kind.fields)}); got {got}."
        for (name, field), part in zip(kind.fields.items(), value, strict=True):
            if reason := misfit(field, part, f"{place}.{name}"):
                return reason
    return None
