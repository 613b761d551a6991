"""Turn the text of cells into numbers or labels, where pyarrow's plain reading of a number is not enough."""

import bisect
import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ...._core.linalg.rounding import WHOLE_INTEGERS
from ...._errors import Advice, Message, Option, warn
from ...buffers import arrow_coding, bytes_of, from_numbers, from_words, nulls_of, values_of
from ..advice import AS_CATEGORIES, LEAVE_OUT
from .options import THOUSANDS, USUAL_MARKS, CsvOptions

_WHOLE = r"(0|-?[1-9][0-9]{0,18})(\.0+)?"
_FRACTION = r"-?[0-9]+\.[0-9]+"
_CURRENCY = "[$¢£¥₠-₿]"
_TRUTHS = ("false", "true", "0", "1")
_SIGNS = {  # of what a column's marks mean
    "comma": ",",
    "decimal comma": r",(\d{0,2}|\d{4,})$|^[-+−]?(0?|\d{4,}),|,.*[eE]",
    "point": r"\.",
    "grouped point": r"^[-+−]?[1-9][0-9]{0,2}\.[0-9]{3}$",
}

Examples = dict[str, tuple[int, str]]  # the first row and cell that have each sign


class NotANumber(Exception):
    def __init__(self, column: "NumberColumn", text: pa.Array, row: int) -> None:
        self.column = column
        self.row = row
        self.cell = text[row].as_py()
        self.has_numbers = _first(text, r"^[-+]?[0-9.,]+$") is not None


def _compute() -> Any:
    import pyarrow.compute  # it takes 50 ms, and plain files do without it

    return pyarrow.compute


