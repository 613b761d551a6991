"""Turn the text of CSV cells into numbers or labels. No type is guessed from a sample."""

import contextlib
import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from ...._errors import Message, Option, warn
from ..advice import AS_CATEGORIES, LEAVE_OUT
from .options import USUAL_MARKS, CsvOptions

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,14})(\.0+)?")
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")
_GROUPED = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_CATEGORIES = Message(AS_CATEGORIES, LEAVE_OUT)


def _parsed(text: pa.Array) -> pa.Array | None:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _first_unparsed(text: pa.Array) -> int:
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _parsed(text[low:middle]) is None else (middle, high)
    return low


def _without(values: pa.Array, marks: list[str] | list[float]) -> pa.Array:
    return pc.if_else(pc.is_in(values, pa.array(marks, values.type)), None, values)


def labels(text: pa.Array, options: CsvOptions) -> pa.Array:
    """As numbers if that changes none of them, so that 4 sorts before 10 and 007 is not 7."""
    coded = _without(pc.utf8_trim_whitespace(text), list(options.marks)).dictionary_encode()
    words = [whole[1] if (whole := _WHOLE.fullmatch(word)) else word for word in coded.dictionary.to_pylist()]
    if all(_WHOLE.fullmatch(word) or (_FRACTION.fullmatch(word) and repr(float(word)) == word) for word in words):
        return pa.array(map(float, words), pa.float64()).take(coded.indices)
    return pa.DictionaryArray.from_arrays(coded.indices, pa.array(words, pa.string()))


class NumberColumn:
    """Parses one column of one file, batch after batch. `place` describes a row, for messages."""

    def __init__(self, name: str, options: CsvOptions, place: Callable[[int], str]) -> None:
        self._name, self._options, self._place = name, options, place
        self._examples: dict[str, tuple[int, str]] = {}  # the first row and cell that have each kind of mark
        self._numeric_marks = []
        for mark in set(options.marks) - set(USUAL_MARKS):
            with contextlib.suppress(ValueError):
                self._numeric_marks.append(float(mark.replace(options.decimal, ".")))  # -999 is also -999.0

    def parse(self, text: pa.Array, first_row: int) -> pa.Array:
        has_commas = self._options.decimal == ","
        values = None if has_commas else _parsed(text[:64]) and _parsed(text)  # a failure is slow: fail on a few
        if not values:
            text = _without(pc.utf8_trim_whitespace(text), list(self._options.marks))
            plain = pc.replace_substring(text, "−", "-")
            plain = pc.replace_substring(plain, ",", ".") if has_commas else plain
            values = _parsed(plain)
            if values is None:
                row = _first_unparsed(plain)
                raise self._refusal(text, row, first_row)
            if has_commas:
                self._watch_points(text, first_row)
        return _without(values, self._numeric_marks) if self._numeric_marks else values

    def _refusal(self, text: pa.Array, row: int, first_row: int) -> ValueError:
        cell, place = text[row].as_py(), self._place(first_row + row)
        if self._options.decimal == "." and re.fullmatch(r"[-+−]?\d*,\d+([eE][-+]?\d+)?", cell):
            advice: str = Message(" If that is a decimal comma, pass ", Option("decimal", ","), ".")
        elif re.fullmatch(r"[-+−]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?", cell):
            advice = " Save the file without thousands separators."
        elif cell == self._name:
            advice = " The header is repeated there: pass the files that were joined one by one."
        elif first_row or pc.any(pc.match_substring_regex(text, r"^[-+]?[0-9.,]+$")).as_py():
            advice = Message(" If it marks a missing value, pass ", Option("na_values", cell[:60]), ".", _CATEGORIES)
        else:
            advice = _CATEGORIES
        return ValueError(Message(f"Column {self._name!r} has the text {cell[:60]!r} at {place}.", advice))

    def _watch_points(self, text: pa.Array, first_row: int) -> None:
        """Beside decimal commas, a point may separate thousands."""
        for kind, pattern in {"comma": ",", "point": r"\.", "grouped": _GROUPED}.items():
            if kind in self._examples or (kind == "grouped" and "point" not in self._examples):
                continue
            row = pc.index(pc.match_substring_regex(text, pattern), True).as_py()
            if row >= 0:
                self._examples[kind] = first_row + row, text[row].as_py()
        if {"comma", "point"} <= self._examples.keys():
            row, cell = self._examples["point"]
            raise ValueError(
                f"Column {self._name!r} has decimal commas, as in {self._examples['comma'][1]!r}, but {cell!r} at "
                f"{self._place(row)}. Save the file with one decimal mark and without thousands separators."
            )

    def finish(self) -> None:
        if "grouped" in self._examples:
            row, cell = self._examples["grouped"]
            warn(
                f"Column {self._name!r} has points and no commas, as in {cell!r} at {self._place(row)}. They were read "
                "as decimal points. If they separate thousands, save the file without them.",
                UserWarning,
            )
