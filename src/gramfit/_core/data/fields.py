"""Checked access to a file's record. Kernels trust shapes and positions, so none is taken on trust here."""

import reprlib
import sys
from collections.abc import Collection
from typing import Any

import numpy as np


class Malformed(Exception):
    """A file is intact, but its record breaks the schema."""


class Fields:
    """One JSON object, and where it lies in the record."""

    def __init__(self, record: Any, place: str = "") -> None:
        if not isinstance(record, dict):
            raise Malformed(f"{place or 'its record'} must be an object")
        self.record, self._place = record, place

    def _name(self, key: str) -> str:
        return f"{self._place}.{key}" if self._place else key

    def require(self, key: str, holds: Any, wanted: str) -> None:
        if not holds:
            value = self.record[key]
            shown = f"{value.dtype} of shape {value.shape}" if isinstance(value, np.ndarray) else reprlib.repr(value)
            raise Malformed(f"{self._name(key)} must be {wanted}, but it is {shown}")

    def has(self, key: str) -> bool:
        """Whether a field that may be null is not."""
        return self.get(key) is not None

    def newer(self, key: str, default: Any, *types: type) -> Any:
        """A field that older versions of the format lack."""
        return self.get(key, *types) if self.record.get(key) is not None else default

    def get(self, key: str, *types: type) -> Any:
        if key not in self.record:
            raise Malformed(f"{self._name(key)} is missing")
        value = self.record[key]
        self.require(key, not types or type(value) in types, " or ".join(each.__name__ for each in types))
        return value

    def part(self, key: str) -> "Fields":
        return Fields(self.get(key), self._name(key))

    def parts(self, key: str) -> list["Fields"]:
        return [Fields(item, f"{self._name(key)}[{k}]") for k, item in enumerate(self.get(key, list))]

    def choice(self, key: str, options: Collection[str]) -> str:
        self.require(key, self.get(key, str) in options, f"one of {', '.join(options)}")
        return self.record[key]

    def number(self, key: str) -> float:
        value = self.get(key, float, int)
        self.require(key, isinstance(value, float) or abs(value) <= sys.float_info.max, "within the range of float64")
        return float(value)

    def count(self, key: str, least: int = 0, most: int = 2**63) -> int:
        self.require(key, least <= self.get(key, int) <= most, f"from {least} to {most}")
        return self.record[key]

    def positions(self, key: str, limit: int) -> tuple[int, ...]:
        items = self.get(key, list)
        self.require(key, all(type(item) is int and 0 <= item < limit for item in items), f"integers below {limit}")
        return tuple(items)

    def names(self, key: str, count: int | None = None) -> tuple[str, ...]:
        items = self.get(key, list)
        self.require(key, all(type(item) is str for item in items), "a list of names")
        self.require(key, count in (None, len(items)), f"{count} names")
        return tuple(items)

    def array(self, key: str, *shape: int | None) -> np.ndarray:
        """A float64 array. None in the shape is any length."""
        array = self.get(key, np.ndarray)
        fits = array.ndim == len(shape) and all(want in (None, n) for want, n in zip(shape, array.shape, strict=True))
        self.require(key, fits and array.dtype == np.float64, f"float64 of shape {shape}")
        return array