def _cast(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        text[:64].cast(kind)  # a failure is slow: fail on a few
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def _first_unparsed(text: pa.Array) -> int:
    return bisect.bisect(range(len(text) - 1), False, key=lambda row: _cast(text[: row + 1], pa.float64()) is None)


def _first(text: pa.Array, pattern: str) -> int | None:
    rows = _compute().indices_nonzero(_compute().match_substring_regex(text, pattern))
    return rows[0].as_py() if len(rows) else None


def _with_points(text: pa.Array) -> pa.Array:
    validity, offsets, data = text.buffers()
    swapped = pa.py_buffer(data.to_pybytes().replace(b",", b".") if data else b"")
    return pa.Array.from_buffers(text.type, len(text), [validity, offsets, swapped], offset=text.offset)


def may_be_rounded(values: pa.Array) -> bool:
    """Whether these floats are large enough to have been integers with more digits, and small enough for 64 bits."""
    found = values_of(values)[~nulls_of(values)] if values.null_count else values_of(values)
    return len(found) > 0 and WHOLE_INTEGERS <= max(np.fmax.reduce(found), -np.fmin.reduce(found)) <= 2.0**64


@functools.lru_cache(4096)
def _label(word: str) -> tuple[str, bool]:
    """A label's plain spelling, and whether a float would be spelt the same."""
    if whole := re.fullmatch(_WHOLE, word):
        return (whole[1], True) if len(whole[1].lstrip("-")) <= 15 else (word, False)
    return word, bool(re.fullmatch(_FRACTION, word)) and repr(float(word)) == word


def labels(text: pa.Array, marks: tuple[str, ...]) -> tuple[pa.Array, str | None]:
    """The cells as labels, and a mark for missing that stands among words, if one does.

    They are numbers if that changes none of them, so that 4 sorts before 10 and 007 is not 7.
    """
    codes, cells = arrow_coding(text)
    words = [cell.strip() for cell in cells]
    is_missing = np.array([word in marks for word in words] + [True])
    found = [("0", True) if word in marks else _label(word) for word in words]
    if all(is_number for _, is_number in found):
        return from_numbers(np.array([float(word) for word, _ in found] + [0.0])[codes], is_missing[codes]), None
    dictionary = from_words([word for word, _ in found])
    has_words = any(word[:1].isalpha() and word.lower() not in _TRUTHS for word, _ in found)
    mark = next((word for word in words if word and word in marks), None) if has_words else None
    return pa.DictionaryArray.from_arrays(from_numbers(codes, is_missing[codes]), dictionary), mark


class NumberColumn:
    """The reader of one file's column of numbers.

    Any thread may `parse` its cells, but `note` takes the examples in the file's order.
    """

    def __init__(self, name: str, options: CsvOptions, separator: str) -> None:
        self._name, self._options = name, options
        self.takes_commas = options.decimal == "," or (options.decimal is None and separator == ";")
        self.needs_text = self.takes_commas or options.thousands is not None  # or else pyarrow may read the numbers
        self.examples: Examples = {}
        self._numeric_marks = []
        for mark in options.marks if options.marks is not USUAL_MARKS else ():
            with contextlib.suppress(ValueError):
                self._numeric_marks.append(float(mark.replace(",", ".") if self.takes_commas else mark))

    def unmarked(self, values: pa.Array) -> pa.Array:
        """The values with null for each number that marks a missing value, so that the mark -999 finds -999.0."""
        if all(map(np.isnan, self._numeric_marks)):
            return values
        found = values_of(values)
        return from_numbers(found, nulls_of(values) | np.isin(found, self._numeric_marks))

    def parse(self, text: pa.Array, row_has_commas: bool) -> tuple[pa.Array, Examples]:
        plain = _with_points(text) if self.takes_commas else text
        values = None if self._options.thousands == "." else _cast(plain, pa.float64())
        if values is None:
            text = self._trimmed(text)
            plain = self._plain(text)
            values = _cast(plain, pa.float64())
        if values is None:
            values = self._truths(text)
        if values is None:
            raise NotANumber(self, text, _first_unparsed(plain))
        if may_be_rounded(values):
            values = self._integers(plain) or values
        return self.unmarked(values), self._examples(text, row_has_commas)

    def _trimmed(self, text: pa.Array) -> pa.Array:
        pc = _compute()
        text = pc.utf8_trim_whitespace(text)
        return pc.if_else(pc.is_in(text, from_words(self._options.marks)), pa.nulls(len(text), text.type), text)

    def _plain(self, text: pa.Array) -> pa.Array:
        pc = _compute()
        plain = pc.replace_substring(text, "−", "-") if "−".encode() in bytes_of(text) else text
        if self._options.thousands is not None:
            mark = f"[{THOUSANDS[self._options.thousands]}]"
            decimal = "[.,]" if self.takes_commas else r"\."
            plain = pc.replace_substring_regex(plain, rf"^([-+]?){_CURRENCY}\pZ?|\pZ?{_CURRENCY}$", r"\1")
            grouped = rf"^[-+]?[1-9]\d{{0,2}}({mark}\d\d)*({mark}\d{{3}})+({decimal}\d*)?$"  # in India, by twos
            if self._options.thousands == ".":
                grouped = grouped.replace("[.,]", ",")
            joined = pc.replace_substring_regex(plain, mark, "")
            spoiled = pc.replace_substring_regex(plain, mark, "?")  # 1.5 must not pass where a point groups digits
            plain = pc.if_else(pc.match_substring_regex(plain, grouped), joined, spoiled)
        return _with_points(plain) if self.takes_commas else plain

    def _truths(self, text: pa.Array) -> pa.Array | None:
        codes = _compute().index_in(_compute().ascii_lower(text), from_words(_TRUTHS))
        return from_numbers(values_of(codes) % 2.0, nulls_of(codes)) if codes.null_count == text.null_count else None

    def _integers(self, plain: pa.Array) -> pa.Array | None:
        if whole := _cast(plain, pa.int64()):
            return whole
        plain = _compute().replace_substring_regex(plain, r"^\+|\.0*$", "")
        return _cast(plain, pa.int64()) or _cast(plain, pa.uint64())

    def _examples(self, text: pa.Array, row_has_commas: bool) -> Examples:
        patterns = {}
        if self._options.thousands is not None:
            signs = set(re.findall(_CURRENCY, bytes_of(text).decode()))
            patterns = {f"currency {sign}": re.escape(sign) for sign in sorted(signs)}
        if self.takes_commas and self._options.thousands != ".":
            written = bytes_of(text)
            kinds = (["comma", "decimal comma"] if b"," in written else []) + (["point"] if b"." in written else [])
            kinds += ["grouped point"] if "point" in kinds and (row_has_commas or self._options.decimal == ",") else []
            patterns |= {kind: _SIGNS[kind] for kind in kinds}
        rows = {kind: _first(text, pattern) for kind, pattern in patterns.items() if kind not in self.examples}
        return {kind: (row, text[row].as_py()) for kind, row in rows.items() if row is not None}

    def note(self, examples: Examples, first_row: int, place: Callable[[int], str]) -> None:
        self.examples = {kind: (first_row + row, cell) for kind, (row, cell) in examples.items()} | self.examples
        if {"comma", "point"} <= self.examples.keys():
            row, cell = self.examples["point"]
            comma = self.examples["comma"][1]
            fault = f"Column {self._name!r} has decimal commas, as in {comma!r}, but {cell!r} at {place(row)}."
            points, commas = Option("thousands", "."), Option("thousands", ",")
            raise ValueError(Message(fault, " If one mark separates thousands, pass ", points, " or ", commas, "."))
        if len(money := sorted(found for kind, found in self.examples.items() if kind.startswith("currency"))) > 1:
            (_, first), (row, cell) = money[:2]
            raise ValueError(f"Column {self._name!r} has two currencies: {first!r}, and {cell!r} at {place(row)}.")

    def warn_of_ambiguity(self, file_has_commas: bool, place: Callable[[int], str]) -> None:
        if self._options.thousands is not None:
            return
        if "grouped point" in self.examples and (file_has_commas or self._options.decimal == ","):
            row, cell = self.examples["grouped point"]
            hint = f"has points and no commas, as in {cell!r} at {place(row)}. They were read as decimal points."
            advice = Message(" If they separate thousands, pass ", Option("thousands", "."), ".")
        elif "comma" in self.examples and "decimal comma" not in self.examples:
            row, cell = self.examples["comma"]
            hint = f"has three digits after every comma, as in {cell!r} at {place(row)}. They were read as decimals."
            instead = " instead" if self._options.decimal else ""
            advice = Message(" If the commas separate thousands, pass ", Option("thousands", ","), f"{instead}.")
            advice = Message(advice, " If not, ", Option("thousands", "."), " says so.")
        else:
            return
        warn(Message(f"Column {self._name!r} {hint}", advice), UserWarning)

    def refusal(self, fault: NotANumber, place: str, is_at_start: bool, ending: str = "") -> ValueError:
        """The error for a cell that is no number. `ending` is advice on where the table may end."""
        cell = fault.cell
        advice = self._reading_advice(cell)
        if cell == self._name:
            advice = " The header is repeated there: pass the files that were joined one by one."
        elif re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", cell):
            advice = " Save negative numbers with a minus sign in front."
        elif not advice:
            as_mark = Advice(" If it marks a missing value, pass ", Option("na_values", cell), ".")
            may_be_mark = len(cell) <= 60 and (fault.has_numbers or not is_at_start)
            advice = Message(as_mark if may_be_mark else "", AS_CATEGORIES, LEAVE_OUT)
        return ValueError(Message(f"Column {self._name!r} has the text {cell[:60]!r} at {place}.", ending, advice))

    def _reading_advice(self, cell: str) -> str:
        """The options under which this cell is a number."""

        def reads(decimal: str, thousands: str | None) -> bool:
            column = NumberColumn("", CsvOptions(decimal, thousands=thousands), ",")
            return _cast(column._plain(from_words([cell])), pa.float64()) is not None

        parts: list[str | Option] = []
        if not self.takes_commas and self._options.thousands != "," and reads(",", None):
            parts += " If that is a decimal comma, pass ", Option("decimal", ","), "."
        for thousands in sorted(THOUSANDS, key=lambda mark: self.takes_commas and mark != "."):
            decimal = "," if thousands == "." or (thousands != "," and "," in cell) else "."
            is_new = (thousands, decimal == ",") != (self._options.thousands, self.takes_commas)
            if is_new and reads(decimal, thousands) and not reads(decimal, None):
                parts += " For thousands separators and currency signs, pass ", Option("thousands", thousands)
                implied = {",": ".", ".": ","}.get(thousands, "," if self.takes_commas else ".")
                if decimal != (self._options.decimal or implied):
                    parts += " with ", Option("decimal", decimal)
                return Message(*parts, ".")
        return Message(*parts)
